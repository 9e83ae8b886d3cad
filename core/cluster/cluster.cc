#include "core/cluster/cluster.h"

namespace allot {
namespace {

NodePod makeNodePod(Pod& pod) {
  return {.pod = &pod,
          .podClass = pod.podClass,
          .started = pod.started,
          .queue = pod.queue,
          .bound = pod.is<Bound>(),
          .preempting = pod.is<Preempting>(),
          .releasing = pod.releasing,
          .evictable = pod.isEvictable(),
          .borrowed = pod.isBorrowing(),
          .inReservation = pod.inReservation,
          .bypassed = pod.is<Bound>() && !pod.annotated,
          .abandoned = pod.abandoned};
}

}  // namespace

Cluster::Cluster(Topology topology, std::vector<NodeRanking> rankings)
    : nodes(std::move(topology), std::move(rankings), resources, partitions),
      limits(queues, nodes.getCapacities()),
      guarantees(queues, ledger, nodes.getCapacities(), resources),
      podClasses(*this, nodes.getCapacities()),
      capacityReservations(nodes) {}

void Cluster::copyFrom(const Cluster& source, PointerMap& pointers) {
  resources = source.resources;
  partitions = source.partitions;
  nodes.copyFrom(source.nodes, pointers);
  queues = source.queues;
  ledger = source.ledger;
  guarantees.copyFrom(source.guarantees);
  pods.copyFrom(source.pods, pointers);
  podClasses.copyFrom(source.podClasses, pointers);
  disruptionBudgets = source.disruptionBudgets;
  activeReservations.copyFrom(source.activeReservations, pointers);
  namespaceQueues_ = source.namespaceQueues_;
  now_ = source.now_;
  lastSerial_ = source.lastSerial_;
}

void Cluster::countUsage(const Node& node, const NodePod& pod, int sign) {
  postUsage(ledger, queues, node, pod, sign);
  ActiveReservation* reservation = pod.podClass->reservation;
  if (reservation == nullptr) return;
  if (pod.inReservation) reservation->usage[node.partition].add(pod.podClass->request, sign);
  activeReservations.markDirty(*reservation);
}

NodePod Cluster::setAssignment(Pod& pod, const NodeAssignment& assignment) {
  pod.assignment = assignment;
  if (pod.pending) pod.inReservation = pod.podClass->resolved.inReservation;
  if (CapacityReservation* reservation = pod.pending ? pod.pending->reservation : nullptr) {
    reservation->queue = pod.queue;
    reservation->partition = assignment.node->partition;
    reservation->node = assignment.node->id;
  }
  return makeNodePod(pod);
}

void Cluster::assignPod(Pod& pod, NodeAssignment assignment) {
  const NodePod nodePod = setAssignment(pod, assignment);
  nodes.update(assignment.node->id, {.changesCapacity = pod.queue == kNoQueue},
               [&](Node& node) { node.addPod(nodePod); });
  countUsage(*assignment.node, nodePod, 1);
}

NodeAssignment Cluster::unassignPod(Pod& pod) {
  const NodeId id = pod.assignment.node->id;
  const bool unmanaged = nodes.editUnindexed(id).getPod(pod).queue == kNoQueue;
  nodes.update(id, {.freesResources = true, .changesCapacity = unmanaged},
               [&](Node& node) { countUsage(node, node.removePod(pod), -1); });
  return std::exchange(pod.assignment, {});
}

void Cluster::reassignPod(Pod& pod, NodeAssignment assignment) {
  Node& node = nodes.editUnindexed(pod.assignment.node->id);
  if (assignment.node != &node || node.getPod(pod).queue != pod.queue) {
    unassignPod(pod);
    return assignPod(pod, assignment);
  }
  // The node's available resources stay the same, and so do its indexes.
  const NodePod former = node.removePod(pod);
  node.addPod(setAssignment(pod, assignment));
  if (former == node.pods.back() && pod.podClass->reservation == nullptr) return;
  countUsage(node, former, -1);
  countUsage(node, node.pods.back(), 1);
}

void Cluster::updatePod(Pod& pod) {
  if (pod.isAssigned()) reassignPod(pod, pod.assignment);
}

void Cluster::setReleasing(Pod& pod, bool releasing) {
  if (std::exchange(pod.releasing, releasing) == releasing) return;
  Node& node = nodes.editUnindexed(pod.assignment.node->id);
  NodePod& nodePod = node.getPod(pod);
  postUsage(ledger, queues, node, nodePod, -1);
  node.setReleasing(nodePod, releasing);
  postUsage(ledger, queues, node, nodePod, 1);
}

void Cluster::setNodeInfo(const Node& node, std::optional<NodeInfo> info) {
  std::vector<std::pair<Pod*, NodeAssignment>> assignments;
  while (!node.pods.empty()) {
    Pod* pod = node.pods.back().pod;
    assignments.emplace_back(pod, unassignPod(*pod));
  }
  nodes.setInfo(node.id, std::move(info));
  for (const auto& [pod, assignment] : assignments) assignPod(*pod, assignment);
}

void Cluster::reclassifyNodes() {
  for (const NodeId id : NodeSet(nodes.getExisting())) {
    const Node& node = nodes[id];
    if (partitions.classifyNode(node.info.labels) != node.partition) setNodeInfo(node, node.info);
  }
}

void Cluster::compileQueues() {
  const std::vector<QueueId> moved = queues.compile(partitions, resources);
  guarantees.invalidateShares();
  if (std::ranges::none_of(moved, [&](QueueId queue) { return ledger.isInUse(queue); })) return;

  // A queue with pods has new ancestors. That is rare enough to recount everything.
  ledger = {};
  for (const Node& node : nodes) {
    for (const NodePod& pod : node.pods) postUsage(ledger, queues, node, pod, 1);
  }
}

bool Cluster::setNamespace(const NamespaceInfo& info) {
  const auto [entry, added] = namespaceQueues_.try_emplace(info.name);
  return std::exchange(entry->second, info.queue) != info.queue || added;
}

std::string_view Cluster::getNamespaceQueue(std::string_view name) const {
  const auto found = namespaceQueues_.find(name);
  return found == namespaceQueues_.end() ? std::string_view() : found->second;
}

ResourceSet Cluster::getResourcesInUse() const {
  ResourceSet used = podClasses.getResourcesInUse();
  for (const Node& node : nodes) used.insertKeys(node.allocatable);
  for (const Queue& queue : queues) {
    for (const CapacityEntry& entry : queue.entries) {
      used.insertKeys(entry.guaranteed.named);
      used.insertKeys(entry.max.named);
    }
  }
  return used;
}

}  // namespace allot
