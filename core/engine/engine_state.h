#pragma once

#include "core/activation/activations.h"
#include "core/cluster/config_changes.h"
#include "core/protocol/extender_handlers.h"
#include "core/protocol/pod_admission.h"

namespace allot {

// The components of one Engine, each wired to those that it uses. Only Engine sees them all.
struct EngineState {
  explicit EngineState(Topology topology);
  // A deep copy that shares nothing mutable with `source`.
  EngineState(const EngineState& source);
  EngineState& operator=(const EngineState&) = delete;

  Cluster cluster;
  UnschedulableIndex unschedulable{cluster};
  SchedulingUnits units{cluster, unschedulable};
  Preemptions preemptions{cluster};
  PodPatchQueue patches{cluster};
  Evictions evictions{cluster, unschedulable, preemptions, patches};
  PodStateMachine stateMachine{cluster, unschedulable, units, preemptions, patches, evictions};
  Assumptions assumptions{cluster, unschedulable, units, preemptions, patches, stateMachine};
  PodTracker tracker{cluster, unschedulable, units, preemptions, patches, evictions, stateMachine, assumptions};
  Scheduler scheduler{cluster, unschedulable, units, preemptions, patches, evictions, stateMachine};
  AdvanceReservations reservations{cluster};
  Activations activations{cluster, unschedulable, preemptions, evictions, tracker, reservations};
  ExtenderHandlers extender{cluster, unschedulable, patches, stateMachine, assumptions, tracker, scheduler};
  PodAdmission admission{cluster, stateMachine, tracker, scheduler};

  // The Engine's own data.
  struct Control {
    ConfigChanges configChanges;
    bool labelsChanged = false;
    IdSet<QueueId> removedQueues;  // those that are gone from the API server, but still drain
    bool started = false;
    bool standby = false;
    Time sweepAt = kInfiniteFuture;
    Time collectAt = kInfinitePast;

    [[nodiscard]] bool isDeciding() const { return started && !standby; }
  } control;
};

}  // namespace allot
