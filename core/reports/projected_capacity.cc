#include "core/reports/projected_capacity.h"

#include <absl/strings/str_cat.h>

#include "core/feasibility/node_fit.h"

namespace allot {

Result<ProjectedCapacity> ProjectedCapacity::parse(const TentativeState& state, Calendar& calendar, std::string_view at,
                                                   std::string_view length) {
  constexpr Duration kMaxHorizon = absl::Hours(24 * 3660);
  const Time now = state.getTime();
  Time start = now;
  if (const Result<Duration> offset = parseDuration(at); offset) {
    start += *offset;
  } else if (!trimWhitespace(at).empty() && !absl::ParseTime(absl::RFC3339_full, at, &start, nullptr)) {
    return std::unexpected(absl::StrCat("at: ", quote(at), " is neither a time such as 2027-03-01T20:00:00Z nor a ",
                                        "duration from now such as 2h; in a URL, + is written %2B"));
  }
  const Result<Duration> duration = trimWhitespace(length).empty() ? Duration() : parseDuration(length);
  if (!duration) return std::unexpected(absl::StrCat("for: ", duration.error()));

  if (start < now - absl::Minutes(1)) return std::unexpected("at: that time has passed");
  start = std::max(start, now);
  if (start + *duration > now + kMaxHorizon) return std::unexpected("at and for reach more than ten years ahead");
  const WholeSeconds first = absl::ToUnixSeconds(start);
  return ProjectedCapacity(state, calendar, start, {first, std::max(first + 1, ceilToSecond(start + *duration))});
}

bool ProjectedCapacity::hasEnded(const NodePod& pod, PartitionId partition) const {
  if (const ActiveReservation* reservation = pod.podClass->reservation; pod.inReservation) {
    if (reservation->getWindowEnd(partition) > start_ || (reservation->terms && reservation->terms->evictsAtEnd))
      return true;
  }
  const Time now = state_.getTime();
  const PodClassSpec& spec = *pod.podClass->spec;
  const Time end = pod.releasing ? now + spec.gracePeriod : (pod.bound ? pod.started : now) + spec.maxLifetime;
  return start_ > now && end <= start_;
}

ProjectedCapacity::Available ProjectedCapacity::getAvailable(PartitionId partition, const NodeSet& nodes,
                                                             const PodClass& podClass) const {
  Resources inPartition;
  Available result;
  std::vector<std::pair<NodeId, Resources>> byNode;
  for (const NodeId id : state_.getCluster().nodes.getPool(partition).nodes) {
    const Node& node = state_.getNode(id);
    Resources available = node.available;
    for (const NodePod& pod : node.pods) {
      if (hasEnded(pod, partition)) available.add(pod.podClass->request);
    }
    inPartition.add(byNode.emplace_back(id, available.getPositivePart()).second);
    if (nodes.contains(id)) result.resources.add(byNode.back().second);
  }
  const Resources unreserved = inPartition - calendar_.getReservedResources(kRootQueue, {}, {partition}).getPeak(span_);
  result.resources = (result.resources - (result.resources - unreserved).getPositivePart()).getPositivePart();

  // Reserved pods fill node after node, as they would at their activation.
  for (const auto& [size, reserved] : calendar_.getReservedPods(partition).getPeak(span_)) {
    auto remainingCount = static_cast<int64_t>(reserved.toThousandths());
    for (auto next = byNode.begin(); next != byNode.end() && remainingCount > 0; ++next) {
      const int64_t podCount = std::min(remainingCount, next->second.countFitting(calendar_[size]));
      next->second.add(calendar_[size], -podCount);
      remainingCount -= podCount;
    }
  }
  for (const auto& [id, available] : byNode) {
    const Resources change = available - state_.getNode(id).available;
    result.podCount +=
        checkFit(
            state_, podClass, id,
            {.reservations = ReservationScope::None, .localNodes = &nodes, .adjustment = &change, .countsPods = true})
            .podCount;
  }
  result.podCount = std::min(result.podCount, result.resources.countFitting(podClass.request));
  return result;
}

QuotaOptions ProjectedCapacity::getQuotaOptions(Tenant tenant) const {
  const Cluster& cluster = state_.getCluster();
  // By queue, whether only the tenant's namespace counts, and partition.
  absl::flat_hash_map<std::tuple<QueueId, bool, PartitionId>, Resources> freed;
  for (const Node& node : cluster.nodes) {
    for (const NodePod& pod : node.pods) {
      if (pod.queue == kNoQueue || !hasEnded(pod, node.partition)) continue;
      const bool sameNamespace = pod.podClass->spec->namespaceName == tenant.namespaceName;
      for (const QueueId queue : cluster.queues[pod.queue].path) {
        freed[{queue, false, node.partition}].add(pod.podClass->request);
        if (sameNamespace) freed[{queue, true, node.partition}].add(pod.podClass->request);
      }
    }
  }

  return {.getDeduction = [this, tenant, freed = std::move(freed)](const Limit& limit, PartitionId) {
    const std::string namespaceName(limit.perNamespace ? tenant.namespaceName : "");
    Amount amount =
        calendar_.getReservedResources(limit.queue, namespaceName, limit.partitions).getPeak(span_)[limit.resource];
    for (const PartitionId partition : limit.partitions) {
      const auto found = freed.find({limit.queue, limit.perNamespace, partition});
      if (found != freed.end()) amount -= found->second[limit.resource];
    }
    return amount;
  }};
}

}  // namespace allot
