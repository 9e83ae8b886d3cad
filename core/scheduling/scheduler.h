#pragma once

#include "core/lifecycle/gang_reconciler.h"
#include "core/scheduling/preemptor.h"

namespace allot {

// The scheduling cycle. Every assumption and preemption starts here.
class Scheduler {
 public:
  Scheduler(Cluster& cluster, UnschedulableIndex& unschedulable, SchedulingUnits& units, Preemptions& preemptions,
            PodPatchQueue& patches, Evictions& evictions, PodStateMachine& stateMachine)
      : cluster_(cluster),
        unschedulable_(unschedulable),
        units_(units),
        preemptions_(preemptions),
        patches_(patches),
        stateMachine_(stateMachine),
        gangReconciler_(cluster, units, evictions, stateMachine),
        preemptor_(cluster, unschedulable, preemptions, evictions, stateMachine) {}

  // Evaluates every active unit, and gives out the available resources in fair order.
  void runCycle();
  // Handles the timers of units and preemptions that are due.
  void runTimers();

 private:
  class Cycle;

  Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  SchedulingUnits& units_;
  Preemptions& preemptions_;
  PodPatchQueue& patches_;
  PodStateMachine& stateMachine_;
  GangReconciler gangReconciler_;
  Preemptor preemptor_;
};

}  // namespace allot
