#include "core/preemption/victim_search.h"

#include <absl/base/prefetch.h>

#include <cmath>
#include <queue>

#include "core/feasibility/quota.h"

namespace allot {
namespace {

// Nodes are tried in the order of a lower bound on their cost, so later ones rarely win.
constexpr int kMaxNodesAfterSuccess = 32;
constexpr size_t kShortlistSize = 32;
// How many of the cheapest pods are compared for each limit that is exceeded.
constexpr size_t kMaxCandidatesPerLimit = 256;

template <class Item>
void prefetchItems(std::span<const Item> items) {
  const std::span<const std::byte> bytes = std::as_bytes(items);
  for (size_t offset = 0; offset < bytes.size(); offset += 64) absl::PrefetchToLocalCache(&bytes[offset]);
}

}  // namespace

VictimSearch::VictimSearch(const Cluster& cluster, const ClassPlacement& placement, const Pod* preemptorPod,
                           const NodeSearch& search, PartitionId partition, const PreemptionOptions& options)
    : cluster_(cluster),
      placement_(placement),
      podClass_(placement.getClass()),
      partition_(partition),
      fitOptions_(placement.getFitOptions(placement.getWidestOpenStep(search.localityWait), search,
                                          UsageView::WithoutReleasing)),
      policy_(cluster, podClass_, preemptorPod, partition, options) {}

const VictimSearch::VictimInfo& VictimSearch::getInfo(const TentativeState& state, const NodePod& pod,
                                                      PartitionId partition) {
  // This matters only in a queue that does not exist, and reading every pod would slow the scan.
  const bool annotated = pod.podClass->resolved.queue != pod.queue && pod.pod->annotated;
  uint64_t key = (uint64_t{std::to_underlying(pod.queue)} << 28U) | std::to_underlying(partition);
  for (const bool flag : {pod.borrowed, pod.inReservation, pod.bound, annotated}) key = (key << 1U) | (flag ? 1U : 0U);
  const auto [entry, added] = infos_.try_emplace({pod.podClass, key});
  VictimInfo& info = entry->second;
  if (!added) return info;

  info.eligibility = policy_.getEligibility(state, *pod.pod);
  if (info.eligibility.resources == 0) return info;
  info.overuse = getOveruseRatios(state, pod.queue, partition, podClass_.request);
  // A gang is evicted whole, however little its queue is over. A Reservation can go on to move pods that are not over.
  const bool bounded = info.eligibility.rank.victimClass == VictimClass::OverGuarantee &&
                       pod.podClass->spec->keys.gang.empty() && policy_.getOptions().reservation == nullptr;
  for (const auto& [resource, amount] : podClass_.request) {
    info.request.push_back(pod.podClass->request[resource].toDouble());
    info.excess.push_back(bounded ? -state.getGuarantees().getRemaining(pod.queue, partition, resource).toDouble()
                                  : HUGE_VAL);
  }
  return info;
}

const VictimSearch::VictimInfo& VictimSearch::getInfo(const TentativeState& state, Pod& pod) {
  const NodePod nodePod{.pod = &pod,
                        .podClass = pod.podClass,
                        .queue = pod.queue,
                        .bound = pod.is<Bound>(),
                        .borrowed = pod.isBorrowing(),
                        .inReservation = pod.inReservation};
  return getInfo(state, nodePod, pod.getPartition());
}

const VictimSearch::VictimInfo* VictimSearch::getInfoIfEligible(const TentativeState& state, const NodePod& pod,
                                                                PartitionId partition, Mask lacking) {
  if (!pod.evictable &&
      (pod.bound || pod.queue == kNoQueue || pod.releasing || pod.pod == nullptr || !isRevocable(*pod.pod))) {
    return nullptr;
  }
  const VictimInfo& info = getInfo(state, pod, partition);
  return (info.eligibility.resources & lacking) != 0 &&
                 policy_.checkMinRuntime(pod.started, info.eligibility, blockers_)
             ? &info
             : nullptr;
}

VictimSearch::Mask VictimSearch::getMask(const Resources& shortfall) const {
  return policy_.getMask([&](ResourceId resource) { return shortfall[resource].isPositive(); });
}

// The node must not be Unresolvable.
Resources VictimSearch::getShortfall(const TentativeState& state, NodeId node) const {
  return checkFit(state, podClass_, node, fitOptions_).shortfall;
}

std::optional<Limit> VictimSearch::findExceededLimit(const TentativeState& state) const {
  return checkQuota(state, podClass_, partition_, {UsageView::WithoutReleasing}).limit;
}

PdbRank VictimSearch::getPdbRank(const TentativeState& state, const Pod& pod) const {
  if (!policy_.getOptions().overridesPdbs ||
      !checkEvictable(cluster_, pod, EvictionCause::Preemption, state.getPlannedEvictions()).protectedByPdb)
    return {};
  return {true, pod.getDisruption().preemptionNoticeTime.value_or(kInfiniteFuture)};
}

bool VictimSearch::evictUntilCovered(TentativeState& state, const PodGroup& candidates,
                                     absl::FunctionRef<Resources()> getMissing, bool largestFirst) {
  for (Resources missing = getMissing(); !missing.empty(); missing = getMissing()) {
    std::vector<std::pair<VictimSortKey, Pod*>> keyed;
    keyed.reserve(candidates.size());
    for (Pod* pod : candidates) {
      if (state.isReleasing(*pod)) continue;
      const VictimInfo& info = getInfo(state, *pod);
      const double contribution = getContribution(*pod, missing);
      keyed.emplace_back(
          VictimSortKey{getPdbRank(state, *pod), info.eligibility.rank, largestFirst ? -contribution : contribution,
                        info.overuse, state.getTime() - pod->started, ~pod->serial},
          pod);
    }
    // The first one is nearly always evictable, so a full sort would be wasted.
    PodGroup group;
    while (group.empty() && !keyed.empty()) {
      const auto first =
          std::ranges::min_element(keyed, [](const auto& a, const auto& b) { return a.first < b.first; });
      group = policy_.findEvictableGroup(state, *first->second, getMask(missing), blockers_);
      keyed.erase(first);
    }

    if (group.empty()) return false;
    primaryVictims_.insert(group.front());
    for (Pod* victim : group) state.evictPod(*victim);
  }
  return true;
}

PodGroup VictimSearch::listCandidatesUnder(const TentativeState& state, const Limit& limit, const Resources& missing) {
  const Mask lacking = getMask(missing);
  std::vector<std::tuple<PdbRank, VictimRank, Amount, Duration, uint64_t, Pod*>> eligible;
  for (const PartitionId partition : limit.partitions) {
    for (const NodeId id : cluster_.nodes.getPool(partition).nodes) {
      const Node& node = state.getNode(id);
      scannedPodCount_ += node.pods.size();
      for (const NodePod& pod : node.pods) {
        const VictimInfo* info = getInfoIfEligible(state, pod, partition, lacking);
        if (info == nullptr || !cluster_.queues[pod.queue].isUnder(limit.queue)) continue;
        if (limit.perNamespace && pod.podClass->spec->namespaceName != podClass_.spec->namespaceName) continue;
        const Amount stillMissing = missing[limit.resource] - pod.podClass->request[limit.resource];
        eligible.emplace_back(getPdbRank(state, *pod.pod), info->eligibility.rank, std::max(stillMissing, Amount()),
                              state.getTime() - pod.started, ~eligible.size(), pod.pod);
      }
    }
  }

  PodGroup candidates;
  for (std::priority_queue cheapest(std::greater<>(), std::move(eligible));
       !cheapest.empty() && candidates.size() < kMaxCandidatesPerLimit; cheapest.pop()) {
    Pod* pod = std::get<Pod*>(cheapest.top());
    if (!policy_.findEvictableGroup(state, *pod, lacking, blockers_).empty()) candidates.push_back(pod);
  }
  return candidates;
}

bool VictimSearch::evictForLimits(TentativeState& state) {
  while (const std::optional<Limit> limit = findExceededLimit(state)) {
    const Amount requested = podClass_.request[limit->resource];
    if (requested > limit->amount) return false;
    const auto getMissing = [&] {
      const Amount remaining =
          getRemainingQuota(state, *limit, podClass_.getTenant(), partition_, {UsageView::WithoutReleasing});
      return Resources{{limit->resource, requested - remaining}}.getPositivePart();
    };
    const size_t formerVictimCount = state.getVictims().size();
    const bool covered = evictUntilCovered(state, listCandidatesUnder(state, *limit, getMissing()), getMissing, true);
    if (!covered && state.getVictims().size() == formerVictimCount) return false;
  }
  return true;
}

void VictimSearch::reprieveUnneeded(TentativeState& state, NodeId node) const {
  for (const PodGroup& group : groupVictims(state) | std::views::reverse) {
    for (Pod* pod : group) state.reprievePod(*pod);
    if (getShortfall(state, node).empty() && !findExceededLimit(state) && policy_.permitsOutcome(state)) continue;
    for (Pod* pod : group) state.evictPod(*pod);
  }
}

PreemptionCandidate VictimSearch::makeCandidate(const TentativeState& state, NodeId node) {
  PreemptionCandidate candidate{{&cluster_.nodes[node]}, state.getVictims()};
  while (!placement_.getCandidates(candidate.assignment.relaxationStep).contains(node))
    ++candidate.assignment.relaxationStep;

  PreemptionCost& cost = candidate.cost;
  DisruptionBudgets::PlannedEvictions planned = state.getPlannedEvictions();
  for (Pod* pod : candidate.victims) {
    if (pod->is<Bound>()) ++cost.evictionCount;
    if (policy_.getOptions().overridesPdbs) {
      cluster_.disruptionBudgets.planEviction(*pod, -1, planned);  // Only the other victims count against it.
      cost.pdbViolationCount +=
          checkEvictable(cluster_, *pod, EvictionCause::Preemption, planned).protectedByPdb ? 1 : 0;
      cluster_.disruptionBudgets.planEviction(*pod, 1, planned);
    }
    if (!primaryVictims_.contains(pod)) continue;
    const VictimInfo& info = getInfo(state, *pod);
    const bool first = !cost.maxRank;
    const Duration age = state.getTime() - pod->started;
    cost.maxRank = std::max(cost.maxRank, std::optional(info.eligibility.rank));
    cost.overuse = first ? info.overuse : std::max(cost.overuse, info.overuse);
    cost.minAge = first ? age : std::min(cost.minAge, age);
  }
  return candidate;
}

std::optional<PreemptionCandidate> VictimSearch::findOnNode(const TentativeState& state, NodeId node) {
  const Mask lacking = getMask(getShortfall(state, node));
  PodGroup candidates;
  for (const NodePod& pod : state.getNode(node).pods) {
    if (getInfoIfEligible(state, pod, partition_, lacking) != nullptr) candidates.push_back(pod.pod);
  }

  // Large pods first gives the fewest victims, but may bring a queue down to its guarantee with resources still
  // missing.
  for (const bool largestFirst : {true, false}) {
    TentativeState attempt(&state);
    if (evictUntilCovered(
            attempt, candidates, [&] { return getShortfall(attempt, node); }, largestFirst) &&
        evictForLimits(attempt)) {
      reprieveUnneeded(attempt, node);
      if (policy_.permitsOutcome(attempt)) return makeCandidate(attempt, node);
    }
    if (attempt.getVictims().empty()) break;
  }
  return std::nullopt;
}

std::optional<PreemptionCost> VictimSearch::getLowerBound(const TentativeState& state, const Node& node,
                                                          const Resources& missing) {
  if (missing.empty()) return PreemptionCost{};
  const Mask lacking = getMask(missing);

  absl::InlinedVector<std::pair<const NodePod*, const VictimInfo*>, 32> eligible;
  const VictimInfo* lowestRanked = nullptr;
  const VictimInfo* mostOverused = nullptr;
  Time latestStart = kInfinitePast;
  bool unconditional = false;
  for (const NodePod& pod : node.pods) {
    const VictimInfo* info = getInfoIfEligible(state, pod, partition_, lacking);
    if (info == nullptr) continue;
    eligible.emplace_back(&pod, info);
    unconditional |= !info->eligibility.conditional;
    if (lowestRanked == nullptr || info->eligibility.rank < lowestRanked->eligibility.rank) lowestRanked = info;
    if (mostOverused == nullptr || info->overuse < mostOverused->overuse) mostOverused = info;
    latestStart = std::max(latestStart, pod.started);
  }
  if (!unconditional) return std::nullopt;

  double victimCount = 1;
  size_t nextIndex = 0;
  for (const auto& [resource, amount] : podClass_.request) {
    const size_t index = nextIndex++;
    if (!missing[resource].isPositive()) continue;
    double largest = 0;
    double total = 0;
    for (const auto& [pod, info] : eligible) {
      largest = std::max(largest, info->request[index]);
      total += info->request[index];
    }
    // Where all of them are of one queue, that gives up no more than its excess and one pod.
    const auto isBoundedLikeFirst = [&](const auto& entry) {
      return entry.first->queue == eligible[0].first->queue && entry.second->excess[index] != HUGE_VAL;
    };
    if (std::has_single_bit(lacking) && std::ranges::all_of(eligible, isBoundedLikeFirst)) {
      total = std::min(total, eligible[0].second->excess[index] + largest);
    }
    constexpr double kRoundingFactor = 1 - 1e-9;
    const double needed = missing[resource].toDouble() * kRoundingFactor;
    if (total < needed) return std::nullopt;
    victimCount = std::max(victimCount, std::ceil(needed / largest));
  }
  const VictimRank& rank = lowestRanked->eligibility.rank;
  return PreemptionCost{0, rank, rank.bound ? static_cast<size_t>(victimCount) : 0, mostOverused->overuse,
                        state.getTime() - latestStart};
}

VictimSearch::NodeCosts VictimSearch::getLowerBounds(const TentativeState& state, const NodeSet& ids) {
  std::vector<const Node*> nodes;
  nodes.reserve(ids.size());
  for (const NodeId id : ids) nodes.push_back(&state.getNode(id));
  NodeCosts bounds;
  bounds.reserve(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    // The scan mostly waits for memory.
    if (i + 2 < nodes.size()) {
      prefetchItems(std::span(nodes[i + 2], 1));
      prefetchItems(std::span(nodes[i + 1]->pods));
    }
    const Node& node = *nodes[i];
    const FitResult fit = checkFit(state, podClass_, node.id, fitOptions_);
    if (fit.status == FitResult::Status::Unresolvable) continue;
    if (std::optional<PreemptionCost> bound = getLowerBound(state, node, fit.shortfall))
      bounds.emplace_back(std::move(*bound), node.id);
  }
  return bounds;
}

NodeSet VictimSearch::getCandidateNodes() const {
  return *fitOptions_.localNodes & cluster_.nodes.getPool(partition_).nodes;
}

std::vector<NodeId> VictimSearch::rankNodes(const TentativeState& state) {
  NodeCosts bounds = getLowerBounds(state, getCandidateNodes());
  std::ranges::sort(bounds, std::less<>());
  return std::ranges::to<std::vector>(bounds | std::views::values);
}

std::optional<PreemptionCandidate> VictimSearch::findCheapestAmong(const TentativeState& state, NodeCosts bounds) {
  std::optional<PreemptionCandidate> best;
  int remainingTries = kMaxNodesAfterSuccess;
  for (std::priority_queue next(std::greater<>(), std::move(bounds)); !next.empty(); next.pop()) {
    if (best && (next.top().first >= best->cost || remainingTries-- == 0)) break;
    std::optional<PreemptionCandidate> candidate = findOnNode(state, next.top().second);
    if (candidate && (!best || candidate->cost < best->cost)) best = std::move(candidate);
  }
  return best;
}

std::optional<PreemptionCandidate> VictimSearch::findCheapestNode(const TentativeState& state,
                                                                  NodeShortlist* shortlist) {
  if (shortlist != nullptr && shortlist->otherNodesBound) {
    // Evictions only make other nodes costlier. The rest of a cost merely breaks ties.
    const auto getMainCost = [](const PreemptionCost& cost) {
      return std::tie(cost.pdbViolationCount, cost.maxRank, cost.evictionCount);
    };
    std::optional<PreemptionCandidate> best = findCheapestAmong(state, getLowerBounds(state, shortlist->nodes));
    if (best && getMainCost(best->cost) <= getMainCost(*shortlist->otherNodesBound)) return best;
  }

  NodeCosts bounds = getLowerBounds(state, getCandidateNodes());
  if (shortlist != nullptr) *shortlist = {};
  if (shortlist != nullptr && bounds.size() > kShortlistSize) {
    std::ranges::nth_element(bounds, bounds.begin() + kShortlistSize, std::less<>());
    for (const auto& [cost, id] : std::span(bounds).first(kShortlistSize)) shortlist->nodes.insert(id);
    shortlist->otherNodesBound = bounds[kShortlistSize].first;
  }
  return findCheapestAmong(state, std::move(bounds));
}

std::optional<PreemptionCandidate> VictimSearch::findCheapest(const TentativeState& state, NodeShortlist* shortlist) {
  if (!VictimPolicy::supportsRequest(podClass_.request)) return std::nullopt;
  if (!findExceededLimit(state)) return findCheapestNode(state, shortlist);

  // Victims under a limit can be on any node. Choosing them once keeps that search out of the loop over nodes.
  TentativeState attempt(&state);
  if (!evictForLimits(attempt)) return std::nullopt;
  infos_.clear();  // The preemptor's ancestors may be inside their guarantees now.
  const std::optional<PreemptionCandidate> onNode = findCheapestNode(attempt, shortlist);
  if (!onNode) return std::nullopt;
  const NodeId node = onNode->assignment.node->id;
  for (Pod* victim : onNode->victims) attempt.evictPod(*victim);
  reprieveUnneeded(attempt, node);
  if (!policy_.permitsOutcome(attempt)) return std::nullopt;
  return makeCandidate(attempt, node);
}

}  // namespace allot
