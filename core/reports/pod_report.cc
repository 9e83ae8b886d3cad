#include "core/reports/pod_report.h"

#include "core/cluster/request_resolution.h"
#include "core/lifecycle/pod_patch_queue.h"
#include "core/pending/gangs.h"
#include "core/pending/precedence.h"
#include "core/placement/placer.h"

namespace allot {
namespace {

// Whether the pod waits for its turn, and not for somebody to change something.
bool isWaitingForTurn(const Pod& pod) {
  using enum ReasonCode;
  if (!pod.is<Queued>() || pod.podClass->resolved.rejection) return false;
  const std::optional<Reason>& reason = pod.unit->reason;
  return !reason || !std::ranges::contains(std::array{NoNodeFits, ExceedsMax, GangIncomplete}, reason->code);
}

void addQueuePositions(const TentativeState& state, const Pod& pod, Explanation& explanation) {
  const Cluster& cluster = state.getCluster();
  const QueueId queue = pod.podClass->resolved.queue;
  const PartitionSet& partitions = pod.podClass->resolved.getPreferredPartitions();
  QueuePosition& overall = explanation.overall.emplace();
  QueuePosition& inQueue = explanation.inQueue.emplace();
  FairOrder order;
  for (const Pod* other : cluster.pods.list()) {
    const ResolvedRequest& resolved = other->podClass->resolved;
    if (!isWaitingForTurn(*other) || (other != &pod && (resolved.partitions & partitions).empty())) continue;
    order.insert(getSortKey(*other), cluster.queues);
    ++overall.total;
    inQueue.total += resolved.queue == queue ? 1 : 0;
  }

  const FairShares shares{cluster.queues, cluster.guarantees,
                          sortByPreference(state, partitions, *pod.podClass).front()};
  for (;;) {
    const QueueSortKey first = order.getFirst(shares);
    ++overall.position;
    inQueue.position += first.queue == queue ? 1 : 0;
    if (first.serial == pod.serial) return;
    order.erase(first, cluster.queues);
  }
}

std::vector<BlockingLimit> listBlockingLimits(const TentativeState& state, const PodClass& podClass,
                                              const Resources& request) {
  const Cluster& cluster = state.getCluster();
  std::vector<Limit> seen;
  std::vector<BlockingLimit> blocking;
  for (const PartitionId partition : podClass.resolved.partitions) {
    for (const Limit& limit : cluster.limits.list(podClass.getTenant(), partition, request)) {
      const Amount remaining = getRemainingQuota(state, limit, podClass.getTenant(), partition, {});
      if (remaining >= request[limit.resource] ||
          std::ranges::any_of(seen, [&](const Limit& it) { return it.hasSameScope(limit); }))
        continue;
      seen.push_back(limit);
      const std::string& name = cluster.resources.getName(limit.resource);
      blocking.emplace_back(cluster.queues[limit.queue].name, limit.perNamespace, name,
                            describePartitions(cluster, limit.partitions), getUsablePart(name, limit.amount),
                            limit.amount - remaining, request[limit.resource]);
    }
  }
  return blocking;
}

// The partitions that the pod does not request, where it could start now.
std::vector<std::string> listAlternativePartitions(const TentativeState& state, const Pod& pod) {
  const Cluster& cluster = state.getCluster();
  const PodClass& podClass = *pod.podClass;
  if (!podClass.options) return {};
  const ClassPlacement placement(podClass, cluster.nodes);
  const UnitRequester requester(*pod.unit);
  std::vector<std::string> names;
  const PartitionSet accessible = cluster.queues[podClass.resolved.queue].access & podClass.nodes->partitions;
  for (const PartitionId partition : accessible - podClass.resolved.partitions) {
    if (checkQuota(state, podClass, partition, {.requester = &requester}).fits() &&
        placement.chooseNode(state, partition, placement.getRelaxation().size() - 1, {requester}) != nullptr) {
      names.push_back(cluster.partitions[partition].name);
    }
  }

  std::ranges::sort(names);
  return names;
}

}  // namespace

PodReport makePodReport(const Cluster& cluster, const Pod& pod) {
  PodReport report;
  const QueueId queue = pod.isAssigned() ? pod.queue : pod.podClass->resolved.queue;
  if (queue != kNoQueue) report.queue = cluster.queues[queue].name;
  if (pod.is<Queued, Preempting>()) report.reason = getWaitingReason(cluster, pod);
  return report;
}

Explanation explainPod(const Cluster& cluster, const Pod& pod) {
  using enum ReasonCode;
  const ResolvedRequest& resolved = pod.podClass->resolved;
  Explanation explanation{makePodReport(cluster, pod)};
  if (resolved.queue != kNoQueue) {
    for (const QueueId id : cluster.queues[resolved.queue].path) explanation.path.push_back(cluster.queues[id].name);
  }
  if (!pod.is<Queued>()) return explanation;

  for (const PartitionId id : resolved.partitions) explanation.partitions.push_back(cluster.partitions[id].name);
  std::ranges::sort(explanation.partitions);
  const TentativeState state(cluster);
  const auto group = getNextGroup(*pod.unit);
  explanation.limits = listBlockingLimits(state, *pod.podClass,
                                          group && group->size() > 1 ? sumRequests(*group) : pod.podClass->request);
  if (isWaitingForTurn(pod) && !resolved.getAllPartitions().empty()) addQueuePositions(state, pod, explanation);

  constexpr std::array kPartitionSpecific{NoRoom,     NoAccess,       NoNodes,   NoNodeFits,
                                          QueueAtMax, NamespaceAtMax, ExceedsMax};
  if (!pod.unit->gang && std::ranges::contains(kPartitionSpecific, explanation.report.reason->code)) {
    explanation.alternativePartitions = listAlternativePartitions(state, pod);
  }
  return explanation;
}

}  // namespace allot
