#include "core/preemption/victim_policy.h"

#include "core/feasibility/quota.h"
#include "core/pending/gangs.h"

namespace allot {
namespace {

using Fit = Guarantees::Fit;

// Succeeded members make no running one surplus, since a Job's next pods may form the gang anew.
int64_t countActiveMembers(const TentativeState& state, const Gang& gang) {
  return std::ranges::count_if(gang.members, [&](const Pod* member) { return state.isActive(*member); });
}

// Whether a guarantee on the pod's path entitles it to preempt in the partition.
bool hasGuaranteeLeft(const TentativeState& state, const PodClass& podClass, PartitionId partition) {
  if (podClass.resolved.inReservation) return fitsOwnReservation(state, podClass, partition);
  const Cluster& cluster = state.getCluster();
  const Tenant tenant = podClass.getTenant();
  const std::optional<size_t> depth =
      state.getGuarantees().checkNewPodOnPath(tenant.queue, partition, podClass.request).depth;
  if (!depth || *depth + 1 == cluster.queues[tenant.queue].path.size()) return depth.has_value();
  // An ancestor's guarantee preempts only outside that ancestor, which frees nothing under a max inside it.
  return std::ranges::none_of(cluster.limits.list(tenant, partition, podClass.request), [&](const Limit& limit) {
    return cluster.queues[limit.queue].path.size() > *depth &&
           getRemainingQuota(state, limit, tenant, partition, {UsageView::WithoutReleasing}) <
               podClass.request[limit.resource];
  });
}

}  // namespace

bool isProtectedByQueue(const Cluster& cluster, const Pod& pod) {
  const Queue& queue = cluster.queues[pod.queue];
  // A namespace may be labelled before its queue exists. Only pods that Allot has started there are its to evict.
  return !queue.allowsEviction() || (pod.queue != kNoQueue && !queue.defined && !pod.annotated);
}

EvictionVerdict checkEvictable(const Cluster& cluster, const Pod& pod, EvictionCause cause,
                               const DisruptionBudgets::PlannedEvictions& planned) {
  const Disruption& disruption = pod.getDisruption();
  EvictionVerdict verdict{.protectedByQueue = isProtectedByQueue(cluster, pod),
                          .protectedByPdb = !cluster.disruptionBudgets.allowsEviction(pod, planned),
                          .backingOff = disruption.retryAt > cluster.getTime(),
                          .retryAt = disruption.retryAt};
  switch (cause) {
    case EvictionCause::Preemption:
      // A budget that Allot does not model counts like any other, so that a guarantee can override it.
      if (verdict.backingOff && disruption.rejectedByPdb) {
        verdict.protectedByPdb = true;
        verdict.backingOff = false;
      }
      break;
    case EvictionCause::ReservationEnd:
    case EvictionCause::PartialGang:
      verdict.protectedByPdb &= getNoticeExpiry(cluster, pod) > cluster.getTime();
      break;
  }
  return verdict;
}

Time getNoticeExpiry(const Cluster& cluster, const Pod& pod) {
  return pod.getDisruption().preemptionNoticeTime.value_or(kInfiniteFuture) +
         cluster.queues[pod.queue].getMaxReclaimDelay();
}

Time getPdbOverrideTime(const Cluster& cluster, const PodGroup& victims) {
  Time latest = kInfinitePast;
  DisruptionBudgets::PlannedEvictions planned;
  for (const Pod* victim : victims) {
    if (checkEvictable(cluster, *victim, EvictionCause::Preemption, planned).protectedByPdb) {
      latest = std::max(latest, getNoticeExpiry(cluster, *victim));
    } else {
      cluster.disruptionBudgets.planEviction(*victim, 1, planned);
    }
  }
  return latest;
}

bool isRevocable(const Pod& pod) { return pod.isAwaitingPermit() && !pod.pending->provisional; }

bool mayEvictFor(const PodGroup& group) {
  return std::ranges::all_of(group, [](const Pod* pod) { return pod->podClass->spec->mayPreempt; });
}

bool mayPreemptByPriority(const Cluster& cluster, const PodClass& podClass) {
  return podClass.spec->mayPreempt && cluster.ledger.hasPriorityBelow(podClass.resolved.queue, podClass.spec->priority);
}

std::optional<PartitionId> findPreemptionPartition(const TentativeState& state, const PodGroup& group) {
  if (group.empty() || group.front()->pending->provisional) return std::nullopt;
  const PodClass& podClass = *group.front()->podClass;
  for (const PartitionId partition : podClass.resolved.partitions) {
    if (mayPreemptByPriority(state.getCluster(), podClass) || hasGuaranteeLeft(state, podClass, partition))
      return partition;
  }
  return std::nullopt;
}

bool allowsSchedulerPreemption(const Cluster& cluster, const PodClass& podClass, const Node* node,
                               std::span<const std::string> victims) {
  const ResolvedRequest& resolved = podClass.resolved;
  if (resolved.passThrough) return true;
  if (resolved.queue != kNoQueue || node == nullptr || !resolved.partitions.contains(node->partition)) return false;
  // A pod without a queue may preempt other such pods, but cannot undo a guarantee or take reserved capacity.
  return node->reservations.empty() && node->preempting.empty() &&
         std::ranges::all_of(victims, [&](const std::string& uid) {
           const Pod* victim = cluster.pods.find(uid);
           return victim == nullptr || victim->queue == kNoQueue;
         });
}

bool isEntitled(const TentativeState& state, const PodClass& podClass, PartitionId partition,
                const PreemptionOptions& options) {
  if (podClass.resolved.inReservation) return fitsOwnReservation(state, podClass, partition);
  if (!leavesReservedQuota(state, podClass, partition)) return false;
  // A gang with one member outside the guarantee could be preempted in turn, and the two would never converge.
  const Guarantees::PathFit fit =
      state.getGuarantees().checkNewPodOnPath(podClass.resolved.queue, partition, podClass.request);
  return !options.byGuarantee || fit.depth || (!fit.named && options.firstGangMember);
}

bool exceedsBranchGuarantee(const TentativeState& state, const PlacementPlan& plan) {
  const QueueTree& queues = state.getCluster().queues;
  const Queue& queue = queues[plan.assignments.front().pod->podClass->resolved.queue];
  IdSet<QueueId> branches;
  for (const Pod* victim : state.getVictims()) {
    if (victim->queue != queue.id && !victim->isBorrowing())
      branches.insert(queue.path[queue.getBranchDepth(queues[victim->queue])]);
  }
  for (const QueueId branch : branches) {
    for (const auto& [pod, assignment] : plan.assignments) {
      if (pod->podClass->resolved.inReservation) continue;
      if (state.getGuarantees().checkChargedPod(branch, assignment.node->partition, pod->podClass->request) ==
          Fit::Outside)
        return true;
    }
  }
  return false;
}

std::vector<PodGroup> groupVictims(const TentativeState& state) {
  constexpr size_t kOnlySurplus = SIZE_MAX;
  std::vector<PodGroup> groups;
  absl::flat_hash_map<const Gang*, size_t> groupIndexes;
  for (Pod* victim : state.getVictims()) {
    size_t index = groups.size();
    if (const Gang* gang = findGang(*victim)) {
      const auto [entry, added] = groupIndexes.try_emplace(gang, index);
      if (added && countActiveMembers(state, *gang) >= victim->podClass->options->gangSize)
        entry->second = kOnlySurplus;
      index = std::min(index, entry->second);
    }
    if (index == groups.size()) groups.emplace_back();
    groups[index].push_back(victim);
  }
  return groups;
}

VictimPolicy::ResourceMask VictimPolicy::getMask(absl::FunctionRef<bool(ResourceId)> includes) const {
  ResourceMask mask = 0;
  ResourceMask bit = 1;
  for (const auto& [resource, amount] : preemptor_.request) {
    if (includes(resource)) mask |= bit;
    bit <<= 1U;
  }
  return mask;
}

// Whether the preemptor would be inside the guarantee of the queue at `depth` on its path.
bool VictimPolicy::fitsGuarantee(const TentativeState& state, size_t depth) const {
  if (servesReservation()) return true;
  const QueueId queue = preemptorQueue_.path[depth];
  const Fit fit = state.getGuarantees().checkNewPod(queue, partition_, getDemand());
  const std::optional<PodAssignment>& first = options_.firstGangMember;
  if (fit != Fit::Unnamed || !first) return fit == Fit::Inside;
  return state.getGuarantees().checkChargedPod(queue, first->assignment.node->partition,
                                               first->pod->podClass->request) == Fit::Inside;
}

bool VictimPolicy::fitsImpliedShares(const TentativeState& state, const Queue& victimQueue) const {
  const Guarantees& guarantees = state.getGuarantees();
  const QueueId branch = preemptorQueue_.path[preemptorQueue_.getBranchDepth(victimQueue)];
  if (!servesReservation()) return guarantees.fitsImpliedShares(branch, partition_, getDemand());
  // A Reservation's resources count as used already.
  return !guarantees.exceedsImpliedShare(branch, partition_, kCpu) &&
         !guarantees.exceedsImpliedShare(branch, partition_, kMemory);
}

std::optional<VictimPolicy::Overuse> VictimPolicy::findOveruse(const TentativeState& state, const Pod& pod) const {
  const Guarantees& guarantees = state.getGuarantees();
  const Queue& queue = cluster_.queues[pod.queue];
  const PartitionId partition = pod.getPartition();
  Overuse overuse{~ResourceMask{0}};
  for (const QueueId id : std::span(queue.path).subspan(queue.getBranchDepth(preemptorQueue_))) {
    if (guarantees.checkChargedPod(id, partition, pod.podClass->request) != Fit::Inside) {
      overuse.resources &=
          getMask([&](ResourceId it) { return guarantees.getRemaining(id, partition, it) < Amount(); });
      continue;
    }
    const ResourceMask implied =
        getMask([&](ResourceId it) { return guarantees.exceedsImpliedShare(id, partition, it); });
    if (implied == 0 || &queue == &preemptorQueue_ || !fitsImpliedShares(state, queue)) return std::nullopt;
    overuse = {overuse.resources & implied, true};
  }
  return overuse;
}

VictimPolicy::ResourceMask VictimPolicy::classifyForReservation(const TentativeState& state, const Pod& pod,
                                                                Eligibility& eligibility) const {
  const std::optional<Overuse> overuse = findOveruse(state, pod);
  if (overuse && !overuse->onlyImplied) {
    eligibility.rank.victimClass = VictimClass::OverGuarantee;
  } else if (!options_.reservation->immovable.contains(pod.podClass)) {
    eligibility.rank.victimClass = VictimClass::Movable;
  } else {
    eligibility.rank.victimClass = VictimClass::OverImpliedShare;
    return overuse ? overuse->resources : 0;
  }
  return ~ResourceMask{0};
}

VictimPolicy::ResourceMask VictimPolicy::classifyByGuarantee(const TentativeState& state, const Pod& pod,
                                                             Eligibility& eligibility) const {
  if (!options_.byGuarantee) return 0;
  const size_t branchDepth = preemptorQueue_.getBranchDepth(cluster_.queues[pod.queue]);
  size_t depth = branchDepth;
  while (depth < preemptorQueue_.path.size() && !fitsGuarantee(state, depth)) ++depth;
  const std::optional<Overuse> overuse = depth < preemptorQueue_.path.size() ? findOveruse(state, pod) : std::nullopt;
  if (!overuse) return 0;
  eligibility.conditional = depth > branchDepth;
  eligibility.rank.victimClass = overuse->onlyImplied ? VictimClass::OverImpliedShare : VictimClass::OverGuarantee;
  if (!pod.inReservation) return overuse->resources;

  // A Reservation protects its pods, except for cpu or memory that it has not reserved and that strands devices.
  const ActiveReservation::Window* window = pod.podClass->reservation->findOpenWindow(pod.getPartition());
  if (!overuse->onlyImplied || servesReservation() || !preemptor_.devices.isPositive() || window == nullptr) return 0;
  return overuse->resources & getMask([&](ResourceId it) { return !window->amount[it].isPositive(); });
}

VictimPolicy::Eligibility VictimPolicy::getEligibility(const TentativeState& state, const Pod& pod) const {
  const PodClass& podClass = *pod.podClass;
  const PreemptionOptions::ForReservation* reservation = options_.reservation;
  const bool bound = pod.is<Bound>();
  const Queue& queue = cluster_.queues[pod.queue];
  const Time now = cluster_.getTime();
  const Time evictAt = reservation != nullptr
                           ? std::max(now, reservation->start - cluster_.getEvictionGrace(pod) - kEvictionMargin)
                           : now;
  Eligibility eligibility{
      .rank = {.bound = bound,
               .preemptedLast = podClass.options && podClass.options->preemptedLast,
               .priority = podClass.spec->priority},
      .latestStart = bound && queue.minRuntime > Duration() ? evictAt - queue.minRuntime : kInfiniteFuture};
  if (isProtectedByQueue(cluster_, pod) || (bound ? !options_.evicts : reservation != nullptr)) return eligibility;
  const bool sameQueue = &queue == &preemptorQueue_;
  // Also if it borrows: its gang would preempt the preemptor in turn.
  if (sameQueue && podClass.spec->priority > preemptor_.spec->priority && !servesReservation()) return eligibility;

  ResourceMask resources = ~ResourceMask{0};
  VictimClass& victimClass = eligibility.rank.victimClass;
  if (pod.inReservation && reservation != nullptr) {
    if (podClass.reservation->getWindowEnd(pod.getPartition()) > reservation->start) return eligibility;
    victimClass = VictimClass::Expiring;
  } else if (pod.isBorrowing() && !pod.inReservation && options_.byGuarantee) {
    victimClass = queue.access.contains(pod.getPartition()) ? VictimClass::Borrows : VictimClass::BorrowsWithoutAccess;
  } else if (reservation != nullptr) {
    resources = classifyForReservation(state, pod, eligibility);
  } else if (sameQueue) {
    if (pod.inReservation || !preemptor_.spec->mayPreempt || podClass.spec->priority >= preemptor_.spec->priority)
      return eligibility;
    victimClass = VictimClass::LowerPriority;
  } else {
    resources = classifyByGuarantee(state, pod, eligibility);
  }
  eligibility.resources = resources & getMask([&](ResourceId it) { return podClass.request[it].isPositive(); });
  return eligibility;
}

bool VictimPolicy::checkMinRuntime(Time started, const Eligibility& eligibility, PreemptionBlockers& blockers) const {
  if (started <= eligibility.latestStart) return true;
  const Time endsAt = cluster_.getTime() + (started - eligibility.latestStart);
  blockers.merge({.retryAt = endsAt, .minRuntimeEndsAt = endsAt});
  return false;
}

PodGroup VictimPolicy::collectGroup(const TentativeState& state, Pod& pod) const {
  PodGroup group{&pod};
  const Gang* gang = findGang(pod);
  const bool bound = pod.is<Bound>();
  if (gang == nullptr || pod.terminating ||
      (bound && countActiveMembers(state, *gang) > pod.podClass->options->gangSize))
    return group;

  for (Pod* member : gang->members) {
    if (member == &pod) continue;
    if (bound) {
      // Evicting a gang while a member is about to start, as the preemptor is, would leave that one behind.
      if (member == preemptorPod_ || (member->isAssigned() && !member->is<Bound>())) return {};
      if (state.isActive(*member)) group.push_back(member);
    } else if (member->isAssigned()) {
      if (!isRevocable(*member)) return {};  // The gang has begun to start.
      group.push_back(member);
    }
  }
  return group;
}

PodGroup VictimPolicy::findEvictableGroup(const TentativeState& state, Pod& pod, ResourceMask lacking,
                                          PreemptionBlockers& blockers) const {
  if (state.isReleasing(pod)) return {};
  const Eligibility eligibility = getEligibility(state, pod);
  if ((eligibility.resources & lacking) == 0 || eligibility.conditional) return {};
  const VictimClass victimClass = eligibility.rank.victimClass;
  const bool byOveruse = victimClass == VictimClass::OverGuarantee || victimClass == VictimClass::OverImpliedShare;

  PodGroup group = collectGroup(state, pod);
  DisruptionBudgets::PlannedEvictions planned = state.getPlannedEvictions();
  for (const Pod* member : group) {
    const EvictionVerdict verdict = checkEvictable(cluster_, *member, EvictionCause::Preemption, planned);
    if (verdict.retryAt > cluster_.getTime()) blockers.merge({.retryAt = verdict.retryAt});
    if (verdict.protectedByQueue || verdict.backingOff) return {};
    const bool guaranteed = member != &pod && byOveruse && !member->isBorrowing() && !findOveruse(state, *member);
    const bool reserved = member->inReservation && getEligibility(state, *member).resources == 0;
    if (guaranteed || reserved || !checkMinRuntime(member->started, eligibility, blockers)) return {};
    if (verdict.protectedByPdb) {
      // Only a guarantee overrides a budget. Priority within a queue does not.
      if (victimClass == VictimClass::LowerPriority) return {};
      blockers.disruptionBudget = true;
      if (!options_.overridesPdbs) return {};
    }
    cluster_.disruptionBudgets.planEviction(*member, 1, planned);
  }
  return group;
}

bool VictimPolicy::permitsOutcome(const TentativeState& state) const {
  if (servesReservation()) return true;
  const Guarantees& guarantees = state.getGuarantees();
  return std::ranges::all_of(groupVictims(state), [&](const PodGroup& group) {
    const Pod& first = *group.front();
    const Queue& queue = cluster_.queues[first.queue];
    if (&queue == &preemptorQueue_ || std::ranges::any_of(group, &Pod::isBorrowing)) return true;
    if (!fitsGuarantee(state, preemptorQueue_.getBranchDepth(queue))) return false;
    if (fitsImpliedShares(state, queue)) return true;

    // Beyond its implied share, the preemptor must not evict pods whose replacements could preempt it in turn.
    const Resources request = sumRequests(group);
    const QueueId branch = queue.path[queue.getBranchDepth(preemptorQueue_)];
    return guarantees.checkNewPod(branch, first.getPartition(), request) != Fit::Inside ||
           !guarantees.fitsImpliedShares(branch, first.getPartition(), request);
  });
}

}  // namespace allot
