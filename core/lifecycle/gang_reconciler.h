#pragma once

#include "core/lifecycle/pod_state_machine.h"
#include "core/pending/gangs.h"

namespace allot {

// Keeps gangs all-or-nothing after their members have been assigned.
class GangReconciler {
 public:
  GangReconciler(const Cluster& cluster, SchedulingUnits& units, Evictions& evictions, PodStateMachine& stateMachine)
      : cluster_(cluster), units_(units), evictions_(evictions), stateMachine_(stateMachine) {}

  // Records whether the gang is complete, and evicts one that has been partly bound for too long.
  void reconcile(SchedulingUnit& unit);

 private:
  void requeueIfTooFew(const Gang& gang);
  // Both return when to reconcile again.
  Time evictBoundMembers(const Gang& gang, const std::string& message);
  Time completeInterruptedEviction(const Gang& gang, const GangCounts& counts);

  const Cluster& cluster_;
  SchedulingUnits& units_;
  Evictions& evictions_;
  PodStateMachine& stateMachine_;
};

}  // namespace allot
