#pragma once

// Reservations, arranged for drawing on a time axis.

#include "core/api/reservation.h"

namespace allot {

// One stage of one reservation, in one partition.
struct TimelineRow {
  std::string key;
  std::string queue;
  std::string partition;
  std::string pods;  // such as "2 × cpu=4"
  ReservationPhase phase{};
  bool atRisk = false;
  std::vector<Span> spans;  // in order, and not empty
};

// Adds the allocations of `report` that overlap `view`.
void addTimelineRows(const ReservationReport& report, Span view, std::vector<TimelineRow>& rows);
void sortByStart(std::vector<TimelineRow>& rows);

// Describes the reservation's rejection or risk. Empty if it has neither.
std::string getStatusMessage(const ReservationReport& report);

}  // namespace allot
