#include "reference_model.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace allot {
namespace {

const QuotaBound* findBound(const NamedQuotaBounds& bounds, const std::string& resource) {
  auto found = std::ranges::find(bounds, resource, &NamedQuotaBounds::value_type::first);
  if (found == bounds.end()) found = std::ranges::find(bounds, "all", &NamedQuotaBounds::value_type::first);
  return found == bounds.end() ? nullptr : &found->second;
}

// Whether the node is of the kind that the pod needs, whatever its state.
bool couldHost(const PodClassSpec& pod, NodeInfo node) {
  node.ready = true;
  node.cordoned = false;
  node.taints.clear();
  return FakeCluster::passesNodeFilters(pod, node) &&
         (!pod.request[kGpu].isPositive() || node.allocatable[kGpu].isPositive());
}

bool canPlaceAll(std::span<const NamedResources> pods, std::vector<NamedResources>& availableByNode) {
  if (pods.empty()) return true;
  for (auto available = availableByNode.begin(); available != availableByNode.end(); ++available) {
    if (!available->canFit(pods[0]) || std::find(availableByNode.begin(), available, *available) != available) continue;
    available->add(pods[0], -1);
    if (canPlaceAll(pods.subspan(1), availableByNode)) return true;
    available->add(pods[0]);
  }
  return false;
}

}  // namespace

ReferenceModel::ReferenceModel(const FakeCluster& cluster) : cluster_(cluster) {
  for (const auto& [name, node] : cluster.nodes) {
    std::vector<std::string> matchedLabels;
    for (const auto& [label, spec] : cluster.labels) {
      if (matches(spec.selector, node.labels)) matchedLabels.push_back(label);
    }
    partitions_[name] = matchedLabels.empty() ? "default" : absl::StrJoin(matchedLabels, "+");
  }
  for (const auto& [uid, pod] : cluster.pods) {
    const bool inFlight = pod.isBindingInFlight(cluster.now);
    const std::string& node = inFlight ? pod.bindingNode : pod.info.nodeName;
    if (pod.isFinished() || !cluster.nodes.contains(node)) continue;
    const std::string queue = getChargedQueue(pod);
    const bool abandoned = !cluster.nodes.at(node).ready && pod.info.deletionDeadline &&
                           *pod.info.deletionDeadline + Seconds(30) <= std::max(cluster.now, cluster.latestTime);
    charges_.push_back({&pod, node, queue, abandoned ? std::vector<std::string>() : getPath(queue)});
  }
}

std::string ReferenceModel::getChargedQueue(const FakeCluster::Pod& pod) const {
  const PodClassSpec& podClass = pod.info.podClass;
  const std::string& annotatedQueue = pod.isBindingInFlight(cluster_.now) ? pod.bindingQueue : pod.info.chargedQueue;
  if (podClass.exempt || !cluster_.namespaces.contains(podClass.namespaceName)) return annotatedQueue;
  const std::string& namespaceQueue = cluster_.namespaces.at(podClass.namespaceName);
  if (annotatedQueue.empty())
    return admitsNamespace(getQueue(podClass), podClass.namespaceName) ? getQueue(podClass) : namespaceQueue;
  const bool isLeaf = std::ranges::none_of(
      cluster_.queues, [&](const auto& it) { return it.second.parent == namespaceQueue && !it.second.deleted; });
  return podClass.keys.queue.empty() && isOperational(namespaceQueue) && isLeaf ? namespaceQueue : annotatedQueue;
}

bool ReferenceModel::isDraining(const std::string& queue) const {
  std::vector<std::string> path = getPath(queue);
  if (path.empty() && cluster_.queues.contains(queue)) path = {queue};
  return std::ranges::any_of(path, [&](const std::string& name) { return cluster_.queues.at(name).deleted; });
}

bool ReferenceModel::isOperational(const std::string& queue) const {
  const std::vector<std::string> path = getPath(queue);
  return !path.empty() && !isDraining(queue) && std::ranges::all_of(path, [&](const std::string& name) {
    const QueueSpec& spec = cluster_.queues.at(name);
    return isValidExpression(spec.defaultLabels) &&
           std::ranges::all_of(spec.capacity, [&](const auto& it) { return isValidExpression(it.labels); });
  });
}

