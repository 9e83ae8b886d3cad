#pragma once

#include "core/lifecycle/pod_tracker.h"
#include "core/reservations/advance_reservations.h"

namespace allot {

ReservationPhase getPhase(const AdvanceReservation& reservation, WholeSeconds now);
ActiveReservation::Terms getTerms(AdvanceReservations& reservations, const AdvanceReservation& reservation,
                                  WholeSeconds now);

// Which pods run in a reservation, as its windows open and close.
class ReservationMembership {
 public:
  ReservationMembership(Cluster& cluster, UnschedulableIndex& unschedulable, Evictions& evictions, PodTracker& tracker)
      : cluster_(cluster), unschedulable_(unschedulable), evictions_(evictions), tracker_(tracker) {}

  // Evaluates the reservation's pending pods again if its terms have changed.
  void setTerms(ActiveReservation& active, std::optional<ActiveReservation::Terms> terms);
  // Counts as many of its bound pods in the reservation as fit, the oldest first. Returns the rest.
  PodGroup updateMembers(const ActiveReservation& active);
  // Evicts those of `pods` whose window has ended. If there are any, returns when to try again, as
  // Evictions::evictIfAllowed() does.
  std::optional<Time> evictExpired(const AdvanceReservation& reservation, const ActiveReservation& active,
                                   const PodGroup& pods);

 private:
  Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  Evictions& evictions_;
  PodTracker& tracker_;
};

}  // namespace allot
