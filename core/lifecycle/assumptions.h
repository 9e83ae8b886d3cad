#pragma once

#include "core/lifecycle/pod_state_machine.h"
#include "core/pending/precedence.h"

namespace allot {

// How often an assumption that has outlasted its timeout is checked.
inline constexpr Duration kAssumptionRecheckInterval = absl::Milliseconds(500);

// The search for another node for an Assumed pod, which stays in its gang's topology domain.
class ReassignmentSearch {
 public:
  ReassignmentSearch(const Cluster& cluster, const Pod& pod);
  ReassignmentSearch(const ReassignmentSearch&) = delete;
  ReassignmentSearch& operator=(const ReassignmentSearch&) = delete;

  [[nodiscard]] const NodeSearch& get() const { return search_; }
  [[nodiscard]] NodeSet restrictToDomain(const NodeSet& nodes) const { return domain_ ? nodes & *domain_ : nodes; }

 private:
  UnitRequester requester_;
  std::optional<NodeSet> domain_;
  NodeSearch search_;
};

// What happens to a pod while it is Assumed: its way through filter, moves between nodes, and expiry.
class Assumptions {
 public:
  Assumptions(Cluster& cluster, UnschedulableIndex& unschedulable, SchedulingUnits& units, Preemptions& preemptions,
              PodPatchQueue& patches, PodStateMachine& stateMachine)
      : cluster_(cluster),
        unschedulable_(unschedulable),
        units_(units),
        preemptions_(preemptions),
        patches_(patches),
        stateMachine_(stateMachine) {}

  void copyFrom(const Assumptions& source);

  // kube-scheduler has called filter for the pod.
  void onFilterCalled(const Pod& pod);
  // kube-scheduler accepts the pod. Returns whether it may bind, for which enough of its gang must be that far.
  bool passFilter(Pod& pod);
  // The nodes that pass for one member of a gang pass for the others of its class, which saves them a failed attempt.
  void passEquivalentMembers(const Pod& pod, const NodeSet& feasibleNodes);

  void movePod(Pod& pod, const NodeAssignment& assignment);
  // Moves the pod to the node that kube-scheduler chose among those that filter returned, if it still fits there.
  bool followScheduler(Pod& pod, const Node& node);

  // For a pod whose timer ran out. Returns false if kube-scheduler is no longer expected to place it.
  bool extend(Pod& pod);
  // Requeues the pod, which then backs off until kube-scheduler asks about it again or some time has passed.
  void expire(Pod& pod);
  // kube-scheduler has found `feasibleNodes` (unset if it stopped looking early) for a Queued pod that once expired.
  void resumeAfterExpiry(Pod& pod, std::optional<NodeSet> feasibleNodes);
  static void endBackoff(SchedulingUnit& unit);

 private:
  [[nodiscard]] bool isStillExpected(const Pod& pod) const;

  Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  SchedulingUnits& units_;
  Preemptions& preemptions_;
  PodPatchQueue& patches_;
  PodStateMachine& stateMachine_;
  // The latest assumption that kube-scheduler has got to, and when.
  uint64_t lastFilteredSerial_ = 0;
  Time lastFilteredAt_ = kInfinitePast;
};

}  // namespace allot
