#include "core/cluster/nodes.h"

namespace allot {

Nodes::Nodes(Topology topology, std::vector<NodeRanking> rankings, ResourceNames& resources, PartitionMap& partitions)
    : topology_(std::move(topology)),
      rankings_(std::move(rankings)),
      resources_(resources),
      partitions_(partitions),
      domains_(topology_.getLevels().size()) {
  for (const NodeRanking& ranking : rankings_) strategyNames_.push_back(ranking.name);
}

void Nodes::copyFrom(const Nodes& source, PointerMap& pointers) {
  nodes_ = source.nodes_;
  for (auto original = source.nodes_.begin(); Node& node : nodes_) {
    pointers.add(*original++, node);
    for (NodePod& pod : node.pods) {
      pointers.updateLater(pod.pod);
      pointers.updateLater(pod.podClass);
    }
    for (const CapacityReservation*& reservation : node.reservations) pointers.updateLater(reservation);
  }
  existing_ = source.existing_;
  pools_ = source.pools_;
  capacities_ = source.capacities_;
  domains_ = source.domains_;
  for (const auto& [key, match] : source.matches_) matches_[key] = std::make_shared<NodeMatch>(*match);
  freedCounter_ = source.freedCounter_;
  layoutVersion_ = source.layoutVersion_;
  matchVersion_ = source.matchVersion_;
}

const NodePool& Nodes::getPool(PartitionId partition) const {
  static const NodePool kEmpty;
  return std::to_underlying(partition) < pools_.size() ? pools_[std::to_underlying(partition)] : kEmpty;
}

NodePool& Nodes::editPool(const Node& node) {
  while (pools_.size() <= std::to_underlying(node.partition)) pools_.emplace_back().ranked.resize(rankings_.size());
  return pools_[std::to_underlying(node.partition)];
}

void Nodes::updateRanks(Node& node) const {
  node.updateLoad(resources_);
  node.ranks.resize(rankings_.size());
  for (size_t i = 0; i < rankings_.size(); ++i) node.ranks[i] = rankings_[i].getRank(node);
}

void Nodes::indexAvailable(Node& node, int sign) {
  if (!node.isUsable()) return;
  NodePool& pool = editPool(node);
  pool.available.add(node.available.getPositivePart(), sign);
  pool.reserved.set(node.id, sign > 0 && !node.reservations.empty());
  const bool reservedInAdvance = node.hasAdvanceReservation();
  pool.reservedInAdvance.set(node.id, sign > 0 && reservedInAdvance);
  if (sign > 0) updateRanks(node);
  if (reservedInAdvance) return;
  for (size_t i = 0; i < rankings_.size(); ++i) {
    sign > 0 ? void(pool.ranked[i].emplace(node.ranks[i], node.id))
             : void(pool.ranked[i].erase({node.ranks[i], node.id}));
  }
}

void Nodes::indexCapacity(const Node& node, int sign) {
  if (node.exists && node.info.ready)
    capacities_.countNode(node.partition, node.getQueueCapacity(), node.info.cordoned, sign);
}

void Nodes::indexLayout(const Node& node, bool present) {
  if (!node.exists) return;
  existing_.set(node.id, present);
  NodePool& pool = editPool(node);
  pool.nodes.set(node.id, present && node.isUsable());
  pool.preferNoSchedule.set(node.id, present && node.info.preferNoSchedule);
  pool.byFreedAt.erase(node.freedAt);

  for (size_t i = 0; i < domains_.size(); ++i) {
    const std::optional<std::string_view> name = node.info.labels.find(topology_.getLevels()[i].nodeLabel);
    if (!name) continue;
    const auto domain = domains_[i].try_emplace(std::string(*name)).first;
    domain->second.set(node.id, present);
    if (domain->second.empty()) domains_[i].erase(domain);
  }
  for (const auto& [key, match] : matches_) {
    if (present ? match->addNode(key, node) : match->removeNode(node)) match->changedAt = ++matchVersion_;
  }
}

void Nodes::markFreed(Node& node) {
  if (!node.isUsable()) return;
  NodePool& pool = editPool(node);
  pool.byFreedAt.erase(node.freedAt);
  node.freedAt = ++freedCounter_;
  pool.byFreedAt.emplace_hint(pool.byFreedAt.end(), node.freedAt, node.id);
}

void Nodes::setInfo(NodeId id, std::optional<NodeInfo> info) {
  Node& node = nodes_[id];
  indexAvailable(node, -1);
  indexCapacity(node, -1);
  indexLayout(node, false);

  const PartitionId formerPartition = node.partition;
  if (info) {
    node.info = std::move(*info);
    node.allocatable = resources_.intern(node.info.allocatable);
    node.available = node.allocatable;
    node.partition = partitions_.classifyNode(node.info.labels);
    partitions_.updateNodeCount(node.partition, true);
  }
  if (node.exists) partitions_.updateNodeCount(formerPartition, false);
  node.exists = info.has_value();

  indexLayout(node, true);
  indexCapacity(node, 1);
  indexAvailable(node, 1);
  markFreed(node);
  ++layoutVersion_;
  for (const auto& [key, match] : matches_) {
    const bool selective = match->selected.size() < existing_.size();
    if (std::exchange(match->selective, selective) != selective) match->changedAt = ++matchVersion_;
  }
}

void Nodes::eraseIfUnused(const Node& node) {
  if (!node.exists && node.pods.empty() && node.reservations.empty()) nodes_.release(node.id);
}

void Nodes::update(NodeId id, UpdateEffects effects, absl::FunctionRef<void(Node&)> apply) {
  Node& node = nodes_[id];
  indexAvailable(node, -1);
  if (effects.changesCapacity) indexCapacity(node, -1);
  apply(node);
  if (effects.changesCapacity) indexCapacity(node, 1);
  indexAvailable(node, 1);
  if (effects.freesResources) markFreed(node);
}

std::shared_ptr<const NodeMatch> Nodes::getMatch(NodeMatch::Key key) {
  const auto [entry, added] = matches_.try_emplace(std::move(key));
  if (added) {
    entry->second = std::make_shared<NodeMatch>();
    for (const NodeId id : existing_) entry->second->addNode(entry->first, nodes_[id]);
    entry->second->selective = entry->second->selected.size() < existing_.size();
  }
  return entry->second;
}

void Nodes::eraseUnusedMatches() {
  absl::erase_if(matches_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

NodeSet Nodes::getNodesIn(const TopologyDomain& domain) const {
  NodeSet nodes;
  for (const std::string& name : domain.names) {
    if (domain.level == Level::Node) {
      if (const Node* node = find(name); node != nullptr && node->exists) nodes.insert(node->id);
    } else if (const auto found = getDomains(domain.level).find(name); found != getDomains(domain.level).end()) {
      nodes |= found->second;
    }
  }
  return nodes;
}

NodeSet Nodes::expandToLevel(const NodeSet& nodes, Level level) const {
  if (level == Level::Node) return nodes;
  if (level == Level::Any) return existing_;
  NodeSet expanded;
  for (const NodeId id : nodes) {
    if (expanded.contains(id)) continue;
    const Node& node = nodes_[id];
    if (level == Level::Partition) {
      expanded |= getPool(node.partition).nodes;
    } else if (const auto name =
                   node.info.labels.find(topology_.getLevels()[std::to_underlying(level) - 1U].nodeLabel)) {
      expanded |= getNodesIn({level, {std::string(*name)}});
    }
  }
  return expanded | nodes;
}

}  // namespace allot
