#pragma once

#include <span>

#include "core/cluster/cluster.h"

namespace allot {

// How many more pods of `podClass` the guarantees of `queue` would start by preempting at once, after the pods that fit
// without. `fittingPodCounts` has the number of those for each partition that the pods may use.
// The search is bounded, so a result of 1,000 or in a very large cluster is a lower bound.
int64_t countPodsByPreemption(const Cluster& cluster, const Queue& queue, PodClass podClass,
                              std::span<const std::pair<PartitionId, int64_t>> fittingPodCounts);

}  // namespace allot
