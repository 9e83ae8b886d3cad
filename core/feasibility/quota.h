#pragma once

#include <functional>

#include "core/feasibility/reserved_capacity.h"

namespace allot {

struct QuotaOptions {
  UsageView view = UsageView::All;
  // For a new pod: it must also fit its Reservation, and leave the quota that is reserved for others.
  const Requester* requester = nullptr;
  // Usage in addition to the state's, for pods that have no node. Usage in one partition counts against every limit
  // that covers it. Amounts can be negative.
  absl::flat_hash_map<PartitionId, Resources> plannedUsage;
  // For reports: how much of a limit to subtract besides, as seen from one of its partitions.
  std::function<Amount(const Limit&, PartitionId)> getDeduction;
  bool countsPods = false;  // sets QuotaResult::podCount, which takes divisions
};

struct QuotaResult {
  enum class Status {
    Fits,
    OverLimit,
    Reserved,         // the limit has enough left, but that is reserved for others
    ReservationFull,  // other pods use what the pod's Reservation has
  };

  Status status = Status::Fits;
  std::optional<Limit> limit;  // what is in the way; one that the pod would exceed even alone comes first
  int64_t podCount = 0;        // how many pods fit

  [[nodiscard]] bool fits() const { return status == Status::Fits; }
};

// Whether a pod of `podClass` fits every `max` and `maxPerNamespace` in the partition. Every part of core decides that
// here.
QuotaResult checkQuota(const TentativeState& state, const PodClass& podClass, PartitionId partition,
                       const QuotaOptions& options);
// The same for a tenant and a request other than a class's own. It ignores `options.requester`.
QuotaResult checkQuota(const TentativeState& state, Tenant tenant, const Resources& request, PartitionId partition,
                       const QuotaOptions& options);

// Adds one pod to `options.plannedUsage`, in the first of its partitions where `tenant` has the quota. Returns whether
// there is one.
bool planQuotaUsage(const TentativeState& state, const PodClass& podClass, Tenant tenant, QuotaOptions& options);

// Negative after a max was lowered.
Amount getRemainingQuota(const TentativeState& state, const Limit& limit, Tenant tenant, PartitionId partition,
                         const QuotaOptions& options);

struct TightestLimit {
  Limit limit;
  Amount remaining;  // not negative
};

// Nothing if `resource` has no limit in the partition.
std::optional<TightestLimit> findTightestLimit(const TentativeState& state, Tenant tenant, PartitionId partition,
                                               ResourceId resource, const QuotaOptions& options);

// Whether the open window of the class's Reservation has enough left for one more pod.
bool fitsOwnReservation(const TentativeState& state, const PodClass& podClass, PartitionId partition);
// Whether one more pod leaves enough of each limit for the Reservations under it.
bool leavesReservedQuota(const TentativeState& state, const PodClass& podClass, PartitionId partition);

// Whether the queue could run `request` on a node pool with `labels` that has no nodes yet. Only absolute limits can be
// checked there. Nothing if the queue would have no access.
std::optional<bool> checkQuotaOnEmptyPool(const TentativeState& state, QueueId queue, const LabelSet& labels,
                                          const Resources& request);

}  // namespace allot
