#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <string>
#include <tuple>

#include "core/queues/queue_tree.h"

namespace allot {

// Which pods count in a comparison with a limit or with a node's allocatable resources.
enum class UsageView {
  All,                // what a new pod must respect
  WithoutPreemptors,  // they cannot start before their victims are gone
  WithoutReleasing,   // the usage once terminating and evicted pods are gone
  Empty,              // no pod that has a queue
};

struct Usage {
  Resources charged;     // every pod that is assigned to a node
  Resources preempting;  // of those, the preemptors
  Resources releasing;   // of those, the pods that are terminating or being evicted
  Resources share;       // what counts against the guarantee: not releasing, not borrowed, on usable nodes
  Resources borrowed;    // borrowed and not releasing
  Resources reserved;    // in a reservation, not releasing, on usable nodes

  [[nodiscard]] Amount getAmount(UsageView view, ResourceId resource) const;
  bool operator==(const Usage&) const = default;
};

// One pod's contribution to the usage of `queue` and its ancestors.
struct LedgerEntry {
  const Queue& queue;
  std::string_view namespaceName;
  PartitionId partition;
  const Resources& request;
  int32_t priority;
  bool preempting;
  bool releasing;
  bool borrowed;
  bool usableNode;
  bool bypassed;       // it was bound without Allot
  bool inReservation;  // the reservation counts against the guarantee instead of the pod
};

// What every queue uses in every partition. A queue's usage includes its descendants'. An empty namespace name means
// all namespaces.
class Ledger {
 public:
  using ByPartition = absl::node_hash_map<PartitionId, Usage>;

  // `sign` is 1 to add the entry and -1 to subtract it.
  void post(const LedgerEntry& entry, int sign);

  [[nodiscard]] const ByPartition& getUsageByPartition(QueueId queue, std::string_view namespaceName = {}) const;
  [[nodiscard]] const Usage& getUsage(QueueId queue, PartitionId partition, std::string_view namespaceName = {}) const;
  [[nodiscard]] bool isInUse(QueueId queue) const { return !getUsageByPartition(queue).empty(); }
  [[nodiscard]] bool hasPriorityBelow(QueueId queue, int32_t priority) const;
  [[nodiscard]] int64_t countPods(QueueId queue) const;
  [[nodiscard]] int64_t countBypassedPods(QueueId queue) const { return getAccount(queue).bypassedPodCount; }

 private:
  struct Account {
    ByPartition total;
    absl::flat_hash_map<std::string, ByPartition> namespaces;
    absl::btree_map<int32_t, int64_t> podsByPriority;
    int64_t bypassedPodCount = 0;
  };

  [[nodiscard]] const Account& getAccount(QueueId queue) const;

  std::deque<Account> accounts_;
};

// Tentative changes to a Ledger, on top of those in `parent`. Amounts can be negative.
class LedgerDelta {
 public:
  explicit LedgerDelta(const LedgerDelta* parent) : parent_(parent) {}

  // The entry's namespace name must outlive this object.
  void post(const LedgerEntry& entry, int sign);

  // The sum of `getAmount(usage)` over the changes to one queue in one partition.
  [[nodiscard]] Amount sum(QueueId queue, PartitionId partition, std::string_view namespaceName,
                           const auto& getAmount) const {
    Amount total;
    for (const LedgerDelta* delta = this; delta != nullptr; delta = delta->parent_) {
      if (!delta->changedQueues_.contains(queue)) continue;
      const auto found = delta->changes_.find(std::tuple{queue, partition, namespaceName});
      if (found != delta->changes_.end()) total += getAmount(found->second);
    }
    return total;
  }

 private:
  const LedgerDelta* parent_;
  IdSet<QueueId> changedQueues_;  // saves most lookups in `changes_`
  absl::node_hash_map<std::tuple<QueueId, PartitionId, std::string_view>, Usage> changes_;
};

}  // namespace allot
