#include "core/lifecycle/pod_tracker.h"

#include <absl/strings/str_cat.h>

#include "core/placement/placer.h"

namespace allot {
namespace {

void setMetadata(Pod& pod, PodClass& podClass, const PodMetadata& metadata) {
  if (pod.metadata != nullptr && *pod.metadata == metadata) return;
  if (podClass.lastMetadata == nullptr || *podClass.lastMetadata != metadata)
    podClass.lastMetadata = std::make_shared<PodMetadata>(metadata);
  pod.metadata = podClass.lastMetadata;
}

std::optional<uint64_t> getExposedClassSerial(const Pod& pod) {
  return pod.is<Queued>() ? pod.getIf<Queued>()->exposedClassSerial : std::nullopt;
}

}  // namespace

std::string makeResizeUid(std::string_view uid) { return absl::StrCat("resize/", uid); }

Reason getLabelUnseenReason() { return {ReasonCode::UnknownQueue, "its namespace's queue label is not known yet"}; }

void PodTracker::copyFrom(const PodTracker& source, const PointerMap& pointers) {
  recovering_ = source.recovering_;
  listing_ = source.listing_;
  for (const auto& [namespaceName, pods] : source.admitted_) admitted_[namespaceName] = pointers.getAll(pods);
}

void PodTracker::removeResize(const Pod& pod) {
  if (Pod* resize = cluster_.pods.find(makeResizeUid(pod.getUid()))) removePod(*resize);
}

void PodTracker::setClass(Pod& pod, PodClass& podClass) {
  if (pod.podClass == &podClass) return;
  if (pod.podClass != nullptr) {
    if (pod.podClass->request != podClass.request) removeResize(pod);
    stateMachine_.detach(pod);
    cluster_.podClasses.detachPod(pod);
  }
  cluster_.podClasses.attachPod(pod, podClass);
}

Pod* PodTracker::findProvisionalPod(const Pod& pod) const {
  const PodClass& podClass = *pod.podClass;
  const auto admitted = admitted_.find(podClass.spec->namespaceName);
  if (admitted == admitted_.end()) return nullptr;
  const std::deque<Pod*>& candidates = admitted->second;

  auto found = std::ranges::find(candidates, &podClass, &Pod::podClass);
  // Later admission steps may have changed the pod, as does the affinity that Allot adds.
  if (found == candidates.end()) {
    found = std::ranges::find_if(candidates, [&](const Pod* other) {
      return other->podClass->spec->keys == podClass.spec->keys && other->podClass->request == podClass.request;
    });
  }
  // A sidecar may have been added.
  if (found == candidates.end()) {
    found = std::ranges::find_if(candidates,
                                 [&](const Pod* other) { return other->metadata->labels == pod.metadata->labels; });
  }
  return found == candidates.end() ? nullptr : *found;
}

// Gives a pod that has just appeared the assignment that was made for it at admission.
void PodTracker::takeOverAdmission(Pod& pod) {
  Pod* provisional = findProvisionalPod(pod);
  if (provisional == nullptr) return;
  const NodeAssignment assignment = provisional->assignment;
  TentativeState state(cluster_);
  state.removePod(*provisional);
  UnitRequester requester(*pod.unit);
  if (confirmAssignment(state, *pod.pending->placement, assignment,
                        requester.makeSearch(pod, nullptr, state.getTime()))) {
    stateMachine_.applyEvent(*provisional, PodEvent::HandOver);
    stateMachine_.applyEvent(pod, PodEvent::Assume, assignment);
  }
  removePod(*provisional);
}

void PodTracker::updateSignals(Pod& pod, PodInfo& info, PodSource source) {
  PendingPod& pending = *pod.pending;
  pending.managed |= info.usesAllotScheduler || info.schedulingStatus.gated || source != PodSource::Watch;
  pending.ownProfile = info.usesAllotScheduler;
  pending.hasOtherGates = info.hasOtherGates;
  // kube-scheduler may clear a nomination when an attempt fails. Writing it back would only cause the next attempt.
  if (pod.isAssigned() && pending.signals.nominatedNode == pod.assignment.node->name &&
      info.schedulingStatus.nominatedNode.empty()) {
    PodPatchQueue::setNomination(pod, false);
  }
  if (Assumed* assumed = pod.getIf<Assumed>()) {
    assumed->failedAfterFilter |=
        assumed->passedFilter && pending.signals.failureHash != info.schedulingStatus.failureHash;
  }
  pending.wasQueued |= info.schedulingStatus.wasQueued;
  if (!pending.wasQueued && info.schedulingStatus.gated)
    pending.wasQueued = info.schedulingStatus.waitingReason != getLabelUnseenReason().format();
  pending.signals = std::move(info.schedulingStatus);
  pod.terminating = info.deletionDeadline.has_value();
}

void PodTracker::updatePending(Pod& pod, PodClass& podClass, PodInfo& info, PodSource source) {
  const bool isNew = !pod.pending;
  if (isNew) {
    pod.pending.emplace().provisional = source == PodSource::Admission;
    pod.pending->localityWait = std::max(info.schedulingStatus.locality.getTotal(cluster_.getTime()), Duration());
    if (recovering_ && !info.schedulingStatus.waitingReason.empty()) PodPatchQueue::markEventSent(pod);
  }
  // The binding stands for the pod as it was. Whatever comes of it, another event follows.
  if (pod.is<Binding>() && (pod.podClass != &podClass || info.deletionDeadline)) return;

  const PendingPod& pending = *pod.pending;
  const std::optional<uint64_t> exposedClassSerial = getExposedClassSerial(pod);
  const QueueId formerQueue = pod.queue;
  const bool newlyNominated = pending.signals.nominatedNode != info.schedulingStatus.nominatedNode;
  if (pod.podClass != &podClass) PodPatchQueue::onClassChanged(pod);
  setClass(pod, podClass);
  updateSignals(pod, info, source);
  reconcilePending(pod);

  const bool gated = pending.signals.gated;
  // Exposure narrows the pod's affinity, which gives it another class.
  if (exposedClassSerial && pod.is<Queued>() && pod.queue == formerQueue && !gated)
    stateMachine_.markExposed(pod, *exposedClassSerial);
  // kube-scheduler nominates the node that it has chosen before it prepares volumes there.
  if (newlyNominated && pod.is<Assumed>() && !pod.isAwaitingFilter() && !pending.filterRejected &&
      !PodPatchQueue::hasNomination(pod)) {
    const Node* node = cluster_.nodes.find(pending.signals.nominatedNode);
    if (node != nullptr && node != pod.assignment.node) assumptions_.followScheduler(pod, *node);
  }
  if (isNew && pod.is<Queued>() && !gated && !pending.provisional && !pod.unit->gang) takeOverAdmission(pod);
  if (gated ? !pod.is<Queued>() : !pending.signals.nominatedNode.empty()) patches_.enqueue(pod, WritePriority::Urgent);
}

// A pod that took its queue from its namespace follows that label, but only to a queue that can take the charge.
QueueId PodTracker::getChargedQueue(const Pod& pod) const {
  const PodClass& podClass = *pod.podClass;
  if (pod.annotatedQueue == kNoQueue) return podClass.resolved.bypassQueue;
  const Queue& current = cluster_.queues[podClass.resolved.queue];
  return podClass.spec->keys.queue.empty() && current.isReady() && current.leaf && !current.draining
             ? current.id
             : pod.annotatedQueue;
}

void PodTracker::recordChargedQueue(const Pod& pod) {
  if (pod.annotated && pod.queue != pod.annotatedQueue)
    patches_.enqueue({getPodRef(pod), BoundPodWrite::Kind::MoveCharge});
}

void PodTracker::updateBound(Pod& pod, PodClass& podClass, const PodInfo& info) {
  setClass(pod, podClass);
  const bool annotated = !info.chargedQueue.empty();
  pod.annotatedQueue = annotated ? cluster_.queues.intern(info.chargedQueue) : kNoQueue;
  const QueueId queue = getChargedQueue(pod);
  const bool borrowed = annotated && info.borrowed;

  const bool asAssigned = pod.is<Binding, Bound>() && pod.assignment.node->name == info.nodeName &&
                          pod.queue == queue && pod.assignment.borrowed == borrowed;
  if (!asAssigned) {
    stateMachine_.detach(pod);
    pod.queue = queue;
    pod.annotated = annotated;
    pod.started = info.started;
    stateMachine_.applyEvent(pod, PodEvent::ObserveBound, {&cluster_.nodes.intern(info.nodeName), borrowed});
  } else if (pod.is<Binding>()) {
    stateMachine_.applyEvent(pod, PodEvent::ConfirmBinding);
  }
  // The API server keeps whole seconds only, and the finer time orders victims better.
  if (pod.annotated != annotated || absl::AbsDuration(pod.started - info.started) > absl::Seconds(2)) {
    pod.annotated = annotated;
    pod.started = info.started;
    cluster_.updatePod(pod);
  }
  recordChargedQueue(pod);

  pod.phaseRunning = info.phase == PodPhase::Running;
  // A disruption budget may allow the eviction of a pod that is not ready.
  if (std::exchange(pod.ready, info.ready) && !info.ready && pod.phaseRunning) {
    unschedulable_.requestSweep();
    preemptions_.onVictimsChanged();
  }
  evictions_.observePod(pod, info, recovering_);
}

void PodTracker::updateSucceeded(Pod& pod, PodClass& podClass, const PodInfo& info) {
  if (pod.is<Succeeded>()) return;
  setClass(pod, podClass);
  // A bound pod stays in its gang throughout, or a gang of one running pod would forget that it was ever complete.
  if (pod.pending) stateMachine_.detach(pod);
  pod.started = info.started;
  stateMachine_.applyEvent(pod, PodEvent::ObserveSucceeded);
}

Pod* PodTracker::setPod(PodInfo info, PodSource source) {
  Pod* pod = cluster_.pods.find(info.uid);
  if (info.phase == PodPhase::Succeeded && info.jobFinalizerRemoved && !info.deletionDeadline) {
    evictions_.restoreJobFinalizer({info.uid, info.podClass.namespaceName, info.name});
  }
  const bool succeededInGang = info.phase == PodPhase::Succeeded && !info.podClass.keys.gang.empty();
  if ((info.phase == PodPhase::Succeeded || info.phase == PodPhase::Failed) && !succeededInGang) {
    if (pod != nullptr) removePod(*pod);
    return nullptr;
  }

  if (pod == nullptr) {
    pod = &cluster_.pods.add(info.uid, info.name);
    pod->serial = cluster_.takeSerial();
    pod->created = info.created;
    pod->listing = listing_;
    pod->unwatchedVersion = info.schedulingStatus.version;
  }
  if (source == PodSource::Watch) {
    pod->listing = listing_;
    pod->unwatchedVersion = 0;
  }

  const bool pending = info.nodeName.empty() && !succeededInGang;
  const bool stale = pending && pod->podClass != nullptr &&
                     (!pod->pending || info.schedulingStatus.version < pod->pending->signals.version);
  if (!stale) {
    PodClass& podClass = cluster_.podClasses.intern(std::move(info.podClass));
    setMetadata(*pod, podClass,
                {std::move(info.labels), podClass.spec->keys.gang == "owner" ? std::move(info.owner) : ""});
    if (pending) {
      updatePending(*pod, podClass, info, source);
    } else if (succeededInGang) {
      updateSucceeded(*pod, podClass, info);
    } else {
      updateBound(*pod, podClass, info);
    }
  }
  if (source == PodSource::Watch && pod->pending) pod->pending->watched = true;
  if (source == PodSource::Filter) stateMachine_.awaitWatch(*pod);
  return pod;
}

void PodTracker::removePod(Pod& pod) {
  removeResize(pod);
  stateMachine_.detach(pod);
  if (const auto admitted = admitted_.find(pod.podClass->spec->namespaceName);
      admitted != admitted_.end() && pod.pending && pod.pending->provisional) {
    std::deque<Pod*>& pods = admitted->second;
    if (const auto found = std::ranges::find(pods, &pod); found != pods.end()) pods.erase(found);
    if (pods.empty()) admitted_.erase(admitted);
  }
  cluster_.podClasses.detachPod(pod);
  cluster_.pods.erase(pod);
}

void PodTracker::endListing(uint64_t version) {
  PodGroup unlisted;
  for (Pod* pod : cluster_.pods.list()) {
    if (pod->unwatchedVersion > version) continue;  // It came after the list was taken, and may be bound by now.
    if (pod->listing < listing_ && (!pod->pending || !pod->pending->provisional)) unlisted.push_back(pod);
  }
  std::ranges::sort(unlisted, BySerial());
  for (Pod* pod : unlisted) removePod(*pod);
}

void PodTracker::reconcilePending(Pod& pod) {
  PendingPod& pending = *pod.pending;
  const ResolvedRequest& resolved = pod.podClass->resolved;
  pending.wasQueued |= resolved.bypassQueue != kNoQueue;
  const bool passThrough = pod.isPassThrough();
  const bool schedulable = !pending.hasOtherGates && !pod.terminating;
  const bool queueable = pending.managed && schedulable && !passThrough && !pod.getMissingDeadline();

  if (queueable && pod.is<Unmanaged>()) {
    if (pod.unit == nullptr) units_.addPod(pod);
    stateMachine_.applyEvent(pod, PodEvent::Enqueue);
  } else if (!queueable && !pod.is<Unmanaged, Binding>()) {
    stateMachine_.detach(pod);
    PodPatchQueue::setRetry(pod, passThrough && pending.signals.unschedulable);
    patches_.enqueue(pod, WritePriority::Urgent);
    stateMachine_.awaitWatch(pod);
  } else if (pod.is<Unmanaged>() && pending.managed) {
    // An earlier process may have rejected it.
    if (passThrough && pending.signals.unschedulable && !pending.signals.waitingReason.empty())
      PodPatchQueue::setRetry(pod, true);
    if (PodPatchQueue::needsRetry(pod) || pod.getMissingDeadline() || (passThrough && pending.signals.gated))
      patches_.enqueue(pod, WritePriority::Urgent);
  }
  stateMachine_.setCountsAsDemand(pod, resolved.passThrough && schedulable);
}

void PodTracker::onRequestChanged(Pod& pod) {
  if (pod.is<Bound>() || (pod.is<Binding>() && pod.annotatedQueue != kNoQueue)) {
    if (const QueueId queue = getChargedQueue(pod); std::exchange(pod.queue, queue) != queue) {
      cluster_.updatePod(pod);
      recordChargedQueue(pod);
    }
  }
  // A provisional pod is about to expire or be replaced.
  if (!pod.pending || pod.is<Binding>() || pod.pending->provisional) return;

  const ResolvedRequest& resolved = pod.podClass->resolved;
  const bool outdated =
      pod.queue != resolved.queue || pod.is<Preempting>() || (pod.is<Assumed>() && resolved.rejection);
  if (!pod.is<Unmanaged>() && outdated) stateMachine_.requeue(pod);
  reconcilePending(pod);
}

void PodTracker::onNodeChanged(const Node& node, PartitionId formerPartition) {
  const bool invalidatesAssumptions = !node.isUsable() || node.partition != formerPartition;
  PodGroup displaced;
  PodGroup terminating;
  for (const NodePod& nodePod : node.pods) {
    Pod* pod = nodePod.pod;
    if (pod->is<Preempting>() || (invalidatesAssumptions && pod->is<Assumed>() && !pod->pending->provisional))
      displaced.push_back(pod);
    if (pod->terminating) terminating.push_back(pod);
  }
  for (Pod* pod : terminating) evictions_.updateDisruption(*pod);
  // Releasing the last pod erases a deleted node.
  if (displaced.empty()) cluster_.nodes.eraseIfUnused(node);
  for (Pod* pod : displaced) stateMachine_.requeue(*pod);
}

void PodTracker::onTimer(Pod& pod) {
  if (pod.is<Bound>()) return evictions_.updateDisruption(pod);
  if (pod.pending->provisional) return removePod(pod);  // The pod that it stood for never appeared.
  if (pod.is<Binding>()) return assumptions_.expire(pod);
  if (pod.is<Assumed>() && assumptions_.extend(pod)) return;
  if (!pod.pending->watched) return removePod(pod);  // Filter was called for a pod that had been deleted.
  if (pod.is<Assumed>()) assumptions_.expire(pod);
}

}  // namespace allot
