#include "core/lifecycle/evictions.h"

#include <absl/strings/str_cat.h>

#include "core/api/reservation.h"

namespace allot {
namespace {

// After a rejection, long enough for another victim to be chosen.
constexpr Duration kEvictionRetryDelay = absl::Seconds(20);
// Past its grace period by this much, a terminating pod is stuck, and nobody should wait for its resources.
constexpr Duration kTerminationTimeout = absl::Seconds(30);
constexpr Duration kUnusedNoticeLifetime = absl::Minutes(1);

}  // namespace

void Evictions::copyFrom(const Evictions& source) {
  ready_ = source.ready_;
  awaitingMarks_ = source.awaitingMarks_;
  unfinishedMarkCount_ = source.unfinishedMarkCount_;
}

void Evictions::requestReviews() {
  preemptions_.requestReview();
  unschedulable_.requestSweep();
}

void Evictions::markAsVictim(Pod& pod) {
  Disruption& disruption = cluster_.pods.editDisruption(pod);
  disruption.victim = true;
  disruption.noticeWithdrawnAt = kInfiniteFuture;
  updateDisruption(pod);
}

void Evictions::releaseVictim(Pod& pod) {
  Disruption& disruption = *pod.disruption;
  disruption.victim = disruption.evicted = false;
  if (disruption.preemptionNoticeTime) disruption.noticeWithdrawnAt = cluster_.getTime() + kUnusedNoticeLifetime;
  updateDisruption(pod);
}

void Evictions::evict(Pod& victim, std::string message) {
  const Queue& queue = cluster_.queues[victim.queue];
  Eviction eviction{.pod = getPodRef(victim),
                    .message = std::move(message),
                    .queue = queue.name,
                    .overridesPdb = getNoticeExpiry(cluster_, victim) <= cluster_.getTime()};
  const Duration grace = victim.terminating ? victim.disruption->deletionGrace : victim.podClass->spec->gracePeriod;
  if (queue.capGracePeriod(grace) < grace) eviction.gracePeriod = queue.capGracePeriod(grace);

  markAsVictim(victim);
  victim.disruption->evicted = true;
  cluster_.disruptionBudgets.countEviction(victim, 1);
  if (findGang(victim) == nullptr || victim.terminating) return ready_.push_back(std::move(eviction));
  victim.disruption->marked = true;
  patches_.enqueue({getPodRef(victim), BoundPodWrite::Kind::MarkForEviction});
  ++unfinishedMarkCount_;
  awaitingMarks_.push_back(std::move(eviction));
}

void Evictions::finishMark() {
  if (--unfinishedMarkCount_ > 0) return;
  std::ranges::move(std::exchange(awaitingMarks_, {}), std::back_inserter(ready_));
}

void Evictions::unmark(Pod& pod) {
  pod.disruption->marked = false;
  patches_.enqueue({getPodRef(pod), BoundPodWrite::Kind::Unmark});
}

Time Evictions::evictIfAllowed(Pod& pod, EvictionCause cause, std::string message) {
  const EvictionVerdict verdict = checkEvictable(cluster_, pod, cause);
  if (verdict.protectedByQueue || pod.terminating) return kInfiniteFuture;
  if (!pod.releasing) {
    if (verdict.protectedByPdb) return kInfiniteFuture;
    if (verdict.backingOff) return verdict.retryAt;
    evict(pod, std::move(message));
  }
  return cluster_.getTime() + kEvictionRetryDelay;  // The API server may yet reject it.
}

std::optional<Eviction> Evictions::takeEviction() {
  if (ready_.empty()) return std::nullopt;
  Eviction eviction = std::move(ready_.front());
  ready_.pop_front();
  return eviction;
}

void Evictions::finishEviction(const Eviction& eviction, Outcome outcome) {
  Pod* pod = cluster_.pods.find(eviction.pod.uid);
  if (pod == nullptr || !pod->is<Bound>() || !pod->getDisruption().evicted) return;
  if (outcome == Outcome::Done || outcome == Outcome::Gone) return;

  Disruption& disruption = *pod->disruption;
  disruption.retryAt = cluster_.getTime() + kEvictionRetryDelay;
  disruption.rejectedByPdb = outcome == Outcome::RejectedByPdb;
  cluster_.disruptionBudgets.countEviction(*pod, -1);
  releaseVictim(*pod);
  if (disruption.jobFinalizerRemoved && !pod->terminating) restoreJobFinalizer(eviction.pod);
}

void Evictions::defer(Pod& victim, std::string_view cause) {
  markAsVictim(victim);
  giveNotice(victim, cause, cluster_.getTime());
}

void Evictions::giveNotice(Pod& victim, std::string_view cause, Time preemptionNoticeTime) {
  Disruption& disruption = cluster_.pods.editDisruption(victim);
  if (disruption.preemptionNoticeTime) return;
  disruption.preemptionNoticeTime = preemptionNoticeTime;
  patches_.enqueue(
      {.pod = getPodRef(victim),
       .kind = BoundPodWrite::Kind::SetPreemptionNotice,
       .preemptionNoticeTime = preemptionNoticeTime,
       .message = absl::StrCat("It will be preempted ", cause, ". A PodDisruptionBudget delays that until ",
                               formatSecond(ceilToSecond(getNoticeExpiry(cluster_, victim))),
                               ", the end of its queue's maxReclaimDelay")});
}

void Evictions::cancelDeferred(const Preemption& preemption) {
  for (Pod* victim : preemptions_.listDeferredVictims(preemption)) {
    if (!victim->getDisruption().evicted) releaseVictim(*victim);
  }
}

void Evictions::restoreJobFinalizer(PodRef pod) {
  patches_.enqueue({std::move(pod), BoundPodWrite::Kind::RestoreJobFinalizer});
}

void Evictions::observePod(Pod& pod, const PodInfo& info, bool inheritsNotice) {
  inheritsNotice &= info.preemptionNoticeTime.has_value();
  if (!pod.disruption && !info.deletionDeadline && !inheritsNotice && !info.markedForEviction &&
      !info.jobFinalizerRemoved)
    return;

  Disruption& disruption = cluster_.pods.editDisruption(pod);
  if (inheritsNotice) {
    disruption.preemptionNoticeTime = std::min(*info.preemptionNoticeTime, cluster_.getTime());
    disruption.noticeWithdrawnAt = cluster_.getTime() + kUnusedNoticeLifetime;
  }
  disruption.jobFinalizerRemoved = info.jobFinalizerRemoved;
  if (info.jobFinalizerRemoved && !info.deletionDeadline && !disruption.evicted) restoreJobFinalizer(getPodRef(pod));
  disruption.marked |= info.markedForEviction;
  if (info.deletionDeadline) {
    disruption.deletionDeadline = info.deletionDeadline;
    disruption.deletionGrace = info.deletionGracePeriod;
    if (!std::exchange(pod.terminating, true)) cluster_.updatePod(pod);
    requestReviews();
  }
  if (pod.unit != nullptr) unschedulable_.activate(*pod.unit);
  updateDisruption(pod);
}

void Evictions::updateDisruption(Pod& pod) {
  if (!pod.is<Bound>()) return;
  const Time now = cluster_.getTime();
  Disruption& disruption = *pod.disruption;
  if (disruption.noticeWithdrawnAt <= now) {
    disruption.preemptionNoticeTime.reset();
    disruption.noticeWithdrawnAt = kInfiniteFuture;
    patches_.enqueue({getPodRef(pod), BoundPodWrite::Kind::ClearPreemptionNotice});
  }

  Time next = disruption.noticeWithdrawnAt;
  bool releasing = disruption.victim;
  bool slow = false;
  bool abandoned = false;
  if (disruption.deletionDeadline) {
    const Duration cappedGrace = cluster_.queues[pod.queue].capGracePeriod(disruption.deletionGrace);
    const Time slowUntil =
        cappedGrace < disruption.deletionGrace ? *disruption.deletionDeadline - cappedGrace : kInfinitePast;
    const Time overdueAt = *disruption.deletionDeadline + kTerminationTimeout;
    const bool overdue = now >= overdueAt;
    slow = now < slowUntil;
    releasing = !overdue && (disruption.victim || !slow);
    abandoned = overdue && !(pod.assignment.node->exists && pod.assignment.node->info.ready);
    if (!overdue) next = std::min(next, slow ? slowUntil : overdueAt);
  }
  cluster_.pods.setTimer(pod, next);

  if (slow != pod.slowToTerminate || abandoned != pod.abandoned) {
    pod.slowToTerminate = slow;
    pod.abandoned = abandoned;
    cluster_.updatePod(pod);
    unschedulable_.onQuotaFreed(pod.queue);
    requestReviews();
  }
  if (releasing == pod.releasing) return;
  cluster_.setReleasing(pod, releasing);
  if (pod.unit != nullptr) unschedulable_.activate(*pod.unit);
  requestReviews();
}

}  // namespace allot
