#include "core/preemption/preemption_plan.h"

#include "core/pending/gangs.h"
#include "core/pending/precedence.h"
#include "core/placement/placer.h"
#include "core/preemption/victim_search.h"

namespace allot {
namespace {

// Counts deferred victims against the guarantees on the preemptor's path. They still run, and may be reprieved.
void addDeferredUsage(TentativeState& state, const Preemptions& preemptions, QueueId preemptorQueue) {
  const QueueTree& queues = state.getCluster().queues;
  for (const Preemption& preemption : preemptions.list()) {
    for (const Pod* victim : preemptions.listDeferredVictims(preemption)) {
      if (victim->isBorrowing() || victim->inReservation || !victim->assignment.node->isUsable()) continue;
      for (const QueueId id : queues[preemptorQueue].path) {
        // Above both queues, the victim's preemptor is counted in its stead.
        if (queues[victim->queue].isUnder(id) && !queues[preemption.preemptors.front()->queue].isUnder(id)) {
          state.editGuarantees().addUsage(id, victim->getPartition(), victim->podClass->request);
        }
      }
    }
  }
}

// One attempt to find victims for a whole group.
class GroupSearch {
 public:
  GroupSearch(const TentativeState& base, const UnschedulableIndex& unschedulable, const PodGroup& group,
              const PreemptionOptions& options, PreemptionBlockers& blockers)
      : base_(base),
        cluster_(base.getCluster()),
        group_(group),
        options_(options),
        blockers_(blockers),
        requester_(*group.front()->unit, unschedulable) {
    for (const Pod* pod : cluster_.pods.listDisrupted()) {
      if (options.overridesPdbs) {
        if (pod->isEvictable() && pod->disruption->preemptionNoticeTime) noticedNodes_.insert(pod->assignment.node->id);
      } else if (options.byGuarantee && pod->isDeferredVictim()) {
        deferredNodes_.insert(pod->assignment.node->id);
      }
    }
    blockers.disruptionBudget |= !deferredNodes_.empty();
  }

  std::optional<PreemptionPlan> planInDomain(const NodeSet* domain) {
    NodeSet narrowed;
    if (!deferredNodes_.empty()) {
      narrowed = (domain != nullptr ? *domain : cluster_.nodes.getExisting()) - deferredNodes_;
      domain = &narrowed;
    }
    exceededGuarantee_ = false;
    std::optional<PreemptionPlan> plan = tryPlan(domain, false);
    // Checking the whole group's demand is too strict for one that spans partitions, so it comes second.
    return exceededGuarantee_ ? tryPlan(domain, true) : plan;
  }

 private:
  std::optional<PreemptionPlan> tryPlan(const NodeSet* domain, bool byRemainingDemand) {
    TentativeState state(&base_);
    shortlists_.clear();
    PlacementPlan plan;
    Resources remaining = sumRequests(group_);
    for (Pod* pod : group_) {
      PreemptionOptions options = options_;
      if (!plan.assignments.empty()) options.firstGangMember = plan.assignments.front();
      if (byRemainingDemand) options.demand = &remaining;
      const auto candidate = findCandidate(state, *pod, requester_.makeSearch(*pod, domain, state.getTime()), options);
      if (!candidate) return std::nullopt;
      for (Pod* victim : candidate->victims) state.evictPod(*victim);
      state.addPod(*pod, candidate->assignment);
      plan.assignments.push_back({pod, candidate->assignment});
      remaining.add(pod->podClass->request, -1);
    }
    exceededGuarantee_ = group_.size() > 1 && exceedsBranchGuarantee(state, plan);
    if (exceededGuarantee_) return std::nullopt;
    return PreemptionPlan{std::move(plan), state.getVictims()};
  }

  // Victims that have a notice are kept if possible, or each new plan would start the delay again.
  std::optional<PreemptionCandidate> findCandidate(const TentativeState& state, const Pod& pod,
                                                   const NodeSearch& search, const PreemptionOptions& options) {
    if (!noticedNodes_.empty()) {
      const NodeSet nodes = search.domain != nullptr ? noticedNodes_ & *search.domain : noticedNodes_;
      NodeSearch narrowed = search;
      narrowed.domain = &nodes;
      if (auto candidate = findCheapestCandidate(state, pod, narrowed, options, false)) return candidate;
    }
    return findCheapestCandidate(state, pod, search, options, group_.size() > 1);
  }

  std::optional<PreemptionCandidate> findCheapestCandidate(const TentativeState& state, const Pod& pod,
                                                           const NodeSearch& search, const PreemptionOptions& options,
                                                           bool sharesShortlist) {
    const ClassPlacement& placement = *pod.pending->placement;
    const PodClass& podClass = *pod.podClass;
    if (const auto free = findAssignment(state, placement, search);
        free && isEntitled(state, podClass, free->node->partition, options)) {
      return PreemptionCandidate{*free};
    }

    std::optional<PreemptionCandidate> best;
    for (const PartitionId partition : sortByPreference(state, podClass.resolved.partitions, podClass)) {
      if (!isEntitled(state, podClass, partition, options)) continue;
      VictimSearch victimSearch(cluster_, placement, &pod, search, partition, options);
      auto candidate =
          victimSearch.findCheapest(state, sharesShortlist ? &shortlists_[{&podClass, partition}] : nullptr);
      blockers_.merge(victimSearch.getBlockers());
      if (!candidate) continue;
      // Quota that is reserved for a larger pod would pass for free here.
      if (candidate->victims.empty() &&
          !checkQuota(state, podClass, partition, {UsageView::WithoutReleasing, &search.requester}).fits())
        continue;
      if (!best || candidate->cost < best->cost) best = std::move(candidate);
    }
    return best;
  }

  const TentativeState& base_;
  const Cluster& cluster_;
  const PodGroup& group_;
  PreemptionOptions options_;
  PreemptionBlockers& blockers_;
  UnitRequester requester_;
  NodeSet noticedNodes_;
  NodeSet deferredNodes_;  // their resources wait for a disruption budget, so they are a last resort too
  bool exceededGuarantee_ = false;
  absl::flat_hash_map<std::pair<const PodClass*, PartitionId>, NodeShortlist> shortlists_;
};

}  // namespace

std::optional<PreemptionPlan> planPreemption(const Cluster& cluster, const UnschedulableIndex& unschedulable,
                                             const Preemptions& preemptions, const PodGroup& group,
                                             const PreemptionOptions& options, PreemptionBlockers& blockers) {
  TentativeState state(cluster);
  addDeferredUsage(state, preemptions, group.front()->podClass->resolved.queue);
  GroupSearch search(state, unschedulable, group, options, blockers);
  for (const Level level : listOpenLevels(group, cluster.getTime())) {
    // The domain with the most available resources needs the fewest victims.
    for (const auto& domain : listDomains(cluster, group, level, UsageView::Empty) | std::views::reverse) {
      std::optional<PreemptionPlan> plan = search.planInDomain(domain ? &*domain : nullptr);
      if (!plan) continue;
      plan->placement.sharedLevel = level;
      return plan;
    }
  }
  return std::nullopt;
}

}  // namespace allot
