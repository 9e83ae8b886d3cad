#include "core/cluster/pod_classes.h"

#include "core/cluster/cluster.h"
#include "core/cluster/request_resolution.h"

namespace allot {

std::vector<Pod*> PodClass::listPods() const {
  std::vector<Pod*> sorted(pods.begin(), pods.end());
  std::ranges::sort(sorted, BySerial());
  return sorted;
}

void PodClasses::copyFrom(const PodClasses& source, PointerMap& pointers) {
  for (const auto& [originalSpec, original] : source.classes_) {
    auto& [spec, podClass] = *classes_.emplace(originalSpec, original).first;
    pointers.add(original, podClass);
    podClass.spec = &spec;
    podClass.nodes = matchNodes(podClass);
    podClass.pods = pointers.getAll(original.pods);
    pointers.updateLater(podClass.reservation);
  }
  pendingRequests_ = source.pendingRequests_;
  pendingPodCounts_ = source.pendingPodCounts_;
  contention_.copyFrom(source.contention_);
  lastSerial_ = source.lastSerial_;
}

std::shared_ptr<const NodeMatch> PodClasses::matchNodes(const PodClass& podClass) {
  NodeMatch::Key key{podClass.spec->constraints};
  for (const auto& [resource, amount] : podClass.request) {
    if (cluster_.resources.isDevice(resource)) key.devices.push_back(resource);
  }
  return cluster_.nodes.getMatch(std::move(key));
}

PodClass PodClasses::makeClass(const PodClassSpec& spec) {
  PodClass podClass{.spec = &spec, .serial = ++lastSerial_, .request = cluster_.resources.intern(spec.request)};
  podClass.devices = cluster_.resources.sumDevices(podClass.request);
  const std::vector<std::string>& strategyNames = cluster_.nodes.getStrategyNames();
  podClass.options = PlacementOptions::parse(spec.keys, cluster_.nodes.getTopology(), strategyNames);
  podClass.strategy = podClass.options && podClass.options->strategy
                          ? *podClass.options->strategy
                          : *findStrategy(podClass.devices.isPositive() ? "pack" : "spread", strategyNames);
  podClass.nodes = matchNodes(podClass);
  if (!spec.keys.reservation.empty()) {
    podClass.reservation = &cluster_.activeReservations.intern(spec.namespaceName, spec.keys.reservation);
  }
  podClass.resolved = resolveRequest(cluster_, podClass);
  return podClass;
}

PodClass& PodClasses::intern(PodClassSpec spec) {
  // Each of kube-system's DaemonSet pods names its own node, which would make as many classes as pods.
  if (spec.exempt) spec.constraints = {};
  const auto [entry, added] = classes_.try_emplace(std::move(spec));
  PodClass& podClass = entry->second;
  if (added) podClass = makeClass(entry->first);
  if (added && podClass.reservation != nullptr) podClass.reservation->podClasses.push_back(&podClass);
  podClass.recentlyUsed = true;
  return podClass;
}

void PodClasses::countDemand(const PodClass& podClass, int64_t podCount, int64_t pendingPodCount) {
  const ResolvedRequest& resolved = podClass.resolved;
  if (resolved.queue == kNoQueue) return;
  if (podCount != 0) contention_.countPods(resolved.partitions, podClass.request, podCount);
  if (pendingPodCount == 0) return;

  std::optional<PartitionId> leastLabeled;
  const auto countLabels = [&](PartitionId partition) { return cluster_.partitions[partition].labels.size(); };
  for (const PartitionId partition : resolved.partitions) {
    if (!leastLabeled || countLabels(partition) < countLabels(*leastLabeled)) leastLabeled = partition;
  }
  for (const QueueId queue : cluster_.queues[resolved.queue].path) {
    pendingPodCounts_[queue] += pendingPodCount;
    if (leastLabeled) pendingRequests_[{queue, *leastLabeled}].add(podClass.request, pendingPodCount);
  }
}

void PodClasses::attachPod(Pod& pod, PodClass& podClass) {
  pod.podClass = &podClass;
  pod.inReservation &= podClass.reservation != nullptr;
  podClass.pods.insert(&pod);
  countDemand(podClass, 1, 0);
}

void PodClasses::detachPod(Pod& pod) {
  PodClass& podClass = *std::exchange(pod.podClass, nullptr);
  podClass.pods.erase(&pod);
  podClass.recentlyUsed = true;
  countDemand(podClass, -1, 0);
}

void PodClasses::countPendingPods(PodClass& podClass, int change) {
  podClass.pendingPodCount += change;
  countDemand(podClass, 0, change);
  if (podClass.resolved.inReservation) cluster_.activeReservations.markDirty(*podClass.reservation);
}

void PodClasses::resolve(PodClass& podClass) {
  countDemand(podClass, -std::ssize(podClass.pods), -podClass.pendingPodCount);
  podClass.resolved = resolveRequest(cluster_, podClass);
  countDemand(podClass, std::ssize(podClass.pods), podClass.pendingPodCount);
}

std::vector<PodClass*> PodClasses::resolveAll(absl::FunctionRef<bool(const PodClass&)> isAffected) {
  // Queues may have new ancestors.
  pendingRequests_.clear();
  pendingPodCounts_.clear();
  std::vector<PodClass*> changed;
  for (auto& [spec, podClass] : classes_) {
    if (isAffected(podClass)) {
      if (ResolvedRequest resolved = resolveRequest(cluster_, podClass); resolved != podClass.resolved) {
        countDemand(podClass, -std::ssize(podClass.pods), 0);
        podClass.resolved = std::move(resolved);
        countDemand(podClass, std::ssize(podClass.pods), 0);
        changed.push_back(&podClass);
      }
    }
    countDemand(podClass, 0, podClass.pendingPodCount);
  }
  std::ranges::sort(changed, BySerial());
  return changed;
}

void PodClasses::collectGarbage(absl::FunctionRef<void(const PodClass&)> onErase) {
  for (auto entry = classes_.begin(); entry != classes_.end();) {
    PodClass& podClass = entry->second;
    if (std::exchange(podClass.recentlyUsed, false) || !podClass.pods.empty()) {
      ++entry;
      continue;
    }
    onErase(podClass);
    if (podClass.reservation != nullptr) {
      std::erase(podClass.reservation->podClasses, &podClass);
      cluster_.activeReservations.eraseIfUnused(*podClass.reservation);
    }
    classes_.erase(entry++);
  }
  cluster_.nodes.eraseUnusedMatches();
}

ResourceSet PodClasses::getResourcesInUse() const {
  ResourceSet used;
  for (const auto& [spec, podClass] : classes_) used.insertKeys(podClass.request);
  return used;
}

const Resources& PodClasses::getPendingRequests(QueueId queue, PartitionId partition) const {
  static const Resources kNone;
  const auto found = pendingRequests_.find({queue, partition});
  return found == pendingRequests_.end() ? kNone : found->second;
}

int64_t PodClasses::getPendingPodCount(QueueId queue) const {
  const auto found = pendingPodCounts_.find(queue);
  return found == pendingPodCounts_.end() ? 0 : found->second;
}

}  // namespace allot
