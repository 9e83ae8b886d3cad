#pragma once

#include <span>

#include "core/activation/active_allocation.h"
#include "core/cluster/cluster.h"

namespace allot {

struct NodeAllocationRequest {
  const ActiveReservation& reservation;
  const ReservationOwner& owner;
  Calendar& calendar;
  bool recovering;  // this process has allocated nothing yet
  // Called before the first search for victims, to set the guarantees to what they will be at the start.
  absl::FunctionRef<void(Guarantees&)> projectGuarantees;
};

// What it takes to have the allocated nodes free at the start.
struct NodeAllocationResult {
  PodGroup victims;
  int64_t blockedSlotCount = 0;  // pod slots that no evictions would free in time
  std::optional<PartitionId> blockedPartition;
};

// Gives pod slots to `allocations`, which share one span, at the cost of the fewest evictions. It keeps their former
// slots where that costs none. They must have no CapacityReservation during the call, which assigns and evicts nothing.
NodeAllocationResult allocateNodes(Cluster& cluster, const NodeAllocationRequest& request,
                                   std::span<ActiveAllocation> allocations);

}  // namespace allot
