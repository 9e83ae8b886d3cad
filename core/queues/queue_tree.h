#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/api/queue_spec.h"
#include "core/partitions/partition_map.h"
#include "core/resources/resources.h"

namespace allot {

// The parent of the top-level queues. It owns all capacity.
inline constexpr QueueId kRootQueue{0};
// The placeholder queue for pods that have none, so that they are ordered like other pending pods.
inline constexpr QueueId kNoQueue{1};

inline constexpr Duration kDefaultMaxReclaimDelay = absl::Minutes(15);

struct QuotaBounds {
  std::vector<std::pair<ResourceId, QuotaBound>> named;
  std::optional<QuotaBound> others;

  [[nodiscard]] const QuotaBound* find(ResourceId resource) const;
  [[nodiscard]] bool empty() const { return named.empty() && !others; }
};

struct CapacityEntry {
  Expression labels;
  PartitionSet partitions;
  PartitionSet guarantees;  // those of `partitions` where no earlier entry gives a guarantee
  QuotaBounds guaranteed;
  QuotaBounds max;
};

struct Queue {
  QueueId id{};
  std::string name;
  bool defined = false;  // pods can be charged to a queue that is gone, or not yet seen
  QueueSpec spec;

  // The rest follows from the specs of all queues.
  QueueId parent = kRootQueue;
  std::vector<QueueId> path;  // from the top level down to this queue
  std::vector<QueueId> children;
  std::vector<CapacityEntry> entries;
  PartitionSet access;
  std::optional<Expression> defaultLabels;
  QueueState state = QueueState::Open;
  bool mayBorrow = true;
  Duration minRuntime;
  std::optional<Duration> maxReclaimDelay;
  std::optional<int32_t> maxPodPriority;
  std::optional<Duration> defaultRuntime;
  std::optional<Duration> maxRuntime;
  bool draining = false;     // it or an ancestor is deleted
  bool leaf = true;          // it has no children, or only draining ones
  bool invalidPath = false;  // its parents form a cycle or nest too deeply
  std::string errorMessage;  // empty when the queue is ready

  [[nodiscard]] bool isReady() const { return defined && errorMessage.empty(); }
  [[nodiscard]] bool isOpen() const { return isReady() && state == QueueState::Open && !draining; }
  // Pods of an observed or invalid queue are never evicted. Those of a deleted queue can be.
  [[nodiscard]] bool allowsEviction() const {
    return state != QueueState::Observe && (!defined || draining || errorMessage.empty());
  }
  [[nodiscard]] Duration getMaxReclaimDelay() const { return maxReclaimDelay.value_or(kDefaultMaxReclaimDelay); }
  // The grace period that an eviction gives to a pod with `podGrace`. Zero would remove the pod before it has stopped.
  [[nodiscard]] Duration capGracePeriod(Duration podGrace) const {
    return std::min(podGrace, std::max(absl::Ceil(getMaxReclaimDelay(), absl::Seconds(1)), absl::Seconds(1)));
  }
  // The number of leading queues that the two paths share.
  [[nodiscard]] size_t countCommonAncestors(const Queue& other) const {
    return static_cast<size_t>(std::ranges::mismatch(path, other.path).in1 - path.begin());
  }
  // The child of the lowest common ancestor with `other` on this queue's path, or this queue if it is that ancestor.
  [[nodiscard]] size_t getBranchDepth(const Queue& other) const {
    return std::min(countCommonAncestors(other), path.size() - 1);
  }
  [[nodiscard]] bool isUnder(QueueId ancestor) const { return std::ranges::contains(path, ancestor); }
  [[nodiscard]] const CapacityEntry* findGuaranteeEntry(PartitionId partition) const;
  // `namespaceQueue` is the value of the namespace's own queue label.
  [[nodiscard]] bool admitsNamespace(std::string_view namespaceName, std::string_view namespaceQueue) const;
};

class QueueTree {
 public:
  static constexpr size_t kMaxDepth = 16;

  QueueTree();

  // Both return whether anything changed. Changes take effect in compile().
  bool set(QueueSpec spec);
  bool remove(std::string_view name);

  // Links the tree and resolves expressions. An invalid queue gets an error, which affects only its descendants.
  // Returns the queues whose ancestors changed.
  std::vector<QueueId> compile(const PartitionMap& partitions, ResourceNames& resources);

  QueueId intern(std::string_view name);
  [[nodiscard]] const Queue& operator[](QueueId id) const { return queues_[id]; }
  [[nodiscard]] const Queue* find(std::string_view name) const;
  [[nodiscard]] std::string formatNotFoundError(std::string_view name) const;
  [[nodiscard]] auto begin() const { return queues_.begin(); }
  [[nodiscard]] auto end() const { return queues_.end(); }

 private:
  struct PathError {
    std::string message;
    bool missingParent = false;
  };

  [[nodiscard]] std::expected<std::vector<QueueId>, PathError> resolvePath(const Queue& queue) const;
  void compileSubtree(Queue& queue, const PartitionMap& partitions, ResourceNames& resources);

  NamedTable<QueueId, Queue> queues_;
};

}  // namespace allot
