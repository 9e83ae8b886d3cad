#pragma once

#include "core/pending/unschedulable_index.h"

namespace allot {

// Owns the scheduling units, their timers, and their Backfill reservations on nodes.
//
// A pod stays in its gang for life. Any other pod belongs to a unit only while it is pending.
class SchedulingUnits {
 public:
  SchedulingUnits(Cluster& cluster, UnschedulableIndex& unschedulable)
      : cluster_(cluster), unschedulable_(unschedulable) {}

  // The cluster must have been copied.
  void copyFrom(const SchedulingUnits& source, PointerMap& pointers);

  void addPod(Pod& pod);
  // Moves a pod that is not in a gang to a unit of its own, so that it delays no other pod of its class.
  void isolatePod(Pod& pod);
  void removePod(Pod& pod);
  // Creates the placement of the pod's class in its unit if there is none.
  ClassPlacement& getPlacement(const Pod& pod);

  [[nodiscard]] SchedulingUnit* findByClass(uint64_t classSerial);
  void eraseByClass(const PodClass& podClass);
  [[nodiscard]] auto list() const { return std::views::values(units_); }

  // After a change to one of the unit's times.
  void updateTimer(SchedulingUnit& unit);
  // Has its reason written to its pods once that has been stable for a moment.
  void publishReasonSoon(SchedulingUnit& unit);
  [[nodiscard]] Time getNextTimer() const { return timers_.getNextTime(); }
  SchedulingUnit* popDueTimer(Time now) { return timers_.popDue(now); }

  // A partition has at most one unit with Backfill reservations on its nodes.
  void reserveNode(SchedulingUnit& unit, NodeId node, const Resources& amount, Time start);
  void cancelNodeReservations(const SchedulingUnit& unit);
  void cancelReservationsOn(const Node& node);
  void cancelAllNodeReservations();
  [[nodiscard]] bool hasNodeReservations(const SchedulingUnit& unit) const {
    return reservedPartitions_.contains(&unit);
  }
  [[nodiscard]] const SchedulingUnit* findReservationOwner(PartitionId partition) const;

 private:
  void join(Pod& pod, const std::string& key);
  void erase(SchedulingUnit& unit);

  Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  absl::node_hash_map<std::string, SchedulingUnit> units_;
  Timers<SchedulingUnit> timers_;
  absl::btree_map<const SchedulingUnit*, PartitionSet, BySerial> reservedPartitions_;
};

}  // namespace allot
