#pragma once

// Chooses the nodes that are reserved for a large pod or gang, so that smaller pods cannot starve it.

#include "core/pending/scheduling_units.h"

namespace allot {

// Whether the group would fit its limits and the nodes if no other pod with a queue ran.
bool fitsEmptyCluster(const TentativeState& state, const PodGroup& group);

// Call it before the unit of `key` starts in the partition. If that would overtake a unit that lacks a node there, it
// makes Backfill reservations for that one and returns true.
bool reserveForOvertakenUnit(const Cluster& cluster, const UnschedulableIndex& unschedulable, SchedulingUnits& units,
                             const QueueSortKey& key, PartitionId partition, bool borrows);

}  // namespace allot
