#include "core/cluster/request_resolution.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace allot {
namespace {

using enum ReasonCode;

std::optional<Reason> resolveQueue(Cluster& cluster, const PodClassSpec& pod, ResolvedRequest& resolved) {
  const std::string_view namespaceQueue = cluster.getNamespaceQueue(pod.namespaceName);
  const std::string_view name = pod.keys.queue.empty() ? namespaceQueue : pod.keys.queue;
  // Its label may be about to arrive, and a pod must not slip through before it.
  if (!cluster.hasNamespace(pod.namespaceName)) return Reason{UnknownQueue, "its namespace is not known yet"};
  resolved.queueless = name.empty();
  if (resolved.queueless) return std::nullopt;
  resolved.bypassQueue = namespaceQueue.empty() ? kNoQueue : cluster.queues.intern(namespaceQueue);

  const Queue* queue = cluster.queues.find(name);
  if (queue == nullptr) return Reason{UnknownQueue, absl::StrCat("there is no queue ", quote(name))};
  resolved.passThrough = queue->state == QueueState::Observe && !queue->draining;
  if (!queue->admitsNamespace(pod.namespaceName, namespaceQueue)) {
    // Naming another team's queue must be no way out of one's own.
    resolved.passThrough &= namespaceQueue.empty();
    return Reason{ForbiddenQueue, absl::StrCat("queue ", name, " does not admit namespace ", pod.namespaceName)};
  }
  resolved.queue = resolved.bypassQueue = queue->id;
  if (queue->draining) return Reason{QueueClosed, absl::StrCat("queue ", name, " is being deleted")};
  if (!queue->isReady()) return Reason{QueueNotReady, absl::StrCat("queue ", name, ": ", queue->errorMessage)};
  if (!queue->leaf) {
    const QueueId child =
        *std::ranges::find_if(queue->children, [&](QueueId id) { return !cluster.queues[id].draining; });
    return Reason{ForbiddenQueue, absl::StrCat("queue ", name, " has children; pods run in leaf queues such as ",
                                               cluster.queues[child].name)};
  }
  return std::nullopt;
}

// Applies the queue's maxPodPriority, maxRuntime and defaultRuntime.
std::optional<Reason> resolvePodLimits(const Queue& queue, const PodClassSpec& pod, ResolvedRequest& resolved) {
  if (queue.maxPodPriority && pod.priority > *queue.maxPodPriority) {
    return Reason{InvalidPod, absl::StrCat("its priority ", pod.priority, " exceeds the maxPodPriority ",
                                           *queue.maxPodPriority, " of queue ", queue.name)};
  }
  if (pod.daemon || (!queue.maxRuntime && !queue.defaultRuntime)) return std::nullopt;
  const Duration maxRuntime = absl::Ceil(queue.maxRuntime.value_or(absl::InfiniteDuration()), absl::Seconds(1));
  if (pod.maxLifetime == absl::InfiniteDuration()) {
    resolved.deadline = std::min(maxRuntime, absl::Ceil(queue.defaultRuntime.value_or(maxRuntime), absl::Seconds(1)));
  } else if (pod.maxLifetime - pod.gracePeriod > maxRuntime) {
    resolved.deadline = maxRuntime;
    return Reason{InvalidPod,
                  absl::StrCat("its activeDeadlineSeconds ", absl::ToInt64Seconds(pod.maxLifetime - pod.gracePeriod),
                               " exceeds the maxRuntime ", absl::FormatDuration(maxRuntime), " of queue ", queue.name)};
  }
  return std::nullopt;
}

// Narrows the request of a pod that names a reservation to its open windows, or says why the pod must wait.
std::optional<Reason> resolveReservation(const Cluster& cluster, const PodClass& podClass, ResolvedRequest& resolved) {
  const std::string& name = podClass.spec->keys.reservation;
  const ActiveReservation& reservation = *podClass.reservation;
  const std::optional<ActiveReservation::Terms>& terms = reservation.terms;
  if (!terms) return Reason{UnknownReservation, absl::StrCat("its namespace has no reservation ", quote(name))};
  if (terms->rejection || terms->openWindows.empty()) return terms->rejection;
  if (!cluster.queues[resolved.queue].isUnder(terms->queue)) {
    return Reason{ForbiddenQueue, absl::StrCat("reservation ", name, " is for pods of queue ",
                                               cluster.queues[terms->queue].name, "; set the label allot.dev/queue")};
  }

  PartitionSet requested = podClass.nodes->partitions & cluster.queues[resolved.queue].access;
  if (!podClass.spec->keys.labels.empty()) {
    const Result<Expression> expression = getLabelExpression(cluster, podClass, resolved.queue);
    if (!expression) return Reason{InvalidPod, expression.error()};
    requested &= cluster.partitions.evaluate(*expression);
  }

  PartitionSet consumed;
  for (const PartitionId partition : requested) {
    if (!reservation.suitsClass(partition, podClass, cluster.resources)) continue;
    resolved.partitions.insert(partition);
    consumed.set(partition, reservation.isConsumedBy(partition, podClass));
  }
  resolved.inReservation = !consumed.empty();
  if (resolved.inReservation) resolved.partitions = std::move(consumed);
  if (!resolved.partitions.empty()) return std::nullopt;
  return Reason{ReservationFull, absl::StrCat("reservation ", name, " now holds nothing that suits the pod's ",
                                              "requests, labels and node selector")};
}

std::optional<Reason> resolvePartitions(const Cluster& cluster, const PodClass& podClass, ResolvedRequest& resolved) {
  const Result<Expression> expression = getLabelExpression(cluster, podClass, resolved.queue);
  if (!expression) return Reason{InvalidPod, expression.error()};
  const Queue& queue = cluster.queues[resolved.queue];
  const NodeMatch& nodes = *podClass.nodes;

  const PartitionSet requested = getRequestedPartitions(cluster, podClass, *expression);
  const bool borrows = expression->kind == Expression::Kind::Default && queue.mayBorrow && resolved.queue != kNoQueue &&
                       (requested - PartitionSet{kDefaultPartition}).empty();
  resolved.partitions = requested & queue.access & nodes.partitions;
  if (borrows)
    resolved.borrowablePartitions = nodes.partitions - cluster.partitions.getExclusivePartitions() - requested;
  if (!resolved.partitions.empty() || !resolved.borrowablePartitions.empty()) return std::nullopt;

  if (requested.empty()) {
    return Reason{NoNodes, "no node has the labels and devices that the pod asks for"};
  }
  if ((requested & nodes.partitions).empty()) {
    return Reason{NoNodes, absl::StrCat("no node in ", describePartitions(cluster, requested),
                                        " suits the pod's node selector, affinity and devices")};
  }
  const std::string subject = resolved.queue == kNoQueue ? "a pod without a queue" : absl::StrCat("queue ", queue.name);
  return Reason{NoAccess,
                absl::StrCat(subject, " has no access to ", describePartitions(cluster, requested & nodes.partitions))};
}

}  // namespace

