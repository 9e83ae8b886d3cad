#pragma once

// Chooses a partition and a node for one pod, without assigning it.

#include <expected>

#include "core/feasibility/quota.h"
#include "core/placement/class_placement.h"

namespace allot {

// Why a pod fits none of the partitions that it could use.
struct PlacementFailure {
  struct BlockingQuota {
    PartitionId partition{};
    Limit limit;
    bool reserved = false;  // the limit has enough left, but that is reserved for others
  };

  const ClassPlacement* placement = nullptr;
  PartitionSet fullPartitions;  // the limits allow the pod, but it fits no node
  std::vector<BlockingQuota> quotas;
  bool onlyLocality = false;     // it could start on a node that its relaxation policy does not admit yet
  bool reservationFull = false;  // in some partition, other pods use what its Reservation has
};

std::expected<NodeAssignment, PlacementFailure> findAssignment(const TentativeState& state,
                                                               const ClassPlacement& placement,
                                                               const NodeSearch& search);

// Whether a pod that was given `assignment` may keep it. The pod must be removed from `state`.
bool confirmAssignment(const TentativeState& state, const ClassPlacement& placement, const NodeAssignment& assignment,
                       const NodeSearch& search);
// The same, with the caller's options for the node.
bool confirmAssignment(const TentativeState& state, const PodClass& podClass, const NodeAssignment& assignment,
                       const FitOptions& options);

std::vector<PartitionId> sortByPreference(const TentativeState& state, const PartitionSet& partitions,
                                          const PodClass& podClass);

// Whether the pod has preferences that only kube-scheduler can score, so that filter must return a choice of nodes.
bool isScoredByScheduler(const Cluster& cluster, const Pod& pod);

Reason explainFailure(const TentativeState& state, const PlacementFailure& failure);

}  // namespace allot
