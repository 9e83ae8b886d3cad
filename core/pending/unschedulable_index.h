#pragma once

#include "core/pending/scheduling_unit.h"

namespace allot {

// The events after which an unschedulable unit may fit.
struct RequeueConditions {
  QueueSortKey key;
  PartitionSet partitions;         // resources that are freed there
  PartitionSet starvedPartitions;  // of those, the ones where smaller pods must not starve it
  std::vector<QueueId> queues;     // a pod that leaves one of these; kRootQueue stands for more capacity

  bool operator==(const RequeueConditions&) const = default;
};

// Unschedulable units, indexed by what they wait for, so that an event activates only those that it may help.
// An active unit stays indexed until it is evaluated again, since most turn out to wait for the same.
class UnschedulableIndex {
 public:
  explicit UnschedulableIndex(Cluster& cluster) : cluster_(cluster) {}

  // The units and the capacity reservations must have been copied.
  void copyFrom(const UnschedulableIndex& source, const PointerMap& pointers);

  // The unit gets a Backfill reservation of each limit in `starvedLimits`, for as long as it is indexed.
  void add(RequeueConditions conditions, std::vector<Limit> starvedLimits);
  void remove(SchedulingUnit& unit);
  // For a unit that is being erased.
  void forget(SchedulingUnit& unit);
  // Call it before the queue tree changes. It activates every unit.
  void clear();
  [[nodiscard]] bool isEmpty() const { return entries_.empty(); }

  void activate(SchedulingUnit& unit) { active_.insert(&unit); }
  void activateAll();
  void onResourcesFreed(PartitionId partition);
  void onQuotaFreed(QueueId queue);
  void onCapacityIncreased();
  // Tells the units that wait for what a bound pod used that such pods do end.
  void onPodEnded(PartitionId partition, QueueId queue);

  // For an event that may change who can preempt, or who is ahead. Such events are batched.
  void requestSweep() { sweepRequested_ = true; }
  bool takeSweepRequest() { return std::exchange(sweepRequested_, false) && !isEmpty(); }

  SchedulingUnit* popActive();
  [[nodiscard]] bool hasActive() const { return !active_.empty(); }

  // The first in fair order of the units that lack a node in the partition.
  [[nodiscard]] const QueueSortKey* findFirstStarved(PartitionId partition) const;
  // A limit on `request` that a unit ahead of `key` has reserved, unless `isOutranked` holds for that unit.
  [[nodiscard]] std::optional<Limit> findReservedLimit(
      const TentativeState& state, const QueueSortKey& key, PartitionId partition, const Resources& request,
      absl::FunctionRef<bool(const SchedulingUnit&)> isOutranked) const;

 private:
  using Units = absl::flat_hash_set<SchedulingUnit*>;

  [[nodiscard]] std::vector<const Limit*> listReservedLimits(const SchedulingUnit& unit) const;
  void updateIndexes(const RequeueConditions& conditions, bool present);
  void removeQuotaReservations(const SchedulingUnit& unit);
  void activate(const Units& units) { active_.insert(units.begin(), units.end()); }

  Cluster& cluster_;
  absl::node_hash_map<const SchedulingUnit*, RequeueConditions> entries_;
  absl::btree_set<SchedulingUnit*, BySerial> active_;
  bool sweepRequested_ = false;

  absl::flat_hash_map<PartitionId, Units> byPartition_;
  absl::flat_hash_map<QueueId, Units> byQueue_;
  absl::node_hash_map<PartitionId, FairOrder> starvedOfNodes_;
  absl::node_hash_map<std::pair<QueueId, PartitionId>, FairOrder> starvedOfQuota_;
};

}  // namespace allot
