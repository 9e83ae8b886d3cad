#include "core/placement/placer.h"

#include <absl/strings/str_cat.h>

#include "core/cluster/request_resolution.h"
#include "core/placement/strategy.h"

namespace allot {
namespace {

using enum ReasonCode;

// Returns the partitions that have the quota, and adds the others to `failure`.
PartitionSet filterByQuota(const TentativeState& state, const PartitionSet& partitions, const PodClass& podClass,
                           const NodeSearch& search, PlacementFailure& failure) {
  using enum QuotaResult::Status;
  PartitionSet allowed;
  for (const PartitionId partition : partitions) {
    QuotaResult result = checkQuota(state, podClass, partition, {.requester = &search.requester});
    allowed.set(partition, result.fits());
    failure.reservationFull |= result.status == QuotaResult::Status::ReservationFull;
    if (result.limit) failure.quotas.push_back({partition, std::move(*result.limit), result.status == Reserved});
  }
  failure.fullPartitions |= allowed;
  return allowed;
}

Reason explainQuota(const Cluster& cluster, const PlacementFailure::BlockingQuota& quota, const PodClass& podClass) {
  const Limit& limit = quota.limit;
  const std::string& resource = cluster.resources.getName(limit.resource);
  const std::string subject =
      absl::StrCat(limit.perNamespace ? absl::StrCat("namespace ", podClass.spec->namespaceName, " in ") : "", "queue ",
                   cluster.queues[limit.queue].name);
  const std::string max = absl::StrCat(
      "max of ", limit.percent ? absl::StrCat(limit.percent->format(), " of") : formatAmount(resource, limit.amount),
      " ", resource, " in ", describePartitions(cluster, limit.partitions));
  if (quota.reserved) {
    return {BehindInLine, absl::StrCat("room under the ", max, " of ", subject,
                                       " is kept for a larger pod that is ahead, or for a reservation")};
  }
  if (podClass.request[limit.resource] > limit.amount) {
    return {ExceedsMax, absl::StrCat("the pod alone asks for more than the ", max, " of ", subject)};
  }
  return {limit.perNamespace ? NamespaceAtMax : QueueAtMax, absl::StrCat(subject, " has too little left of its ", max)};
}

}  // namespace

std::vector<PartitionId> sortByPreference(const TentativeState& state, const PartitionSet& partitions,
                                          const PodClass& podClass) {
  if (partitions.size() == 1) return {*partitions.begin()};

  const Cluster& cluster = state.getCluster();
  const Queue& queue = cluster.queues[podClass.resolved.queue];
  std::vector<std::tuple<bool, bool, size_t, int64_t, std::string_view, PartitionId>> keys;
  for (const PartitionId id : partitions) {
    const bool guaranteed =
        podClass.resolved.partitions.contains(id) &&
        state.getGuarantees().checkNewPod(queue.id, id, podClass.request) == Guarantees::Fit::Inside;
    const PartitionMap::Partition& partition = cluster.partitions[id];
    keys.emplace_back(!queue.access.contains(id), !guaranteed, partition.labels.size(),
                      cluster.podClasses.getContention(id), partition.name, id);
  }
  std::ranges::sort(keys);

  std::vector<PartitionId> sorted;
  sorted.reserve(keys.size());
  for (const auto& key : keys) sorted.push_back(std::get<PartitionId>(key));
  return sorted;
}

std::expected<NodeAssignment, PlacementFailure> findAssignment(const TentativeState& state,
                                                               const ClassPlacement& placement,
                                                               const NodeSearch& search) {
  const PodClass& podClass = placement.getClass();
  PlacementFailure failure{&placement};

  // Borrowable partitions are checked only when needed, since most pods fit a partition that they request.
  std::array<std::optional<std::vector<PartitionId>>, 2> choices;
  const auto findAtStep = [&](size_t step) -> std::optional<NodeAssignment> {
    for (const bool borrowed : {false, true}) {
      auto& partitions = choices[borrowed ? 1 : 0];
      if (!partitions) {
        partitions = sortByPreference(
            state, filterByQuota(state, podClass.resolved.getPartitions(borrowed), podClass, search, failure),
            podClass);
      }
      for (const PartitionId partition : *partitions) {
        if (const Node* node = placement.chooseNode(state, partition, step, search))
          return NodeAssignment{node, borrowed, step};
      }
    }
    return std::nullopt;
  };

  const size_t widestStep = placement.getWidestOpenStep(search.localityWait);
  for (size_t step = 0; step <= widestStep; ++step) {
    if (const std::optional<NodeAssignment> assignment = findAtStep(step)) return *assignment;
  }
  failure.onlyLocality =
      placement.getRelaxation()[widestStep].level != Level::Any && findAtStep(placement.getRelaxation().size());
  return std::unexpected(std::move(failure));
}

bool confirmAssignment(const TentativeState& state, const PodClass& podClass, const NodeAssignment& assignment,
                       const FitOptions& options) {
  const PartitionId partition = assignment.node->partition;
  return !podClass.resolved.rejection && podClass.resolved.getPartitions(assignment.borrowed).contains(partition) &&
         checkFit(state, podClass, assignment.node->id, options).fits() &&
         checkQuota(state, podClass, partition, {UsageView::WithoutPreemptors}).fits();
}

bool confirmAssignment(const TentativeState& state, const ClassPlacement& placement, const NodeAssignment& assignment,
                       const NodeSearch& search) {
  if (placement.getClass().resolved.rejection) return false;  // Its placement options may be invalid.
  FitOptions options = placement.getFitOptions(assignment.relaxationStep, search, UsageView::WithoutPreemptors);
  options.reservations = ReservationScope::AdvanceOnly;
  return confirmAssignment(state, placement.getClass(), assignment, options);
}

bool isScoredByScheduler(const Cluster& cluster, const Pod& pod) {
  const PodClass& podClass = *pod.podClass;
  const bool overridesSpread = podClass.options->strategy && Strategy::get(podClass.strategy).name() != "spread";
  return podClass.spec->preferences == Preferences::Own || pod.queue == kNoQueue ||
         (podClass.spec->preferences == Preferences::DefaultSpread && !overridesSpread) ||
         !cluster.nodes.getPool(pod.getPartition()).preferNoSchedule.empty();
}

Reason explainFailure(const TentativeState& state, const PlacementFailure& failure) {
  const Cluster& cluster = state.getCluster();
  const ClassPlacement& placement = *failure.placement;
  const PodClass& podClass = placement.getClass();
  if (failure.onlyLocality) {
    const PodKeys& keys = podClass.spec->keys;
    return {Locality, keys.locality.empty()
                          ? absl::StrCat("no one ", trimWhitespace(keys.gangWithin), " has room for the gang")
                          : absl::StrCat("no room that the pod may use at ", quote(keys.locality))};
  }

  // The most transient cause comes first: full nodes where the pod asks to go, then a limit there, then the same where
  // it may borrow.
  std::optional<Reason> permanent;
  for (const bool borrowed : {false, true}) {
    const PartitionSet& partitions = podClass.resolved.getPartitions(borrowed);
    PartitionSet busy;
    for (const PartitionId partition : (failure.fullPartitions & partitions))
      busy.set(partition, placement.fitsEmptyNode(state, partition));
    if (!busy.empty()) {
      return {NoRoom,
              absl::StrCat("too little is free in ", describePartitions(cluster, busy), " for ",
                           formatResources(podClass.spec->request - NamedResources{{"pods", Amount::fromUnits(1)}}))};
    }
    for (const PlacementFailure::BlockingQuota& quota : failure.quotas) {
      if (!partitions.contains(quota.partition) || !placement.fitsEmptyNode(state, quota.partition)) continue;
      Reason reason = explainQuota(cluster, quota, podClass);
      if (reason.code != ExceedsMax) return reason;
      if (!permanent) permanent = std::move(reason);
    }
  }
  if (failure.reservationFull) {
    return {ReservationFull, absl::StrCat("too little is left of reservation ", podClass.spec->keys.reservation)};
  }
  return permanent.value_or(Reason{
      NoNodeFits,
      absl::StrCat(
          "no ready node in ", describePartitions(cluster, podClass.resolved.getPreferredPartitions()),
          " could take the pod, even with all queues' pods gone; check its requests, tolerations and locality")});
}

}  // namespace allot
