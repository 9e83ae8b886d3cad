#include "core/feasibility/node_fit.h"

namespace allot {
namespace {

bool excludesClass(const PodClass& podClass, const PodClass& other) {
  const PodClassSpec& spec = *podClass.spec;
  return &podClass == &other ||
         (other.spec->onePerNode && spec.exclusionKey == other.spec->exclusionKey && !spec.keys.gang.empty() &&
          spec.keys.gang == other.spec->keys.gang && spec.namespaceName == other.spec->namespaceName);
}

// These need no access to the node, which is mostly out of the cache.
std::optional<FitFilter> filterById(const PodClass& podClass, NodeId id, const FitOptions& options) {
  if (!podClass.nodes->tolerated.contains(id)) return FitFilter::NodeSelection;
  if (options.localNodes != nullptr && !options.localNodes->contains(id)) return FitFilter::Locality;
  if (options.domain != nullptr && !options.domain->contains(id)) return FitFilter::Domain;
  if (options.rejectedNodes != nullptr && options.rejectedNodes->contains(id)) return FitFilter::SchedulerRejection;
  return std::nullopt;
}

std::optional<FitFilter> filterByNode(const PodClass& podClass, const Node& node, const FitOptions& options) {
  if (!node.isUsable()) return FitFilter::NodeCondition;
  if (options.view == UsageView::Empty) return std::nullopt;
  const auto conflicts = [&](const NodePod& other) {
    return (other.pod == nullptr || other.pod != options.assignedPod) && excludesClass(podClass, *other.podClass);
  };
  if (podClass.spec->onePerNode && std::ranges::any_of(node.pods, conflicts)) return FitFilter::PodAntiAffinity;
  return std::nullopt;
}

Resources getUsableResources(const TentativeState& state, const PodClass& podClass, const Node& node,
                             const FitOptions& options) {
  Resources usable = getUnreservedResources(node, options.view, [&](const CapacityReservation& reservation) {
    if (options.reservations == ReservationScope::None || options.view == UsageView::Empty) return false;
    if (options.reservations == ReservationScope::AdvanceOnly && !reservation.isAdvance()) return false;
    return options.requester == nullptr || !options.requester->canUse(state, reservation, node, podClass);
  });
  if (options.adjustment != nullptr) usable.add(*options.adjustment);
  return usable;
}

FitResult compareResources(const PodClass& podClass, const Resources& usable, bool countsPods) {
  FitResult result;
  for (const auto& [resource, requested] : podClass.request) {
    if (const Amount missing = requested - usable[resource]; missing.isPositive())
      result.shortfall.add(resource, missing);
  }
  if (!result.shortfall.empty()) {
    result.status = FitResult::Status::Unschedulable;
    result.failedFilter = FitFilter::NodeResources;
  } else if (countsPods) {
    result.podCount = podClass.spec->onePerNode ? 1 : usable.countFitting(podClass.request);
  }
  return result;
}

}  // namespace

FitResult checkFit(const TentativeState& state, const PodClass& podClass, NodeId id, const FitOptions& options) {
  if (const auto failed = filterById(podClass, id, options)) return {FitResult::Status::Unresolvable, failed};
  const Node& node = state.getNode(id);
  if (const auto failed = filterByNode(podClass, node, options)) return {FitResult::Status::Unresolvable, failed};

  // The common case needs no copy.
  if (options.view == UsageView::All && node.reservations.empty() && options.adjustment == nullptr) {
    return compareResources(podClass, node.available, options.countsPods);
  }
  return compareResources(podClass, getUsableResources(state, podClass, node, options), options.countsPods);
}

}  // namespace allot
