#include "cli/simulate/reservation_tracker.h"

#include "core/reports/timeline_rows.h"

namespace allot::cli {

Duration ReservationTracker::getStartOffset(const Allocation& allocation) const {
  return std::max(Duration(), absl::FromUnixSeconds(allocation.span.start) - start_);
}

void ReservationTracker::checkAllocations(Duration now) {
  const auto isUpcoming = [&](const Allocation& it) {
    return getStartOffset(it) > lastCheckTime_ && absl::FromUnixSeconds(it.span.end) > start_;
  };
  for (const std::string& key : engine_.takeChangedReservations()) {
    const std::optional<ReservationReport> report = engine_.getReservationReport(key);
    if (!report) continue;
    if (!report->admission.accepted) {
      occurrences_[{key, 0}] = {key, queues_.at(key), Duration(), getStatusMessage(*report)};
      continue;
    }
    for (const Allocation& it : report->admission.accepted->allocations) {
      if (!isUpcoming(it)) continue;
      upcomingStarts_.emplace(getStartOffset(it), key);
      if (it.occurrence == 0) lastStartTime_ = std::max(lastStartTime_, getStartOffset(it));
    }
  }

  while (!upcomingStarts_.empty() && upcomingStarts_.begin()->first <= now) {
    const std::string key = upcomingStarts_.extract(upcomingStarts_.begin()).value().second;
    const ReservationReport report = engine_.getReservationReport(key).value();
    const std::vector<ActiveReservationReport> activeReservations = engine_.summarizeReservations().active;
    for (const Allocation& it : report.admission.accepted->allocations) {
      if (!isUpcoming(it) || getStartOffset(it) > now) continue;
      ReservationResult& result =
          occurrences_.try_emplace({key, it.occurrence}, key, queues_.at(key), now).first->second;
      const bool fullyAvailable = std::ranges::any_of(activeReservations, [&](const ActiveReservationReport& active) {
        return makeReservationKey(active.namespaceName, active.name) == key && active.partition == it.partition &&
               active.delivered.canFit(active.reserved);
      });
      if (!fullyAvailable)
        result.problem = report.risk ? getStatusMessage(report) : "its room was not free at its start";
    }
  }
  lastCheckTime_ = now;
}

std::vector<ReservationResult> ReservationTracker::getResults(Duration end) const {
  std::vector<ReservationResult> results;
  for (const auto& [key, result] : occurrences_) {
    if (result.opened <= end) results.push_back(result);
  }
  return results;
}

}  // namespace allot::cli
