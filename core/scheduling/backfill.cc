#include "core/scheduling/backfill.h"

#include "core/feasibility/quota.h"
#include "core/pending/gangs.h"
#include "core/pending/precedence.h"

namespace allot {
namespace {

using RequestsByNode = absl::btree_map<NodeId, Resources>;

// Choosing nodes scans the whole partition, which is too much to repeat for each pod that overtakes.
constexpr Duration kBackfillRetryDelay = absl::Seconds(1);

// When `request` is certain to be available on the node, going by its pods' deadlines.
Time getAvailableTime(const Node& node, const Resources& request, Time now) {
  std::vector<std::pair<Time, const PodClass*>> ends;
  ends.reserve(node.pods.size());
  for (const NodePod& pod : node.pods) {
    ends.emplace_back(pod.releasing ? now : (pod.bound ? pod.started : now) + pod.podClass->spec->maxLifetime,
                      pod.podClass);
  }
  std::ranges::sort(ends, {}, &std::pair<Time, const PodClass*>::first);

  Resources available = node.available;
  Time time = now;
  for (const auto& [end, podClass] : ends) {
    if (available.canFit(request)) break;
    available.add(podClass->request);
    time = end;
  }
  return time;
}

// The lesser is likelier to fit the pod soon.
struct BackfillRank {
  bool blockedByService = false;  // by a pod that restarts indefinitely
  Time availableAt = kInfiniteFuture;
  double missingFraction = 0;
  NodeId node{};

