#pragma once

#include <absl/container/node_hash_map.h>

#include "core/cluster/cluster.h"

namespace allot {

// A view of a Cluster with some pods added, removed or evicted. Neither the cluster nor a parent state is changed, and
// they must not change while this one is in use. Without changes it costs next to nothing.
class TentativeState {
 public:
  explicit TentativeState(const Cluster& cluster);
  // Starts from the changes of `parent`.
  explicit TentativeState(const TentativeState* parent);
  TentativeState(const TentativeState&) = delete;
  TentativeState& operator=(const TentativeState&) = delete;

  // For a pending pod that is not assigned in this state.
  void addPod(Pod& pod, const NodeAssignment& assignment);
  // `podClass` must outlive this state.
  void addHypotheticalPod(const PodClass& podClass, QueueId queue, NodeId node, bool inReservation);
  // For a pod that is assigned in the cluster, to check its assignment as if it were new.
  void removePod(const Pod& pod);
  // Counts the pod as releasing, and against its disruption budgets.
  void evictPod(Pod& pod);
  // Undoes evictPod() of this state.
  void reprievePod(Pod& pod);
  // For a pod that ends by itself, in which no disruption budget has a say.
  void setReleasing(const Pod& pod, bool releasing);
  [[nodiscard]] Guarantees& editGuarantees() { return guarantees_; }

  // Read usage through this class, and only what tentative changes cannot affect from the cluster.
  [[nodiscard]] const Cluster& getCluster() const { return cluster_; }
  [[nodiscard]] Time getTime() const { return cluster_.getTime(); }
  // The result may be outdated by the next change.
  [[nodiscard]] const Node& getNode(NodeId id) const {
    for (const TentativeState* state = this; state != nullptr; state = state->parent_) {
      if (state->copiedNodeIds_.contains(id)) return state->copiedNodes_.at(id);
    }
    return cluster_.nodes[id];
  }
  [[nodiscard]] const Guarantees& getGuarantees() const { return guarantees_; }
  // What counts against `limit`. `namespaceName` matters only for a limit per namespace.
  [[nodiscard]] Amount getUsage(const Limit& limit, std::string_view namespaceName, UsageView view) const;
  [[nodiscard]] Resources getUsage(const ActiveReservation& reservation, PartitionId partition) const;
  [[nodiscard]] bool isReleasing(const Pod& pod) const;
  [[nodiscard]] bool isActive(const Pod& pod) const { return pod.is<Bound>() && !pod.terminating && !isReleasing(pod); }
  // Those of this state, without its parent's.
  [[nodiscard]] const PodGroup& getVictims() const { return victims_; }
  [[nodiscard]] const DisruptionBudgets::PlannedEvictions& getPlannedEvictions() const { return plannedEvictions_; }

  // The nodes whose available resources differ from the cluster's.
  [[nodiscard]] const NodeSet& getChangedNodes() const { return changedNodes_; }
  [[nodiscard]] bool hasRemovedPods() const { return hasRemovedPods_; }
  // The first node of the partition in the order of `strategy`, from `minRank` on, for which `predicate` holds. Like
  // NodePool::ranked, it skips nodes with an Advance reservation.
  [[nodiscard]] std::optional<NodeId> findFirstNode(PartitionId partition, StrategyId strategy, int64_t minRank,
                                                    absl::FunctionRef<bool(NodeId)> predicate) const;

 private:
  Node& editNode(NodeId id);
  void changeAvailable(NodeId id, absl::FunctionRef<void(Node&)> apply);
  [[nodiscard]] const RankedNodes& getRankedChangedNodes(PartitionId partition, StrategyId strategy) const;
  void countUsage(const Node& node, const NodePod& pod, int sign);
  void addNodePod(NodeId id, const NodePod& pod);

  const Cluster& cluster_;
  const TentativeState* parent_ = nullptr;
  LedgerDelta ledgerDelta_;
  Guarantees guarantees_;
  NodeSet copiedNodeIds_;
  absl::node_hash_map<NodeId, Node> copiedNodes_;
  absl::flat_hash_map<const Pod*, bool> releasing_;
  absl::flat_hash_map<std::pair<const ActiveReservation*, PartitionId>, Resources> reservationUsageDeltas_;
  PodGroup victims_;

  // These include the parent's.
  NodeSet changedNodes_;
  mutable absl::flat_hash_map<std::pair<PartitionId, StrategyId>, RankedNodes> rankedNodes_;  // built on first use
  bool hasRemovedPods_ = false;
  DisruptionBudgets::PlannedEvictions plannedEvictions_;
};

}  // namespace allot
