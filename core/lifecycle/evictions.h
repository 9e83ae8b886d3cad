#pragma once

#include "core/lifecycle/pod_patch_queue.h"
#include "core/pending/unschedulable_index.h"
#include "core/preemption/preemptions.h"
#include "core/preemption/victim_policy.h"

namespace allot {

// Carries out the eviction of bound pods: notices, marks, rejections and termination.
class Evictions {
 public:
  Evictions(Cluster& cluster, UnschedulableIndex& unschedulable, Preemptions& preemptions, PodPatchQueue& patches)
      : cluster_(cluster), unschedulable_(unschedulable), preemptions_(preemptions), patches_(patches) {}

  void copyFrom(const Evictions& source);

  // A gang's members are first marked, so that the next process completes an eviction that a crash interrupts.
  void evict(Pod& victim, std::string message);
  // Evicts a pod that must go, unless it is protected. Returns when to check whether it has gone, or kInfiniteFuture if
  // that takes a change to its protection.
  Time evictIfAllowed(Pod& pod, EvictionCause cause, std::string message);
  // For a member of a gang that is complete after all.
  void unmark(Pod& pod);

  // Warns a pod that its disruption budget holds only for maxReclaimDelay from `preemptionNoticeTime`. A second notice
  // has no effect.
  void giveNotice(Pod& victim, std::string_view cause, Time preemptionNoticeTime);
  // Counts the victim as releasing without evicting it, and gives it notice unless it has one.
  void defer(Pod& victim, std::string_view cause);
  // Undoes defer(). A notice stands for a while, so that a new plan with the same victim does not restart its delay.
  void cancelDeferred(const Preemption& preemption);

  // Applies what the watch says of a bound pod's termination. With `inheritsNotice`, also a notice that an earlier
  // process gave.
  void observePod(Pod& pod, const PodInfo& info, bool inheritsNotice);
  // Updates the flags and the timer of a pod that has a Disruption, after a change of time, node or queue.
  void updateDisruption(Pod& pod);
  // A Job counts only pods with its finalizer, so that is put back unless the eviction has happened.
  void restoreJobFinalizer(PodRef pod);

  [[nodiscard]] bool hasEvictions() const { return !ready_.empty(); }
  [[nodiscard]] bool isIdle() const { return ready_.empty() && unfinishedMarkCount_ == 0; }
  std::optional<Eviction> takeEviction();
  void finishEviction(const Eviction& eviction, Outcome outcome);
  // For a write of the kind MarkForEviction, whatever its outcome: a mark only guards against a crash.
  void finishMark();

 private:
  void markAsVictim(Pod& pod);
  void releaseVictim(Pod& pod);
  void requestReviews();

  Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  Preemptions& preemptions_;
  PodPatchQueue& patches_;
  std::deque<Eviction> ready_;
  std::vector<Eviction> awaitingMarks_;
  size_t unfinishedMarkCount_ = 0;
};

}  // namespace allot
