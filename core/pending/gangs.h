#pragma once

// Which pods of a gang start together, and in which topology domains they may.

#include <expected>

#include "core/pending/scheduling_unit.h"

namespace allot {

struct GangCounts {
  int32_t size = 0;          // the gang-size
  int32_t started = 0;       // running and not being evicted, or succeeded
  int32_t permitted = 0;     // free to bind, or binding
  int32_t assigned = 0;      // assumed or preempting, and not permitted
  int32_t passedFilter = 0;  // of those, accepted by kube-scheduler
};

GangCounts countMembers(const Gang& gang);

// The pods of a unit that are next to start, the hardest to place first. The unit must have a Queued pod.
std::expected<PodGroup, Reason> getNextGroup(const SchedulingUnit& unit);
Reason makeGangIncompleteReason(const PodClass& member);
Resources sumRequests(const PodGroup& group);

// The racks, zones or partitions whose available resources in `view` add up to the group's request, those with the
// least available first. A gang that has started stays in its domain. Level::Any has one domain, which is unset.
std::vector<std::optional<NodeSet>> listDomains(const Cluster& cluster, const PodGroup& group, Level level,
                                                UsageView view);
// The levels that the group's relaxation policy has opened, narrowest first.
std::vector<Level> listOpenLevels(const PodGroup& group, Time now);

}  // namespace allot
