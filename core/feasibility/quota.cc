#include "core/feasibility/quota.h"

namespace allot {
namespace {

QuotaResult compareWithLimits(const TentativeState& state, const LimitList& limits, Tenant tenant,
                              const Resources& request, PartitionId partition, const QuotaOptions& options) {
  const Limit* exceeded = nullptr;
  int64_t podCount = options.countsPods ? INT32_MAX : 0;
  for (const Limit& limit : limits) {
    const Amount requested = request[limit.resource];
    if (requested > limit.amount) return {QuotaResult::Status::OverLimit, limit};
    if (exceeded != nullptr) continue;
    const Amount remaining = getRemainingQuota(state, limit, tenant, partition, options);
    if (requested > remaining) {
      exceeded = &limit;
    } else if (options.countsPods) {
      podCount = remaining.countFitting(requested, podCount);
    }
  }
  return exceeded != nullptr ? QuotaResult{QuotaResult::Status::OverLimit, *exceeded}
                             : QuotaResult{.podCount = podCount};
}

}  // namespace

Amount getRemainingQuota(const TentativeState& state, const Limit& limit, Tenant tenant, PartitionId partition,
                         const QuotaOptions& options) {
  Amount remaining = limit.amount - state.getUsage(limit, tenant.namespaceName, options.view);
  if (options.getDeduction) remaining -= options.getDeduction(limit, partition);
  for (const auto& [plannedPartition, usage] : options.plannedUsage) {
    if (limit.partitions.contains(plannedPartition)) remaining -= usage[limit.resource];
  }
  return remaining;
}

QuotaResult checkQuota(const TentativeState& state, Tenant tenant, const Resources& request, PartitionId partition,
                       const QuotaOptions& options) {
  return compareWithLimits(state, state.getCluster().limits.list(tenant, partition, request), tenant, request,
                           partition, options);
}

QuotaResult checkQuota(const TentativeState& state, const PodClass& podClass, PartitionId partition,
                       const QuotaOptions& options) {
  const Requester* requester = options.requester;
  if (requester != nullptr && podClass.resolved.inReservation && !fitsOwnReservation(state, podClass, partition)) {
    return {QuotaResult::Status::ReservationFull};
  }
  const LimitList limits = state.getCluster().limits.list(podClass.getTenant(), partition, podClass.request);
  QuotaResult result = compareWithLimits(state, limits, podClass.getTenant(), podClass.request, partition, options);
  if (requester == nullptr || !result.fits()) return result;
  std::optional<Limit> reserved = requester->findReservedLimit(state, podClass, partition, limits);
  return reserved ? QuotaResult{QuotaResult::Status::Reserved, std::move(reserved)} : result;
}

bool planQuotaUsage(const TentativeState& state, const PodClass& podClass, Tenant tenant, QuotaOptions& options) {
  for (const PartitionId partition : podClass.resolved.partitions) {
    if (!checkQuota(state, tenant, podClass.request, partition, options).fits()) continue;
    options.plannedUsage[partition].add(podClass.request);
    return true;
  }
  return false;
}

std::optional<TightestLimit> findTightestLimit(const TentativeState& state, Tenant tenant, PartitionId partition,
                                               ResourceId resource, const QuotaOptions& options) {
  std::optional<TightestLimit> tightest;
  for (Limit& limit : state.getCluster().limits.list(tenant, partition, resource)) {
    const Amount remaining = std::max(getRemainingQuota(state, limit, tenant, partition, options), Amount());
    if (!tightest || remaining < tightest->remaining) tightest = {std::move(limit), remaining};
  }
  return tightest;
}

bool fitsOwnReservation(const TentativeState& state, const PodClass& podClass, PartitionId partition) {
  return podClass.reservation->canFit(partition, podClass.request, state.getUsage(*podClass.reservation, partition));
}

std::optional<Limit> Requester::findReservedLimit(const TentativeState& state, const PodClass& podClass,
                                                  PartitionId partition, const LimitList& limits) const {
  const Cluster& cluster = state.getCluster();
  if (podClass.resolved.inReservation) return std::nullopt;
  // This runs for every pod, so it first rules out what it can by an upper bound.
  const auto* index = cluster.capacityReservations.findByQueue(cluster.queues[podClass.resolved.queue].path.front());
  if (index == nullptr) return std::nullopt;
  const Tenant tenant = podClass.getTenant();
  for (const Limit& limit : limits) {
    Amount upperBound;
    for (const auto& [reservedPartition, amounts] : index->upperBound) {
      if (limit.partitions.contains(reservedPartition)) upperBound += amounts[limit.resource];
    }
    if (!upperBound.isPositive()) continue;
    const Amount spare = getRemainingQuota(state, limit, tenant, partition, {UsageView::WithoutReleasing}) -
                         podClass.request[limit.resource];
    if (upperBound <= spare) continue;
    const Amount reserved =
        getReservedQuota(state, limit, tenant.namespaceName, state.getTime() + podClass.spec->maxLifetime);
    if (reserved.isPositive() && reserved > spare) return limit;
  }
  return std::nullopt;
}

bool leavesReservedQuota(const TentativeState& state, const PodClass& podClass, PartitionId partition) {
  return !Requester().findReservedLimit(
      state, podClass, partition, state.getCluster().limits.list(podClass.getTenant(), partition, podClass.request));
}

std::optional<bool> checkQuotaOnEmptyPool(const TentativeState& state, QueueId queue, const LabelSet& labels,
                                          const Resources& request) {
  const Cluster& cluster = state.getCluster();
  LimitList limits;
  bool hasZeroPercentMax = false;
  for (const QueueId id : cluster.queues[queue].path) {
    bool hasAccess = labels.empty();
    for (const CapacityEntry& entry : cluster.queues[id].entries) {
      if (!cluster.partitions.wouldMatch(entry.labels, labels)) continue;
      hasAccess = true;
      for (const auto& [resource, amount] : request) {
        const QuotaBound* bound = entry.max.find(resource);
        if (const auto* max = std::get_if<Amount>(bound)) limits.push_back({id, resource, entry.partitions, *max});
        if (const auto* max = std::get_if<Percent>(bound)) hasZeroPercentMax |= *max == Percent();
      }
    }
    if (!hasAccess) return std::nullopt;
  }
  return !hasZeroPercentMax && compareWithLimits(state, limits, {queue}, request, kDefaultPartition, {}).fits();
}

}  // namespace allot
