#pragma once

#include <optional>
#include <vector>

#include "core/partitions/partition_map.h"

namespace allot {

// Node affinity terms that select the nodes which match both `expression` and the pod's own `terms` (if it has any).
// Returns nullopt if the terms would be too long or would not restrict the nodes.
std::optional<std::vector<Selector>> buildAffinity(const Expression& expression, const std::vector<Selector>& terms,
                                                   const PartitionMap& partitions);

}  // namespace allot
