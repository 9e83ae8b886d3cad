#pragma once

#include <absl/container/node_hash_map.h>

#include <list>

#include "core/queues/queue_tree.h"
#include "core/reservations/timeline.h"

namespace allot {

enum class PodSizeId : uint32_t {};

// The queues and the namespace that a reservation is charged to.
struct ReservationOwner {
  std::vector<QueueId> path;  // from the top level down to its queue
  std::string namespaceName;
};

// Reserved resources over time, by partition, queue and namespace. Does the accounting and makes no decisions.
class Calendar {
 public:
  struct Entry {
    PartitionId partition{};
    Span span;
    PodSizeId pod{};
    int64_t count = 0;
  };

  void add(const ReservationOwner& owner, const Entry& entry) { update(owner, entry, entry.count); }
  void remove(const ReservationOwner& owner, const Entry& entry) { update(owner, entry, -entry.count); }

  // The resources reserved by `queue` and its descendants, summed over the partitions in `over`. kRootQueue selects all
  // queues, and an empty `namespaceName` all namespaces. The result tracks later changes until pruneAccounts().
  const Timeline<ResourceId>& getReservedResources(QueueId queue, const std::string& namespaceName,
                                                   const PartitionSet& over);
  // The number of reserved pods of each size.
  const Timeline<PodSizeId>& getReservedPods(PartitionId partition) { return pods_[partition]; }
  void pruneAccounts();

  PodSizeId intern(const Resources& pod);
  [[nodiscard]] const Resources& operator[](PodSizeId id) const { return sizes_[std::to_underlying(id)].pod; }
  // Releases the sizes that have no reserved pods. Their ids may be reused.
  void releaseUnusedSizes();
  [[nodiscard]] ResourceSet getResourcesInUse() const;

 private:
  struct Account {
    absl::node_hash_map<PartitionId, Timeline<ResourceId>> partitions;
    std::list<std::pair<PartitionSet, Timeline<ResourceId>>> totals;  // cached for each queried set
  };

  struct Size {
    Resources pod;
    int64_t reservedCount = 0;
  };

  void update(const ReservationOwner& owner, const Entry& entry, int64_t pods);

  absl::node_hash_map<std::pair<QueueId, std::string>, Account> accounts_;
  absl::node_hash_map<PartitionId, Timeline<PodSizeId>> pods_;
  std::deque<Size> sizes_;
  IdSet<PodSizeId> unusedIds_;
  absl::flat_hash_map<Resources, PodSizeId> sizeIds_;
};

}  // namespace allot
