#include "core/lifecycle/pod_patch_queue.h"

#include <absl/strings/str_cat.h>

#include "core/cluster/request_resolution.h"
#include "core/placement/exposure_affinity.h"

namespace allot {
namespace {

// A stored locality clock that is off by less is not worth a write.
constexpr Duration kLocalityClockTolerance = absl::Seconds(2);

// Whether time on the locality clock widens where the pods may go.
bool hasLocalityClock(const PodClass& podClass) {
  return podClass.options && (podClass.options->relaxation.size() > 1 || podClass.options->gangRelaxation.size() > 1);
}

// Nothing if the pod stores about the same already.
std::optional<LocalityProgress> getLocalityUpdate(const Pod& pod, Time now) {
  if (!pod.is<Queued>() || !hasLocalityClock(*pod.podClass)) return std::nullopt;
  const LocalityProgress& stored = pod.pending->signals.locality;
  const Duration waited = pod.unit->getLocalityWait(pod, now);
  const bool running = pod.unit->localityClock.isRunning();
  const bool close = absl::AbsDuration(stored.getTotal(now) - waited) < kLocalityClockTolerance;
  if (close && running == stored.runningSince.has_value()) return std::nullopt;
  return running ? LocalityProgress{.runningSince = now - waited} : LocalityProgress{waited};
}

}  // namespace

PodRef getPodRef(const Pod& pod) {
  return {std::string(pod.getUid()), pod.podClass->spec->namespaceName, std::string(pod.getName())};
}

Reason getWaitingReason(const Cluster& cluster, const Pod& pod) {
  if (const auto* preempting = pod.getIf<Preempting>()) {
    return {ReasonCode::Reclaiming,
            absl::StrCat("other pods are making room for it in ", describePartitions(cluster, {pod.getPartition()}),
                         preempting->blocker != nullptr ? *preempting->blocker : "")};
  }
  return pod.unit->reason.value_or(Reason{ReasonCode::BehindInLine, "its turn has yet to come"});
}

void PodPatchQueue::copyFrom(const PodPatchQueue& source) { queues_ = source.queues_; }

void PodPatchQueue::enqueue(Pod& pod, WritePriority priority) {
  PatchState& patch = pod.pending->patch;
  bool& queued = priority == WritePriority::Urgent ? patch.queuedUrgent_ : patch.queuedLazy_;
  if (!pod.pending->provisional && !std::exchange(queued, true))
    getQueues(priority).pendingUids.emplace_back(pod.getUid());
}

void PodPatchQueue::publishReason(const SchedulingUnit& unit) {
  const std::string text = unit.reason->format();
  for (const ClassPlacement& placement : unit.placements) {
    for (Pod* pod : placement.queuedPods) {
      if (!pod->pending->patch.eventSent_ || pod->pending->signals.waitingReason != text ||
          hasLocalityClock(*pod->podClass)) {
        enqueue(*pod, WritePriority::Lazy);
      }
    }
  }
}

void PodPatchQueue::enqueue(BoundPodWrite write) {
  const bool lazy = write.kind == BoundPodWrite::Kind::MoveCharge;
  getQueues(lazy ? WritePriority::Lazy : WritePriority::Urgent).boundWrites.push_back(std::move(write));
}

void PodPatchQueue::clear() {
  for (Queues& queues : queues_) {
    queues.pendingUids.clear();
    queues.boundWrites.clear();
  }
}

bool PodPatchQueue::hasWrites(WritePriority priority) const {
  return !getQueues(priority).pendingUids.empty() || !getQueues(priority).boundWrites.empty();
}

bool PodPatchQueue::mayShowReason(const Pod& pod) {
  const PendingPod& pending = *pod.pending;
  return !pending.signals.waitingReason.empty() || (pending.patch.inFlight_ && !pending.patch.eventSent_);
}

std::optional<PodWrite> PodPatchQueue::makeUrgentWrite(const Pod& pod) {
  const PendingPod& pending = *pod.pending;
  const PatchState& patch = pending.patch;
  const PodSchedulingStatus& signals = pending.signals;
  if (pod.is<Binding>() && pending.bindingUncertainUntil == kInfinitePast) return std::nullopt;
  const bool assumed = pod.is<Assumed, Binding>();
  const bool unmanaged = pod.is<Unmanaged>();
  const bool exposed = pod.is<Queued>() && pod.getIf<Queued>()->exposedClassSerial;

  PodWrite write{getPodRef(pod), signals.gated && (assumed || exposed || pod.isPassThrough())};
  write.markQueued = write.ungate && !assumed && pending.wasQueued && !signals.wasQueued;
  if (write.ungate && exposed) write.affinity = getExposureAffinity(cluster_, *pod.podClass);
  if (unmanaged && pending.managed && !patch.deadlineSent_) write.activeDeadline = pod.getMissingDeadline();

  // kube-scheduler counts a nominated pod as on its node, so a nomination must not outlive the assumption.
  // From Kubernetes 1.35 it also nominates the node on which it prepares volumes, which autoscalers rely on.
  const bool keepsNomination =
      assumed && (patch.nominates_ || (!pod.isAwaitingFilter() && signals.nominatedNode == pod.assignment.node->name));
  const std::string_view nominated = keepsNomination ? pod.assignment.node->name : std::string_view();
  if (nominated != signals.nominatedNode && (!unmanaged || pending.ownProfile)) write.nominatedNode = nominated;

  // Without queueing hints, as in Kubernetes 1.31, a change to the status alone makes kube-scheduler retry nothing.
  const bool nominates = write.nominatedNode && !nominated.empty();
  if ((assumed || unmanaged) && (patch.needsRetry_ || nominates) && !write.ungate)
    write.wakeSequence = cluster_.takeSerial();

  // A nomination goes to the status subresource, which takes no change to the spec.
  if (write.nominatedNode) write.activeDeadline.reset();
  if (!write.ungate && !write.nominatedNode && !write.wakeSequence && !write.activeDeadline) return std::nullopt;
  if ((assumed || unmanaged) && !signals.waitingReason.empty()) write.waitingReason = "";
  return write;
}

std::optional<PodWrite> PodPatchQueue::makeLazyWrite(const Pod& pod) const {
  if (!pod.is<Preempting>() && (!pod.is<Queued>() || !pod.unit->reason)) return std::nullopt;
  const PendingPod& pending = *pod.pending;
  std::string text = getWaitingReason(cluster_, pod).format();
  const bool shown = text == pending.signals.waitingReason;
  // The version keeps a late write off a pod that has started meanwhile.
  PodWrite write{.pod = getPodRef(pod),
                 .requiredResourceVersion = pending.signals.version,
                 .locality = getLocalityUpdate(pod, cluster_.getTime())};
  if (shown && pending.patch.eventSent_) return write.locality ? std::optional(write) : std::nullopt;
  write.event = text;
  if (!shown) write.waitingReason = std::move(text);
  return write;
}

std::optional<PodWrite> PodPatchQueue::takeWrite(WritePriority priority) {
  const bool urgent = priority == WritePriority::Urgent;
  for (auto& uids = getQueues(priority).pendingUids; !uids.empty();) {
    Pod* pod = cluster_.pods.find(uids.front());
    uids.pop_front();
    if (pod == nullptr || !pod->pending) continue;
    PatchState& patch = pod->pending->patch;
    (urgent ? patch.queuedUrgent_ : patch.queuedLazy_) = false;
    if (patch.inFlight_) continue;  // One write at a time keeps them in order. finishWrite() enqueues the pod again.

    std::optional<PodWrite> write = urgent ? makeUrgentWrite(*pod) : makeLazyWrite(*pod);
    if (!write) continue;
    patch.inFlight_ = true;
    if (urgent) patch.needsRetry_ = false;
    patch.deadlineSent_ |= write->activeDeadline.has_value();
    // A pod that is about to start needs no more Events.
    if (write->event || (urgent && pod->is<Assumed>())) patch.eventSent_ = urgent;
    return write;
  }
  return std::nullopt;
}

void PodPatchQueue::finishWrite(const PodWrite& write, std::optional<uint64_t> version) {
  Pod* pod = cluster_.pods.find(write.pod.uid);
  if (pod == nullptr || !pod->pending) return;
  PatchState& patch = pod->pending->patch;
  patch.inFlight_ = false;
  if (version) {
    if (write.event) patch.eventSent_ = true;
    if (PodSchedulingStatus& signals = pod->pending->signals; *version > signals.version) {
      signals.version = *version;
      signals.gated &= !write.ungate;
      signals.nominatedNode = write.nominatedNode.value_or(signals.nominatedNode);
      signals.waitingReason = write.waitingReason.value_or(signals.waitingReason);
      signals.wasQueued |= write.markQueued;
      signals.locality = write.locality.value_or(signals.locality);
    }
  } else {
    patch.needsRetry_ |= write.wakeSequence.has_value();
    patch.deadlineSent_ &= !write.activeDeadline;
  }
  enqueue(*pod, WritePriority::Urgent);
  if (write.event || write.locality || pod->is<Preempting>() ||
      (pod->unit != nullptr && pod->unit->publishReasonAt == kInfiniteFuture)) {
    enqueue(*pod, WritePriority::Lazy);
  }
}

std::optional<BoundPodWrite> PodPatchQueue::takeBoundWrite(WritePriority priority) {
  for (auto& writes = getQueues(priority).boundWrites; !writes.empty();) {
    BoundPodWrite write = std::move(writes.front());
    writes.pop_front();
    if (write.kind != BoundPodWrite::Kind::MoveCharge) return write;
    // The charge may have moved again, or its namespace's label may be gone.
    const Pod* pod = cluster_.pods.find(write.pod.uid);
    if (pod == nullptr || !pod->is<Bound>() || pod->queue == pod->annotatedQueue) continue;
    write.queue = cluster_.queues[pod->queue].name;
    return write;
  }
  return std::nullopt;
}

}  // namespace allot
