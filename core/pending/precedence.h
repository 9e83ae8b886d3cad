#pragma once

#include "core/pending/unschedulable_index.h"

namespace allot {

// Whether the pods of `podClass` in `unit` take precedence in the partition over `owner`, which has a Backfill
// reservation.
bool outranks(const TentativeState& state, const SchedulingUnit& unit, const PodClass& podClass,
              const SchedulingUnit& owner, PartitionId partition);

// A scheduling unit as a requester. It may use the Backfill reservations of itself and of the units that it outranks.
class UnitRequester : public Requester {
 public:
  // For a unit whose pods are assigned already. It need not leave quota to the units that are ahead.
  explicit UnitRequester(const SchedulingUnit& unit) : unit_(unit) {}
  // For a unit in the pending queue.
  UnitRequester(const SchedulingUnit& unit, const UnschedulableIndex& unschedulable)
      : unit_(unit), unschedulable_(&unschedulable), key_(getSortKey(unit)) {}

  [[nodiscard]] bool canUse(const TentativeState& state, const CapacityReservation& reservation, const Node& node,
                            const PodClass& podClass) const override;
  [[nodiscard]] std::optional<Limit> findReservedLimit(const TentativeState& state, const PodClass& podClass,
                                                       PartitionId partition, const LimitList& limits) const override;

  // The search for one of its pods, without the nodes that kube-scheduler has rejected for it. `domain` may be null.
  // The result is valid until the next call.
  [[nodiscard]] NodeSearch makeSearch(const Pod& pod, const NodeSet* domain, Time now);

 private:
  const SchedulingUnit& unit_;
  const UnschedulableIndex* unschedulable_ = nullptr;
  QueueSortKey key_;
  NodeSet narrowedDomain_;
};

}  // namespace allot
