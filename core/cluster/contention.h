#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <vector>

#include "core/queues/capacities.h"

namespace allot {

// The demand for each partition. Pods that can use several partitions count against their combined capacity, so the
// most contended partition is the one whose pods have few alternatives.
class Contention {
 public:
  explicit Contention(const Capacities& capacities) : capacities_(capacities) {}

  void copyFrom(const Contention& source);
  // A negative `podCount` subtracts.
  void countPods(const PartitionSet& partitions, const Resources& request, int64_t podCount);
  // In millionths of the partition's capacity.
  [[nodiscard]] int64_t get(PartitionId partition) const;

 private:
  struct Demand {
    Resources amount;
    int64_t share = 0;  // what it has added to each of its partitions
    bool stale = false;
  };

  struct Hash {
    size_t operator()(const PartitionSet& partitions) const;
  };

  using Demands = absl::node_hash_map<PartitionSet, Demand, Hash>;

  void updateShare(const PartitionSet& partitions, Demand& demand) const;

  const Capacities& capacities_;
  // Shares are computed on demand, since most pods have only one partition to choose from.
  mutable Demands demands_;
  mutable std::vector<Demands::value_type*> stale_;
  mutable absl::flat_hash_map<PartitionId, int64_t> shares_;
  mutable uint64_t capacityVersion_ = 0;
};

}  // namespace allot
