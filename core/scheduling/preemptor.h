#pragma once

#include "core/lifecycle/pod_state_machine.h"
#include "core/preemption/preemption_plan.h"

namespace allot {

// Starts preemptions, and follows them until their pods are Assumed or Queued again.
class Preemptor {
 public:
  Preemptor(Cluster& cluster, UnschedulableIndex& unschedulable, Preemptions& preemptions, Evictions& evictions,
            PodStateMachine& stateMachine)
      : cluster_(cluster),
        unschedulable_(unschedulable),
        preemptions_(preemptions),
        evictions_(evictions),
        stateMachine_(stateMachine) {}

  // Evicts for the group and makes its pods Preempting. If no evictions would let all of it start, it evicts nothing,
  // and returns what protects other pods. If only a disruption budget is in the way, the evictions are deferred.
  std::expected<void, PreemptionBlockers> preempt(const PodGroup& group);

  // Assumes the preemptors whose victims are gone, and requeues those that will not fit.
  void reviewPreemptions();
  // Plans again for preemptions with deferred victims, after a change to victims and when those can be evicted.
  void replanDeferred();

 private:
  bool requeueOutrankedPreemptors(const Pod& pod);
  void shareGangNotices(const PreemptionPlan& plan);
  void execute(PreemptionPlan plan, Time replanAt);
  bool moveToFreeNode(Pod& pod);
  bool canStart(const PodGroup& preemptors);

  Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  Preemptions& preemptions_;
  Evictions& evictions_;
  PodStateMachine& stateMachine_;
};

}  // namespace allot
