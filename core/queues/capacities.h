#pragma once

#include <deque>

#include "core/resources/resources.h"

namespace allot {

// What queues share in each partition: the nodes' allocatable resources, less the requests of pods without a queue.
class Capacities {
 public:
  // Adds a ready node (`sign` 1) or subtracts it (-1).
  void countNode(PartitionId partition, const Resources& capacity, bool cordoned, int sign) {
    const size_t index = std::to_underlying(partition);
    if (index >= partitions_.size()) partitions_.resize(index + 1);
    partitions_[index].withCordoned.add(capacity, sign);
    if (!cordoned) partitions_[index].usable.add(capacity, sign);
    ++version_;
  }

  // What guarantees divide.
  [[nodiscard]] const Resources& getUsable(PartitionId partition) const { return getTotals(partition).usable; }
  // What a percentage max refers to. It includes cordoned nodes, so that a drain does not block replacements.
  [[nodiscard]] const Resources& getWithCordoned(PartitionId partition) const {
    return getTotals(partition).withCordoned;
  }
  [[nodiscard]] uint64_t getVersion() const { return version_; }

 private:
  struct Totals {
    Resources usable;
    Resources withCordoned;
  };

  [[nodiscard]] const Totals& getTotals(PartitionId partition) const {
    static const Totals kEmpty;
    return std::to_underlying(partition) < partitions_.size() ? partitions_[std::to_underlying(partition)] : kEmpty;
  }

  std::deque<Totals> partitions_;
  uint64_t version_ = 0;
};

}  // namespace allot
