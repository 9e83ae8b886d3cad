#include "core/reservations/advance_reservations.h"

#include "core/reservations/request.h"

namespace allot {

void AdvanceReservations::copyFrom(const AdvanceReservations& source) {
  settings = source.settings;
  calendar = source.calendar;
  supply_.copyFrom(source.supply_);
  reservations_ = source.reservations_;
  for (const AdvanceReservation* reservation : source.accepted_) accepted_.insert(&reservations_.at(reservation->key));
  unloaded_ = source.unloaded_;
  pendingAdmission_ = source.pendingAdmission_;
  throttledNamespaces_ = source.throttledNamespaces_;
  changed_ = source.changed_;
  lastAcceptanceTime_ = source.lastAcceptanceTime_;
  nextReviewTime_ = source.nextReviewTime_;
  replanNotBefore_ = source.replanNotBefore_;
  configChanged_ = source.configChanged_;
  replanAll_ = source.replanAll_;
  capacityFreed_ = source.capacityFreed_;
  capacityVersion_ = source.capacityVersion_;
  unchecked_ = source.unchecked_;
  infeasible_ = source.infeasible_;
  checkCount_ = source.checkCount_;
}

const AdvanceReservation* AdvanceReservations::find(std::string_view key) const {
  const auto found = reservations_.find(key);
  return found == reservations_.end() ? nullptr : &found->second;
}

void AdvanceReservations::set(ReservationInfo info) {
  const std::string key = makeReservationKey(info.namespaceName, info.name);
  info.generation =
      std::max<int64_t>(info.generation, 1);  // 0 means never evaluated, and a manifest can contain any value.
  if (const AdvanceReservation* existing = find(key); existing != nullptr && existing->info.uid != info.uid)
    remove(key);
  const auto [entry, added] = reservations_.try_emplace(key);
  AdvanceReservation& reservation = entry->second;
  if (added) {
    reservation = {key, std::move(info)};
    unloaded_.insert(key);
  } else if (info.generation > reservation.info.generation) {
    reservation.info.generation = info.generation;
    reservation.info.spec = std::move(info.spec);
    reservation.info.backup = {};
  }
  const AdmissionResult& admission = reservation.info.admission;
  if (admission.generation != reservation.info.generation ||
      (added && admission.rejection && admission.rejection->reason == kNotSetUp)) {
    pendingAdmission_.emplace(reservation.info.created, key);
  }
}

void AdvanceReservations::remove(const std::string& key) {
  const auto found = reservations_.find(key);
  if (found == reservations_.end()) return;
  unload(found->second);
  unloaded_.erase(key);
  pendingAdmission_.erase({found->second.info.created, key});
  changed_.insert(key);
  reservations_.erase(found);
}

Calendar::Entry AdvanceReservations::toCalendarEntry(const Allocation& allocation) {
  return {cluster_.partitions.intern(allocation.partition), allocation.span,
          calendar.intern(resolvePodSize(cluster_, allocation.pod)), allocation.count};
}

void AdvanceReservations::updateCalendar(const ReservationOwner& owner, const Allocations& allocations, bool add) {
  for (const Allocation& it : allocations)
    add ? calendar.add(owner, toCalendarEntry(it)) : calendar.remove(owner, toCalendarEntry(it));
}

void AdvanceReservations::load(AdvanceReservation& reservation) {
  const Acceptance* accepted = reservation.getAcceptance();
  changed_.insert(reservation.key);
  if (accepted == nullptr) return;
  reservation.owner = {cluster_.queues[cluster_.queues.intern(accepted->spec.queue)].path,
                       reservation.info.namespaceName};
  updateCalendar(reservation.owner, accepted->allocations, true);
  reservation.loaded = true;
  accepted_.insert(&reservation);
  lastAcceptanceTime_ = std::max(lastAcceptanceTime_, accepted->acceptanceTime);
  if (accepted->spec.repeat) nextReviewTime_ = kInfinitePast;
}

void AdvanceReservations::unload(AdvanceReservation& reservation) {
  if (!std::exchange(reservation.loaded, false)) return;
  updateCalendar(reservation.owner, reservation.getAcceptance()->allocations, false);
  accepted_.erase(&reservation);
  capacityFreed_ = true;
}

void AdvanceReservations::onConfigChanged() {
  supply_.onQueuesChanged();
  configChanged_ = !reservations_.empty();
}

void AdvanceReservations::applyConfigChange() {
  calendar.pruneAccounts();
  for (auto& [key, reservation] : reservations_) {
    if (reservation.loaded && cluster_.queues[reservation.owner.path.back()].path != reservation.owner.path) {
      unload(reservation);
      load(reservation);
    }
    const std::optional<PlanningFailure>& rejection = reservation.info.admission.rejection;
    if (rejection && rejection->reason == kNotSetUp) pendingAdmission_.emplace(reservation.info.created, key);
  }
  replanAll_ = true;
}

Time AdvanceReservations::getNextDueTime() const {
  if (configChanged_ || !unloaded_.empty() || !pendingAdmission_.empty() || !unchecked_.empty()) return kInfinitePast;
  Time due = kInfiniteFuture;
  for (const auto& [name, throttle] : throttledNamespaces_) due = std::min(due, throttle.until);
  if (accepted_.empty()) return due;
  const bool needsReplan = replanAll_ || (capacityFreed_ && !infeasible_.empty()) ||
                           capacityVersion_ != cluster_.nodes.getCapacities().getVersion();
  return std::min({due, nextReviewTime_, needsReplan ? replanNotBefore_ : kInfiniteFuture});
}

void AdvanceReservations::runDueWork(Time now) {
  if (now < getNextDueTime()) return;
  const WholeSeconds second = ceilToSecond(now);
  bool anyLoaded = false;
  for (const std::string& key : std::exchange(unloaded_, {})) {
    AdvanceReservation& reservation = reservations_.at(key);
    load(reservation);
    anyLoaded |= reservation.loaded;
  }
  replanAll_ |= anyLoaded;
  if (std::exchange(configChanged_, false)) applyConfigChange();
  if (nextReviewTime_ <= now) {
    nextReviewTime_ = kInfiniteFuture;
    capacityFreed_ = true;  // The remainder of a reservation may fit once another has ended.
    for (AdvanceReservation* reservation : accepted_) extendOccurrences(*reservation, second);
  }
  replan(now);
  // A stored reservation must not be reported as safe before it has been revalidated.
  while (anyLoaded && !unchecked_.empty()) replan(now);
  // Displaced reservations are replanned before new ones are admitted.
  if (unchecked_.empty()) admitBatch(now);
}

void AdvanceReservations::pruneEndedOccurrences(const std::string& key, Time now) {
  AdvanceReservation& reservation = reservations_.at(key);
  if (!reservation.loaded || !reservation.getAcceptance()->spec.repeat) return;
  // The average limit also counts past allocations.
  const auto& limits = cluster_.queues[reservation.owner.path.back()].spec.reservations;
  const WholeSeconds retentionStart =
      absl::ToUnixSeconds(limits && limits->average < limits->max ? now - limits->averageOver : now);
  Allocations& allocations = reservation.info.admission.accepted->allocations;
  absl::btree_set<WholeSeconds> live;
  for (const Allocation& it : allocations) {
    if (it.span.end > retentionStart) live.insert(it.occurrence);
  }
  std::erase_if(allocations, [&](const Allocation& it) {
    if (live.contains(it.occurrence)) return false;
    calendar.remove(reservation.owner, toCalendarEntry(it));
    return true;
  });
  std::erase_if(reservation.shortfalls, [&](const auto& entry) {
    return !live.contains(entry.first) &&
           getWindow(reservation.getAcceptance()->spec, entry.first, 0).end <= retentionStart;
  });
}

}  // namespace allot
