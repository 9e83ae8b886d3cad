#include "core/cluster/disruption_budgets.h"

namespace allot {
namespace {

// Calls `visit(entry, consumes)` for each budget that selects the pod.
void visitPdbs(auto& byNamespace, const Pod& pod, const auto& visit) {
  // The Eviction API does not apply budgets to pods that have yet to start, or are terminating.
  if (!pod.phaseRunning || pod.terminating) return;
  const auto budgets = byNamespace.find(pod.podClass->spec->namespaceName);
  if (budgets == byNamespace.end()) return;
  for (auto& [name, entry] : budgets->second) {
    const DisruptionBudgetInfo& info = entry.info;
    if (info.selector && matches(*info.selector, pod.metadata->labels)) visit(entry, pod.ready || !info.allowsUnready);
  }
}

}  // namespace

void DisruptionBudgets::set(DisruptionBudgetInfo info) {
  Entry& entry = byNamespace_[info.namespaceName][info.name];
  entry = {std::move(info)};
}

void DisruptionBudgets::remove(std::string_view namespaceName, const std::string& name) {
  const auto budgets = byNamespace_.find(namespaceName);
  if (budgets == byNamespace_.end()) return;
  budgets->second.erase(name);
  if (budgets->second.empty()) byNamespace_.erase(budgets);
}

void DisruptionBudgets::countEviction(const Pod& pod, int change) {
  visitPdbs(byNamespace_, pod, [&](Entry& entry, bool consumes) {
    // A status that arrived after a rejected eviction never counted it.
    if (consumes) entry.evictionCount = std::max(0, entry.evictionCount + change);
  });
}

void DisruptionBudgets::planEviction(const Pod& pod, int change, PlannedEvictions& planned) const {
  visitPdbs(byNamespace_, pod, [&](const Entry& entry, bool consumes) {
    if (consumes) planned[&entry] += change;
  });
}

bool DisruptionBudgets::allowsEviction(const Pod& pod, const PlannedEvictions& planned) const {
  int pdbCount = 0;
  bool exhausted = false;
  visitPdbs(byNamespace_, pod, [&](const Entry& entry, bool consumes) {
    ++pdbCount;
    const auto found = planned.find(&entry);
    exhausted |=
        consumes && entry.info.disruptionsAllowed <= entry.evictionCount + (found == planned.end() ? 0 : found->second);
  });
  // The API server rejects the eviction of a pod that two budgets select.
  return pdbCount <= 1 && !exhausted;
}

}  // namespace allot
