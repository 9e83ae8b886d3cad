// Restores the admission result of a reservation that is recreated from a backup.

#include "core/reservations/advance_reservations.h"
#include "core/reservations/cron.h"

namespace allot {
namespace {

// No limit is checked for allocations that have ended, so these two bound the work that forged ones can cause.
constexpr size_t kMaxCompletedAllocations = 100;
constexpr int64_t kStepsPerEndedAllocation = 20;

// Never interns `name`, since it is a tenant's input.
std::optional<PartitionId> findPartition(const Cluster& cluster, const PartitionSet& candidates,
                                         std::string_view name) {
  for (const PartitionId partition : candidates) {
    if (cluster.partitions[partition].name == name) return partition;
  }
  return std::nullopt;
}

// Whether the allocations cover every pod of every stage, or with mode Any, of exactly one stage.
bool matchesStageCounts(const ReservationSpec& spec, const std::vector<Allocation>& allocations) {
  size_t reservedStageCount = 0;
  for (const StageSpec& stage : spec.stages) {
    int64_t podCount = 0;
    for (const Allocation& it : allocations) podCount += it.stage == stage.name ? it.count : 0;
    if (podCount != 0 && podCount != stage.count) return false;
    reservedStageCount += podCount != 0 ? 1 : 0;
  }
  return reservedStageCount == (spec.mode == Mode::Any ? 1 : spec.stages.size());
}

}  // namespace

bool AdvanceReservations::restoreFinalResult(AdvanceReservation& reservation, WholeSeconds now) {
  AdmissionBackup& backup = reservation.info.backup;
  const ReservationSpec& spec = reservation.info.spec;
  if (backup.rejection) {
    reservation.info.admission.rejection = std::exchange(backup, {}).rejection;
    return true;
  }
  const auto hasEnded = [&](const Allocation& it) { return it.span.end < now; };
  if (spec.repeat || backup.allocations.empty() || !std::ranges::all_of(backup.allocations, hasEnded)) return false;

  Allocations allocations = std::exchange(backup, {}).allocations;
  if (allocations.size() > kMaxCompletedAllocations) allocations.resize(kMaxCompletedAllocations);
  for (Allocation& it : allocations) {
    // After a rejected edit, the spec may no longer have the stage.
    const auto stage = std::ranges::find(spec.stages, it.stage, &StageSpec::name);
    it.pod = (stage != spec.stages.end() ? *stage : spec.stages.front()).pod;
    it.occurrence = 0;
    if (!findPartition(cluster_, cluster_.partitions.getExistingPartitions(), it.partition)) {
      it.partition = cluster_.partitions[kDefaultPartition].name;
    }
  }
  lastAcceptanceTime_ = std::max(lastAcceptanceTime_ + absl::Microseconds(1), absl::FromUnixSeconds(now - 1));
  reservation.info.admission.accepted = {spec, lastAcceptanceTime_, std::move(allocations)};
  load(reservation);
  return true;
}

std::optional<AdvanceReservations::Allocations> AdvanceReservations::restoreOccurrence(
    const AdvanceReservation& reservation, const ReservationOwner& owner,
    const std::vector<ResolvedStage>& resolvedStages, WholeSeconds occurrence, WholeSeconds now,
    ReservationPlanner::StepCounter& stepCounter) {
  const ReservationSpec& spec = reservation.info.spec;
  Allocations candidates;
  std::ranges::copy_if(reservation.info.backup.allocations, std::back_inserter(candidates),
                       [&](const Allocation& it) { return it.occurrence == occurrence; });
  if (candidates.empty() || !matchesStageCounts(spec, candidates)) return std::nullopt;

  // It may have started in the past, but it ends no later than a new reservation could.
  const Span window{getWindow(spec, occurrence, 0).start, getWindow(spec, occurrence, now).end};
  Allocations restored;
  for (Allocation& allocation : candidates) {
    const auto demand = std::ranges::find(resolvedStages, allocation.stage, &ResolvedStage::name);
    if (demand == resolvedStages.end()) break;
    const auto partition = findPartition(cluster_, demand->partitions, allocation.partition);
    const Span span = allocation.span;
    if (!partition || span.getLength() != demand->duration || window.getOverlap(span) != span.getLength()) break;
    const Span remaining{std::max(now, span.start), span.end};
    stepCounter.steps += remaining.getLength() > 0 ? 1 : kStepsPerEndedAllocation;
    if (remaining.getLength() > 0) {
      StageSearch search(
          supply_, owner,
          {demand->name, {*partition}, demand->pod, allocation.count, allocation.count, remaining.getLength()}, true);
      if (int64_t steps = 1; search.findBatch(remaining, false, allocation.count, steps).empty()) break;
    }
    allocation.pod = std::ranges::find(spec.stages, allocation.stage, &StageSpec::name)->pod;
    calendar.add(owner, toCalendarEntry(allocation));
    restored.push_back(std::move(allocation));
  }
  if (restored.size() == candidates.size()) return restored;
  updateCalendar(owner, restored, false);
  return std::nullopt;
}

AdvanceReservations::Allocations AdvanceReservations::restoreOpenOccurrences(
    const AdvanceReservation& reservation, const ReservationOwner& owner,
    const std::vector<ResolvedStage>& resolvedStages, WholeSeconds now, ReservationPlanner::StepCounter& stepCounter) {
  absl::btree_set<WholeSeconds> occurrences;
  for (const Allocation& it : reservation.info.backup.allocations) {
    if (it.occurrence < now && it.span.end > now) occurrences.insert(it.occurrence);
  }
  if (occurrences.empty()) return {};
  const Repeat& repeat = *reservation.info.spec.repeat;
  const Result<Cron> cron = Cron::parse(repeat.cron);
  Allocations all;
  for (const WholeSeconds occurrence : occurrences) {
    if (cron->listOccurrences(repeat.zone, {occurrence, occurrence + 1}, 1).empty()) continue;
    if (auto restored = restoreOccurrence(reservation, owner, resolvedStages, occurrence, now, stepCounter)) {
      std::ranges::move(*restored, std::back_inserter(all));
    }
  }
  return all;
}

}  // namespace allot
