#pragma once

#include <memory>
#include <optional>

#include "core/pending/fair_order.h"
#include "core/placement/class_placement.h"

namespace allot {

// Measures the time during which nothing but locality keeps a unit pending.
class LocalityClock {
 public:
  [[nodiscard]] Duration getElapsed(Time now) const { return isRunning() ? total_ + (now - since_) : total_; }
  [[nodiscard]] bool isRunning() const { return since_ != kInfiniteFuture; }

  void setRunning(bool running, Time now) {
    total_ = getElapsed(now);
    since_ = running ? now : kInfiniteFuture;
  }

 private:
  Duration total_;
  Time since_ = kInfiniteFuture;
};

struct Gang {
  absl::btree_set<Pod*, OlderFirst> members;
  Level sharedLevel = Level::Any;  // the topology level that its assumed members share
  bool wasComplete = false;
  bool needsReplacement = false;        // some members run, but fewer than its size
  Time bindDeadline = kInfiniteFuture;  // set while only part of it is bound
  Time reviewAt = kInfiniteFuture;
  Time lastProgressAt;  // when a member last got further with kube-scheduler
};

// What is scheduled as one: a gang, or the pods of one class, which start one by one.
struct SchedulingUnit {
  std::string key;
  uint64_t serial = 0;
  Time timer = kInfiniteFuture;
  bool perClass = false;  // else a gang, or one pod whose assumption has expired
  std::list<ClassPlacement> placements;
  std::optional<Gang> gang;

  std::optional<Reason> reason;
  std::string preemptionBlocker;  // why its last search for victims failed, if that expires
  LocalityClock localityClock;
  bool sawRelease = false;  // a pod has ended that used what it waits for, and that was too little
  bool backingOff = false;  // kube-scheduler did not place it while it was assumed

  Time backoffEndsAt = kInfiniteFuture;  // when to forget what kube-scheduler rejected
  Time relaxAt = kInfiniteFuture;        // when the next step of its relaxation policy opens
  Time publishReasonAt = kInfiniteFuture;
  Time preemptAt = kInfiniteFuture;
  Time noPreemptionBefore = kInfinitePast;
  Time noBackfillReservationBefore = kInfinitePast;

  // The oldest Queued pod, if any.
  [[nodiscard]] Pod* getHead() const {
    Pod* head = nullptr;
    for (const ClassPlacement& placement : placements) {
      if (placement.queuedPods.empty()) continue;
      if (head == nullptr || OlderFirst()(*placement.queuedPods.begin(), head)) head = *placement.queuedPods.begin();
    }
    return head;
  }

  [[nodiscard]] bool needsReplacement() const { return gang && gang->needsReplacement; }

  [[nodiscard]] Duration getLocalityWait(const Pod& pod, Time now) const {
    return pod.pending->localityWait + (pod.is<Queued>() ? localityClock.getElapsed(now) : Duration());
  }
};

inline QueueSortKey getSortKey(const Pod& pod) {
  const PodClass& podClass = *pod.podClass;
  return {podClass.resolved.queue,
          podClass.spec->namespaceName,
          podClass.spec->priority,
          pod.created,
          pod.serial,
          pod.unit,
          pod.unit->needsReplacement()};
}

// The unit must have a Queued pod.
inline QueueSortKey getSortKey(const SchedulingUnit& unit) { return getSortKey(*unit.getHead()); }

inline const Gang* findGang(const Pod& pod) {
  return pod.unit != nullptr && pod.unit->gang ? &*pod.unit->gang : nullptr;
}

struct PodAssignment {
  Pod* pod = nullptr;
  NodeAssignment assignment;
};

// Where the pods of one PodGroup go.
struct PlacementPlan {
  std::vector<PodAssignment> assignments;
  Level sharedLevel = Level::Any;
};

}  // namespace allot
