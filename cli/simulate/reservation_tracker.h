#pragma once

#include <set>

#include "cli/simulate/results.h"
#include "core/engine/engine.h"

namespace allot::cli {

// Checks, at the start of each allocation, whether all of its reserved resources are available.
class ReservationTracker {
 public:
  // `queues` maps each reservation's key to its queue.
  ReservationTracker(Engine& engine, Time start, const std::map<std::string, std::string>& queues)
      : engine_(engine), start_(start), queues_(queues) {}

  // Call whenever the engine has no more work at time `now`.
  void checkAllocations(Duration now);
  // The start time of the last non-recurring reservation.
  [[nodiscard]] Duration getLastStartTime() const { return lastStartTime_; }
  // Returns one result per occurrence that started by `end`, and one per rejected reservation.
  [[nodiscard]] std::vector<ReservationResult> getResults(Duration end) const;

 private:
  [[nodiscard]] Duration getStartOffset(const Allocation& allocation) const;

  Engine& engine_;
  Time start_;
  const std::map<std::string, std::string>& queues_;
  std::set<std::pair<Duration, std::string>> upcomingStarts_;
  Duration lastCheckTime_ = -absl::InfiniteDuration();
  Duration lastStartTime_;
  std::map<std::pair<std::string, WholeSeconds>, ReservationResult> occurrences_;
};

}  // namespace allot::cli
