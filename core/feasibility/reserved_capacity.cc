#include "core/feasibility/reserved_capacity.h"

namespace allot {
namespace {

struct TimedAmount {
  Time start;
  Time end;
  Resources amount;
};

using TimedAmounts = absl::InlinedVector<TimedAmount, 2>;

Resources getPeak(const TimedAmounts& amounts) {
  Resources peak;
  for (const TimedAmount& first : amounts) {
    Resources sum;
    for (const TimedAmount& other : amounts) {
      if (other.start <= first.start && first.start < other.end) sum.add(other.amount);
    }
    peak.setToMax(sum);
  }
  return peak;
}

// Nothing for a pod that is only added tentatively.
std::optional<Time> getAssignmentTime(const NodePod& pod) {
  if (pod.bound) return pod.started;
  if (pod.pod == nullptr || pod.pod->pending->reservation == nullptr) return std::nullopt;
  return pod.pod->pending->reservation->start;
}

// A pod that ends in time occupies reserved capacity. Counted against the rest as well, it would displace a pod that
// fits.
void creditBackfilledPods(const Node& node, UsageView view, TimedAmounts& amounts) {
  for (const NodePod& pod : node.pods) {
    const Duration lifetime = pod.podClass->spec->maxLifetime;
    if (lifetime == absl::InfiniteDuration() || pod.inReservation || !pod.isCountedIn(view)) continue;
    const std::optional<Time> start = getAssignmentTime(pod);
    if (!start) continue;
    const Time end = *start + lifetime;
    const auto isOverdueFor = [&](const CapacityReservation* it) { return it->open && end <= it->start; };
    if (std::ranges::none_of(node.reservations, isOverdueFor))
      amounts.push_back({end, kInfiniteFuture, Resources() - pod.podClass->request});
  }
}

// The pods of a Reservation consume its open reservations on a node in their order.
Resources getUnusedPart(const CapacityReservation& reservation, const Node& node, UsageView view) {
  if (!reservation.open) return reservation.amount;
  Resources used;
  for (const NodePod& pod : node.pods) {
    if (pod.inReservation && pod.isCountedIn(view) && reservation.isOwnedBy(pod.podClass->reservation))
      used.add(pod.podClass->request);
  }
  for (const CapacityReservation* earlier : node.reservations) {
    if (earlier == &reservation) break;
    if (earlier->open && earlier->owner == reservation.owner) used.add(earlier->amount, -1);
  }
  return (reservation.amount - used.getPositivePart()).getPositivePart();
}

bool canUseAdvanceReservation(const CapacityReservation& reservation, const Node& node, const PodClass& podClass,
                              Time now) {
  // A later Reservation frees its own capacity around the pod slots of this one.
  const auto hasPodSlot = [&](const CapacityReservation* own) {
    if (!own->isOwnedBy(podClass.reservation) || !own->open || own->end <= reservation.start) return false;
    // Preemptors are left out, or a pod would lose its right to the slot by preempting for it.
    const Resources unused = getUnusedPart(*own, node, UsageView::WithoutPreemptors);
    return std::ranges::all_of(own->amount, [&](const Resources::Entry& entry) {
      return entry.first == kPodSlots || unused[entry.first] >= podClass.request[entry.first];
    });
  };
  if (!reservation.open && std::ranges::any_of(node.reservations, hasPodSlot)) return true;
  // The Reservation before it has the capacity until its pods must be evicted.
  return reservation.isOwnedBy(podClass.reservation) ||
         (podClass.reservation->getWindowEnd(node.partition) <= reservation.start &&
          now + podClass.spec->gracePeriod + kEvictionMargin < reservation.start);
}

}  // namespace

bool canUseReservedCapacity(const CapacityReservation& reservation, const Node& node, const PodClass& podClass,
                            Time now) {
  using enum CapacityReservation::Kind;
  const bool endsInTime = now + podClass.spec->maxLifetime <= reservation.start;
  switch (reservation.kind) {
    case Backfill:
      return endsInTime || podClass.resolved.inReservation;
    case Advance:
      return endsInTime ||
             (podClass.resolved.inReservation && canUseAdvanceReservation(reservation, node, podClass, now));
    case Provisional:
    case Assumed:
    case Preemption:
      break;
  }
  return false;
}

Resources getUnreservedResources(const Node& node, UsageView view,
                                 absl::FunctionRef<bool(const CapacityReservation&)> isRespected) {
  Resources available = node.getAvailable(view);
  TimedAmounts timed;
  for (const CapacityReservation* reservation : node.reservations) {
    if (!isRespected(*reservation)) continue;
    if (reservation->isAdvance()) {
      if (timed.empty()) creditBackfilledPods(node, view, timed);
      timed.push_back({reservation->start, reservation->end, getUnusedPart(*reservation, node, view)});
    } else {
      available.add(reservation->amount, -1);
    }
  }
  available.add(getPeak(timed), -1);
  return available;
}

Amount getReservedQuota(const TentativeState& state, const Limit& limit, std::string_view namespaceName, Time end) {
  const auto* index = state.getCluster().capacityReservations.findByQueue(limit.queue);
  if (index == nullptr) return {};

  absl::InlinedVector<std::pair<Time, Amount>, 8> changes;
  for (const CapacityReservation* reservation : index->reservations) {
    if (!limit.partitions.contains(reservation->partition) || end <= reservation->start) continue;
    const auto& owner = reservation->getOwner<ActiveReservation>();
    if (limit.perNamespace && owner.namespaceName != namespaceName) continue;
    Amount needed = reservation->amount[limit.resource];
    if (reservation->open) needed -= state.getUsage(owner, reservation->partition)[limit.resource];
    if (!needed.isPositive()) continue;
    changes.emplace_back(reservation->start, needed);
    changes.emplace_back(reservation->end, Amount() - needed);
  }
  std::ranges::sort(changes);
  Amount sum;
  Amount peak;
  for (const auto& [time, change] : changes) peak = std::max(peak, sum += change);
  return peak;
}

}  // namespace allot
