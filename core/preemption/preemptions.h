#pragma once

#include <list>

#include "core/cluster/cluster.h"

namespace allot {

// Pods that are assigned to nodes which their victims have yet to leave.
struct Preemption {
  PodGroup preemptors;
  // The UIDs of victims that are not evicted yet, because a disruption budget protects at least one of them.
  std::vector<std::string> deferredVictims;
  // With those, a better plan may exist once Preemptions::getVictimsVersion() differs, or from `replanAt`.
  uint64_t victimsVersion = 0;
  Time replanAt = kInfiniteFuture;
  uint64_t serial = 0;  // pods with a higher one arrived after it was planned
};

// The preemptions in progress, and when they are due for review.
class Preemptions {
 public:
  // Each replanning takes a search for victims.
  static constexpr Duration kReplanInterval = absl::Seconds(1);

  explicit Preemptions(const Cluster& cluster) : cluster_(cluster) {}

  // The pods must have been copied.
  void copyFrom(const Preemptions& source, const PointerMap& pointers);

  const Preemption& add(Preemption preemption) { return preemptions_.emplace_back(std::move(preemption)); }
  // Removes the preemption of which `pod` is a preemptor.
  Preemption take(const Pod& pod);
  void eraseIf(absl::FunctionRef<bool(const Preemption&)> predicate) { preemptions_.remove_if(predicate); }
  // The oldest first.
  [[nodiscard]] const std::list<Preemption>& list() const { return preemptions_; }
  [[nodiscard]] PodGroup listDeferredVictims(const Preemption& preemption) const;

  // After an event that may complete a preemption, or make that impossible.
  void requestReview() { reviewRequested_ = true; }
  bool takeReviewRequest() { return std::exchange(reviewRequested_, false); }

  // After an event that may let other pods be evicted, or the same ones sooner.
  void onVictimsChanged();
  [[nodiscard]] uint64_t getVictimsVersion() const { return victimsVersion_; }
  void scheduleReplanning(Time time) { replanAt_ = std::min(replanAt_, time); }
  void cancelReplanning() { replanAt_ = kInfiniteFuture; }
  // kInfiniteFuture if no preemption has deferred victims.
  [[nodiscard]] Time getReplanTime() const { return replanAt_; }

 private:
  const Cluster& cluster_;
  std::list<Preemption> preemptions_;
  bool reviewRequested_ = false;
  uint64_t victimsVersion_ = 0;
  Time replanAt_ = kInfiniteFuture;
};

}  // namespace allot
