#include "core/scheduling/planner.h"

#include <absl/strings/str_cat.h>

#include "core/pending/gangs.h"
#include "core/pending/precedence.h"
#include "core/placement/placer.h"
#include "core/scheduling/backfill.h"

namespace allot {
namespace {

using enum ReasonCode;

std::expected<PlacementPlan, PlacementFailure> placeInDomain(const Cluster& cluster, const PodGroup& group,
                                                             UnitRequester& requester, const NodeSet* domain) {
  TentativeState state(cluster);
  PlacementPlan plan;
  for (Pod* pod : group) {
    auto assignment =
        findAssignment(state, *pod->pending->placement, requester.makeSearch(*pod, domain, state.getTime()));
    if (!assignment) return std::unexpected(std::move(assignment.error()));
    plan.assignments.push_back({pod, *assignment});
    if (pod != group.back()) state.addPod(*pod, *assignment);
  }
  return plan;
}

std::expected<PlacementPlan, PlacementFailure> placeGroup(const Cluster& cluster, const PodGroup& group,
                                                          UnitRequester& requester) {
  const PodClass& first = *group.front()->podClass;
  if (first.options->gangRelaxation.front().level == Level::Any)
    return placeInDomain(cluster, group, requester, nullptr);

  for (const Level level : listOpenLevels(group, cluster.getTime())) {
    for (const auto& domain : listDomains(cluster, group, level, UsageView::All)) {
      auto plan = placeInDomain(cluster, group, requester, domain ? &*domain : nullptr);
      if (plan) plan->sharedLevel = level;
      if (plan || level == Level::Any) return plan;
    }
  }
  const auto anywhere = placeInDomain(cluster, group, requester, nullptr);
  if (!anywhere) return anywhere;
  return std::unexpected(
      PlacementFailure{group.front()->pending->placement, first.resolved.getAllPartitions(), {}, true});
}

// A gang's first failure may be a full node, although its limits would not allow all of it anyway.
std::optional<PlacementFailure> checkGangQuota(const TentativeState& state, const PodGroup& group, UsageView view) {
  QuotaOptions options{view};
  for (const Pod* pod : group) {
    const PodClass& podClass = *pod->podClass;
    if (podClass.resolved.partitions.empty() || planQuotaUsage(state, podClass, podClass.getTenant(), options))
      continue;
    PlacementFailure failure{pod->pending->placement};
    for (const PartitionId partition : podClass.resolved.partitions) {
      for (const auto& [resource, amount] : podClass.request) {
        const auto tightest = findTightestLimit(state, podClass.getTenant(), partition, resource, options);
        if (tightest && tightest->remaining < amount) failure.quotas.push_back({partition, tightest->limit});
      }
    }
    return failure;
  }
  return std::nullopt;
}

Reason explainInfeasibleGang(const TentativeState& state, const PodGroup& group) {
  const std::optional<PlacementFailure> failure = checkGangQuota(state, group, UsageView::Empty);
  if (!failure) return {NoNodeFits, "the ready nodes that it may use could not take its whole gang even when empty"};
  const Limit& limit = failure->quotas.front().limit;
  const Cluster& cluster = state.getCluster();
  return {ExceedsMax, absl::StrCat("its gang alone asks for more ", cluster.resources.getName(limit.resource),
                                   " than the max of queue ", cluster.queues[limit.queue].name)};
}

Unschedulable diagnose(const Cluster& cluster, const SchedulingUnit& unit, PodGroup group, PlacementFailure failure) {
  const TentativeState state(cluster);
  Unschedulable result{.conditions = {getSortKey(unit), failure.fullPartitions}, .onlyLocality = failure.onlyLocality};
  RequeueConditions& conditions = result.conditions;
  const auto addBlockingQueues = [&] {
    for (const PlacementFailure::BlockingQuota& quota : failure.quotas) {
      conditions.queues.push_back(quota.limit.queue);
      if (quota.limit.percent) conditions.queues.push_back(kRootQueue);
    }
  };
  addBlockingQueues();
  if (group.size() > 1) {
    // Resources for one member can move it out of another's way.
    for (const Pod* pod : group) conditions.partitions |= pod->podClass->resolved.getAllPartitions();
    if (auto overQuota = failure.onlyLocality ? std::nullopt : checkGangQuota(state, group, UsageView::All)) {
      failure = std::move(*overQuota);
      addBlockingQueues();
    }
  }

  const ClassPlacement& placement = *failure.placement;
  const PodClass& podClass = placement.getClass();
  result.reason = explainFailure(state, failure);
  if (failure.reservationFull) conditions.partitions |= podClass.resolved.partitions;
  if (std::ranges::contains(std::array{ReservationFull, NoNodeFits, ExceedsMax}, result.reason.code)) return result;
  if (group.size() > 1 && !fitsEmptyCluster(state, group)) {
    result.reason = explainInfeasibleGang(state, group);
    return result;
  }

  for (const PartitionId partition : (failure.fullPartitions & podClass.resolved.partitions)) {
    conditions.starvedPartitions.set(partition, placement.fitsEmptyNode(state, partition));
  }
  for (PlacementFailure::BlockingQuota& quota : failure.quotas) {
    if (unit.sawRelease && !quota.reserved && podClass.resolved.partitions.contains(quota.partition) &&
        podClass.request[quota.limit.resource] <= quota.limit.amount &&
        placement.fitsEmptyNode(state, quota.partition)) {
      result.starvedLimits.push_back(std::move(quota.limit));
    }
  }
  result.group = std::move(group);
  return result;
}

}  // namespace

std::expected<PlacementPlan, Unschedulable> planPlacement(const Cluster& cluster,
                                                          const UnschedulableIndex& unschedulable,
                                                          const SchedulingUnit& unit) {
  std::expected<PodGroup, Reason> group = getNextGroup(unit);
  if (!group) return std::unexpected(Unschedulable{std::move(group.error()), {getSortKey(unit)}});
  if (unit.backingOff && std::ranges::any_of(*group, [](const Pod* pod) { return pod->pending->expiryCount > 0; })) {
    const std::string_view subject = unit.gang ? "a pod of its gang" : "it";
    return std::unexpected(Unschedulable{
        {SchedulerRejects,
         absl::StrCat("it had room, but kube-scheduler did not place ", subject, "; see the FailedScheduling events")},
        {getSortKey(unit)}});
  }

  UnitRequester requester(unit, unschedulable);
  std::expected<PlacementPlan, PlacementFailure> plan = placeGroup(cluster, *group, requester);
  if (plan) return std::move(*plan);
  return std::unexpected(diagnose(cluster, unit, std::move(*group), std::move(plan.error())));
}

}  // namespace allot
