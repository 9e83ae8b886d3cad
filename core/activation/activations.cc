#include "core/activation/activations.h"

#include <absl/strings/str_cat.h>

#include "core/activation/node_allocator.h"
#include "core/cluster/request_resolution.h"

namespace allot {
namespace {

constexpr int kMaxReconcilesAtOnce = 16;
constexpr Duration kMinReconcileInterval = absl::Milliseconds(200);
constexpr Duration kMaxReconcileInterval = absl::Seconds(10);
// An Assumed pod that is about to become evictable blocks a node for less than this.
constexpr Duration kBlockageDebounce = absl::Seconds(1);

// Short around the start, and ever longer away from it.
Duration getReconcileInterval(Duration fromStart) {
  return std::clamp(absl::AbsDuration(fromStart) / 4, kMinReconcileInterval, kMaxReconcileInterval);
}

}  // namespace

void Activations::copyFrom(const Activations& source, const PointerMap& pointers) {
  activations_ = source.activations_;
  for (auto& [key, activation] : activations_) {
    activation.active = pointers.get(activation.active);
    timers_.set(activation, std::exchange(activation.timer, kInfiniteFuture));
  }
  for (const Activation* activation : source.withAllocations_)
    withAllocations_.insert(&activations_.at(activation->key));
  for (const Activation* activation : source.withExpiredPods_)
    withExpiredPods_.insert(&activations_.at(activation->key));
  changedKeys_ = source.changedKeys_;
  layoutVersion_ = source.layoutVersion_;
  recovering_ = source.recovering_;
}

Time Activations::getNextTimer() const { return std::min(reservations_.getNextDueTime(), timers_.getNextTime()); }

void Activations::reconcileSoon(Activation& activation) {
  timers_.set(activation, std::min(activation.timer, cluster_.getTime() + kMinReconcileInterval));
}

void Activations::onProtectionChanged() {
  for (Activation* activation : withExpiredPods_) reconcileSoon(*activation);
}

void Activations::advance() {
  reservations_.runDueWork(cluster_.getTime());
  if (reservations_.hasChanges()) applyReservationChanges();
  if (const uint64_t version = cluster_.nodes.getLayoutVersion(); std::exchange(layoutVersion_, version) != version)
    applyNodeChanges();
  for (const std::string& key : cluster_.activeReservations.takeDirtyKeys()) {
    if (const auto found = activations_.find(key); found != activations_.end()) reconcileSoon(found->second);
  }

  // After a restart, no pod may be placed until all capacity is reserved again.
  for (int count = 0; count < kMaxReconcilesAtOnce || recovering_; ++count) {
    Activation* due = timers_.popDue(cluster_.getTime());
    if (due == nullptr) break;
    reconcile(*due);
  }
  recovering_ = false;
}

void Activations::applyReservationChanges() {
  const Time now = cluster_.getTime();
  for (const std::string& key : reservations_.takeChangedKeys()) {
    const AdvanceReservation* reservation = reservations_.find(key);
    if (reservation == nullptr || reservation->info.admission.generation == 0) {
      if (const auto known = activations_.find(key); known != activations_.end()) erase(known->second);
      continue;
    }
    Activation& activation = activations_[key];
    if (activation.active == nullptr) {
      activation = {.key = key, .serial = cluster_.takeSerial()};
      activation.active = &cluster_.activeReservations.intern(reservation->info.namespaceName, reservation->info.name);
      membership_.setTerms(*activation.active, getTerms(reservations_, *reservation, absl::ToUnixSeconds(now)));
    }
    // The oldest choose their nodes first.
    timers_.set(activation, reservation->getAcceptance() != nullptr
                                ? std::min(reservation->getAcceptance()->acceptanceTime, now)
                                : now);
    updateStatus(activation, *reservation);
    changedKeys_.insert(key);
  }
}

void Activations::applyNodeChanges() {
  const auto hasUnusableNode = [&](const ActiveAllocation& allocation) {
    const NodeSet& usable = cluster_.nodes.getPool(allocation.entry.partition).nodes;
    return std::ranges::any_of(allocation.podSlots, [&](const auto& entry) { return !usable.contains(entry.first); });
  };
  for (Activation* activation : withAllocations_) {
    if (std::ranges::any_of(activation->allocations, hasUnusableNode)) {
      timers_.set(*activation, cluster_.getTime());
    } else if (activation->blockedSince != kInfiniteFuture) {
      reconcileSoon(*activation);
    }
  }
}

void Activations::erase(Activation& activation) {
  releaseCapacity(activation);
  activateAffectedUnits(activation, std::exchange(activation.allocations, {}));
  membership_.setTerms(*activation.active, std::nullopt);
  membership_.updateMembers(*activation.active);
  cluster_.activeReservations.eraseIfUnused(*activation.active);
  timers_.set(activation, kInfiniteFuture);
  withAllocations_.erase(&activation);
  withExpiredPods_.erase(&activation);
  activations_.erase(std::string(activation.key));
}

void Activations::reconcile(Activation& activation) {
  const Time now = cluster_.getTime();
  const AdvanceReservation& reservation = *reservations_.find(activation.key);
  ActiveReservation& active = *activation.active;
  membership_.setTerms(active, getTerms(reservations_, reservation, absl::ToUnixSeconds(now)));
  const std::optional<Time> evictAgainAt =
      membership_.evictExpired(reservation, active, membership_.updateMembers(active));
  evictAgainAt ? void(withExpiredPods_.insert(&activation)) : void(withExpiredPods_.erase(&activation));
  reservations_.pruneEndedOccurrences(activation.key, now);

  releaseCapacity(activation);
  const std::vector<ActiveAllocation> formerAllocations = activation.allocations;
  if (activation.owner.path != reservation.owner.path && !formerAllocations.empty()) unschedulable_.activateAll();
  activation.owner = reservation.owner;
  Time next = std::min(updateAllocations(activation, reservation), evictAgainAt.value_or(kInfiniteFuture));
  activation.allocations.empty() ? void(withAllocations_.erase(&activation))
                                 : void(withAllocations_.insert(&activation));
  next = std::min(next, updateLending(activation));
  deductFromGuarantee(activation);
  next = std::min(next, allocateAndEvict(activation, reservation));
  reserveQuota(activation);
  next = std::min(next, updateLateness(activation));

  activateAffectedUnits(activation, formerAllocations);
  updateStatus(activation, reservation);
  cluster_.activeReservations.markClean(active);
  timers_.set(activation, activation.allocations.empty() ? next : std::min(next, now + kMaxReconcileInterval));
}

Time Activations::updateAllocations(Activation& activation, const AdvanceReservation& reservation) {
  const std::vector<ActiveAllocation> former = std::exchange(activation.allocations, {});
  activation.active->overcommitted = false;
  if (reservation.getAcceptance() == nullptr) return kInfiniteFuture;

  // Nothing is freed for pods that could not start.
  const bool deliverable = cluster_.queues[reservation.owner.path.back()].isOpen();
  const Time now = cluster_.getTime();
  Time next = kInfiniteFuture;
  for (const Allocation& planned : reservation.getAcceptance()->allocations) {
    const Time start = absl::FromUnixSeconds(planned.span.start);
    const Time end = absl::FromUnixSeconds(planned.span.end);
    const Time allocateAt = start - reservations_.settings.leadTime;
    for (const Time time : {allocateAt, start, end}) {
      if (time > now) next = std::min(next, time);
    }
    if (!deliverable || now < allocateAt || now >= end) continue;

    const Calendar::Entry entry = reservations_.toCalendarEntry(planned);
    const auto known = std::ranges::find_if(former, [&](const ActiveAllocation& it) {
      return it.entry.partition == entry.partition && it.entry.span.start == entry.span.start &&
             it.entry.pod == entry.pod;
    });
    ActiveAllocation& allocation =
        activation.allocations.emplace_back(known != former.end() ? *known : ActiveAllocation());
    allocation.entry = entry;
    allocation.open = now >= start;
    activation.active->overcommitted |= reservation.shortfalls.contains(planned.occurrence);
  }
  std::ranges::stable_sort(activation.allocations, {}, [](const ActiveAllocation& it) { return it.entry.span; });
  return next;
}

Time Activations::updateLending(Activation& activation) {
  const Time now = cluster_.getTime();
  Resources usage;
  for (const auto& [partition, amounts] : activation.active->usage) usage.add(amounts);
  if (activation.usage && *activation.usage != usage) activation.lastUsedAt = now;
  activation.usage = std::move(usage);
  for (const PodClass* podClass : activation.active->podClasses) {
    if (podClass->pendingPodCount > 0 && !podClass->resolved.rejection) activation.lastUsedAt = now;
    for (const Pod* pod : podClass->pods) {
      if (pod->is<Bound>()) activation.lastUsedAt = std::max(activation.lastUsedAt, pod->started);
    }
  }

  Time next = kInfiniteFuture;
  for (ActiveAllocation& allocation : activation.allocations) {
    const Time lendAt = std::max(allocation.getStart(), activation.lastUsedAt) + reservations_.settings.lendAfter;
    allocation.lent = lendAt <= now && activation.lastUsedAt < now;
    if (lendAt > now) next = std::min(next, lendAt);
  }
  return next;
}

// Evicts each victim at the last moment at which it still ends by the start of `allocations`.
Time Activations::evictWhenDue(const Activation& activation, std::span<ActiveAllocation> allocations,
                               const PodGroup& victims) {
  const Time now = cluster_.getTime();
  const ActiveAllocation& first = allocations.front();
  // A gang is evicted as one, when its slowest member must be.
  absl::flat_hash_map<const void*, Time> dueTimes;
  const auto getGroupKey = [](const Pod* pod) {
    return pod->unit != nullptr ? static_cast<const void*>(pod->unit) : pod;
  };
  for (const Pod* victim : victims) {
    Time& due = dueTimes.try_emplace(getGroupKey(victim), kInfiniteFuture).first->second;
    due = std::min(due, first.getStart() - cluster_.getEvictionGrace(*victim) - kEvictionMargin);
  }

  Time next = kInfiniteFuture;
  for (Pod* victim : victims) {
    const Time due = dueTimes[getGroupKey(victim)];
    next = std::min(next, due > now ? due : now + kMinReconcileInterval);
    if (due > now) continue;
    for (ActiveAllocation& allocation : allocations) {
      allocation.victimsEndBy = std::max(allocation.victimsEndBy, now + cluster_.getEvictionGrace(*victim));
    }
    evictions_.evict(
        *victim, absl::StrCat("Evicted for a reservation of queue ", cluster_.queues[activation.owner.path.back()].name,
                              " that starts at ", formatSecond(first.entry.span.start)));
  }
  return next;
}

Time Activations::allocateAndEvict(Activation& activation, const AdvanceReservation& reservation) {
  const Time now = cluster_.getTime();
  Time next = kInfiniteFuture;
  std::optional<PlanningFailure> blockage;
  const auto haveSameSpan = [](const ActiveAllocation& a, const ActiveAllocation& b) {
    return a.entry.span == b.entry.span;
  };
  for (const auto allocations : activation.allocations | std::views::chunk_by(haveSameSpan)) {
    const ActiveAllocation& first = allocations.front();
    const auto project = [&](Guarantees& guarantees) {
      if (!first.open) projectGuarantees(first.entry.span.start, guarantees);
    };
    const NodeAllocationResult result = allocateNodes(
        cluster_, {*activation.active, activation.owner, reservations_.calendar, recovering_, project}, allocations);
    for (const ActiveAllocation& allocation : allocations) reserveNodes(activation, allocation);
    next = std::min(next, evictWhenDue(activation, allocations, result.victims));

    // Pods that were assumed before the nodes were reserved may bind at any moment, so it looks more often near the
    // start.
    if (!first.open)
      next = std::min(next, now + std::max(getReconcileInterval(first.getStart() - now), kBlockageDebounce));
    if (result.blockedSlotCount == 0 || blockage) continue;
    blockage = {"Blocked", absl::StrCat("room for ", result.blockedSlotCount, " of its pods in ",
                                        describePartitions(cluster_, {*result.blockedPartition}),
                                        " cannot be freed for ", formatSecond(first.entry.span.start),
                                        ": what is in the way has a disruption budget, a minRuntime, no queue, "
                                        "a guarantee and nowhere else to go, or another reservation")};
  }

  // A new process has assumed no pods, so there is nothing to wait for.
  activation.blockedSince =
      blockage ? std::min(activation.blockedSince, recovering_ ? kInfinitePast : now) : kInfiniteFuture;
  const Time reportAt = activation.blockedSince + kBlockageDebounce;
  activation.blockage = reportAt <= now && reservation.shortfalls.empty() ? std::move(blockage) : std::nullopt;
  return reportAt > now ? std::min(next, reportAt) : next;
}

Time Activations::updateLateness(Activation& activation) {
  const Time now = cluster_.getTime();
  Time next = kInfiniteFuture;
  for (ActiveAllocation& allocation : activation.allocations) {
    const Time start = allocation.getStart();
    if (!allocation.open && allocation.victimsEndBy <= start) continue;
    const bool complete = allocation.lent || countDeliveredSlots(activation, allocation) == allocation.entry.count;
    if (!complete) next = std::min(next, now + getReconcileInterval(now - start));
    if (allocation.open && !allocation.wasComplete) {
      allocation.wasIncomplete |= !complete;
      if (allocation.wasIncomplete) allocation.lateness = now - start;
      allocation.wasComplete = complete;
    }

    const bool late = std::max(allocation.victimsEndBy, now - kBlockageDebounce) > start;
    if (complete || allocation.wasComplete || !late || activation.blockage) continue;
    activation.blockage = {
        "Late", absl::StrCat("pods in ", describePartitions(cluster_, {allocation.entry.partition}),
                             " take until after its start at ", formatSecond(allocation.entry.span.start), " to stop")};
  }
  return next;
}

void Activations::updateStatus(Activation& activation, const AdvanceReservation& reservation) {
  const ReservationPhase phase = getPhase(reservation, absl::ToUnixSeconds(cluster_.getTime()));
  std::optional<PlanningFailure> risk =
      reservation.shortfalls.empty() ? activation.blockage : reservation.shortfalls.begin()->second;
  if (phase == ReservationPhase::Completed) risk.reset();
  const size_t allocationCount =
      reservation.getAcceptance() != nullptr ? reservation.getAcceptance()->allocations.size() : 0;
  if (phase != activation.phase || risk != activation.risk || allocationCount != activation.allocationCount)
    changedKeys_.insert(activation.key);
  activation.phase = phase;
  activation.risk = std::move(risk);
  activation.allocationCount = allocationCount;
}

std::vector<std::string> Activations::takeChangedKeys() {
  return std::ranges::to<std::vector>(std::exchange(changedKeys_, {}));
}

std::optional<ReservationReport> Activations::getReport(std::string_view key) const {
  const AdvanceReservation* reservation = reservations_.find(key);
  const auto activation = activations_.find(key);
  if (reservation == nullptr || activation == activations_.end() || reservation->info.admission.generation == 0)
    return std::nullopt;
  const ReservationInfo& info = reservation->info;
  return ReservationReport{info.uid,       info.namespaceName,     info.name, activation->second.phase,
                           info.admission, activation->second.risk};
}

}  // namespace allot