std::string ReferenceModel::findPodLimitViolation(const PodClassSpec& pod) const {
  for (const std::string& name : getPath(getQueue(pod))) {
    const QueueSpec& spec = cluster_.queues.at(name);
    if (pod.priority > spec.maxPodPriority.value_or(INT32_MAX)) return "its priority is too high";
    if (spec.maxRuntime && pod.maxLifetime - pod.gracePeriod > *spec.maxRuntime) return "its time limit is too long";
    if (spec.defaultRuntime && pod.maxLifetime == absl::InfiniteDuration()) return "it has no time limit";
  }
  return "";
}

bool ReferenceModel::isValidExpression(const std::string& expression) const {
  return (!expression.contains("gpu") || cluster_.labels.contains("gpu")) &&
         (!expression.contains("fast") || cluster_.labels.contains("fast"));
}

ReferenceModel::Partitions ReferenceModel::getMatchingPartitions(const std::string& expression) const {
  const auto index = static_cast<size_t>(std::ranges::find(kExpressions, expression) - kExpressions.begin());
  Partitions found;
  for (const auto& [node, partition] : partitions_) {
    const bool gpu = partition.contains("gpu");
    const bool fast = partition.contains("fast");
    if (std::array{!gpu && !fast, gpu, fast, true, gpu && fast, gpu || fast, !gpu}.at(index)) found.insert(partition);
  }
  return found;
}

bool ReferenceModel::isExclusive(const std::string& partition) const {
  return std::ranges::any_of(cluster_.labels,
                             [&](const auto& it) { return it.second.exclusive && partition.contains(it.first); });
}

std::vector<std::string> ReferenceModel::getPath(std::string queue) const {
  std::vector<std::string> path;
  for (; !queue.empty(); queue = cluster_.queues.at(queue).parent) {
    if (!cluster_.queues.contains(queue) || std::ranges::contains(path, queue)) return {};
    path.insert(path.begin(), queue);
  }
  return path;
}

std::string ReferenceModel::getQueue(const PodClassSpec& pod) const {
  if (!pod.keys.queue.empty()) return pod.keys.queue;
  return cluster_.namespaces.contains(pod.namespaceName) ? cluster_.namespaces.at(pod.namespaceName) : "";
}

bool ReferenceModel::admitsNamespace(const std::string& queue, const std::string& namespaceName) const {
  return cluster_.queues.contains(queue) && cluster_.namespaces.contains(namespaceName) &&
         (cluster_.namespaces.at(namespaceName) == queue ||
          std::ranges::contains(cluster_.queues.at(queue).allowedNamespaces, namespaceName));
}

bool ReferenceModel::isPassThrough(const PodClassSpec& pod) const {
  if (pod.exempt) return true;
  const std::string queue = getQueue(pod);
  if (!cluster_.queues.contains(queue) || !cluster_.namespaces.contains(pod.namespaceName)) return false;
  if (!admitsNamespace(queue, pod.namespaceName) && !cluster_.namespaces.at(pod.namespaceName).empty()) return false;
  std::vector<std::string> path = getPath(queue);
  if (path.empty()) path = {queue};
  const auto anyHasState = [&](QueueState state) {
    return std::ranges::any_of(path, [&](const std::string& name) { return cluster_.queues.at(name).state == state; });
  };
  return anyHasState(QueueState::Observe) && !anyHasState(QueueState::Closed) && !isDraining(queue);
}

std::string ReferenceModel::findQueueViolation(const PodClassSpec& pod) const {
  if (!cluster_.namespaces.contains(pod.namespaceName)) return "its namespace is unknown";
  const std::string queue = getQueue(pod);
  if (queue.empty()) return "";
  if (!admitsNamespace(queue, pod.namespaceName) || getPath(queue).empty()) return "its queue is missing or forbidden";
  for (const auto& [name, spec] : cluster_.queues) {
    if (spec.parent == queue && !spec.deleted) return "its queue is no leaf";
  }
  const auto isClosed = [&](const std::string& name) { return cluster_.queues.at(name).state == QueueState::Closed; };
  if (!isOperational(queue) || std::ranges::any_of(getPath(queue), isClosed))
    return "its queue is invalid, closed or draining";
  return findPodLimitViolation(pod);
}

bool ReferenceModel::hasAccess(const std::string& queue, const std::string& partition) const {
  if (queue.empty()) return !isExclusive(partition);
  return partition == "default" || std::ranges::all_of(getPath(queue), [&](const std::string& name) {
           return std::ranges::any_of(cluster_.queues.at(name).capacity, [&](const auto& it) {
             return getMatchingPartitions(it.labels).contains(partition);
           });
         });
}

