#pragma once

#include <absl/container/flat_hash_set.h>

#include <memory>
#include <optional>

#include "core/api/objects.h"
#include "core/api/placement_options.h"
#include "core/api/reason.h"
#include "core/queues/limits.h"

namespace allot {

struct ActiveReservation;
struct NodeMatch;
struct Pod;

// What the pods of a class request under the present queues, labels and nodes.
struct ResolvedRequest {
  QueueId queue = kNoQueue;
  QueueId bypassQueue = kNoQueue;   // charged for a pod that was bound without Allot
  bool passThrough = false;         // exempt, or in a queue that only observes
  std::optional<Reason> rejection;  // why it cannot start, whatever is available
  PartitionSet partitions;          // those that it requests and has access to
  PartitionSet borrowablePartitions;
  bool inReservation = false;        // it would run in an open reservation
  bool queueless = false;            // neither the pod nor its namespace names a queue
  std::optional<Duration> deadline;  // the activeDeadlineSeconds that it must be given before it starts

  [[nodiscard]] const PartitionSet& getPartitions(bool borrowing) const {
    return borrowing ? borrowablePartitions : partitions;
  }
  // Its own partitions, or without any, those where it may borrow.
  [[nodiscard]] const PartitionSet& getPreferredPartitions() const { return getPartitions(partitions.empty()); }
  [[nodiscard]] PartitionSet getAllPartitions() const { return partitions | borrowablePartitions; }
  bool operator==(const ResolvedRequest&) const = default;
};

// What the pods of one workload usually have in common besides their class.
struct PodMetadata {
  Labels labels;
  std::string owner;  // kept only for a gang named "owner"

  bool operator==(const PodMetadata&) const = default;
};

// Pods that are equivalent for scheduling: a PodClassSpec with its names resolved to ids.
struct PodClass {
  const PodClassSpec* spec = nullptr;
  uint64_t serial = 0;
  Resources request;
  Amount devices;
  Result<PlacementOptions> options;
  StrategyId strategy{};
  std::shared_ptr<const NodeMatch> nodes;
  ActiveReservation* reservation = nullptr;  // if it names one
  ResolvedRequest resolved;

  absl::flat_hash_set<Pod*> pods;
  int64_t pendingPodCount = 0;  // those that are Queued, or pending in a queue that only observes
  bool recentlyUsed = true;
  std::shared_ptr<const PodMetadata> lastMetadata;  // Pods are listed by name, so the next one can often share it.

  [[nodiscard]] Tenant getTenant() const { return {resolved.queue, spec->namespaceName}; }
  // In the order in which they were first seen.
  [[nodiscard]] std::vector<Pod*> listPods() const;
};

}  // namespace allot
