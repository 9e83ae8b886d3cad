#include "core/cluster/node.h"

#include "core/cluster/capacity_reservation.h"
#include "core/cluster/pod.h"

namespace allot {

Resources Node::getAvailable(UsageView view) const {
  switch (view) {
    case UsageView::WithoutPreemptors:
      return available + preempting;
    case UsageView::WithoutReleasing:
      return available + releasing;
    case UsageView::Empty:
      return getQueueCapacity();
    case UsageView::All:
      break;
  }
  return available;
}

bool Node::hasAdvanceReservation() const { return std::ranges::any_of(reservations, &CapacityReservation::isAdvance); }

void Node::countRequest(const NodePod& pod, int sign) {
  const Resources& request = pod.podClass->request;
  available.add(request, -sign);
  if (pod.queue == kNoQueue) unmanaged.add(request, sign);
  if (pod.preempting) preempting.add(request, sign);
  if (pod.releasing) releasing.add(request, sign);
}

void Node::addPod(const NodePod& pod) { countRequest(pods.emplace_back(pod), 1); }

NodePod Node::removePod(const Pod& pod) {
  const auto found = std::ranges::find(pods, &pod, &NodePod::pod);
  const NodePod removed = *found;
  pods.erase(found);
  countRequest(removed, -1);
  return removed;
}

void Node::setReleasing(NodePod& pod, bool isReleasing) {
  releasing.add(pod.podClass->request, isReleasing ? 1 : -1);
  pod.releasing = isReleasing;
  pod.evictable = !isReleasing && pod.pod->isEvictableUnlessReleasing();
}

void Node::updateLoad(const ResourceNames& names) {
  availableDevices = names.sumDevices(available);
  load = 0;
  for (const auto& [resource, total] : allocatable) {
    load = std::max(load, 1 - std::max(0.0, available[resource].toDouble() / total.toDouble()));
  }
}

template <class Target>
void postUsage(Target& ledger, const QueueTree& queues, const Node& node, const NodePod& pod, int sign) {
  if (pod.queue == kNoQueue || pod.abandoned) return;
  const PodClassSpec& spec = *pod.podClass->spec;
  ledger.post({queues[pod.queue], spec.namespaceName, node.partition, pod.podClass->request, spec.priority,
               pod.preempting, pod.releasing, pod.borrowed, node.isUsable(), pod.bypassed, pod.inReservation},
              sign);
}

template void postUsage(Ledger&, const QueueTree&, const Node&, const NodePod&, int);
template void postUsage(LedgerDelta&, const QueueTree&, const Node&, const NodePod&, int);

}  // namespace allot