std::string ReferenceModel::findPartitionViolation(const PodClassSpec& pod, const std::string& partition) const {
  const auto checkWithoutReservation = [&] {
    return mayUse(pod, partition) ? "" : "it may not use partition " + partition;
  };
  if (pod.keys.reservation.empty()) return checkWithoutReservation();
  const auto report =
      cluster_.engine->getReservationReport(makeReservationKey(pod.namespaceName, pod.keys.reservation));
  if (!report || !report->admission.accepted) return "its reservation is missing or rejected";
  const auto& [spec, at, allocations] = *report->admission.accepted;
  const WholeSeconds now = absl::ToUnixSeconds(cluster_.now);
  NamedResources reserved;
  bool over = !spec.repeat;
  for (const Allocation& it : allocations) {
    over &= it.span.end <= now;
    if (it.span.contains(now) && it.partition == partition) reserved.add(it.pod, it.count);
  }
  if (over) return spec.atEnd == AtEnd::Release ? checkWithoutReservation() : "its reservation has ended";
  if (reserved.empty()) return "its reservation is not open in " + partition;
  for (const auto& [resource, amount] : pod.request) {
    if (amount > reserved[resource] && (reserved[resource].isPositive() || resource == kGpu))
      return "its request exceeds the reserved amount";
  }
  const std::string& labels = pod.keys.labels;
  const bool requested =
      labels.empty() || (isValidExpression(labels) && getMatchingPartitions(labels).contains(partition));
  return requested && hasAccess(getQueue(pod), partition) && std::ranges::contains(getPath(getQueue(pod)), spec.queue)
             ? ""
             : "it may not use its reservation there";
}

bool ReferenceModel::mayUse(const PodClassSpec& pod, const std::string& partition) const {
  const std::string queue = getQueue(pod);
  std::string expression = queue.empty() ? "*" : "default";
  const bool access = hasAccess(queue, partition);
  bool borrows = !queue.empty();
  for (const std::string& name : getPath(queue)) {
    const QueueSpec& spec = cluster_.queues.at(name);
    if (!spec.defaultLabels.empty()) expression = spec.defaultLabels;
    borrows &= spec.borrowIdlePartitions;
  }
  if (!pod.keys.labels.empty()) expression = pod.keys.labels;
  if (!isValidExpression(expression)) return false;

  Partitions requested = getMatchingPartitions(expression);
  Partitions possible;
  bool selective = pod.request[kGpu].isPositive();
  for (const auto& [name, node] : cluster_.nodes) {
    couldHost(pod, node) ? void(possible.insert(getPartition(name))) : void(selective = true);
  }
  const bool ruledOut = std::ranges::none_of(requested, [&](const std::string& it) { return possible.contains(it); });
  if (pod.keys.labels.empty() && selective && ruledOut) return access && possible.contains(partition);
  return requested.contains(partition) ? access : borrows && expression == "default" && !isExclusive(partition);
}

Amount ReferenceModel::getNodeCapacity(const NodeInfo& node, const std::string& resource) const {
  Amount size = node.allocatable[resource];
  for (const Charge& charge : charges_) {
    if (charge.queue.empty() && charge.node == node.name) size -= charge.pod->info.podClass.request[resource];
  }
  return std::max(size, Amount());
}

Amount ReferenceModel::getCapacity(const std::string& partition, const std::string& resource) const {
  Amount total;
  for (const auto& [name, node] : cluster_.nodes) {
    if (node.ready && getPartition(name) == partition) total += getNodeCapacity(node, resource);
  }
  return total;
}

Amount ReferenceModel::getUsage(const FakeCluster::Pod& excludedPod, const std::string& queue, bool sameNamespaceOnly,
                                const Partitions& over, const std::string& resource) const {
  Amount total;
  for (const Charge& charge : charges_) {
    const PodClassSpec& podClass = charge.pod->info.podClass;
    if (charge.pod == &excludedPod ||
        (sameNamespaceOnly && podClass.namespaceName != excludedPod.info.podClass.namespaceName))
      continue;
    if (std::ranges::contains(charge.path, queue) && over.contains(getPartition(charge.node))) {
      total += podClass.request[resource];
    }
  }
  return total;
}

