#include "core/lifecycle/pod_state_machine.h"

#include <absl/functional/overload.h>

#include <cassert>

#include "core/placement/placer.h"

namespace allot {
namespace {

struct Transition {
  SchedulingState from;
  PodEvent event;
  SchedulingState to;
};

// The watch may report a pod as bound or succeeded in any state. PodTracker then withdraws it first.
// clang-format off
const std::array<Transition, 19> kTransitions{{
    {Unmanaged(),       PodEvent::Enqueue,          Queued()},
    {Queued(),          PodEvent::Assume,           Assumed()},
    {Queued(),          PodEvent::Preempt,          Preempting()},
    {Preempting(),      PodEvent::VictimsGone,      Assumed()},
    {Assumed(),         PodEvent::SendBinding,      Binding()},
    {Binding(), PodEvent::SendBinding,      Binding()},
    {Binding(), PodEvent::ConfirmBinding,   Bound()},
    {Unmanaged(),       PodEvent::ObserveBound,     Bound()},
    {Unmanaged(),       PodEvent::ObserveSucceeded, Succeeded()},
    {Bound(),         PodEvent::ObserveSucceeded, Succeeded()},
    {Unmanaged(),       PodEvent::ReserveResize,    Unmanaged()},
    {Assumed(),         PodEvent::HandOver,         Unmanaged()},
    {Unmanaged(),       PodEvent::Withdraw,         Unmanaged()},
    {Queued(),          PodEvent::Withdraw,         Unmanaged()},
    {Preempting(),      PodEvent::Withdraw,         Unmanaged()},
    {Assumed(),         PodEvent::Withdraw,         Unmanaged()},
    {Binding(), PodEvent::Withdraw,         Unmanaged()},
    {Bound(),         PodEvent::Withdraw,         Unmanaged()},
    {Succeeded(),       PodEvent::Withdraw,         Unmanaged()},
}};
// clang-format on

}  // namespace

const SchedulingState* findNextState(const SchedulingState& state, PodEvent event) {
  for (const Transition& transition : kTransitions) {
    if (transition.event == event && transition.from.index() == state.index()) return &transition.to;
  }
  return nullptr;
}

void PodStateMachine::copyFrom(const PodStateMachine& source, const PointerMap& pointers) {
  for (const auto& [queue, pods] : source.exposed_) exposed_[queue] = pointers.getAll(pods);
  invalidEventCount_ = source.invalidEventCount_;
}

void PodStateMachine::applyEvent(Pod& pod, PodEvent event, const NodeAssignment& assignment) {
  const SchedulingState* next = findNextState(pod.state_, event);
  assert(next != nullptr);
  if (next == nullptr) {
    ++invalidEventCount_;
    return;
  }
  exitState(pod, event);
  if (next->index() != pod.state_.index()) pod.state_ = *next;
  enterState(pod, event, assignment);
}

void PodStateMachine::exitState(Pod& pod, PodEvent event) {
  const auto exitAssigned = [&] {
    if (event == PodEvent::Withdraw) cancelAssignment(pod);
  };
  std::visit(absl::Overload{
                 [&](const Unmanaged&) {
                   setCountsAsDemand(pod, false);
                   if (pod.isAssigned()) releasePodResources(pod);
                 },
                 [&](const Queued&) { dequeuePod(pod); },
                 [&](const Preempting&) { exitAssigned(); },
                 [&](const Assumed&) { exitAssigned(); },
                 [&](const Binding&) { exitAssigned(); },
                 [&](const Bound&) {
                   unschedulable_.onPodEnded(pod.getPartition(), pod.queue);
                   releasePodResources(pod);
                 },
                 [](const Succeeded&) {},
             },
             pod.state_);
}

void PodStateMachine::enterState(Pod& pod, PodEvent event, const NodeAssignment& assignment) {
  switch (event) {
    case PodEvent::Enqueue:
      return enqueuePod(pod);
    case PodEvent::Preempt:
      PodPatchQueue::setNomination(pod, false);
      reserveCapacity(pod, assignment);
      return patches_.enqueue(pod, WritePriority::Lazy);
    case PodEvent::Assume:
      PodPatchQueue::setNomination(pod, pod.pending->placement->isUnlikelyInSample(assignment));
      reserveCapacity(pod, assignment);
      return startAssumption(pod);
    case PodEvent::VictimsGone:
      cancelCapacityReservation(pod);
      reserveCapacity(pod, pod.assignment);
      return startAssumption(pod);
    case PodEvent::SendBinding:
      // The assignment must last for as long as any binding is in flight.
      ++pod.getIf<Binding>()->requestCount;
      pod.annotatedQueue = pod.queue;
      return cluster_.pods.setTimer(pod, kInfiniteFuture);
    case PodEvent::ConfirmBinding:
      return confirmBinding(pod);
    case PodEvent::ObserveBound:
      pod.pending.reset();
      cluster_.assignPod(pod, assignment);
      preemptions_.requestReview();
      unschedulable_.requestSweep();
      return units_.addPod(pod);
    case PodEvent::ObserveSucceeded:
      pod.pending.reset();
      cluster_.pods.setTimer(pod, kInfiniteFuture);
      return units_.addPod(pod);
    case PodEvent::ReserveResize:
      return reserveCapacity(pod, assignment);
    case PodEvent::HandOver:
      // Nothing comes free, so no unit is activated.
      cancelCapacityReservation(pod);
      cluster_.unassignPod(pod);
      return;
    case PodEvent::Withdraw:
      return;
  }
}

// A unit is indexed under its head, which could otherwise be in one FairOrder twice after moving to another unit.
void PodStateMachine::removeFromIndexIfHead(const Pod& pod) {
  if (pod.unit->getHead() == &pod) unschedulable_.remove(*pod.unit);
}

void PodStateMachine::enqueuePod(Pod& pod) {
  SchedulingUnit& unit = *pod.unit;
  PendingPod& pending = *pod.pending;
  pending.placement = &units_.getPlacement(pod);
  pending.placement->queuedPods.insert(&pod);
  pending.localityWait -= unit.localityClock.getElapsed(cluster_.getTime());
  pod.queue = pod.podClass->resolved.queue;
  cluster_.podClasses.countPendingPods(*pod.podClass, 1);

  removeFromIndexIfHead(pod);
  if (unit.gang || unit.getHead() == &pod) unschedulable_.activate(unit);
  // A gang whose members are still arriving has no reason worth publishing yet.
  if (unit.gang && unit.reason && unit.reason->code == ReasonCode::GangIncomplete)
    unit.publishReasonAt = kInfiniteFuture;
  if (!pending.provisional) units_.publishReasonSoon(unit);
}

void PodStateMachine::dequeuePod(Pod& pod) {
  SchedulingUnit& unit = *pod.unit;
  removeFromIndexIfHead(pod);
  if (unit.gang || unit.getHead() == &pod) {
    units_.cancelNodeReservations(unit);
    unit.sawRelease = false;
    unschedulable_.activate(unit);
    if (unit.reason) units_.publishReasonSoon(unit);  // The next pod may be one to expose to an autoscaler.
  }
  pod.pending->localityWait = unit.getLocalityWait(pod, cluster_.getTime());
  pod.pending->placement->queuedPods.erase(&pod);
  cluster_.podClasses.countPendingPods(*pod.podClass, -1);

  if (const std::optional<uint64_t> classSerial = pod.getIf<Queued>()->exposedClassSerial) {
    exposed_[pod.queue].erase(&pod);
    SchedulingUnit* origin = units_.findByClass(*classSerial);
    if (origin != nullptr && origin->reason) units_.publishReasonSoon(*origin);
  }
}

void PodStateMachine::reserveCapacity(Pod& pod, const NodeAssignment& assignment) {
  using Kind = CapacityReservation::Kind;
  const Kind kind = pod.pending->provisional ? Kind::Provisional
                    : pod.is<Preempting>()   ? Kind::Preemption
                                             : Kind::Assumed;
  pod.pending->reservation = &cluster_.capacityReservations.add(
      {.kind = kind, .owner = &pod, .amount = pod.podClass->request, .start = cluster_.getTime()});
  pod.isAssigned() ? cluster_.updatePod(pod) : cluster_.assignPod(pod, assignment);
}

void PodStateMachine::cancelCapacityReservation(Pod& pod) {
  if (pod.pending && std::exchange(pod.pending->reservation, nullptr) != nullptr)
    cluster_.capacityReservations.removeAll(&pod);
}

void PodStateMachine::startAssumption(Pod& pod) {
  const PendingPod& pending = *pod.pending;
  pod.getIf<Assumed>()->serial = cluster_.takeSerial();
  if (pod.unit->gang) pod.unit->gang->lastProgressAt = cluster_.getTime();
  cluster_.pods.setTimer(pod, cluster_.getTime() + kAssumptionTimeout);

  const bool needsRetry = pending.filterRejected || pending.signals.unschedulable;
  // Nominating the node is cheaper than a failed attempt, and free for a pod that needs a write anyway.
  const bool nominates = (PodPatchQueue::hasNomination(pod) || needsRetry) && !isScoredByScheduler(cluster_, pod);
  PodPatchQueue::setRetry(pod, needsRetry);
  PodPatchQueue::setNomination(pod, nominates);
  if (needsRetry || nominates || pending.signals.gated || !pending.signals.nominatedNode.empty())
    patches_.enqueue(pod, WritePriority::Urgent);
}

// Subtracts the pod's requests from its node's and its queue's usage, and activates the units that wait for them.
void PodStateMachine::releasePodResources(Pod& pod) {
  cancelCapacityReservation(pod);
  const Node& node = *cluster_.unassignPod(pod).node;
  unschedulable_.onResourcesFreed(node.partition);
  pod.queue == kNoQueue ? unschedulable_.onCapacityIncreased() : unschedulable_.onQuotaFreed(pod.queue);
  preemptions_.requestReview();
  unschedulable_.requestSweep();
  cluster_.nodes.eraseIfUnused(node);
}

void PodStateMachine::cancelAssignment(Pod& pod) {
  releasePodResources(pod);
  cluster_.pods.setTimer(pod, kInfiniteFuture);
  PodPatchQueue::setNomination(pod, false);
  PodPatchQueue::setRetry(pod, false);
  patches_.enqueue(pod, WritePriority::Urgent);
  awaitWatch(pod);
}

void PodStateMachine::confirmBinding(Pod& pod) {
  if (!pod.unit->gang) units_.removePod(pod);
  cluster_.pods.setTimer(pod, kInfiniteFuture);
  cancelCapacityReservation(pod);
  pod.annotated = pod.queue != kNoQueue;
  pod.started = cluster_.getTime();
  cluster_.updatePod(pod);
  pod.pending.reset();

  if (pod.unit != nullptr) unschedulable_.activate(*pod.unit);
  unschedulable_.requestSweep();
  preemptions_.onVictimsChanged();
}

void PodStateMachine::applyPlan(const PlacementPlan& plan, PodEvent event) {
  for (const auto& [pod, assignment] : plan.assignments) applyEvent(*pod, event, assignment);
  if (std::optional<Gang>& gang = plan.assignments.front().pod->unit->gang) gang->sharedLevel = plan.sharedLevel;
}

PodGroup PodStateMachine::takeDependentPods(const Pod& pod) {
  PodGroup dependents;
  if (pod.is<Preempting>()) {
    Preemption preemption = preemptions_.take(pod);
    evictions_.cancelDeferred(preemption);
    dependents = std::move(preemption.preemptors);
  } else if (pod.isAwaitingPermit() && pod.unit->gang) {
    std::ranges::copy_if(pod.unit->gang->members, std::back_inserter(dependents), &Pod::isAwaitingPermit);
  }
  std::erase(dependents, &pod);
  return dependents;
}

void PodStateMachine::withdraw(Pod& pod) {
  const PodGroup dependents = takeDependentPods(pod);
  applyEvent(pod, PodEvent::Withdraw);
  for (Pod* dependent : dependents) {
    applyEvent(*dependent, PodEvent::Withdraw);
    applyEvent(*dependent, PodEvent::Enqueue);
  }
}

void PodStateMachine::requeue(Pod& pod) {
  withdraw(pod);
  applyEvent(pod, PodEvent::Enqueue);
}

void PodStateMachine::detach(Pod& pod) {
  withdraw(pod);
  units_.removePod(pod);
  cluster_.pods.setTimer(pod, kInfiniteFuture);
}

void PodStateMachine::setCountsAsDemand(Pod& pod, bool countsAsDemand) {
  Unmanaged* unmanaged = pod.getIf<Unmanaged>();
  if (unmanaged == nullptr || std::exchange(unmanaged->countsAsDemand, countsAsDemand) == countsAsDemand) return;
  cluster_.podClasses.countPendingPods(*pod.podClass, countsAsDemand ? 1 : -1);
}

void PodStateMachine::markExposed(Pod& pod, uint64_t classSerial) {
  pod.getIf<Queued>()->exposedClassSerial = classSerial;
  exposed_[pod.queue].insert(&pod);
}

const absl::btree_set<Pod*, BySerial>& PodStateMachine::listExposed(QueueId queue) const {
  static const absl::btree_set<Pod*, BySerial> kNone;
  const auto found = exposed_.find(queue);
  return found == exposed_.end() ? kNone : found->second;
}

void PodStateMachine::awaitWatch(Pod& pod) {
  if (!pod.pending || pod.pending->watched || pod.pending->provisional || pod.isAssigned()) return;
  cluster_.pods.setTimer(pod, std::min(pod.timer, cluster_.getTime() + kAssumptionTimeout));
}

}  // namespace allot
