#pragma once

#include "core/pending/unschedulable_index.h"
#include "core/preemption/preemptions.h"
#include "core/preemption/victim_policy.h"

namespace allot {

struct PreemptionPlan {
  PlacementPlan placement;
  PodGroup victims;
};

// Finds a node for each pod of the group, and the victims that free its resources there. Adds what protects other pods
// to `blockers`.
std::optional<PreemptionPlan> planPreemption(const Cluster& cluster, const UnschedulableIndex& unschedulable,
                                             const Preemptions& preemptions, const PodGroup& group,
                                             const PreemptionOptions& options, PreemptionBlockers& blockers);

}  // namespace allot