std::vector<ReferenceModel::Max> ReferenceModel::listMaxes(const std::string& leaf, const std::string& partition,
                                                           const std::string& resource) const {
  std::vector<Max> all;
  std::vector<Max> above;
  const auto percentOfAbove = [&](Percent percent) {
    if (percent == Percent::getHundredPercent()) return std::vector<Max>();
    std::vector<Max> parts = above.empty() ? std::vector<Max>{{{partition}, getCapacity(partition, resource)}} : above;
    for (Max& part : parts) part.amount = percent.applyTo(part.amount);
    return parts;
  };
  for (const std::string& queue : getPath(leaf)) {
    const QueueSpec& spec = cluster_.queues.at(queue);
    std::vector<Max> own;
    for (const CapacitySpec& entry : spec.capacity) {
      const QuotaBound* bound = findBound(entry.max, resource);
      if (bound == nullptr) continue;
      const Partitions over = getMatchingPartitions(entry.labels);
      if (!over.contains(partition)) continue;
      const auto* percent = std::get_if<Percent>(bound);
      for (Max max :
           percent != nullptr ? percentOfAbove(*percent) : std::vector<Max>{{over, std::get<Amount>(*bound)}}) {
        std::erase_if(max.over, [&](const std::string& it) { return !over.contains(it); });
        own.push_back(std::move(max));
      }
    }
    above.insert(above.end(), own.begin(), own.end());
    for (const Max& max : own) all.push_back({max.over, max.amount, queue});
    for (const Max& max : percentOfAbove(spec.maxPerNamespace)) all.push_back({max.over, max.amount, queue, true});
  }
  return all;
}

std::string ReferenceModel::findExceededLimit(const FakeCluster::Pod& pod, const std::string& partition,
                                              int64_t count) const {
  for (const auto& [resource, amount] : pod.info.podClass.request) {
    for (const Max& max : listMaxes(getQueue(pod.info.podClass), partition, resource)) {
      if (getUsage(pod, max.queue, max.perNamespace, max.over, resource) + amount * count <= max.amount) continue;
      return absl::StrCat("it exceeds the max of ", max.amount.format(), " ", resource, " of queue ", max.queue);
    }
  }
  return "";
}

std::string ReferenceModel::findViolation(const FakeCluster::Pod& pod, const NodeInfo& node, int64_t count) const {
  const PodClassSpec& podClass = pod.info.podClass;
  if (!FakeCluster::passesNodeFilters(podClass, node)) return "the node fails its filters";
  for (const auto& [resource, amount] : podClass.request) {
    Amount requestedTotal = amount * count;
    for (const Charge& charge : charges_) {
      if (charge.node != node.name || charge.pod == &pod) continue;
      if (podClass.onePerNode && charge.pod->info.podClass == podClass) return "the node has a pod of the same class";
      requestedTotal += charge.pod->info.podClass.request[resource];
    }
    if (requestedTotal > node.allocatable[resource]) return "the node is overcommitted in " + resource;
  }
  const std::string nodeDomain = "node=" + node.name;
  if (podClass.keys.avoid == nodeDomain || (podClass.keys.relax == "never" && podClass.keys.locality != nodeDomain)) {
    return "its locality forbids the node";
  }
  if (std::string violation = findQueueViolation(podClass); !violation.empty()) return violation;
  if (std::string violation = findPartitionViolation(podClass, getPartition(node.name)); !violation.empty())
    return violation;
  return findExceededLimit(pod, getPartition(node.name), count);
}

int64_t ReferenceModel::countFittingPods(const FakeCluster::Pod& pod, const std::string& partition) const {
  int64_t total = 0;
  for (const auto& [name, node] : cluster_.nodes) {
    for (int64_t count = 1; getPartition(name) == partition && findViolation(pod, node, count).empty(); ++count)
      ++total;
  }
  while (total > 0 && !findExceededLimit(pod, partition, total).empty()) --total;
  return total;
}

