#include "core/placement/class_placement.h"

#include "core/placement/strategy.h"

namespace allot {
namespace {

// Up to this many nodes, checking each is cheaper than scanning a partition in order until one of them comes up.
constexpr size_t kMaxNodesToEnumerate = 128;

}  // namespace

ClassPlacement::ClassPlacement(const ClassPlacement& source, const Nodes& nodes, const PointerMap& pointers)
    : ClassPlacement(source) {
  queuedPods = pointers.getAll(queuedPods);
  podClass_ = pointers.get(podClass_);
  nodes_ = &nodes;
}

void ClassPlacement::updateCandidates() const {
  if (std::exchange(layoutVersion_, nodes_->getLayoutVersion()) == nodes_->getLayoutVersion()) return;
  failedSearches_.clear();
  candidates_.clear();

  const PlacementOptions& options = *podClass_->options;
  NodeSet allowed = podClass_->nodes->tolerated;
  for (const TopologyDomain& domain : options.avoid) allowed -= nodes_->getNodesIn(domain);

  const NodeSet local = options.locality ? nodes_->getNodesIn(*options.locality) : NodeSet();
  NodeSet admitted;
  for (const RelaxationStep& step : options.relaxation) {
    admitted |= candidates_.empty() && options.locality ? local : nodes_->expandToLevel(local, step.level);
    candidates_.push_back(admitted & allowed);
  }
  candidates_.push_back(std::move(allowed));
}

const NodeSet& ClassPlacement::getCandidates(size_t step) const {
  if (!podClass_->options->locality && podClass_->options->avoid.empty()) return podClass_->nodes->tolerated;
  updateCandidates();
  return candidates_[step];
}

FitOptions ClassPlacement::getFitOptions(size_t step, const NodeSearch& search, UsageView view) const {
  return {.requester = &search.requester,
          .view = view,
          .localNodes = &getCandidates(step),
          .domain = search.domain,
          .rejectedNodes = search.rejectedNodes};
}

const Node* ClassPlacement::findBestNode(const TentativeState& state, const auto& ids, PartitionId partition,
                                         const FitOptions& options) const {
  const size_t strategy = std::to_underlying(podClass_->strategy);
  const NodeSet& usable = nodes_->getPool(partition).nodes;
  std::optional<std::pair<int64_t, NodeId>> best;
  for (const NodeId id : ids) {
    if (!usable.contains(id)) continue;
    const std::pair key{state.getNode(id).ranks[strategy], id};
    if ((!best || key < *best) && checkFit(state, *podClass_, id, options).fits()) best = key;
  }
  return best ? &(*nodes_)[best->second] : nullptr;
}

const Node* ClassPlacement::findFirstInOrder(const TentativeState& state, PartitionId partition,
                                             const FitOptions& options) const {
  const int64_t minRank = Strategy::get(podClass_->strategy).leastRankFor(*podClass_);
  const NodeSet& possible = options.domain != nullptr ? *options.domain : *options.localNodes;
  const auto fits = [&](NodeId id) { return possible.contains(id) && checkFit(state, *podClass_, id, options).fits(); };
  if (const auto first = state.findFirstNode(partition, podClass_->strategy, minRank, fits)) return &(*nodes_)[*first];
  return findBestNode(state, nodes_->getPool(partition).reservedInAdvance, partition, options);
}

std::optional<std::vector<NodeId>> ClassPlacement::listChangedSinceFailure(const TentativeState& state,
                                                                           PartitionId partition, size_t step) const {
  const auto failed = failedSearches_.find({partition, step});
  if (failed == failedSearches_.end() || state.getChangedNodes().size() > kMaxNodesToEnumerate) return std::nullopt;
  const NodePool& pool = nodes_->getPool(partition);
  std::vector<NodeId> changed = failed->second.uncheckedNodes;
  for (auto entry = pool.byFreedAt.upper_bound(failed->second.freedCounter); entry != pool.byFreedAt.end(); ++entry) {
    if (changed.size() >= kMaxNodesToEnumerate) return std::nullopt;
    changed.push_back(entry->second);
  }
  for (const NodeId id : state.getChangedNodes()) changed.push_back(id);
  // The right to use reserved capacity can come without any change to the node.
  for (const NodeId id : pool.reserved) changed.push_back(id);
  return changed;
}

const Node* ClassPlacement::chooseNode(const TentativeState& state, PartitionId partition, size_t step,
                                       const NodeSearch& search) const {
  const NodePool& pool = nodes_->getPool(partition);
  if (pool.nodes.empty() || (!state.hasRemovedPods() && !pool.available.canFit(podClass_->request))) return nullptr;
  const FitOptions options = getFitOptions(step, search);
  if (podClass_->resolved.inReservation) {
    if (const Node* node = findBestNode(state, podClass_->reservation->nodes, partition, options)) return node;
  }
  for (const NodeSet* nodes : {options.domain, options.localNodes}) {
    if (nodes != nullptr && nodes->size() <= kMaxNodesToEnumerate)
      return findBestNode(state, *nodes, partition, options);
  }

  const std::optional<std::vector<NodeId>> changed = listChangedSinceFailure(state, partition, step);
  const Node* node =
      changed ? findBestNode(state, *changed, partition, options) : findFirstInOrder(state, partition, options);
  if (node == nullptr && !search.isRestricted() && state.getChangedNodes().size() <= kMaxNodesToEnumerate) {
    FailedSearch& failed = failedSearches_[{partition, step}] = {nodes_->getFreedCounter()};
    for (const NodeId id : state.getChangedNodes()) failed.uncheckedNodes.push_back(id);
  }
  return node;
}

bool ClassPlacement::isUnlikelyInSample(const NodeAssignment& chosen) const {
  const size_t sampledNodeCount = podClass_->nodes->tolerated.size();
  if (sampledNodeCount <= kMinFeasibleNodesToFind) return false;
  const NodePool& pool = nodes_->getPool(chosen.node->partition);
  if (std::min(getCandidates(chosen.relaxationStep).size(), pool.nodes.size()) < sampledNodeCount / 2) return true;
  if (pool.reservedInAdvance.contains(chosen.node->id)) return true;  // It is not in `ranked`, which may be empty.
  const Node& worst = (*nodes_)[pool.ranked[std::to_underlying(podClass_->strategy)].rbegin()->second];
  const Strategy& strategy = Strategy::get(podClass_->strategy);
  return !strategy.tolerant() && !strategy.willDo(worst, *chosen.node, *podClass_);
}

bool ClassPlacement::fitsEmptyNode(const TentativeState& state, PartitionId partition) const {
  const uint64_t currentVersion = nodes_->getCapacities().getVersion() + nodes_->getLayoutVersion();
  auto& [version, fits] = fitsEmptyNode_[partition];
  if (std::exchange(version, currentVersion) == currentVersion) return fits;

  for (const NodeId id : getCandidates(getRelaxation().size() - 1) & nodes_->getPool(partition).nodes) {
    // A pod without a queue waits for other such pods too.
    const Node& node = state.getNode(id);
    const Resources unmanaged =
        podClass_->resolved.queue == kNoQueue ? node.allocatable - node.getQueueCapacity() : Resources();

    if (checkFit(state, *podClass_, id, {.view = UsageView::Empty, .adjustment = &unmanaged}).fits())
      return fits = true;
  }
  return fits = false;
}

}  // namespace allot
