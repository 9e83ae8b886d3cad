#pragma once

#include "core/feasibility/node_fit.h"

namespace allot {

// kube-scheduler never stops filtering before it has this many feasible nodes.
inline constexpr size_t kMinFeasibleNodesToFind = 100;

// The parameters of one search for a node.
struct NodeSearch {
  const Requester& requester;
  Duration localityWait;
  const NodeSet* domain = nullptr;  // all nodes if not given
  const NodeSet* rejectedNodes = nullptr;

  [[nodiscard]] bool isRestricted() const {
    return domain != nullptr || (rejectedNodes != nullptr && !rejectedNodes->empty());
  }
};

// Places the pods of one class in one scheduling unit. It knows which nodes each step of their relaxation policy
// admits, and chooses among those by their strategy.
class ClassPlacement {
 public:
  ClassPlacement(const PodClass& podClass, const Nodes& nodes) : podClass_(&podClass), nodes_(&nodes) {}
  ClassPlacement(const ClassPlacement& source, const Nodes& nodes, const PointerMap& pointers);

  [[nodiscard]] const PodClass& getClass() const { return *podClass_; }
  [[nodiscard]] const RelaxationPolicy& getRelaxation() const { return podClass_->options->relaxation; }
  [[nodiscard]] size_t getWidestOpenStep(Duration localityWait) const {
    return countOpenSteps(getRelaxation(), localityWait) - 1;
  }
  // Step `getRelaxation().size()` stands for any node that `avoid` allows, whether or not the policy ever opens that.
  [[nodiscard]] const NodeSet& getCandidates(size_t step) const;
  [[nodiscard]] FitOptions getFitOptions(size_t step, const NodeSearch& search, UsageView view = UsageView::All) const;

  // The best node that fits. The result is the cluster's node, without tentative changes.
  [[nodiscard]] const Node* chooseNode(const TentativeState& state, PartitionId partition, size_t step,
                                       const NodeSearch& search) const;
  // Whether kube-scheduler's sample will probably lack a node as good as the chosen one.
  [[nodiscard]] bool isUnlikelyInSample(const NodeAssignment& chosen) const;
  // Whether some node would fit the pod if no pod with a queue were on it.
  [[nodiscard]] bool fitsEmptyNode(const TentativeState& state, PartitionId partition) const;

  absl::btree_set<Pod*, OlderFirst> queuedPods;

 private:
  // No node fitted when Nodes::getFreedCounter() had this value, so only those freed since can.
  struct FailedSearch {
    uint64_t freedCounter = 0;
    std::vector<NodeId> uncheckedNodes;  // these had tentative changes
  };

  void updateCandidates() const;
  [[nodiscard]] const Node* findBestNode(const TentativeState& state, const auto& ids, PartitionId partition,
                                         const FitOptions& options) const;
  [[nodiscard]] const Node* findFirstInOrder(const TentativeState& state, PartitionId partition,
                                             const FitOptions& options) const;
  [[nodiscard]] std::optional<std::vector<NodeId>> listChangedSinceFailure(const TentativeState& state,
                                                                           PartitionId partition, size_t step) const;

  const PodClass* podClass_;
  const Nodes* nodes_;

  // Caches.
  mutable uint64_t layoutVersion_ = 0;
  mutable std::vector<NodeSet> candidates_;  // by step
  mutable absl::flat_hash_map<std::pair<PartitionId, size_t>, FailedSearch> failedSearches_;
  mutable absl::flat_hash_map<PartitionId, std::pair<uint64_t, bool>> fitsEmptyNode_;
};

}  // namespace allot
