#include "core/scheduling/preemptor.h"

#include <absl/strings/str_cat.h>

#include "core/api/reservation.h"
#include "core/cluster/request_resolution.h"
#include "core/pending/precedence.h"
#include "core/placement/placer.h"

namespace allot {
namespace {

// Each takes a search for victims.
constexpr int kMaxReplansAtOnce = 4;

// What the preemptors wait for: `victims`, and the other pods that are releasing their nodes.
std::string describeBlocker(const Cluster& cluster, const PodGroup& preemptors, PodGroup victims) {
  const Time now = cluster.getTime();
  for (const Pod* preemptor : preemptors) {
    for (const NodePod& pod : preemptor->assignment.node->pods) {
      if (pod.releasing && !std::ranges::contains(victims, pod.pod)) victims.push_back(pod.pod);
    }
  }
  Time graceEndsAt = kInfinitePast;
  std::erase_if(victims, [&](const Pod* victim) {
    const Disruption& disruption = victim->getDisruption();
    if (disruption.victim && !disruption.evicted) return false;
    const bool endKnown = disruption.deletionDeadline && !victim->slowToTerminate;
    graceEndsAt =
        std::max(graceEndsAt, endKnown ? *disruption.deletionDeadline : now + cluster.getEvictionGrace(*victim));
    return true;
  });

  if (const Time overrideAt = getPdbOverrideTime(cluster, victims); overrideAt > now) {
    return absl::StrCat("; a PodDisruptionBudget protects them until ", formatSecond(ceilToSecond(overrideAt)));
  }
  return graceEndsAt > now ? absl::StrCat("; their grace period ends by ", formatSecond(ceilToSecond(graceEndsAt)))
                           : "";
}

std::string describeCause(const Cluster& cluster, const PreemptionPlan& plan, const Pod& victim) {
  const auto& [preemptor, assignment] = plan.placement.assignments.front();
  const ResolvedRequest& resolved = preemptor->podClass->resolved;
  const Queue& queue = cluster.queues[resolved.queue];
  const std::string partition = describePartitions(cluster, {assignment.node->partition});
  if (victim.queue == queue.id && !victim.isBorrowing()) {
    return absl::StrCat("for a pod of higher priority in queue ", queue.name, ", in ", partition);
  }
  const Queue& branch = cluster.queues[queue.path[queue.getBranchDepth(cluster.queues[victim.queue])]];
  const bool ownGuarantee = branch.id == queue.id || victim.isBorrowing() || resolved.inReservation;
  return absl::StrCat("for a pod of queue ", queue.name, ownGuarantee ? ", which" : ", whose ancestor " + branch.name,
                      " is below its guarantee in ", partition);
}

// Whether the preemptor will fit its node and its limits once the releasing pods are gone.
bool willFit(const TentativeState& state, const Pod& pod) {
  const PodClass& podClass = *pod.podClass;
  const PartitionId partition = pod.getPartition();
  // A label or another node may have changed what this one is to the pod.
  if (!podClass.resolved.getPartitions(pod.assignment.borrowed).contains(partition)) return false;

  // The pod's own request is counted already.
  const Requester requester;
  const FitOptions fit{.requester = &requester,
                       .view = UsageView::WithoutReleasing,
                       .reservations = ReservationScope::AdvanceOnly,
                       .localNodes = &pod.pending->placement->getCandidates(pod.assignment.relaxationStep),
                       .adjustment = &podClass.request,
                       .assignedPod = &pod};
  const QuotaOptions quota{.view = UsageView::WithoutReleasing,
                           .plannedUsage = {{partition, Resources() - podClass.request}}};
  return checkFit(state, podClass, pod.assignment.node->id, fit).fits() &&
         checkQuota(state, podClass, partition, quota).fits();
}

}  // namespace

// A member that joined after its gang's notice shares that notice, or replacing members would renew the delay forever.
void Preemptor::shareGangNotices(const PreemptionPlan& plan) {
  absl::flat_hash_map<const Gang*, Time> notices;
  for (const Pod* victim : plan.victims) {
    const std::optional<Time> preemptionNoticeTime = victim->getDisruption().preemptionNoticeTime;
    if (findGang(*victim) != nullptr && preemptionNoticeTime)
      notices.try_emplace(findGang(*victim), *preemptionNoticeTime);
  }
  for (Pod* victim : plan.victims) {
    if (const auto found = notices.find(findGang(*victim)); found != notices.end()) {
      evictions_.giveNotice(*victim, describeCause(cluster_, plan, *victim), found->second);
    }
  }
}

// A deferred preemption lasts for minutes, so it competes again with a newer pod of higher priority in its queue.
bool Preemptor::requeueOutrankedPreemptors(const Pod& pod) {
  PodGroup outranked;
  for (const Preemption& preemption : preemptions_.list()) {
    Pod* preemptor = preemption.preemptors.front();
    if (!preemption.deferredVictims.empty() && preemption.serial < pod.serial &&
        preemptor->queue == pod.podClass->resolved.queue &&
        preemptor->podClass->spec->priority < pod.podClass->spec->priority) {
      outranked.push_back(preemptor);
    }
  }
  for (Pod* preemptor : outranked) stateMachine_.requeue(*preemptor);
  return !outranked.empty();
}

void Preemptor::execute(PreemptionPlan plan, Time replanAt) {
  std::erase_if(plan.victims, [&](Pod* victim) {
    if (victim->is<Bound>()) return false;
    stateMachine_.requeue(*victim);
    return true;
  });
  shareGangNotices(plan);

  // Evicting the unprotected victims early would only leave their resources idle.
  const bool deferred = getPdbOverrideTime(cluster_, plan.victims) > cluster_.getTime();
  Preemption preemption{
      .victimsVersion = preemptions_.getVictimsVersion(), .replanAt = replanAt, .serial = cluster_.getLastSerial()};
  for (Pod* victim : plan.victims) {
    const std::string cause = describeCause(cluster_, plan, *victim);
    if (deferred) {
      evictions_.defer(*victim, cause);
      preemption.deferredVictims.emplace_back(victim->getUid());
    } else {
      evictions_.evict(*victim, "Evicted " + cause);
    }
  }
  if (deferred) preemptions_.scheduleReplanning(std::min(replanAt, getPdbOverrideTime(cluster_, plan.victims)));

  stateMachine_.applyPlan(plan.placement, PodEvent::Preempt);
  for (const auto& [pod, assignment] : plan.placement.assignments) preemption.preemptors.push_back(pod);
  const auto blocker =
      std::make_shared<const std::string>(describeBlocker(cluster_, preemption.preemptors, std::move(plan.victims)));
  for (Pod* pod : preemption.preemptors) pod->getIf<Preempting>()->blocker = blocker;
  preemptions_.add(std::move(preemption));
  preemptions_.requestReview();
}

std::expected<void, PreemptionBlockers> Preemptor::preempt(const PodGroup& group) {
  if (requeueOutrankedPreemptors(*group.front())) {
    unschedulable_.activate(*group.front()->unit);
    return {};
  }

  PreemptionBlockers blockers;
  const auto tryPlan = [&](PreemptionOptions options) {
    options.evicts = mayEvictFor(group);
    return planPreemption(cluster_, unschedulable_, preemptions_, group, options, blockers);
  };
  std::optional<PreemptionPlan> plan = tryPlan({.byGuarantee = true});
  const bool mayOverridePdbs = blockers.disruptionBudget;
  if (!plan && mayPreemptByPriority(cluster_, *group.front()->podClass)) plan = tryPlan({});
  if (!plan && mayOverridePdbs) plan = tryPlan({.byGuarantee = true, .overridesPdbs = true});
  if (!plan) return std::unexpected(blockers);
  execute(std::move(*plan), blockers.retryAt);
  return {};
}

// Another node may come free before a slow victim ends.
bool Preemptor::moveToFreeNode(Pod& pod) {
  const TentativeState state(cluster_);
  UnitRequester requester(*pod.unit);
  NodeAssignment assignment = pod.assignment;
  assignment.node = pod.pending->placement->chooseNode(state, pod.getPartition(), assignment.relaxationStep,
                                                       requester.makeSearch(pod, nullptr, state.getTime()));
  if (assignment.node == nullptr ||
      !checkQuota(state, *pod.podClass, pod.getPartition(), {UsageView::WithoutPreemptors}).fits())
    return false;
  unschedulable_.onResourcesFreed(pod.getPartition());
  cluster_.reassignPod(pod, assignment);
  return true;
}

bool Preemptor::canStart(const PodGroup& preemptors) {
  TentativeState state(cluster_);
  const auto areVictimsGone = [&](const Pod* pod) {
    const FitOptions options{
        .view = UsageView::WithoutPreemptors, .reservations = ReservationScope::None, .assignedPod = pod};
    return checkFit(state, *pod->podClass, pod->assignment.node->id, options).fits();
  };
  SchedulingUnit& unit = *preemptors.front()->unit;
  if (!std::ranges::all_of(preemptors, areVictimsGone) && (unit.gang || !moveToFreeNode(*preemptors.front())))
    return false;

  UnitRequester requester(unit);
  for (Pod* pod : preemptors) {
    state.removePod(*pod);
    if (!confirmAssignment(state, *pod->pending->placement, pod->assignment,
                           requester.makeSearch(*pod, nullptr, state.getTime())))
      return false;
    state.addPod(*pod, pod->assignment);
  }
  return true;
}

void Preemptor::reviewPreemptions() {
  Pod* infeasible = nullptr;
  preemptions_.eraseIf([&](const Preemption& preemption) {
    const PodGroup& preemptors = preemption.preemptors;
    if (canStart(preemptors)) {
      evictions_.cancelDeferred(preemption);
      for (Pod* pod : preemptors) stateMachine_.applyEvent(*pod, PodEvent::VictimsGone);
      return true;
    }
    const TentativeState state(cluster_);
    if (!std::ranges::all_of(preemptors, [&](const Pod* pod) { return willFit(state, *pod); }))
      infeasible = preemptors.front();
    return false;
  });
  // Only the newest is requeued, since that may be all that another on the same node needs.
  if (infeasible != nullptr) stateMachine_.requeue(*infeasible);
}

void Preemptor::replanDeferred() {
  const Time now = cluster_.getTime();
  preemptions_.cancelReplanning();
  std::vector<PodGroup> due;
  for (const Preemption& preemption : preemptions_.list()) {
    if (preemption.deferredVictims.empty()) continue;
    Time dueAt =
        std::min(preemption.replanAt, getPdbOverrideTime(cluster_, preemptions_.listDeferredVictims(preemption)));
    const bool outdated = preemption.victimsVersion != preemptions_.getVictimsVersion();
    if ((dueAt <= now || outdated) && std::ssize(due) < kMaxReplansAtOnce) {
      due.push_back(preemption.preemptors);
      continue;
    }
    if (outdated) dueAt = std::min(dueAt, now + Preemptions::kReplanInterval);
    preemptions_.scheduleReplanning(std::max(dueAt, now));
  }
  for (const PodGroup& group : due) {
    stateMachine_.requeue(*group.front());
    // At once, or another pod would take what is already free. After a failure the group waits like any other.
    if (findPreemptionPartition(TentativeState(cluster_), group)) std::ignore = preempt(group);
  }
}

}  // namespace allot
