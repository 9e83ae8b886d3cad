#pragma once

#include "core/pending/unschedulable_index.h"

namespace allot {

// Why a unit cannot start now.
struct Unschedulable {
  Reason reason;
  RequeueConditions conditions;
  std::vector<Limit> starvedLimits;  // smaller pods must leave it what comes free under these
  PodGroup group;                    // empty unless the end of another pod could help
  bool onlyLocality = false;
};

// Where the unit's next pods can start now, or why they cannot. It must have a Queued pod.
std::expected<PlacementPlan, Unschedulable> planPlacement(const Cluster& cluster,
                                                          const UnschedulableIndex& unschedulable,
                                                          const SchedulingUnit& unit);

}  // namespace allot
