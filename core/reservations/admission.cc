// Admission of a new or edited reservation spec.

#include "core/reservations/advance_reservations.h"

#include <absl/strings/str_cat.h>

#include "core/reservations/cron.h"
#include "core/reservations/request.h"

namespace allot {
namespace {

// The remainder follows immediately, but kube-scheduler's requests can run between batches.
constexpr int kAdmissionBatchSize = 4;
constexpr int64_t kMaxUnthrottledSteps = 5000;

// Whether `a` and `b` agree in every field that planning depends on.
bool hasSamePlan(ReservationSpec a, const ReservationSpec& b) {
  a.atEnd = b.atEnd;
  return a == b;
}

WholeSeconds getFirstStart(const std::vector<Allocation>& allocations, WholeSeconds occurrence) {
  WholeSeconds first = Span::kInfinite;
  for (const Allocation& it : allocations) {
    if (it.occurrence == occurrence) first = std::min(first, it.span.start);
  }
  return first;
}

// The number of pods that started before `now`, indexed by stage.
std::vector<int64_t> countStartedPods(const ReservationSpec& spec, const std::vector<Allocation>& allocations,
                                      WholeSeconds now) {
  std::vector<int64_t> startedPods;
  for (const StageSpec& stage : spec.stages) {
    int64_t& pods = startedPods.emplace_back();
    for (const Allocation& it : allocations) pods += it.stage == stage.name && it.span.start < now ? it.count : 0;
  }
  return startedPods;
}

}  // namespace

Span AdvanceReservations::getWindow(const ReservationSpec& spec, WholeSeconds occurrence, WholeSeconds now) const {
  if (spec.repeat) return {std::max(now, occurrence), occurrence + absl::ToInt64Seconds(spec.repeat->window)};
  return {spec.earliest ? std::max(now, ceilToSecond(*spec.earliest)) : now,
          std::min(getHorizonEnd(now), absl::ToUnixSeconds(spec.deadline.value_or(kInfiniteFuture)))};
}

std::expected<AdvanceReservations::Allocations, PlanningFailure> AdvanceReservations::fitOccurrence(
    ReservationPlanner& planner, const ReservationSpec& spec, Span window, Prefer prefer, WholeSeconds occurrence) {
  return planner.fit(window, prefer).transform([&](const ReservationPlanner::Placement& placement) {
    Allocations allocations;
    for (const auto& [index, entry] : placement) {
      const StageSpec& stage = spec.stages[index];
      allocations.push_back(
          {stage.name, entry.span, cluster_.partitions[entry.partition].name, stage.pod, entry.count, occurrence});
    }
    return allocations;
  });
}

// On success, the returned allocations have been added to the calendar.
std::expected<AdvanceReservations::Allocations, PlanningFailure> AdvanceReservations::planReservation(
    const AdvanceReservation& reservation, const ReservationOwner& owner, WholeSeconds now,
    ReservationPlanner::StepCounter& stepCounter) {
  const ReservationSpec& spec = reservation.info.spec;
  const auto resolvedStages = resolveStages(cluster_, calendar, cluster_.queues[owner.path.back()], spec);
  if (!resolvedStages) return std::unexpected(resolvedStages.error());
  ReservationPlanner planner(supply_, owner, *resolvedStages, spec.mode, true, stepCounter);

  Allocations all;
  const auto reject = [&](PlanningFailure failure) {
    updateCalendar(owner, all, false);
    return std::unexpected(std::move(failure));
  };
  std::vector<WholeSeconds> occurrences{0};
  const Allocations noAllocations;
  const Allocations& old =
      reservation.getAcceptance() != nullptr ? reservation.getAcceptance()->allocations : noAllocations;
  const auto isInProgress = [&](WholeSeconds occurrence) {
    const auto unfinished = [&](const Allocation& it) { return it.occurrence == occurrence && it.span.end > now; };
    return getFirstStart(old, occurrence) < now && std::ranges::any_of(old, unfinished);
  };
  if (spec.repeat) {
    constexpr size_t kMaxOccurrences = ReservationSpec::kMaxOccurrences;
    occurrences = Cron::parse(spec.repeat->cron)
                      ->listOccurrences(spec.repeat->zone, {now, getHorizonEnd(now)}, kMaxOccurrences + 1);
    if (occurrences.empty() || occurrences.size() > kMaxOccurrences) {
      return reject({"Invalid", absl::StrCat("repeat.cron must occur from 1 to ", kMaxOccurrences,
                                             " times in the next ", absl::FormatDuration(settings.horizon))});
    }
    // An edit applies only to occurrences whose window has not opened.
    if (reservation.owner.path == owner.path) {
      std::ranges::copy_if(old, std::back_inserter(all),
                           [&](const Allocation& it) { return it.occurrence != 0 && it.occurrence < now; });
      updateCalendar(owner, all, true);
    }
    std::ranges::move(restoreOpenOccurrences(reservation, owner, *resolvedStages, now, stepCounter),
                      std::back_inserter(all));
  }

  for (const WholeSeconds occurrence : occurrences) {
    Span window = getWindow(spec, occurrence, now);
    Prefer prefer = spec.prefer;
    if (!spec.repeat && isInProgress(0) && window.start == now) {
      // It keeps its start, so that a longer duration extends it.
      window.start = getWindow(spec, 0, getFirstStart(old, 0)).start;
      prefer = Prefer::Early;
      planner.resume(now, countStartedPods(spec, old, now));
    }
    std::optional<Allocations> restored =
        restoreOccurrence(reservation, owner, *resolvedStages, occurrence, now, stepCounter);
    std::expected<Allocations, PlanningFailure> found =
        restored ? *std::move(restored) : fitOccurrence(planner, spec, window, prefer, occurrence);
    if (!found) {
      if (window.end == getHorizonEnd(now) && found.error().reason == "WindowTooShort") {
        absl::StrAppend(&found.error().message, ", where the planning horizon ends");
      }
      found.error().earliestFit = planner.findEarliestFit({std::max(now, window.start), getHorizonEnd(now)});
      return reject(std::move(found.error()));
    }
    std::ranges::move(*found, std::back_inserter(all));
    if (all.size() > ReservationSpec::kMaxAllocations) {
      return reject({"Invalid", absl::StrCat("it would take more than ", ReservationSpec::kMaxAllocations,
                                             " allocations; use larger gangs or fewer occurrences")});
    }
  }
  return all;
}

void AdvanceReservations::admit(AdvanceReservation& reservation, WholeSeconds now,
                                ReservationPlanner::StepCounter& stepCounter) {
  const ReservationSpec& spec = reservation.info.spec;
  AdmissionResult& admission = reservation.info.admission;
  changed_.insert(reservation.key);
  admission.generation = reservation.info.generation;
  admission.rejection = validateReservationSpec(spec);
  if (admission.rejection || restoreFinalResult(reservation, now)) return;
  if (admission.accepted && hasSamePlan(admission.accepted->spec, spec)) {
    admission.accepted->spec = spec;
    return;
  }
  const auto queue = findReservableQueue(cluster_, spec.queue, reservation.info.namespaceName);
  if (!queue) {
    admission.rejection = queue.error();
    return;
  }

  unload(reservation);
  const ReservationOwner owner{(*queue)->path, reservation.info.namespaceName};
  std::expected<Allocations, PlanningFailure> allocations = planReservation(reservation, owner, now, stepCounter);
  if (!allocations) {
    admission.rejection = std::move(allocations.error());
    return load(reservation);
  }
  // Acceptance times are unique, so that their order survives a restart.
  lastAcceptanceTime_ = std::max(lastAcceptanceTime_ + absl::Microseconds(1), absl::FromUnixSeconds(now - 1));
  admission.accepted = {spec, lastAcceptanceTime_, std::move(*allocations)};
  reservation.info.backup = {};
  reservation.owner = owner;
  reservation.loaded = true;
  reservation.plannedUntil = getHorizonEnd(now);
  reservation.shortfalls.clear();
  accepted_.insert(&reservation);
  extendOccurrences(reservation, now);
}

void AdvanceReservations::admitBatch(Time now) {
  std::erase_if(throttledNamespaces_, [&](const auto& entry) {
    if (entry.second.until > now) return false;
    for (const std::string& key : entry.second.postponed) {
      if (const AdvanceReservation* reservation = find(key)) pendingAdmission_.emplace(reservation->info.created, key);
    }
    return true;
  });
  for (int i = 0; i < kAdmissionBatchSize && !pendingAdmission_.empty(); ++i) {
    AdvanceReservation& reservation =
        reservations_.at(pendingAdmission_.extract(pendingAdmission_.begin()).value().second);
    if (const auto throttle = throttledNamespaces_.find(reservation.info.namespaceName);
        throttle != throttledNamespaces_.end()) {
      throttle->second.postponed.insert(reservation.key);
      continue;
    }
    ReservationPlanner::StepCounter stepCounter;
    admit(reservation, ceilToSecond(now), stepCounter);
    if (stepCounter.steps <= kMaxUnthrottledSteps) continue;
    throttledNamespaces_[reservation.info.namespaceName].until = now + settings.throttlePerStep * stepCounter.steps;
    return;
  }
}

}  // namespace allot
