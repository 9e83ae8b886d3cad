// Replanning of accepted reservations as time and capacity change. None is dropped: it moves, or gets a shortfall.

#include <absl/strings/str_cat.h>

#include <ranges>

#include "core/reservations/advance_reservations.h"
#include "core/reservations/request.h"

namespace allot {
namespace {

// Pods without a queue change capacity constantly, so the delay between rounds grows with the number of checks.
constexpr Duration kReplanDelay = absl::Milliseconds(500);
constexpr Duration kReplanDelayPerCheck = absl::Microseconds(500);
// kube-scheduler's requests can run between batches.
constexpr int64_t kCheckBatchSize = 16;
constexpr WholeSeconds kHorizonLookahead = WholeSeconds{24} * 3600;

// The occurrences that have not ended, latest first. One that could not be planned has no allocations.
std::vector<std::pair<WholeSeconds, std::vector<Allocation>>> listRemainingOccurrences(
    const AdvanceReservation& reservation, WholeSeconds now) {
  using Allocations = std::vector<Allocation>;
  std::map<WholeSeconds, Allocations> all;
  for (const auto& [occurrence, failure] : reservation.shortfalls) {
    if (occurrence >= now) all[occurrence];
  }
  for (const Allocation& it : reservation.getAcceptance()->allocations) all[it.occurrence].push_back(it);
  std::vector<std::pair<WholeSeconds, Allocations>> upcoming;
  for (auto& [occurrence, occurrenceAllocations] : all | std::views::reverse) {
    const bool ended =
        !occurrenceAllocations.empty() &&
        std::ranges::all_of(occurrenceAllocations, [&](const Allocation& it) { return it.span.end <= now; });
    if (!ended) upcoming.emplace_back(occurrence, std::move(occurrenceAllocations));
  }
  return upcoming;
}

}  // namespace

void AdvanceReservations::extendOccurrences(AdvanceReservation& reservation, WholeSeconds now) {
  Acceptance& accepted = *reservation.info.admission.accepted;
  if (!accepted.spec.repeat) return;
  const Result<Cron> cron = Cron::parse(accepted.spec.repeat->cron);
  if (!cron) return;
  if (reservation.plannedUntil < getHorizonEnd(now)) {
    const Span span{std::max(now, reservation.plannedUntil), getHorizonEnd(now) + kHorizonLookahead};
    reservation.plannedUntil = span.end;
    ReservationPlanner::StepCounter stepCounter;
    for (const WholeSeconds at :
         cron->listOccurrences(accepted.spec.repeat->zone, span, 2 * ReservationSpec::kMaxOccurrences)) {
      if (at >= getHorizonEnd(now)) {
        reservation.plannedUntil = at;
        break;
      }
      if (!std::ranges::contains(accepted.allocations, at, &Allocation::occurrence))
        replanOccurrence(reservation, at, {}, now, stepCounter);
    }
  }
  // A non-repeating reservation cannot extend past the horizon, so it cannot take a future occurrence's capacity.
  nextReviewTime_ = std::min(nextReviewTime_,
                             absl::FromUnixSeconds(reservation.plannedUntil - getHorizonEnd(0)) + absl::Nanoseconds(1));
}

// Adds `allocations` to the calendar if their remaining time fits in their current partitions.
std::optional<PlanningFailure> AdvanceReservations::tryAddAllocations(const AdvanceReservation& reservation,
                                                                      const Allocations& allocations,
                                                                      WholeSeconds now) {
  const auto queue =
      findReservableQueue(cluster_, reservation.getAcceptance()->spec.queue, reservation.info.namespaceName);
  if (!queue) return queue.error();
  Allocations added;
  for (const Allocation& allocation : allocations) {
    const Calendar::Entry entry = toCalendarEntry(allocation);
    const Span remaining{std::max(now, entry.span.start), entry.span.end};
    if (remaining.getLength() > 0) {
      StageSearch search(
          supply_, reservation.owner,
          {allocation.stage, {entry.partition}, entry.pod, entry.count, entry.count, remaining.getLength()}, false);
      if (int64_t steps = 1; search.findBatch(remaining, false, entry.count, steps).empty()) {
        PlanningFailure failure = search.explainFailure(remaining);
        updateCalendar(reservation.owner, added, false);
        return failure;
      }
    }
    calendar.add(reservation.owner, entry);
    added.push_back(allocation);
  }
  return std::nullopt;
}

// Keeps every span, and moves as few pods as possible to other partitions.
std::optional<AdvanceReservations::Allocations> AdvanceReservations::moveToOtherPartitions(
    const AdvanceReservation& reservation, const Allocations& allocations, WholeSeconds now) {
  const auto resolvedStages = resolveStages(cluster_, calendar, cluster_.queues[reservation.owner.path.back()],
                                            reservation.getAcceptance()->spec);
  if (!resolvedStages) return std::nullopt;
  Allocations moved;
  for (const Allocation& allocation : allocations) {
    const Calendar::Entry entry = toCalendarEntry(allocation);
    const Span remaining{std::max(now, entry.span.start), entry.span.end};
    StageSearch::Batch batch;
    if (remaining.getLength() <= 0) {
      batch = {entry};
    } else if (const auto stage = std::ranges::find(*resolvedStages, allocation.stage, &ResolvedStage::name);
               stage != resolvedStages->end()) {
      StageSearch search(supply_, reservation.owner,
                         {stage->name, stage->partitions, entry.pod, entry.count, entry.count, remaining.getLength()},
                         false);
      search.deprioritizePartitions([&](PartitionId partition) { return partition != entry.partition; });
      int64_t steps = 1;
      batch = search.findBatch(remaining, false, entry.count, steps);
    }
    if (batch.empty()) {
      updateCalendar(reservation.owner, moved, false);
      return std::nullopt;
    }
    for (const Calendar::Entry& part : batch) {
      Allocation& next = moved.emplace_back(allocation);
      next.partition = cluster_.partitions[part.partition].name;
      next.count = part.count;
      calendar.add(reservation.owner, toCalendarEntry(next));
    }
  }
  return moved;
}

std::expected<AdvanceReservations::Allocations, PlanningFailure> AdvanceReservations::refitOccurrence(
    const AdvanceReservation& reservation, WholeSeconds occurrence, WholeSeconds now, bool isNew,
    ReservationPlanner::StepCounter& stepCounter) {
  const ReservationSpec& spec = reservation.getAcceptance()->spec;
  if (std::optional<PlanningFailure> error = validateReservationSpec(spec)) return std::unexpected(std::move(*error));
  const auto queue = findReservableQueue(cluster_, spec.queue, reservation.info.namespaceName);
  if (!queue) return std::unexpected(queue.error());
  const auto resolvedStages = resolveStages(cluster_, calendar, **queue, spec);
  if (!resolvedStages) return std::unexpected(resolvedStages.error());
  ReservationPlanner planner(supply_, reservation.owner, *resolvedStages, spec.mode, isNew, stepCounter);
  return fitOccurrence(planner, spec, getWindow(spec, occurrence, now), spec.prefer, occurrence);
}

// Replans one occurrence, which is not in the calendar and may have no allocations yet.
void AdvanceReservations::replanOccurrence(AdvanceReservation& reservation, WholeSeconds occurrence,
                                           Allocations allocations, WholeSeconds now,
                                           ReservationPlanner::StepCounter& stepCounter) {
  Allocations& all = reservation.info.admission.accepted->allocations;
  std::optional<PlanningFailure> failure;
  if (allocations.empty()) {
    auto found = all.size() < ReservationSpec::kMaxAllocations
                     ? refitOccurrence(reservation, occurrence, now, true, stepCounter)
                     : std::unexpected(PlanningFailure{"Invalid", "it has too many allocations"});
    found ? void(allocations = std::move(*found)) : void(failure = std::move(found.error()));
    if (failure) failure->message.insert(0, absl::StrCat("nothing is booked for ", formatSecond(occurrence), ": "));
  } else if (failure = tryAddAllocations(reservation, allocations, now); failure && failure->reason != kNotSetUp) {
    std::optional<Allocations> moved = moveToOtherPartitions(reservation, allocations, now);
    const bool started = std::ranges::any_of(allocations, [&](const Allocation& it) { return it.span.start < now; });
    if (!moved && !started) {
      if (auto found = refitOccurrence(reservation, occurrence, now, false, stepCounter)) moved = std::move(*found);
    }
    if (moved) {
      allocations = std::move(*moved);
      failure.reset();
    }
  }
  if (failure) {
    // It keeps its allocations, or later reservations would take the capacity when it returns.
    updateCalendar(reservation.owner, allocations, true);
    infeasible_.insert(reservation.key);
    // The message is kept while the reason is unchanged, since each change costs an API write.
    if (PlanningFailure& reported = reservation.shortfalls[occurrence]; reported.reason != failure->reason)
      reported = std::move(*failure);
  } else {
    reservation.shortfalls.erase(occurrence);
  }
  std::erase_if(all, [&](const Allocation& it) { return it.occurrence == occurrence; });
  all.insert(std::ranges::upper_bound(all, occurrence, {}, &Allocation::occurrence), allocations.begin(),
             allocations.end());
  changed_.insert(reservation.key);
}

// A reservation that fits with all the others needs no recheck when some of those are removed.
void AdvanceReservations::findInfeasible(WholeSeconds now) {
  for (const int64_t checkLimit = checkCount_ + kCheckBatchSize; checkCount_ < checkLimit && !unchecked_.empty();
       unchecked_.pop_back()) {
    const AdvanceReservation* reservation = find(unchecked_.back());
    if (reservation == nullptr || !reservation->loaded || infeasible_.contains(reservation->key)) continue;
    for (const auto& [occurrence, occurrenceAllocations] : listRemainingOccurrences(*reservation, now)) {
      ++checkCount_;
      updateCalendar(reservation->owner, occurrenceAllocations, false);
      if (!tryAddAllocations(*reservation, occurrenceAllocations, now)) continue;
      updateCalendar(reservation->owner, occurrenceAllocations, true);
      infeasible_.insert(reservation->key);
      break;
    }
  }
}

// A change in one partition can shift guarantees and maxes in any other, so a round checks every reservation.
void AdvanceReservations::replan(Time time) {
  const WholeSeconds now = ceilToSecond(time);
  if (unchecked_.empty()) {
    if (time < replanNotBefore_) return;
    const uint64_t version = cluster_.nodes.getCapacities().getVersion();
    const bool resized = std::exchange(capacityVersion_, version) != version;
    if (std::exchange(replanAll_, false) || resized) {
      for (const AdvanceReservation* reservation : accepted_) unchecked_.push_back(reservation->key);
    } else if (!capacityFreed_ || infeasible_.empty()) {
      return;
    }
  }
  findInfeasible(now);
  if (!unchecked_.empty()) return;

  absl::btree_set<AdvanceReservation*, OldestFirst> infeasible;
  for (const std::string& key : std::exchange(infeasible_, {})) {
    const auto found = reservations_.find(key);
    if (found != reservations_.end() && found->second.loaded) infeasible.insert(&found->second);
  }
  // The newest are removed until the rest fit. Those removed are then replanned, oldest first.
  std::vector<std::tuple<AdvanceReservation*, WholeSeconds, Allocations>> displaced;
  for (AdvanceReservation* reservation : infeasible | std::views::reverse) {
    for (auto& [occurrence, occurrenceAllocations] : listRemainingOccurrences(*reservation, now)) {
      ++checkCount_;
      updateCalendar(reservation->owner, occurrenceAllocations, false);
      if (reservation->shortfalls.contains(occurrence) || tryAddAllocations(*reservation, occurrenceAllocations, now)) {
        displaced.emplace_back(reservation, occurrence, std::move(occurrenceAllocations));
      }
    }
  }
  absl::flat_hash_map<const AdvanceReservation*, ReservationPlanner::StepCounter> stepCounters;
  for (auto& [reservation, occurrence, occurrenceAllocations] : displaced | std::views::reverse) {
    replanOccurrence(*reservation, occurrence, std::move(occurrenceAllocations), now, stepCounters[reservation]);
  }
  if (!infeasible_.empty()) {
    for (const AdvanceReservation* reservation : accepted_) {
      for (const Allocation& it : reservation->getAcceptance()->allocations) {
        if (it.span.end > now) nextReviewTime_ = std::min(nextReviewTime_, absl::FromUnixSeconds(it.span.end));
      }
    }
  }
  capacityFreed_ = false;
  replanNotBefore_ =
      time + kReplanDelay + kReplanDelayPerCheck * (std::exchange(checkCount_, 0) + (10 * std::ssize(displaced)));
}

}  // namespace allot
