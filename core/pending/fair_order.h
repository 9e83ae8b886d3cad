#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <map>
#include <string>

#include "core/queues/guarantees.h"

namespace allot {

struct SchedulingUnit;

// A scheduling unit's position in the pending queue, which is that of its first pod.
struct QueueSortKey {
  QueueId queue{};
  std::string namespaceName;
  int32_t priority = 0;
  Time created;
  uint64_t serial = 0;
  SchedulingUnit* unit = nullptr;
  bool replacement = false;  // it completes a gang that is running

  bool operator==(const QueueSortKey&) const = default;
};

// Where the current shares of one partition come from.
struct FairShares {
  const QueueTree& queues;
  const Guarantees& guarantees;
  PartitionId partition;
  bool withBorrowed = false;
};

// Scheduling units, arranged like the queue tree. Shares change with every pod, so they are compared only on demand.
// The tree must not change while this holds a key.
class FairOrder {
 public:
  void insert(const QueueSortKey& key, const QueueTree& queues);
  void erase(const QueueSortKey& key, const QueueTree& queues);
  [[nodiscard]] bool empty() const { return branches_.empty(); }

  // Descends to the queue that is furthest below its guarantee, then to its namespace with the least share, and there
  // goes by priority and age. It must not be empty.
  [[nodiscard]] const QueueSortKey& getFirst(const FairShares& shares) const {
    return getFirstUnder(kRootQueue, shares);
  }

  [[nodiscard]] static bool precedes(const QueueSortKey& a, const QueueSortKey& b, const FairShares& shares);

 private:
  struct ByPriorityAndAge {
    bool operator()(const QueueSortKey& a, const QueueSortKey& b) const {
      return std::tie(b.priority, b.replacement, a.created, a.serial) <
             std::tie(a.priority, a.replacement, b.created, b.serial);
    }
  };

  struct Branch {
    absl::btree_set<QueueId> children;
    std::map<std::string, absl::btree_set<QueueSortKey, ByPriorityAndAge>> namespaces;
  };

  [[nodiscard]] const QueueSortKey& getFirstUnder(QueueId queue, const FairShares& shares) const;

  absl::flat_hash_map<QueueId, Branch> branches_;
};

}  // namespace allot