std::optional<ReferenceModel::Max> ReferenceModel::getGuaranteeBound(const std::string& queue,
                                                                     const std::string& partition,
                                                                     const std::string& resource) const {
  if (isDraining(queue)) return std::nullopt;
  const std::vector<CapacitySpec>& entries = cluster_.queues.at(queue).capacity;
  Partitions earlier;
  for (const CapacitySpec& entry : entries) {
    if (entry.guaranteed.empty()) continue;
    Partitions over = getMatchingPartitions(entry.labels);
    std::erase_if(over, [&](const std::string& it) { return !earlier.insert(it).second; });
    if (!over.contains(partition)) continue;
    const QuotaBound* bound = findBound(entry.guaranteed, resource);
    if (bound == nullptr) return std::nullopt;
    if (const auto* amount = std::get_if<Amount>(bound)) return Max{over, *amount, queue};
    // A percentage of what the parent does not name sets no bound.
    const std::string& parent = cluster_.queues.at(queue).parent;
    if (!parent.empty() && !getGuaranteeBound(parent, partition, resource)) return std::nullopt;
    return Max{{partition}, std::get<Percent>(*bound).applyTo(getCapacity(partition, resource)), queue};
  }
  return std::nullopt;
}

bool ReferenceModel::canPack(const std::string& partition, const std::vector<ReservedAllocation>& all) const {
  std::vector<NamedResources> pods;
  for (const auto& [reservation, it] : all) {
    const NamedResources pod = it->pod + NamedResources{{"pods", Amount::fromUnits(1)}};
    if (it->partition == partition) pods.insert(pods.end(), static_cast<size_t>(it->count), pod);
  }
  // Placing the largest first keeps the search short.
  std::ranges::sort(pods, std::greater(), [](const NamedResources& it) { return std::pair{it[kGpu], it["cpu"]}; });
  std::vector<NamedResources> availableByNode;
  for (const auto& [name, node] : cluster_.nodes) {
    if (!node.ready || node.cordoned || getPartition(name) != partition) continue;
    NamedResources& available = availableByNode.emplace_back();
    for (const auto& [resource, amount] : node.allocatable) available.add(resource, getNodeCapacity(node, resource));
  }
  return canPlaceAll(pods, availableByNode);
}

std::string ReferenceModel::findOvercommitOf(const ReservedAllocation& subject,
                                             const std::vector<ReservedAllocation>& all) const {
  const std::string& queue = subject.reservation->admission.accepted->spec.queue;
  const std::string& partition = subject.allocation->partition;
  if (getPath(queue).empty() || !hasAccess(queue, partition)) return "a partition that its queue may not use";
  if (!canPack(partition, all)) return "the nodes of " + partition;
  bool guaranteed = false;
  for (const auto& [resource, amount] : subject.allocation->pod + NamedResources{{"pods", Amount::fromUnits(1)}}) {
    std::vector<Max> bounds = listMaxes(queue, partition, resource);
    for (const std::string& name : getPath(queue)) {
      const std::optional<Max> bound = getGuaranteeBound(name, partition, resource);
      if (bound) bounds.push_back(*bound);
      guaranteed |= bound && name == queue;
    }
    for (const Max& bound : bounds) {
      Amount total;
      for (const auto& [reservation, it] : all) {
        if (!bound.over.contains(it->partition)) continue;
        if (bound.perNamespace && reservation->namespaceName != subject.reservation->namespaceName) continue;
        if (!std::ranges::contains(getPath(reservation->admission.accepted->spec.queue), bound.queue)) continue;
        total += (resource == "pods" ? Amount::fromUnits(1) : it->pod[resource]) * it->count;
      }
      if (total > bound.amount) return absl::StrCat("the ", resource, " of queue ", bound.queue, " in ", partition);
    }
  }
  return guaranteed ? "" : "a queue without a guarantee";
}

std::string ReferenceModel::findOvercommit(const std::vector<ReservationReport>& reservations,
                                           WholeSeconds from) const {
  std::vector<ReservedAllocation> all;
  for (const ReservationReport& reservation : reservations) {
    for (const Allocation& it : reservation.admission.accepted->allocations) {
      if (it.span.end > from) all.push_back({&reservation, &it});
    }
  }
  // Totals rise only where an allocation starts.
  for (const ReservedAllocation& subject : all) {
    std::vector<ReservedAllocation> open = all;
    const WholeSeconds at = std::max(from, subject.allocation->span.start);
    std::erase_if(open, [&](const ReservedAllocation& other) { return !other.allocation->span.contains(at); });
    if (std::string violation = findOvercommitOf(subject, open); !violation.empty()) {
      return absl::StrCat(subject.reservation->namespaceName, "/", subject.reservation->name, " overcommits ",
                          violation);
    }
  }
  return "";
}

}  // namespace allot
