#pragma once

#include "core/cluster/cluster.h"
#include "core/reservations/calendar.h"
#include "core/reservations/packing.h"

namespace allot {

// One limit that reservations must satisfy at all times.
struct CapacityConstraint {
  enum class Kind { Guarantee, ImpliedShare, Max, NamespaceMax, NamespaceShare, NamespaceAverage, Capacity, Nodes };

  Kind kind{};
  QueueId queue = kRootQueue;
  PartitionSet over;
  absl::InlinedVector<Resources::Entry, 4> limits;  // zeros are stated
  const Timeline<ResourceId>* reserved = nullptr;
  WholeSeconds averageOver = 0;
};

// The partitions in which pods of one size may be reserved, and the constraints on each.
struct ConstraintSet {
  struct Candidate {
    PartitionId partition{};
    absl::InlinedVector<size_t, 6> constraints;
  };
  std::vector<Candidate> candidates;  // fewest labels first
  std::vector<CapacityConstraint> constraints;
};

// The capacity that the current nodes and queues offer to reservations.
class Supply {
 public:
  Supply(const Cluster& cluster, Calendar& calendar)
      : cluster(cluster),
        calendar(calendar),
        guarantees_(cluster.queues, cluster.ledger, cluster.nodes.getCapacities(), cluster.resources) {}

  void copyFrom(const Supply& source) {
    nodeClassCaches_ = source.nodeClassCaches_;
    guarantees_.copyFrom(source.guarantees_);
  }
  void onQueuesChanged() { guarantees_.invalidateShares(); }

  // A namespace's share limit applies only to new reservations (`isNew`), and takes nothing from an accepted one.
  [[nodiscard]] ConstraintSet buildConstraintSet(const ReservationOwner& owner, const PartitionSet& partitions,
                                                 const Resources& pod, bool isNew);
  [[nodiscard]] const std::vector<NodeClass>& getNodeClasses(PartitionId partition);
  // Such as "the guarantee of queue vision".
  [[nodiscard]] std::string describeConstraint(const CapacityConstraint& constraint,
                                               const ReservationOwner& owner) const;

  const Cluster& cluster;
  Calendar& calendar;

 private:
  class ConstraintSetBuilder;
  struct NodeClassCache {
    uint64_t layoutVersion = 0;
    Resources total;
    std::vector<NodeClass> nodes;
  };

  Guarantees guarantees_;  // as configured, before active reservations are subtracted
  absl::node_hash_map<PartitionId, NodeClassCache> nodeClassCaches_;
};

}  // namespace allot
