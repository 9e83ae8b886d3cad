#pragma once

#include "core/lifecycle/evictions.h"
#include "core/pending/scheduling_units.h"

namespace allot {

// How long a pod stays Assumed without a sign from kube-scheduler.
inline constexpr Duration kAssumptionTimeout = absl::Seconds(4);

enum class PodEvent {
  Enqueue,
  Preempt,  // takes a NodeAssignment
  Assume,   // takes a NodeAssignment
  VictimsGone,
  SendBinding,
  ConfirmBinding,
  ObserveBound,  // takes a NodeAssignment
  ObserveSucceeded,
  ReserveResize,  // for the provisional pod that stands for a resize; takes a NodeAssignment
  HandOver,       // a provisional pod leaves its node to the pod that it stood for
  Withdraw,       // an expiry, a rejection, an edit or a deletion
};

// The transition table. Null if `event` is invalid in `state`.
const SchedulingState* findNextState(const SchedulingState& state, PodEvent event);

// The only writer of a pod's state. Each transition also updates usage, the pending queue, timers and queued writes.
class PodStateMachine {
 public:
  PodStateMachine(Cluster& cluster, UnschedulableIndex& unschedulable, SchedulingUnits& units, Preemptions& preemptions,
                  PodPatchQueue& patches, Evictions& evictions)
      : cluster_(cluster),
        unschedulable_(unschedulable),
        units_(units),
        preemptions_(preemptions),
        patches_(patches),
        evictions_(evictions) {}

  // The pods must have been copied.
  void copyFrom(const PodStateMachine& source, const PointerMap& pointers);

  // An invalid event is a bug in the caller. It aborts a debug build; otherwise it is counted and changes nothing.
  void applyEvent(Pod& pod, PodEvent event, const NodeAssignment& assignment = {});
  [[nodiscard]] uint64_t getInvalidEventCount() const { return invalidEventCount_; }

  // Applies Assume or Preempt to each pod of the plan.
  void applyPlan(const PlacementPlan& plan, PodEvent event);
  // Applies Withdraw, and requeues the pods that cannot start without this one: the other preemptors of its preemption,
  // or the other members of a gang that is not yet permitted.
  void withdraw(Pod& pod);
  void requeue(Pod& pod);
  // Withdraws the pod, and takes it out of its scheduling unit.
  void detach(Pod& pod);

  // Has no effect unless the pod is Unmanaged.
  void setCountsAsDemand(Pod& pod, bool countsAsDemand);
  // For a Queued pod. `classSerial` is of the class that it had when it was chosen.
  void markExposed(Pod& pod, uint64_t classSerial);
  [[nodiscard]] const absl::btree_set<Pod*, BySerial>& listExposed(QueueId queue) const;
  // Filter can be called for a deleted pod. Sets the timer that drops an unassigned one unless the watch reports it.
  void awaitWatch(Pod& pod);

 private:
  void exitState(Pod& pod, PodEvent event);
  void enterState(Pod& pod, PodEvent event, const NodeAssignment& assignment);
  void enqueuePod(Pod& pod);
  void dequeuePod(Pod& pod);
  void removeFromIndexIfHead(const Pod& pod);
  void reserveCapacity(Pod& pod, const NodeAssignment& assignment);
  void cancelCapacityReservation(Pod& pod);
  void startAssumption(Pod& pod);
  void releasePodResources(Pod& pod);
  void cancelAssignment(Pod& pod);
  void confirmBinding(Pod& pod);
  PodGroup takeDependentPods(const Pod& pod);

  Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  SchedulingUnits& units_;
  Preemptions& preemptions_;
  PodPatchQueue& patches_;
  Evictions& evictions_;
  absl::flat_hash_map<QueueId, absl::btree_set<Pod*, BySerial>> exposed_;
  uint64_t invalidEventCount_ = 0;
};

}  // namespace allot
