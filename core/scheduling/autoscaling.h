#pragma once

#include "core/lifecycle/pod_state_machine.h"

namespace allot {

// Removes the gate of the first pods, or the whole gang, of a unit that lacks only nodes. kube-scheduler then marks
// them unschedulable, which is what autoscalers act on. They stay Queued, so they still cannot start.
void exposeToAutoscalers(const Cluster& cluster, PodStateMachine& stateMachine, PodPatchQueue& patches,
                         const SchedulingUnit& unit);

}  // namespace allot