  auto operator<=>(const BackfillRank&) const = default;
};

BackfillRank rankForBackfill(const Node& node, const PodClass& podClass, Time now) {
  Resources withoutServices = node.allocatable;
  for (const NodePod& pod : node.pods) {
    if (pod.podClass->spec->restartsIndefinitely && !pod.releasing) withoutServices.add(pod.podClass->request, -1);
  }
  double missingFraction = 0;
  for (const auto& [resource, amount] : podClass.request) {
    missingFraction = std::max(missingFraction, (amount - node.available[resource]).toDouble() / amount.toDouble());
  }
  return {!withoutServices.canFit(podClass.request), getAvailableTime(node, podClass.request, now), missingFraction,
          node.id};
}

struct LayoutOptions {
  PartitionSet partitions;
  bool forReservation = false;  // choose the nodes that the group may use now and that are free first, not just any
};

std::vector<BackfillRank> listBackfillCandidates(const Cluster& cluster, const Pod& pod, const NodeSet* domain,
                                                 const LayoutOptions& options) {
  const ClassPlacement& placement = *pod.pending->placement;
  const ResolvedRequest& resolved = pod.podClass->resolved;
  const bool reserving = options.forReservation;
  NodeSet candidates;
  for (const PartitionId partition :
       (options.partitions & (reserving ? resolved.partitions : resolved.getAllPartitions()))) {
    const NodePool& pool = cluster.nodes.getPool(partition);
    // What comes free on a node with an Advance reservation goes to that.
    candidates |= reserving ? pool.nodes - pool.reservedInAdvance : pool.nodes;
  }
  candidates &=
      placement.getCandidates(reserving ? placement.getWidestOpenStep(pod.unit->getLocalityWait(pod, cluster.getTime()))
                                        : placement.getRelaxation().size() - 1);
  if (domain != nullptr) candidates &= *domain;
  if (reserving && pod.pending->feasibleNodes) candidates &= *pod.pending->feasibleNodes;

  std::vector<BackfillRank> ranks;
  for (const NodeId id : candidates) {
    ranks.push_back(reserving ? rankForBackfill(cluster.nodes[id], *pod.podClass, cluster.getTime())
                              : BackfillRank{.node = id});
  }
  if (reserving) std::ranges::sort(ranks, std::less<>());
  return ranks;
}

// Places the group on empty nodes.
std::optional<RequestsByNode> layOutInDomain(const TentativeState& state, const PodGroup& group, const NodeSet* domain,
                                             const LayoutOptions& options) {
  QuotaOptions quota{.view = UsageView::Empty, .countsPods = true};
  RequestsByNode layout;
  const auto haveSameClass = [](const Pod* a, const Pod* b) { return a->podClass == b->podClass; };
  for (const auto pods : group | std::views::chunk_by(haveSameClass)) {
    const PodClass& podClass = *pods.front()->podClass;
    int64_t remainingCount = std::ssize(pods);
    for (const BackfillRank& candidate : listBackfillCandidates(state.getCluster(), *pods.front(), domain, options)) {
      if (remainingCount == 0) break;
      const PartitionId partition = state.getNode(candidate.node).partition;
      const auto planned = layout.find(candidate.node);
      const Resources adjustment = planned == layout.end() ? Resources() : Resources() - planned->second;
      int64_t count =
          std::min(remainingCount, checkFit(state, podClass, candidate.node,
                                            {.view = UsageView::Empty, .adjustment = &adjustment, .countsPods = true})
                                       .podCount);
      if (count > 0) count = std::min(count, checkQuota(state, podClass, partition, quota).podCount);
      if (count == 0) continue;
      layout[candidate.node].add(podClass.request, count);
      quota.plannedUsage[partition].add(podClass.request, count);
      remainingCount -= count;
    }
    if (remainingCount > 0) return std::nullopt;
  }
  return layout;
}

std::optional<RequestsByNode> layOutGroup(const TentativeState& state, const PodGroup& group,
                                          const LayoutOptions& options) {
  const Level level = options.forReservation ? listOpenLevels(group, state.getTime()).back()
                                             : group.front()->podClass->options->gangRelaxation.back().level;
  for (const auto& domain : listDomains(state.getCluster(), group, level, UsageView::Empty) | std::views::reverse) {
    if (auto layout = layOutInDomain(state, group, domain ? &*domain : nullptr, options)) return layout;
  }
  return std::nullopt;
}

}  // namespace

bool fitsEmptyCluster(const TentativeState& state, const PodGroup& group) {
  return layOutGroup(state, group, {state.getCluster().partitions.getExistingPartitions()}).has_value();
}

bool reserveForOvertakenUnit(const Cluster& cluster, const UnschedulableIndex& unschedulable, SchedulingUnits& units,
                             const QueueSortKey& key, PartitionId partition, bool borrows) {
  const QueueSortKey* first = unschedulable.findFirstStarved(partition);
  if (first == nullptr || first->unit == key.unit) return false;
  const Time now = cluster.getTime();
  SchedulingUnit& starved = *first->unit;
  if (units.hasNodeReservations(starved) || starved.getHead() == nullptr || now < starved.noBackfillReservationBefore)
    return false;

  const TentativeState state(cluster);
  const SchedulingUnit* owner = units.findReservationOwner(partition);
  if (owner != nullptr && !outranks(state, starved, *starved.getHead()->podClass, *owner, partition)) return false;
  if (!borrows && !FairOrder::precedes(*first, key, {cluster.queues, cluster.guarantees, partition})) return false;
  const std::expected<PodGroup, Reason> group = getNextGroup(starved);
  if (!group) return false;

  LayoutOptions options{{partition}, true};
  if (starved.gang) {
    for (const PartitionId other : cluster.partitions.getExistingPartitions()) {
      if (units.findReservationOwner(other) == nullptr) options.partitions.insert(other);
    }
  }
  const RequestsByNode layout = layOutGroup(state, *group, options).value_or(RequestsByNode());
  Time start = now;
  for (const auto& [id, request] : layout) start = std::max(start, getAvailableTime(cluster.nodes[id], request, now));
  // Where no pod ends or is due to, reserved capacity would only be idle.
  if (layout.empty() || (start == kInfiniteFuture && !starved.sawRelease)) {
    starved.noBackfillReservationBefore = now + kBackfillRetryDelay;
    return false;
  }

  if (owner != nullptr) units.cancelNodeReservations(*owner);
  // Without a known start, no deadline is certain to be in time.
  for (const auto& [id, request] : layout)
    units.reserveNode(starved, id, request, start == kInfiniteFuture ? kInfinitePast : start);
  return true;
}

}  // namespace allot
