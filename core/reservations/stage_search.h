#pragma once

#include "core/reservations/constraint_evaluator.h"

namespace allot {

// A stage with its partitions and pod size resolved.
struct ResolvedStage {
  std::string name;
  PartitionSet partitions;
  PodSizeId pod{};
  int64_t count = 0;
  int64_t gang = 0;
  WholeSeconds duration = 0;
};

// Finds available capacity in the calendar for the gangs of one stage.
class StageSearch {
 public:
  // Some whole gangs that start together, by partition.
  using Batch = std::vector<Calendar::Entry>;

  StageSearch(Supply& supply, const ReservationOwner& owner, ResolvedStage resolvedStage, bool isNew);
  StageSearch(const StageSearch&) = delete;
  StageSearch& operator=(const StageSearch&) = delete;

  // As many gangs as fit, up to `maxPods` pods, at the earliest time in `window` at which one fits, or the latest if
  // `late`. Each start time tried decrements `steps`. Empty if none fits or `steps` runs out.
  Batch findBatch(Span window, bool late, int64_t maxPods, int64_t& steps);
  // Why no gang fits during the span.
  PlanningFailure explainFailure(Span span);
  // From 0 to 1: the reserved fraction of the stage's partitions during each span, for its most utilized resource. The
  // spans do not overlap, and the latest comes first.
  [[nodiscard]] std::vector<double> getLoads(std::span<const Span> spans) const;

  // Moves the partitions for which `avoid` is true to the end of the search order.
  void deprioritizePartitions(absl::FunctionRef<bool(PartitionId)> avoid);

  const ResolvedStage demand;

 private:
  struct Distribution {
    int64_t pods = 0;
    WholeSeconds laterStart = Span::kInfinite;
    WholeSeconds earlierEnd = -Span::kInfinite;
  };
  struct ConstraintState {
    ConstraintEvaluator evaluator;
    ConstraintResult result;  // unless `current`, only an upper bound
    bool current = false;
    int64_t remaining = 0;
  };

  Distribution distributePods(int64_t maxPods);
  bool evaluateUsedConstraints(Span span);
  [[nodiscard]] size_t findTightestConstraint(const ConstraintSet::Candidate& candidate) const;

  Supply& supply_;
  const ReservationOwner& owner_;
  ConstraintSet constraintSet_;
  std::vector<ConstraintState> states_;  // by constraint
  std::vector<int64_t> podCounts_;       // by candidate partition
};

}  // namespace allot
