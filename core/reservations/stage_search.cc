#include "core/reservations/stage_search.h"

#include <absl/strings/str_cat.h>

#include "core/cluster/request_resolution.h"

namespace allot {
namespace {

std::string_view getRejectionReason(CapacityConstraint::Kind kind) {
  switch (kind) {
    case CapacityConstraint::Kind::Guarantee:
    case CapacityConstraint::Kind::ImpliedShare:
      return "OverGuarantee";
    case CapacityConstraint::Kind::Max:
    case CapacityConstraint::Kind::NamespaceMax:
      return "OverMax";
    case CapacityConstraint::Kind::NamespaceShare:
    case CapacityConstraint::Kind::NamespaceAverage:
      return "OverNamespaceLimit";
    case CapacityConstraint::Kind::Capacity:
    case CapacityConstraint::Kind::Nodes:
      break;
  }
  return "NoRoom";
}

}  // namespace

StageSearch::StageSearch(Supply& supply, const ReservationOwner& owner, ResolvedStage resolvedStage, bool isNew)
    : demand(std::move(resolvedStage)),
      supply_(supply),
      owner_(owner),
      constraintSet_(supply.buildConstraintSet(owner, demand.partitions, supply.calendar[demand.pod], isNew)),
      podCounts_(constraintSet_.candidates.size()) {
  states_.reserve(constraintSet_.constraints.size());
  for (const CapacityConstraint& constraint : constraintSet_.constraints) {
    states_.push_back({ConstraintEvaluator(supply, constraint, demand.pod, demand.duration, demand.count)});
  }
}

void StageSearch::deprioritizePartitions(absl::FunctionRef<bool(PartitionId)> avoid) {
  std::ranges::stable_partition(constraintSet_.candidates,
                                [&](const ConstraintSet::Candidate& candidate) { return !avoid(candidate.partition); });
}

size_t StageSearch::findTightestConstraint(const ConstraintSet::Candidate& candidate) const {
  return std::ranges::min(candidate.constraints, {}, [&](size_t index) { return states_[index].remaining; });
}

StageSearch::Distribution StageSearch::distributePods(int64_t maxPods) {
  for (ConstraintState& state : states_) state.remaining = state.result.pods;
  Distribution distribution;
  for (size_t i = 0; i < constraintSet_.candidates.size(); ++i) {
    const ConstraintSet::Candidate& candidate = constraintSet_.candidates[i];
    const ConstraintState& tightest = states_[findTightestConstraint(candidate)];
    podCounts_[i] = std::min(tightest.remaining, maxPods - distribution.pods);
    distribution.pods += podCounts_[i];
    distribution.laterStart = std::min(distribution.laterStart, tightest.result.laterStart);
    distribution.earlierEnd = std::max(distribution.earlierEnd, tightest.result.earlierEnd);
    for (const size_t index : candidate.constraints) states_[index].remaining -= podCounts_[i];
  }
  return distribution;
}

// Evaluates the stale constraints that the last distribution used, and returns whether there were any. Cheap ones go
// first, since they are often decisive.
bool StageSearch::evaluateUsedConstraints(Span span) {
  for (const bool expensive : {false, true}) {
    bool any = false;
    for (size_t i = 0; i < constraintSet_.candidates.size(); ++i) {
      if (podCounts_[i] == 0) continue;
      for (const size_t index : constraintSet_.candidates[i].constraints) {
        ConstraintState& state = states_[index];
        if (state.current || state.evaluator.isExpensive() != expensive) continue;
        state.result = state.evaluator.evaluate(span);
        any = state.current = true;
      }
    }
    if (any) return true;
  }
  return false;
}

StageSearch::Batch StageSearch::findBatch(Span window, bool late, int64_t maxPods, int64_t& steps) {
  for (ConstraintState& state : states_) {
    state.result = state.evaluator.getUpperBound();
    state.current = false;
  }
  WholeSeconds start = late ? window.end - demand.duration : window.start;
  while (start >= window.start && start + demand.duration <= window.end && --steps >= 0) {
    const Span span{start, start + demand.duration};
    // A result bounds all later ones until the span has passed its most constrained step, so few are recomputed.
    for (ConstraintState& state : states_) {
      const bool expired = late ? span.end <= state.result.earlierEnd : span.start >= state.result.laterStart;
      state.current = expired && !state.evaluator.isExpensive();
      if (expired) state.result = state.current ? state.evaluator.evaluate(span) : state.evaluator.getUpperBound();
    }
    Distribution found = distributePods(maxPods);
    while (found.pods >= demand.gang && evaluateUsedConstraints(span)) found = distributePods(maxPods);
    if (found.pods < demand.gang) {
      start = late ? found.earlierEnd - demand.duration : found.laterStart;
      continue;
    }
    distributePods(found.pods - (found.pods % demand.gang));
    Batch batch;
    for (size_t i = 0; i < podCounts_.size(); ++i) {
      if (podCounts_[i] > 0) batch.push_back({constraintSet_.candidates[i].partition, span, demand.pod, podCounts_[i]});
    }
    return batch;
  }
  return {};
}

PlanningFailure StageSearch::explainFailure(Span span) {
  const Cluster& cluster = supply_.cluster;
  if (constraintSet_.candidates.empty()) {
    return {"NoRoom", absl::StrCat("stage ", demand.name, " finds no node with its labels that its queue may use")};
  }
  for (ConstraintState& state : states_) state.result = state.evaluator.evaluate(span);
  const int64_t fitCount = distributePods(demand.gang).pods;
  // Report the partition that would have the most capacity without its limiting constraint.
  const auto getRank = [&](const ConstraintSet::Candidate& candidate) {
    int64_t onNodes = 0;
    for (const size_t index : candidate.constraints) {
      if (constraintSet_.constraints[index].kind == CapacityConstraint::Kind::Nodes)
        onNodes = states_[index].evaluator.getUpperBound().pods;
    }
    return std::pair{states_[findTightestConstraint(candidate)].result.laterStart != Span::kInfinite, onNodes};
  };
  const size_t index = findTightestConstraint(*std::ranges::max_element(constraintSet_.candidates, {}, getRank));
  const CapacityConstraint& constraint = constraintSet_.constraints[index];
  const ConstraintResult& result = states_[index].result;
  return {std::string(getRejectionReason(constraint.kind)),
          absl::StrCat("stage ", demand.name, " needs ", demand.gang, demand.gang == 1 ? " pod" : " pods at once",
                       " and has room for ", fitCount, ": too little ", cluster.resources.getName(result.resource),
                       " is left of ", supply_.describeConstraint(constraint, owner_), " in ",
                       describePartitions(cluster, constraint.over), " at ", formatSecond(result.at))};
}

std::vector<double> StageSearch::getLoads(std::span<const Span> spans) const {
  if (spans.empty()) return {};
  const Span extent{spans.back().start, spans.front().end};
  Resources capacity;
  std::vector<Resources> reserved(spans.size());
  for (const CapacityConstraint& constraint : constraintSet_.constraints) {
    if (constraint.kind != CapacityConstraint::Kind::Capacity) continue;
    for (const auto& [resource, amount] : constraint.limits) capacity.add(resource, amount);
    size_t remainingCount = spans.size();
    constraint.reserved->forEach(extent, [&](Span step, const Resources& amounts) {
      while (remainingCount > 0 && spans[remainingCount - 1].end <= step.start) --remainingCount;
      for (size_t i = remainingCount; i > 0 && spans[i - 1].start < step.end; --i) {
        reserved[i - 1].add(amounts, step.getOverlap(spans[i - 1]));
      }
    });
  }
  std::vector<double> maxLoads(spans.size());
  for (size_t i = 0; i < spans.size(); ++i) {
    for (const auto& [resource, amount] : capacity) {
      maxLoads[i] =
          std::max(maxLoads[i], reserved[i][resource].toDouble() / (amount * spans[i].getLength()).toDouble());
    }
  }
  return maxLoads;
}

}  // namespace allot
