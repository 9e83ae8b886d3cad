#pragma once

#include "core/lifecycle/assumptions.h"

namespace allot {

enum class PodSource { Watch, Filter, Admission };

// The UID of the provisional pod that stands for a resize of the pod `uid`.
std::string makeResizeUid(std::string_view uid);
// Why a pod is gated if the webhook is asked about it before Allot has seen its namespace's queue label.
Reason getLabelUnseenReason();

// Turns what the API server says of pods into events of their state machines.
class PodTracker {
 public:
  PodTracker(Cluster& cluster, UnschedulableIndex& unschedulable, SchedulingUnits& units, Preemptions& preemptions,
             PodPatchQueue& patches, Evictions& evictions, PodStateMachine& stateMachine, Assumptions& assumptions)
      : cluster_(cluster),
        unschedulable_(unschedulable),
        units_(units),
        preemptions_(preemptions),
        patches_(patches),
        evictions_(evictions),
        stateMachine_(stateMachine),
        assumptions_(assumptions) {}

  // The pods must have been copied.
  void copyFrom(const PodTracker& source, const PointerMap& pointers);

  // Until this is called, annotations are taken for the record of an earlier process. After it, a user's edit of one
  // must not move a deadline.
  void finishRecovery() { recovering_ = false; }

  // Returns null for a pod that no longer counts. An update that is older than what is known changes nothing.
  Pod* setPod(PodInfo info, PodSource source);
  void removePod(Pod& pod);
  void beginListing() { ++listing_; }
  // Removes the pods that the list did not have, and would have had at its resourceVersion `version`.
  void endListing(uint64_t version);

  // Lets the next pod that resembles the provisional `pod` take over its assignment.
  void expectAdmittedPod(Pod& pod) { admitted_[pod.podClass->spec->namespaceName].push_back(&pod); }
  [[nodiscard]] bool hasAdmittedPods() const { return !admitted_.empty(); }

  // Enqueues or withdraws a pending pod, as it is Allot's to schedule or not.
  void reconcilePending(Pod& pod);
  // After a change to the ResolvedRequest of the pod's class.
  void onRequestChanged(Pod& pod);
  // After a change to the node, whose partition was `formerPartition`.
  void onNodeChanged(const Node& node, PartitionId formerPartition);
  void onTimer(Pod& pod);

 private:
  void removeResize(const Pod& pod);
  void setClass(Pod& pod, PodClass& podClass);
  [[nodiscard]] Pod* findProvisionalPod(const Pod& pod) const;
  void takeOverAdmission(Pod& pod);
  void updateSignals(Pod& pod, PodInfo& info, PodSource source);
  void updatePending(Pod& pod, PodClass& podClass, PodInfo& info, PodSource source);
  void updateBound(Pod& pod, PodClass& podClass, const PodInfo& info);
  void updateSucceeded(Pod& pod, PodClass& podClass, const PodInfo& info);
  [[nodiscard]] QueueId getChargedQueue(const Pod& pod) const;
  void recordChargedQueue(const Pod& pod);

  Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  SchedulingUnits& units_;
  Preemptions& preemptions_;
  PodPatchQueue& patches_;
  Evictions& evictions_;
  PodStateMachine& stateMachine_;
  Assumptions& assumptions_;
  bool recovering_ = true;
  uint64_t listing_ = 1;
  absl::flat_hash_map<std::string, std::deque<Pod*>> admitted_;  // provisional pods, by namespace
};

}  // namespace allot
