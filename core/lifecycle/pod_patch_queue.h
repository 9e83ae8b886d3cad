#pragma once

#include <deque>

#include "core/api/decisions.h"
#include "core/pending/scheduling_unit.h"

namespace allot {

PodRef getPodRef(const Pod& pod);
// Why a Queued or Preempting pod has not started.
Reason getWaitingReason(const Cluster& cluster, const Pod& pod);

enum class WritePriority : uint8_t {
  Urgent,  // a pod's start or eviction depends on it
  Lazy,    // it only updates what users read
};

// The writes to pods. One to a pending pod is computed when it is taken, from the difference between what the pod
// should show and what it does, so a write that later events made obsolete is never sent.
class PodPatchQueue {
 public:
  explicit PodPatchQueue(Cluster& cluster) : cluster_(cluster) {}

  void copyFrom(const PodPatchQueue& source);

  void enqueue(Pod& pod, WritePriority priority);
  // Enqueues those of the unit's pods that do not show its reason.
  void publishReason(const SchedulingUnit& unit);
  void enqueue(BoundPodWrite write);
  void clear();

  [[nodiscard]] bool hasWrites(WritePriority priority) const;
  std::optional<PodWrite> takeWrite(WritePriority priority);
  // `version` is the pod's resourceVersion after the write, or nothing if that failed.
  void finishWrite(const PodWrite& write, std::optional<uint64_t> version);
  std::optional<BoundPodWrite> takeBoundWrite(WritePriority priority);

  // What the pod's next urgent write should do. These do not enqueue it.
  static void setNomination(Pod& pod, bool nominates) { pod.pending->patch.nominates_ = nominates; }
  static void setRetry(Pod& pod, bool needsRetry) { pod.pending->patch.needsRetry_ = needsRetry; }
  [[nodiscard]] static bool hasNomination(const Pod& pod) { return pod.pending->patch.nominates_; }
  [[nodiscard]] static bool needsRetry(const Pod& pod) { return pod.pending->patch.needsRetry_; }

  // For a pod whose reason an earlier process has published.
  static void markEventSent(Pod& pod) { pod.pending->patch.eventSent_ = true; }
  static void onClassChanged(Pod& pod) { pod.pending->patch.deadlineSent_ = false; }
  [[nodiscard]] static bool isAwaitingWrite(const Pod& pod) {
    return pod.pending->patch.inFlight_ || pod.pending->patch.queuedUrgent_;
  }
  // Whether the pod shows a waiting reason, or a write in flight may give it one.
  [[nodiscard]] static bool mayShowReason(const Pod& pod);

 private:
  struct Queues {
    std::deque<std::string> pendingUids;
    std::deque<BoundPodWrite> boundWrites;
  };

  [[nodiscard]] auto& getQueues(this auto& self, WritePriority priority) {
    return self.queues_[std::to_underlying(priority)];
  }
  [[nodiscard]] std::optional<PodWrite> makeUrgentWrite(const Pod& pod);
  [[nodiscard]] std::optional<PodWrite> makeLazyWrite(const Pod& pod) const;

  Cluster& cluster_;
  std::array<Queues, 2> queues_;
};

}  // namespace allot
