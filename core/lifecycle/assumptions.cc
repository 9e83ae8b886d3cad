#include "core/lifecycle/assumptions.h"

#include "core/pending/gangs.h"
#include "core/placement/placer.h"

namespace allot {
namespace {

// kube-scheduler counts as working through earlier pods for this long after a filter call.
constexpr Duration kSchedulerIdleTimeout = absl::Seconds(1);
constexpr Duration kFirstAttemptTimeout = absl::Seconds(30);
// kube-scheduler waits 10 minutes for volumes by default.
constexpr Duration kVolumeBindingTimeout = absl::Minutes(11);
constexpr Duration kInitialBackoff = absl::Seconds(30);
constexpr int kMaxBackoffDoublings = 6;

std::optional<NodeSet> findGangDomain(const Cluster& cluster, const Pod& pod) {
  const Gang* gang = findGang(pod);
  if (gang == nullptr || gang->sharedLevel == Level::Any) return std::nullopt;
  return cluster.nodes.expandToLevel({pod.assignment.node->id}, gang->sharedLevel);
}

}  // namespace

ReassignmentSearch::ReassignmentSearch(const Cluster& cluster, const Pod& pod)
    : requester_(*pod.unit),
      domain_(findGangDomain(cluster, pod)),
      search_(requester_.makeSearch(pod, domain_ ? &*domain_ : nullptr, cluster.getTime())) {}

void Assumptions::copyFrom(const Assumptions& source) {
  lastFilteredSerial_ = source.lastFilteredSerial_;
  lastFilteredAt_ = source.lastFilteredAt_;
}

void Assumptions::onFilterCalled(const Pod& pod) {
  if (!pod.isAwaitingFilter()) return;
  lastFilteredSerial_ = pod.getIf<Assumed>()->serial;
  lastFilteredAt_ = cluster_.getTime();
}

bool Assumptions::passFilter(Pod& pod) {
  const Time now = cluster_.getTime();
  Assumed& assumed = *pod.getIf<Assumed>();
  const bool first = !std::exchange(assumed.passedFilter, true);
  assumed.failedAfterFilter = false;
  if (first) cluster_.pods.setTimer(pod, now + kAssumptionTimeout);
  std::optional<Gang>& gang = pod.unit->gang;
  if (!gang) return true;
  if (first || assumed.permitted) gang->lastProgressAt = now;
  if (assumed.permitted) return true;

  if (const GangCounts counts = countMembers(*gang); counts.passedFilter < counts.assigned) return false;
  for (Pod* member : gang->members) {
    if (!member->is<Assumed>()) continue;
    member->getIf<Assumed>()->permitted = true;
    cluster_.pods.setTimer(*member, now + kAssumptionRecheckInterval);
  }
  unschedulable_.activate(*pod.unit);
  return true;
}

void Assumptions::passEquivalentMembers(const Pod& pod, const NodeSet& feasibleNodes) {
  if (!pod.podClass->spec->interchangeable) return;
  Gang& gang = *pod.unit->gang;
  for (Pod* member : gang.members) {
    if (member == &pod || member->podClass != pod.podClass || !member->isAwaitingFilter() ||
        !feasibleNodes.contains(member->assignment.node->id))
      continue;
    member->getIf<Assumed>()->passedFilter = true;
    gang.lastProgressAt = cluster_.getTime();
  }
}

void Assumptions::movePod(Pod& pod, const NodeAssignment& assignment) {
  const Node& former = *pod.assignment.node;
  cluster_.reassignPod(pod, assignment);
  if (assignment.node == &former) return;
  unschedulable_.onResourcesFreed(former.partition);
  if (assignment.node->partition != former.partition) unschedulable_.onQuotaFreed(pod.queue);
  if (!former.preempting.empty()) preemptions_.requestReview();
}

bool Assumptions::followScheduler(Pod& pod, const Node& node) {
  TentativeState state(cluster_);
  state.removePod(pod);
  const ReassignmentSearch search(cluster_, pod);
  NodeAssignment chosen = pod.assignment;
  chosen.node = &node;

  // Pods that were assumed there since filter find another node at their own turn.
  Resources unfiltered;
  for (const NodePod& other : node.pods) {
    if (!other.bound && other.pod != &pod && other.pod->isAwaitingFilter()) unfiltered.add(other.podClass->request);
  }
  const UsageView view = &node == pod.assignment.node ? UsageView::WithoutPreemptors : UsageView::All;
  FitOptions options = pod.pending->placement->getFitOptions(chosen.relaxationStep, search.get(), view);
  options.reservations = ReservationScope::None;  // Filter has checked them.
  options.adjustment = &unfiltered;

  const bool fits = confirmAssignment(state, *pod.podClass, chosen, options);
  movePod(pod, fits ? chosen : pod.assignment);
  return fits;
}

bool Assumptions::isStillExpected(const Pod& pod) const {
  const Time now = cluster_.getTime();
  const PendingPod& pending = *pod.pending;
  const Assumed& assumed = *pod.getIf<Assumed>();
  const Duration age = now - pending.reservation->start;
  const bool failedBefore = pending.signals.unschedulable;
  const bool hasResourceClaims = pod.podClass->spec->hasResourceClaims;
  if (PodPatchQueue::isAwaitingWrite(pod)) return age < kFirstAttemptTimeout;
  if (pod.unit->gang && now - pod.unit->gang->lastProgressAt < kAssumptionTimeout) return true;
  // kube-scheduler may be preparing volumes, during which the pod still shows any earlier failure.
  if (assumed.passedFilter) {
    const bool failed = pending.filterRejected ? failedBefore : assumed.failedAfterFilter;
    return hasResourceClaims && !failed && age < kVolumeBindingTimeout;
  }
  // kube-scheduler works in order, so it has yet to get here while it deals with earlier pods.
  if (lastFilteredSerial_ < assumed.serial && now - lastFilteredAt_ < kSchedulerIdleTimeout) return true;
  // A failure would show in the pod's status, unless a missing claim keeps it out of kube-scheduler's queue.
  return !failedBefore && !hasResourceClaims && age < kFirstAttemptTimeout;
}

bool Assumptions::extend(Pod& pod) {
  const Time now = cluster_.getTime();
  // The first binding of a permitted gang makes kube-scheduler retry the rest. If it has not, each gets a write.
  if (pod.getIf<Assumed>()->permitted && pod.pending->filterRejected &&
      now - pod.unit->gang->lastProgressAt >= kAssumptionRecheckInterval) {
    pod.pending->filterRejected = false;
    PodPatchQueue::setRetry(pod, true);
    patches_.enqueue(pod, WritePriority::Urgent);
  }
  if (!isStillExpected(pod)) return false;
  cluster_.pods.setTimer(pod, now + kAssumptionRecheckInterval);
  return true;
}

void Assumptions::expire(Pod& pod) {
  int maxExpiryCount = 0;
  const auto countExpiry = [&](Pod& expired) {
    maxExpiryCount = std::max(maxExpiryCount, ++expired.pending->expiryCount);
    expired.pending->feasibleNodes.reset();
  };
  if (pod.unit->gang && pod.isAwaitingPermit()) {
    for (Pod* member : pod.unit->gang->members) {
      if (member->isAwaitingFilter()) countExpiry(*member);
    }
  } else {
    countExpiry(pod);
  }
  stateMachine_.withdraw(pod);
  units_.isolatePod(pod);
  stateMachine_.applyEvent(pod, PodEvent::Enqueue);

  SchedulingUnit& unit = *pod.unit;
  unit.backingOff = true;
  unit.backoffEndsAt =
      cluster_.getTime() + kInitialBackoff * (1 << std::clamp(maxExpiryCount - 1, 0, kMaxBackoffDoublings));
  unit.noPreemptionBefore = unit.backoffEndsAt;
  units_.updateTimer(unit);
}

void Assumptions::resumeAfterExpiry(Pod& pod, std::optional<NodeSet> feasibleNodes) {
  SchedulingUnit& unit = *pod.unit;
  pod.pending->feasibleNodes = std::move(feasibleNodes);
  // A gang backs off for as long as it needs a member whose assumption has expired.
  if (unit.gang) {
    pod.pending->expiryCount = 0;
  } else {
    unit.backingOff = false;
  }
  unschedulable_.activate(unit);
}

void Assumptions::endBackoff(SchedulingUnit& unit) {
  unit.backingOff = false;
  unit.backoffEndsAt = kInfiniteFuture;
  for (const ClassPlacement& placement : unit.placements) {
    for (Pod* pod : placement.queuedPods) {
      pod->pending->feasibleNodes.reset();
      pod->pending->rejectedNodes = {};
    }
  }
}

}  // namespace allot
