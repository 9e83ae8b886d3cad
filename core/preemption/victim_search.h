#pragma once

#include "core/preemption/victim_policy.h"

namespace allot {

struct PreemptionCandidate {
  NodeAssignment assignment;
  PodGroup victims;
  PreemptionCost cost;
};

// The nodes that looked cheapest for one pod. Others of its class try those first, so that a gang does not scan the
// partition once for each member.
struct NodeShortlist {
  NodeSet nodes;
  std::optional<PreemptionCost> otherNodesBound;  // no other node costs less
};

// Finds the cheapest evictions after which one pod fits a node of one partition, and all its limits. Pods that are
// releasing count as gone.
class VictimSearch {
 public:
  // `preemptorPod` is null for a hypothetical pod.
  VictimSearch(const Cluster& cluster, const ClassPlacement& placement, const Pod* preemptorPod,
               const NodeSearch& search, PartitionId partition, const PreemptionOptions& options);

  [[nodiscard]] std::optional<PreemptionCandidate> findCheapest(const TentativeState& state,
                                                                NodeShortlist* shortlist = nullptr);
  [[nodiscard]] std::optional<PreemptionCandidate> findOnNode(const TentativeState& state, NodeId node);
  // The nodes on which evictions may help, those that look cheapest first.
  [[nodiscard]] std::vector<NodeId> rankNodes(const TentativeState& state);

  [[nodiscard]] const PreemptionBlockers& getBlockers() const { return blockers_; }
  // How many pods it has examined to free quota, which is what can make a search slow.
  [[nodiscard]] size_t getScannedPodCount() const { return scannedPodCount_; }

 private:
  using Mask = VictimPolicy::ResourceMask;
  using NodeCosts = std::vector<std::pair<PreemptionCost, NodeId>>;

  // What holds for all pods of one class and queue, computed once for the scan over all nodes.
  struct VictimInfo {
    VictimPolicy::Eligibility eligibility;
    OveruseRatios overuse;
    // By the preemptor's resources:
    absl::InlinedVector<double, 4> request;
    absl::InlinedVector<double, 4> excess;  // how far its queue is over its guarantee, where that bounds evictions
  };

  [[nodiscard]] const VictimInfo& getInfo(const TentativeState& state, const NodePod& pod, PartitionId partition);
  [[nodiscard]] const VictimInfo& getInfo(const TentativeState& state, Pod& pod);
  [[nodiscard]] const VictimInfo* getInfoIfEligible(const TentativeState& state, const NodePod& pod,
                                                    PartitionId partition, Mask lacking);
  [[nodiscard]] Mask getMask(const Resources& shortfall) const;
  [[nodiscard]] Resources getShortfall(const TentativeState& state, NodeId node) const;
  [[nodiscard]] std::optional<Limit> findExceededLimit(const TentativeState& state) const;
  [[nodiscard]] PdbRank getPdbRank(const TentativeState& state, const Pod& pod) const;

  [[nodiscard]] bool evictUntilCovered(TentativeState& state, const PodGroup& candidates,
                                       absl::FunctionRef<Resources()> getMissing, bool largestFirst);
  [[nodiscard]] PodGroup listCandidatesUnder(const TentativeState& state, const Limit& limit, const Resources& missing);
  [[nodiscard]] bool evictForLimits(TentativeState& state);
  void reprieveUnneeded(TentativeState& state, NodeId node) const;
  [[nodiscard]] PreemptionCandidate makeCandidate(const TentativeState& state, NodeId node);

  [[nodiscard]] std::optional<PreemptionCost> getLowerBound(const TentativeState& state, const Node& node,
                                                            const Resources& missing);
  [[nodiscard]] NodeCosts getLowerBounds(const TentativeState& state, const NodeSet& ids);
  [[nodiscard]] NodeSet getCandidateNodes() const;
  [[nodiscard]] std::optional<PreemptionCandidate> findCheapestAmong(const TentativeState& state, NodeCosts bounds);
  [[nodiscard]] std::optional<PreemptionCandidate> findCheapestNode(const TentativeState& state,
                                                                    NodeShortlist* shortlist);

  const Cluster& cluster_;
  const ClassPlacement& placement_;
  const PodClass& podClass_;
  PartitionId partition_;
  FitOptions fitOptions_;
  VictimPolicy policy_;
  PreemptionBlockers blockers_;
  // The second key packs the queue, the partition and flags, since hashing is the largest cost of a scan.
  absl::node_hash_map<std::pair<const PodClass*, uint64_t>, VictimInfo> infos_;
  absl::flat_hash_set<const Pod*> primaryVictims_;  // chosen in their own right, and not only as members of a gang
  size_t scannedPodCount_ = 0;
};

}  // namespace allot