Result<Expression> getLabelExpression(const Cluster& cluster, const PodClass& podClass, QueueId queue) {
  if (!podClass.spec->keys.labels.empty()) {
    return cluster.partitions.parse(podClass.spec->keys.labels).transform_error([](const std::string& error) {
      return absl::StrCat("allot.dev/labels: ", error);
    });
  }
  if (queue == kNoQueue) return Expression{.kind = Expression::Kind::Everything};
  return cluster.queues[queue].defaultLabels.value_or(Expression());
}

PartitionSet getRequestedPartitions(const Cluster& cluster, const PodClass& podClass, const Expression& expression) {
  const NodeMatch& nodes = *podClass.nodes;
  PartitionSet matching = cluster.partitions.evaluate(expression);
  // A selector that every node matches says nothing about the kind of node, even while the fallback has none.
  const bool selective = podClass.devices.isPositive() || nodes.selective;
  if (podClass.spec->keys.labels.empty() && selective && (matching & nodes.partitions).empty()) return nodes.partitions;
  return matching;
}

ResolvedRequest resolveRequest(Cluster& cluster, const PodClass& podClass) {
  ResolvedRequest resolved;
  resolved.passThrough = podClass.spec->exempt;
  if (resolved.passThrough) return resolved;
  resolved.rejection = resolveQueue(cluster, *podClass.spec, resolved);
  if (!resolved.rejection && !podClass.options) resolved.rejection = {InvalidPod, podClass.options.error()};
  if (!resolved.rejection && !resolved.passThrough)
    resolved.rejection = resolvePodLimits(cluster.queues[resolved.queue], *podClass.spec, resolved);
  if (!resolved.rejection && podClass.reservation != nullptr)
    resolved.rejection = resolveReservation(cluster, podClass, resolved);
  if (!resolved.rejection && resolved.partitions.empty())
    resolved.rejection = resolvePartitions(cluster, podClass, resolved);

  const Queue& queue = cluster.queues[resolved.queue];
  if (queue.state == QueueState::Closed && (!resolved.rejection || resolved.rejection->code == NoNodes)) {
    resolved.rejection = {QueueClosed, absl::StrCat("queue ", queue.name, " is closed")};
  }
  return resolved;
}

std::string describePartitions(const Cluster& cluster, const PartitionSet& partitions) {
  constexpr size_t kMaxNameCount = 4;
  std::vector<std::string_view> names;
  for (const PartitionId partition : partitions) names.push_back(cluster.partitions[partition].name);
  std::ranges::sort(names);
  names.resize(std::min(names.size(), kMaxNameCount));
  return absl::StrCat(partitions.size() == 1 ? "partition " : "partitions ", absl::StrJoin(names, ", "),
                      partitions.size() > kMaxNameCount ? " and others" : "");
}

}  // namespace allot
