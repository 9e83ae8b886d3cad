#include "core/activation/membership.h"

#include <absl/strings/str_cat.h>

namespace allot {

ReservationPhase getPhase(const AdvanceReservation& reservation, WholeSeconds now) {
  const Acceptance* accepted = reservation.getAcceptance();
  if (accepted == nullptr) return ReservationPhase::Rejected;
  const std::vector<Allocation>& all = accepted->allocations;
  const auto next = std::ranges::find_if(all, [&](const Allocation& it) { return it.span.end > now; });
  if (next == all.end()) return accepted->spec.repeat ? ReservationPhase::Accepted : ReservationPhase::Completed;
  const auto hasBegun = [&](const Allocation& it) { return it.occurrence == next->occurrence && it.span.start <= now; };
  return std::ranges::any_of(all, hasBegun) ? ReservationPhase::Active : ReservationPhase::Accepted;
}

ActiveReservation::Terms getTerms(AdvanceReservations& reservations, const AdvanceReservation& reservation,
                                  WholeSeconds now) {
  const auto makeReason = [&](ReasonCode code, const auto&... parts) {
    return Reason{code, absl::StrCat("reservation ", reservation.info.name, parts...)};
  };
  const Acceptance* accepted = reservation.getAcceptance();
  if (accepted == nullptr) return {.rejection = makeReason(ReasonCode::ReservationRejected, " was rejected")};

  ActiveReservation::Terms terms{.queue = reservation.owner.path.back(),
                                 .evictsAtEnd = accepted->spec.atEnd == AtEnd::Evict};
  WholeSeconds nextStart = Span::kInfinite;
  for (const Allocation& allocation : accepted->allocations) {
    if (allocation.span.start > now) nextStart = std::min(nextStart, allocation.span.start);
    if (!allocation.span.contains(now)) continue;
    const Calendar::Entry entry = reservations.toCalendarEntry(allocation);
    ActiveReservation::Window& window = terms.openWindows[entry.partition];
    window.amount.add(reservations.calendar[entry.pod], entry.count);
    window.end = std::max(window.end, absl::FromUnixSeconds(entry.span.end));
  }
  if (!terms.openWindows.empty()) return terms;

  if (nextStart != Span::kInfinite) {
    terms.rejection = makeReason(ReasonCode::ReservationNotOpen, " opens at ", formatSecond(nextStart));
  } else if (accepted->spec.repeat) {
    terms.rejection = makeReason(ReasonCode::ReservationNotOpen, " has no occurrence booked within the horizon");
  } else if (terms.evictsAtEnd) {
    terms.rejection = makeReason(ReasonCode::ReservationEnded, " has ended");
  }
  return terms;
}

void ReservationMembership::setTerms(ActiveReservation& active, std::optional<ActiveReservation::Terms> terms) {
  if (active.terms == terms) return;
  active.terms = std::move(terms);
  for (PodClass* podClass : active.podClasses) {
    cluster_.podClasses.resolve(*podClass);
    for (Pod* pod : podClass->listPods()) {
      tracker_.onRequestChanged(*pod);
      if (pod->is<Queued>()) unschedulable_.activate(*pod->unit);
    }
  }
}

PodGroup ReservationMembership::updateMembers(const ActiveReservation& active) {
  absl::flat_hash_map<PartitionId, Resources> used;
  PodGroup bound;
  for (const PodClass* podClass : active.podClasses) {
    for (Pod* pod : podClass->pods) {
      if (pod->is<Bound>()) {
        bound.push_back(pod);
      } else if (pod->isAssigned() && pod->inReservation) {
        used[pod->getPartition()].add(podClass->request);
      }
    }
  }
  std::ranges::sort(bound, {},
                    [](const Pod* pod) { return std::tuple{!pod->inReservation, pod->started, pod->serial}; });

  std::erase_if(bound, [&](Pod* pod) {
    const Node& node = *pod->assignment.node;
    const PodClass& podClass = *pod->podClass;
    // One on a lost node must not keep its replacement out.
    const bool member = node.exists && node.info.ready && (pod->inReservation || !pod->terminating) &&
                        active.canFit(node.partition, podClass.request, used[node.partition]) &&
                        active.suitsClass(node.partition, podClass, cluster_.resources) &&
                        active.isConsumedBy(node.partition, podClass) &&
                        cluster_.queues[pod->queue].isUnder(active.terms->queue);
    if (member) used[node.partition].add(podClass.request);
    if (std::exchange(pod->inReservation, member) != member) {
      cluster_.updatePod(*pod);
      unschedulable_.onResourcesFreed(node.partition);
      unschedulable_.requestSweep();
    }
    return member;
  });
  return bound;
}

std::optional<Time> ReservationMembership::evictExpired(const AdvanceReservation& reservation,
                                                        const ActiveReservation& active, const PodGroup& pods) {
  if (!active.terms->evictsAtEnd) return std::nullopt;
  const std::string message =
      absl::StrCat("Evicted because its time in reservation ", reservation.info.name, " has ended");
  std::optional<Time> next;
  for (Pod* pod : pods) {
    const auto endedWhileItRan = [&](const Allocation& it) {
      const Time end = absl::FromUnixSeconds(it.span.end);
      return pod->started < end && end <= cluster_.getTime();
    };
    if (!active.terms->openWindows.empty() &&
        std::ranges::none_of(reservation.getAcceptance()->allocations, endedWhileItRan))
      continue;
    next = std::min(next.value_or(kInfiniteFuture),
                    evictions_.evictIfAllowed(*pod, EvictionCause::ReservationEnd, message));
  }
  return next;
}

}  // namespace allot
