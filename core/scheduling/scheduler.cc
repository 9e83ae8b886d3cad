#include "core/scheduling/scheduler.h"

#include <absl/strings/str_cat.h>

#include "core/api/reservation.h"
#include "core/lifecycle/assumptions.h"
#include "core/scheduling/autoscaling.h"
#include "core/scheduling/backfill.h"
#include "core/scheduling/planner.h"

namespace allot {
namespace {

// A search for victims scans a whole partition. These keep searches from delaying filter calls.
constexpr int kMaxSearchesPerCycle = 4;
constexpr Duration kFailedSearchBackoff = absl::Milliseconds(500);

// The order in which kinds of demand are served. Guarantees are met in every partition before any queue gets more than
// its own, or that pod would be preempted as soon as it started.
enum class Tier { PartlyBoundGang, BelowGuarantee, AboveGuarantee, BorrowsWithAccess, BorrowsWithoutAccess };

// Units compete in the partition that they would take. Partitions with fewer labels go first, since the units that lose
// there may still compete for a more special one.
struct Round {
  Tier tier{};
  size_t labelCount = 0;
  PartitionId partition{};

  auto operator<=>(const Round&) const = default;
};

Round getRound(const Cluster& cluster, const SchedulingUnit& unit, PartitionId partition, bool borrows) {
  const PodClass& podClass = *unit.getHead()->podClass;
  const QueueId queue = podClass.resolved.queue;
  Tier tier = Tier::AboveGuarantee;
  if (borrows) {
    tier = cluster.queues[queue].access.contains(partition) ? Tier::BorrowsWithAccess : Tier::BorrowsWithoutAccess;
  } else if (cluster.guarantees.checkNewPodOnPath(queue, partition, podClass.request).depth ||
             !cluster.guarantees.getFairShareRank(queue, partition, false).satisfied) {
    tier = Tier::BelowGuarantee;
  }
  if (unit.gang && unit.gang->bindDeadline != kInfiniteFuture) tier = Tier::PartlyBoundGang;
  return {tier, cluster.partitions[partition].labels.size(), partition};
}

Reason appendPreemptionBlocker(Reason reason, const SchedulingUnit& unit, const PodGroup& group) {
  if (reason.code == ReasonCode::Locality || reason.code == ReasonCode::BehindInLine) return reason;
  reason.detail +=
      mayEvictFor(group) ? unit.preemptionBlocker : "; it evicts nothing, because of preemptionPolicy: Never";
  return reason;
}

// When the next step of a relaxation policy of the unit opens.
Time getNextRelaxationTime(const SchedulingUnit& unit, Time now) {
  Time next = kInfiniteFuture;
  for (const ClassPlacement& placement : unit.placements) {
    const auto& pods = placement.queuedPods;
    if (pods.empty()) continue;
    // A gang waits for its youngest member as well as its oldest.
    for (const Pod* pod : {*pods.begin(), unit.gang ? *pods.rbegin() : *pods.begin()}) {
      const Duration waited = unit.getLocalityWait(*pod, now);
      for (const RelaxationPolicy* policy :
           {&pod->podClass->options->relaxation, &pod->podClass->options->gangRelaxation}) {
        const size_t openCount = countOpenSteps(*policy, waited);
        if (openCount < policy->size()) next = std::min(next, now + ((*policy)[openCount].opensAfter - waited));
      }
    }
  }
  return next;
}

}  // namespace

// The state of one runCycle().
class Scheduler::Cycle {
 public:
  explicit Cycle(Scheduler& scheduler)
      : scheduler_(scheduler),
        cluster_(scheduler.cluster_),
        unschedulable_(scheduler.unschedulable_),
        units_(scheduler.units_) {}

  void run() {
    for (;;) {
      if (scheduler_.preemptions_.takeReviewRequest()) {
        scheduler_.preemptor_.reviewPreemptions();
      } else if (SchedulingUnit* unit = unschedulable_.popActive()) {
        if (competing_.contains(unit)) continue;
        const bool alone = rounds_.empty() && !unschedulable_.hasActive();
        evaluate(*unit, [&](const Round&) { return alone; });
      } else if (!rounds_.empty()) {
        const Round current = rounds_.begin()->first;
        evaluate(popWinner(), [&](const Round& round) { return round == current; });
      } else {
        return;
      }
    }
  }

 private:
  SchedulingUnit& popWinner() {
    auto& [round, order] = *rounds_.begin();
    const QueueSortKey winner =
        order.getFirst({cluster_.queues, cluster_.guarantees, round.partition, round.tier > Tier::AboveGuarantee});
    order.erase(winner, cluster_.queues);
    if (order.empty()) rounds_.erase(rounds_.begin());
    competing_.erase(winner.unit);
    return *winner.unit;
  }

  void addToRound(const SchedulingUnit& unit, const Round& round) {
    rounds_[round].insert(getSortKey(unit), cluster_.queues);
    competing_.insert(&unit);
  }

  // Acts for the unit if it has won the round that it now belongs to; else adds it to that round.
  void evaluate(SchedulingUnit& unit, absl::FunctionRef<bool(const Round&)> hasWon) {
    if (unit.gang) scheduler_.gangReconciler_.reconcile(unit);
    if (unit.getHead() == nullptr) return markIdle(unit);
    std::expected<PlacementPlan, Unschedulable> plan = planPlacement(cluster_, unschedulable_, unit);
    if (!plan) return handleUnschedulable(unit, std::move(plan.error()), hasWon);

    const NodeAssignment& assignment = plan->assignments.front().assignment;
    const Round round = getRound(cluster_, unit, assignment.node->partition, assignment.borrowed);
    unschedulable_.remove(unit);
    if (!hasWon(round)) return addToRound(unit, round);
    if (round.tier <= Tier::BelowGuarantee || !unsearchedPartitions_.contains(round.partition))
      return assume(unit, *plan);
    // A preemptor may need these resources, and has its search in the next cycle.
    unit.preemptAt = cluster_.getTime();
    units_.updateTimer(unit);
  }

