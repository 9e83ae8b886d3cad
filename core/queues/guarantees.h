#pragma once

#include <absl/container/node_hash_map.h>

#include <compare>
#include <memory>

#include "core/queues/capacities.h"
#include "core/queues/ledger.h"

namespace allot {

// A queue's sort key among its siblings in one partition. The lesser is served first.
struct FairShareRank {
  bool satisfied = false;       // it has all that it is guaranteed, which may be nothing
  double dominantShare = 0;     // of the guarantee, or once satisfied, of the partition beyond it
  double negatedGuarantee = 0;  // breaks ties for the larger guarantee

  auto operator<=>(const FairShareRank&) const = default;
};

// The rules for `guaranteed`. Shares are computed on first use, and cached until capacity or queues change.
class Guarantees {
 public:
  enum class Fit {
    Inside,
    Outside,
    Unnamed,  // the request has no resource that the guarantee names
  };

  Guarantees(const QueueTree& queues, const Ledger& ledger, const Capacities& capacities,
             const ResourceNames& resources)
      : queues_(queues),
        ledger_(ledger),
        capacities_(capacities),
        resources_(resources),
        ownTables_(std::make_unique<Tables>()),
        tables_(ownTables_.get()) {}
  // A view of `base` with the usage in `delta` added. Changes to the view do not reach `base`.
  Guarantees(const Guarantees& base, const LedgerDelta& delta)
      : queues_(base.queues_),
        ledger_(base.ledger_),
        delta_(&delta),
        capacities_(base.capacities_),
        resources_(base.resources_),
        tables_(base.tables_) {}

  void copyFrom(const Guarantees& source) { editTables() = *source.tables_; }
  void invalidateShares() { editTables().shares.clear(); }

  // Deducts an open reservation from the guarantee of the last queue on `path` (`sign` 1), or restores it (-1).
  // It counts as usage on the whole path, and the descendants share the remainder.
  void deductReservation(const std::vector<QueueId>& path, PartitionId partition, const Resources& reserved, int sign);
  // Counts `request` against the guarantee of `queue` alone, in addition to the ledger's usage.
  void addUsage(QueueId queue, PartitionId partition, const Resources& request) {
    editTables().deductions[{queue, partition}].addedUsage.add(request);
  }

  // The queue's guarantee in one partition, with absolute amounts spread by partition capacity.
  [[nodiscard]] Amount getInPartition(QueueId queue, PartitionId partition, ResourceId resource) const;
  // The same, but in total over the entry's partitions if it is absolute.
  [[nodiscard]] Amount getTotal(QueueId queue, PartitionId partition, ResourceId resource) const;
  // getTotal() less the usage in the same partitions. Negative when exceeded.
  [[nodiscard]] Amount getRemaining(QueueId queue, PartitionId partition, ResourceId resource) const;
  // Whether the guarantees of the queue and its siblings had to shrink to fit their parent's.
  [[nodiscard]] bool isShrunk(QueueId queue, PartitionId partition) const;
  [[nodiscard]] bool namesResource(const Queue& queue, PartitionId partition, ResourceId resource) const;

  [[nodiscard]] Fit checkNewPod(QueueId queue, PartitionId partition, const Resources& request) const;
  [[nodiscard]] Fit checkChargedPod(QueueId queue, PartitionId partition, const Resources& request) const;

  struct PathFit {
    std::optional<size_t> depth;  // of the lowest queue on the path inside whose guarantee the pod would be
    bool named = false;           // a guarantee on the path names one of the pod's resources
  };
  [[nodiscard]] PathFit checkNewPodOnPath(QueueId queue, PartitionId partition, const Resources& request) const;

  // A guarantee that names devices but not cpu or memory implies the same fraction of those. Returns whether the
  // queue's usage of `resource`, plus `extra`, is above such an implied share.
  [[nodiscard]] bool exceedsImpliedShare(QueueId queue, PartitionId partition, ResourceId resource,
                                         Amount extra = {}) const;
  [[nodiscard]] bool fitsImpliedShares(QueueId queue, PartitionId partition, const Resources& request) const;
  // The devices from which the queue's share of `resource` is implied, each with the partitions that its guarantee
  // spans. Empty if no share of `resource` is implied.
  [[nodiscard]] std::vector<std::pair<ResourceId, PartitionSet>> getImplyingDevices(QueueId queue,
                                                                                    PartitionId partition,
                                                                                    ResourceId resource) const;

  [[nodiscard]] FairShareRank getFairShareRank(QueueId queue, PartitionId partition, bool withBorrowed) const;
  // Usage over guarantee in the dominant one of `resources`; infinite for usage without a guarantee.
  [[nodiscard]] double getOveruseRatio(QueueId queue, PartitionId partition, const Resources& resources) const;
  // The dominant share of the partition that one namespace uses in `queue`.
  [[nodiscard]] double getNamespaceShare(QueueId queue, PartitionId partition, std::string_view namespaceName) const;

 private:
  struct Shares {
    // Not rounded, so that the parts of a spread amount add up to it.
    absl::InlinedVector<std::pair<ResourceId, long double>, 4> amounts;
    Resources rounded;
    bool shrunk = false;

    long double operator[](ResourceId resource) const;
  };

  struct Balance {
    Amount guaranteed;
    Amount used;
  };

  struct Deduction {
    Resources own;
    Resources withDescendants;
    Resources addedUsage;
  };

  struct Tables {
    absl::node_hash_map<std::pair<QueueId, PartitionId>, Deduction> deductions;
    absl::node_hash_map<std::pair<QueueId, PartitionId>, Shares> shares;  // a cache
    uint64_t capacityVersion = 0;
  };

  Tables& editTables();
  [[nodiscard]] Amount getUsed(QueueId queue, PartitionId partition, Resources Usage::* field, ResourceId resource,
                               std::string_view namespaceName = {}) const;
  [[nodiscard]] const Deduction& getDeduction(QueueId queue, PartitionId partition) const;
  [[nodiscard]] const Shares& getShares(QueueId queue, PartitionId partition) const;
  void divideAmongChildren(const Queue& parent, PartitionId partition) const;
  [[nodiscard]] long double getDeclaredShare(const Queue& queue, PartitionId partition, ResourceId resource,
                                             long double parentShare) const;
  [[nodiscard]] Balance getBalance(QueueId queue, PartitionId partition, ResourceId resource) const;
  [[nodiscard]] Fit checkPod(QueueId queue, PartitionId partition, const Resources& request, bool charged) const;

  const QueueTree& queues_;
  const Ledger& ledger_;
  const LedgerDelta* delta_ = nullptr;
  const Capacities& capacities_;
  const ResourceNames& resources_;
  std::unique_ptr<Tables> ownTables_;  // null in a view until its first change
  Tables* tables_;
};

}  // namespace allot
