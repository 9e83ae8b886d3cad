#include "core/feasibility/tentative_state.h"

namespace allot {

TentativeState::TentativeState(const Cluster& cluster)
    : cluster_(cluster), ledgerDelta_(nullptr), guarantees_(cluster.guarantees, ledgerDelta_) {}

TentativeState::TentativeState(const TentativeState* parent)
    : cluster_(parent->cluster_),
      parent_(parent),
      ledgerDelta_(&parent->ledgerDelta_),
      guarantees_(parent->guarantees_, ledgerDelta_),
      changedNodes_(parent->changedNodes_),
      hasRemovedPods_(parent->hasRemovedPods_),
      plannedEvictions_(parent->plannedEvictions_) {}

Node& TentativeState::editNode(NodeId id) {
  Node& node = copiedNodes_.try_emplace(id, getNode(id)).first->second;
  copiedNodeIds_.insert(id);
  return node;
}

void TentativeState::changeAvailable(NodeId id, absl::FunctionRef<void(Node&)> apply) {
  Node& node = editNode(id);
  changedNodes_.insert(id);
  apply(node);
  if (!node.isUsable()) return;
  const auto formerRanks = node.ranks;
  cluster_.nodes.updateRanks(node);
  if (node.hasAdvanceReservation()) return;
  for (auto& [key, ranked] : rankedNodes_) {
    if (key.first != node.partition) continue;
    ranked.erase({formerRanks[std::to_underlying(key.second)], id});
    ranked.emplace(node.ranks[std::to_underlying(key.second)], id);
  }
}

const RankedNodes& TentativeState::getRankedChangedNodes(PartitionId partition, StrategyId strategy) const {
  const auto [entry, added] = rankedNodes_.try_emplace({partition, strategy});
  if (added) {
    for (const NodeId id : (changedNodes_ & cluster_.nodes.getPool(partition).nodes)) {
      const Node& node = getNode(id);
      if (!node.hasAdvanceReservation()) entry->second.emplace(node.ranks[std::to_underlying(strategy)], id);
    }
  }
  return entry->second;
}

void TentativeState::countUsage(const Node& node, const NodePod& pod, int sign) {
  postUsage(ledgerDelta_, cluster_.queues, node, pod, sign);
  if (pod.inReservation && pod.podClass->reservation != nullptr) {
    reservationUsageDeltas_[{pod.podClass->reservation, node.partition}].add(pod.podClass->request, sign);
  }
}

void TentativeState::addNodePod(NodeId id, const NodePod& pod) {
  changeAvailable(id, [&](Node& node) {
    node.addPod(pod);
    countUsage(node, pod, 1);
  });
}

void TentativeState::addPod(Pod& pod, const NodeAssignment& assignment) {
  addNodePod(assignment.node->id, {.pod = &pod,
                                   .podClass = pod.podClass,
                                   .queue = pod.queue,
                                   .borrowed = assignment.isBorrowing(),
                                   .inReservation = pod.podClass->resolved.inReservation});
}

void TentativeState::addHypotheticalPod(const PodClass& podClass, QueueId queue, NodeId node, bool inReservation) {
  addNodePod(node, {.podClass = &podClass, .queue = queue, .inReservation = inReservation});
}

void TentativeState::removePod(const Pod& pod) {
  hasRemovedPods_ = true;
  changeAvailable(pod.assignment.node->id, [&](Node& node) { countUsage(node, node.removePod(pod), -1); });
}

void TentativeState::setReleasing(const Pod& pod, bool releasing) {
  if (isReleasing(pod) == releasing) return;
  releasing_[&pod] = releasing;
  Node& node = editNode(pod.assignment.node->id);
  NodePod& nodePod = node.getPod(pod);
  postUsage(ledgerDelta_, cluster_.queues, node, nodePod, -1);
  node.setReleasing(nodePod, releasing);
  postUsage(ledgerDelta_, cluster_.queues, node, nodePod, 1);
}

void TentativeState::evictPod(Pod& pod) {
  setReleasing(pod, true);
  cluster_.disruptionBudgets.planEviction(pod, 1, plannedEvictions_);
  victims_.push_back(&pod);
}

void TentativeState::reprievePod(Pod& pod) {
  setReleasing(pod, false);
  cluster_.disruptionBudgets.planEviction(pod, -1, plannedEvictions_);
  std::erase(victims_, &pod);
}

bool TentativeState::isReleasing(const Pod& pod) const {
  for (const TentativeState* state = this; state != nullptr; state = state->parent_) {
    if (const auto found = state->releasing_.find(&pod); found != state->releasing_.end()) return found->second;
  }
  return pod.releasing;
}

Amount TentativeState::getUsage(const Limit& limit, std::string_view namespaceName, UsageView view) const {
  if (view == UsageView::Empty) return {};
  if (!limit.perNamespace) namespaceName = {};
  const auto getAmount = [&](const Usage& usage) { return usage.getAmount(view, limit.resource); };
  const Ledger::ByPartition& usages = cluster_.ledger.getUsageByPartition(limit.queue, namespaceName);
  Amount total;
  for (const PartitionId partition : limit.partitions) {
    if (const auto usage = usages.find(partition); usage != usages.end()) total += getAmount(usage->second);
    total += ledgerDelta_.sum(limit.queue, partition, namespaceName, getAmount);
  }
  return total;
}

Resources TentativeState::getUsage(const ActiveReservation& reservation, PartitionId partition) const {
  Resources usage = reservation.getUsage(partition);
  for (const TentativeState* state = this; state != nullptr; state = state->parent_) {
    const auto delta = state->reservationUsageDeltas_.find({&reservation, partition});
    if (delta != state->reservationUsageDeltas_.end()) usage.add(delta->second);
  }
  return usage;
}

std::optional<NodeId> TentativeState::findFirstNode(PartitionId partition, StrategyId strategy, int64_t minRank,
                                                    absl::FunctionRef<bool(NodeId)> predicate) const {
  std::optional<std::pair<int64_t, NodeId>> first;
  const auto scan = [&](const RankedNodes& ranked, bool changed) {
    for (auto entry = ranked.lower_bound({minRank, NodeId{}}); entry != ranked.end() && (!first || *entry < *first);
         ++entry) {
      if (changedNodes_.contains(entry->second) == changed && predicate(entry->second)) first = *entry;
    }
  };
  scan(cluster_.nodes.getPool(partition).ranked[std::to_underlying(strategy)], false);
  if (!changedNodes_.empty()) scan(getRankedChangedNodes(partition, strategy), true);

  return first ? std::optional(first->second) : std::nullopt;
}

}  // namespace allot