  void assume(SchedulingUnit& unit, const PlacementPlan& plan) {
    PartitionSet seen;
    for (const auto& [pod, assignment] : plan.assignments) {
      const PartitionId partition = assignment.node->partition;
      if (seen.contains(partition)) continue;
      seen.insert(partition);
      if (reserveForOvertakenUnit(cluster_, unschedulable_, units_, getSortKey(unit), partition, assignment.borrowed))
        return unschedulable_.activate(unit);
    }
    scheduler_.stateMachine_.applyPlan(plan, PodEvent::Assume);
  }

  void handleUnschedulable(SchedulingUnit& unit, Unschedulable result, absl::FunctionRef<bool(const Round&)> hasWon) {
    const Time now = cluster_.getTime();
    const PodGroup group = result.group;
    const Reason reason = result.reason;
    const bool fitsElsewhere = result.onlyLocality;
    const std::optional<PartitionId> partition = findPreemptionPartition(TentativeState(cluster_), group);
    // What it may preempt is as good as available, and its victims may all be on a wider level.
    result.onlyLocality |= partition && !result.conditions.starvedPartitions.empty();
    if (!partition) unit.preemptionBlocker.clear();
    result.reason = appendPreemptionBlocker(reason, unit, group);
    markUnschedulable(unit, std::move(result));

    // Nobody is evicted for a preference that is about to relax.
    if (!partition || (fitsElsewhere && unit.relaxAt != kInfiniteFuture)) return;
    if (now < unit.noPreemptionBefore || remainingSearchCount_ == 0) {
      unit.preemptAt = std::max(now, unit.noPreemptionBefore);
      if (unit.noPreemptionBefore == kInfinitePast)
        unsearchedPartitions_ |= group.front()->podClass->resolved.partitions;
    } else if (const Round round = getRound(cluster_, unit, *partition, false); !hasWon(round)) {
      addToRound(unit, round);
    } else if (!tryPreemption(unit, group)) {
      setReason(unit, appendPreemptionBlocker(reason, unit, group));
    }
    units_.updateTimer(unit);
  }

  // Returns whether the group is now Preempting, or competes again.
  bool tryPreemption(SchedulingUnit& unit, const PodGroup& group) {
    --remainingSearchCount_;
    unit.preemptionBlocker.clear();
    const auto preempted = scheduler_.preemptor_.preempt(group);
    if (preempted) return true;
    unit.noPreemptionBefore = cluster_.getTime() + kFailedSearchBackoff;
    unit.preemptAt = preempted.error().retryAt;
    if (const Time endsAt = preempted.error().minRuntimeEndsAt; endsAt != kInfiniteFuture) {
      unit.preemptionBlocker = absl::StrCat("; minRuntime protects the pods that it could preempt, the first until ",
                                            formatSecond(ceilToSecond(endsAt)));
    }
    return false;
  }

  void setReason(SchedulingUnit& unit, Reason reason) {
    if (unit.reason == reason) return;
    unit.reason = std::move(reason);
    if (!unit.getHead()->pending->provisional) units_.publishReasonSoon(unit);
  }

  void markUnschedulable(SchedulingUnit& unit, Unschedulable result) {
    if (result.conditions.starvedPartitions.empty()) units_.cancelNodeReservations(unit);
    unschedulable_.add(std::move(result.conditions), std::move(result.starvedLimits));
    setReason(unit, std::move(result.reason));

    // Its pods store the clock, so that a restart does not reset it.
    if (unit.localityClock.isRunning() != result.onlyLocality && !unit.getHead()->pending->provisional)
      units_.publishReasonSoon(unit);
    unit.localityClock.setRunning(result.onlyLocality, cluster_.getTime());
    unit.relaxAt = result.onlyLocality ? getNextRelaxationTime(unit, cluster_.getTime()) : kInfiniteFuture;
    unit.preemptAt = kInfiniteFuture;
    units_.updateTimer(unit);
  }

  void markIdle(SchedulingUnit& unit) {
    unschedulable_.remove(unit);
    unit.reason.reset();
    unit.preemptionBlocker.clear();
    unit.localityClock.setRunning(false, cluster_.getTime());
    unit.relaxAt = unit.preemptAt = unit.publishReasonAt = kInfiniteFuture;
    units_.updateTimer(unit);
  }

  Scheduler& scheduler_;
  const Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  SchedulingUnits& units_;
  std::map<Round, FairOrder> rounds_;
  absl::flat_hash_set<const SchedulingUnit*> competing_;
  int remainingSearchCount_ = kMaxSearchesPerCycle;
  PartitionSet unsearchedPartitions_;  // where a preemptor has yet to have its first search
};

void Scheduler::runCycle() { Cycle(*this).run(); }

void Scheduler::runTimers() {
  const Time now = cluster_.getTime();
  while (SchedulingUnit* unit = units_.popDueTimer(now)) {
    if (unit->backoffEndsAt <= now) Assumptions::endBackoff(*unit);
    if (unit->publishReasonAt <= now) {
      unit->publishReasonAt = kInfiniteFuture;
      if (unit->reason && unit->getHead() != nullptr) {
        patches_.publishReason(*unit);
        exposeToAutoscalers(cluster_, stateMachine_, patches_, *unit);
      }
    }
    unit->relaxAt = unit->preemptAt = kInfiniteFuture;
    unschedulable_.activate(*unit);
  }
  if (preemptions_.getReplanTime() <= now) preemptor_.replanDeferred();
}

}  // namespace allot
