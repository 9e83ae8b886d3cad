#include "core/reservations/reservation_planner.h"

#include <absl/strings/str_cat.h>

#include <ranges>

namespace allot {
namespace {

constexpr int64_t kMaxReorderSteps = 400;
constexpr int64_t kMaxSlots = 64;
constexpr int64_t kMaxBatches = 100;  // for LowCost to spread a stage over

// Spans of `length` that end a multiple of `length` before the end of `window`, latest first.
std::vector<Span> listSlots(Span window, WholeSeconds length) {
  const WholeSeconds stride =
      length * std::max<int64_t>(1, ((window.getLength() / length) + kMaxSlots - 1) / kMaxSlots);
  std::vector<Span> slots;
  for (WholeSeconds end = window.end; end - length >= window.start; end -= stride) slots.push_back({end - length, end});
  return slots;
}

}  // namespace

ReservationPlanner::ReservationPlanner(Supply& supply, const ReservationOwner& owner,
                                       const std::vector<ResolvedStage>& stages, Mode mode, bool isNew,
                                       StepCounter& stepCounter)
    : calendar_(supply.calendar), owner_(owner), mode_(mode), stepCounter_(stepCounter) {
  for (const ResolvedStage& stage : stages) searches_.emplace_back(supply, owner, stage, isNew);
}

void ReservationPlanner::resume(WholeSeconds now, std::vector<int64_t> startedPods) {
  now_ = now;
  startedPods_ = std::move(startedPods);
}

StageSearch::Batch ReservationPlanner::findBatch(size_t stage, Span window, bool late, int64_t maxPods) {
  StageSearch& stageSearch = searches_[stage];
  if (window.start < now_) {
    const int64_t gang = stageSearch.demand.gang;
    int64_t inPast = (startedPods_[stage] + gang - 1) / gang * gang;
    for (const StagePlacement& it : placed_)
      inPast -= it.stage == stage && it.entry.span.start < now_ ? it.entry.count : 0;
    inPast > 0 ? maxPods = std::min(maxPods, inPast) : window.start = now_;
  }
  int64_t remaining = stepLimit_ - stepCounter_.steps;
  StageSearch::Batch batch = stageSearch.findBatch(window, late, maxPods, remaining);
  stepCounter_.steps = stepLimit_ - remaining;
  return batch;
}

int64_t ReservationPlanner::commitBatch(size_t stage, const StageSearch::Batch& batch) {
  int64_t pods = 0;
  for (const Calendar::Entry& entry : batch) {
    calendar_.add(owner_, entry);
    placed_.push_back({stage, entry});
    pods += entry.count;
  }
  return pods;
}

void ReservationPlanner::rollBack(size_t keepCount) {
  for (; placed_.size() > keepCount; placed_.pop_back()) calendar_.remove(owner_, placed_.back().entry);
}

std::expected<Span, WholeSeconds> ReservationPlanner::placeStage(size_t stage, Span window, PassOptions options,
                                                                 bool contiguous) {
  StageSearch& stageSearch = searches_[stage];
  const ResolvedStage& demand = stageSearch.demand;
  std::optional<Span> extent;
  if (contiguous) extent = options.late ? Span{window.end, window.end} : Span{window.start, window.start};
  for (int64_t remaining = demand.count; remaining > 0;) {
    const StageSearch::Batch batch =
        findBatch(stage, window, options.late, options.sequential ? demand.gang : remaining);
    if (batch.empty()) {
      if (!failure_ && window.getLength() >= demand.duration) {
        const WholeSeconds start = options.late ? window.end - demand.duration : window.start;
        failure_ = stageSearch.explainFailure({start, start + demand.duration});
      }
      return std::unexpected(0);
    }
    const Span span = batch.front().span;
    const WholeSeconds gap = !extent ? 0 : options.late ? extent->start - span.end : span.start - extent->end;
    if (mode_ == Mode::OrderNoGap && gap > 0) {
      const WholeSeconds start = options.late ? extent->start - demand.duration : extent->end;
      if (!failure_) failure_ = stageSearch.explainFailure({start, start + demand.duration});
      return std::unexpected(gap);
    }
    remaining -= commitBatch(stage, batch);
    extent = extent ? Span{std::min(extent->start, span.start), std::max(extent->end, span.end)} : span;
    if (options.late) {
      window.end = options.sequential ? span.start : span.end;
    } else {
      window.start = options.sequential ? span.end : span.start;
    }
  }
  return *extent;
}

std::vector<std::pair<double, Span>> ReservationPlanner::listSlotLoads(Span window, size_t first, size_t end) const {
  WholeSeconds length = 0;
  for (size_t stage = first; stage < end; ++stage) length += searches_[stage].demand.duration;
  std::vector<Span> parts = listSlots(window, length);
  std::vector<std::pair<double, Span>> slots;
  slots.reserve(parts.size());
  for (Span& part : parts) {
    slots.emplace_back(0, part);
    part.end = part.start;
  }
  for (size_t stage = first; stage < end; ++stage) {
    const WholeSeconds duration = searches_[stage].demand.duration;
    for (Span& part : parts) part = {part.end, part.end + duration};
    const std::vector<double> loads = searches_[stage].getLoads(parts);
    for (size_t i = 0; i < slots.size(); ++i) slots[i].first += loads[i] * static_cast<double>(duration);
  }
  return slots;
}

bool ReservationPlanner::placeAtLowestLoad(size_t stage, Span window) {
  StageSearch& stageSearch = searches_[stage];
  const ResolvedStage& demand = stageSearch.demand;
  std::vector<std::pair<double, Span>> slots = listSlotLoads(window, stage, stage + 1);
  const int64_t perBatch = demand.gang * (((demand.count / demand.gang) + kMaxBatches - 1) / kMaxBatches);
  for (int64_t remaining = demand.count; remaining > 0;) {
    if (slots.empty()) return false;
    const auto cheapest = std::ranges::min_element(slots, {}, &std::pair<double, Span>::first);
    const int64_t pods = commitBatch(stage, findBatch(stage, cheapest->second, false, std::min(remaining, perBatch)));
    remaining -= pods;
    if (pods == 0) {
      slots.erase(cheapest);
    } else if (remaining > 0) {
      cheapest->first = stageSearch.getLoads({&cheapest->second, 1}).front() * static_cast<double>(demand.duration);
    }
  }
  return true;
}

bool ReservationPlanner::placeSingleStage(size_t stage, Span window, Prefer prefer) {
  const size_t previousCount = placed_.size();
  const ResolvedStage& demand = searches_[stage].demand;
  const bool late = prefer != Prefer::Early;
  const bool fits = placeStage(stage, window, {late}, false).has_value();
  if (fits && prefer != Prefer::LowCost) return true;
  rollBack(previousCount);
  if (fits) {
    if (placeAtLowestLoad(stage, window)) return true;
    rollBack(previousCount);
  } else if (demand.gang == demand.count) {
    return false;  // For one gang, every start has been tried.
  }
  if (placeStage(stage, window, {fits ? late : !late}, false)) return true;
  rollBack(previousCount);
  return false;
}

bool ReservationPlanner::placeStagesInOrder(Span window, PassOptions options) {
  for (;;) {
    Span remainingWindow = window;
    std::expected<Span, WholeSeconds> extent;
    for (size_t i = 0; i < searches_.size() && extent; ++i) {
      extent = placeStage(options.late ? searches_.size() - 1 - i : i, remainingWindow, options, i > 0);
      if (extent) options.late ? remainingWindow.end = extent->start : remainingWindow.start = extent->end;
    }
    if (extent) return true;
    // To close a gap, all earlier placements shift by its length.
    if (extent.error() > 0) {
      const Span first = placed_.front().entry.span;
      options.late ? window.end = first.end - extent.error() : window.start = first.start + extent.error();
    }
    rollBack(0);
    if (extent.error() == 0) return false;
  }
}

bool ReservationPlanner::searchInOrder(Span window, Prefer prefer) {
  const bool late = prefer != Prefer::Early;
  if (prefer == Prefer::LowCost) {
    std::vector<std::pair<double, Span>> slots = listSlotLoads(window, 0, searches_.size());
    std::ranges::stable_sort(slots, {}, &std::pair<double, Span>::first);
    if (std::ranges::any_of(slots, [&](const auto& slot) { return placeStagesInOrder(slot.second, {late}); }))
      return true;
  }
  if (placeStagesInOrder(window, {late})) return true;
  // With one gang to a stage, that has tried every start.
  if (std::ranges::all_of(searches_, [](const StageSearch& stageSearch) {
        return stageSearch.demand.gang == stageSearch.demand.count;
      })) {
    return false;
  }
  return placeStagesInOrder(window, {!late}) ||
         (mode_ == Mode::OrderNoGap &&
          (placeStagesInOrder(window, {late, true}) || placeStagesInOrder(window, {!late, true})));
}

// Tries the gangs of all stages in every order, each as close to one end of the window as it fits.
bool ReservationPlanner::interleaveStages(Span window, bool late, std::vector<int64_t>& remaining) {
  if (std::ranges::max(remaining) == 0) return true;
  const size_t previousCount = placed_.size();
  for (size_t stage = 0; stage < searches_.size(); ++stage) {
    if (remaining[stage] == 0) continue;
    const int64_t pods = commitBatch(stage, findBatch(stage, window, late, searches_[stage].demand.gang));
    if (pods == 0) return false;  // It cannot fit after other stages either.
    remaining[stage] -= pods;
    if (interleaveStages(window, late, remaining)) return true;
    remaining[stage] += pods;
    rollBack(previousCount);
  }
  return false;
}

bool ReservationPlanner::searchAll(Span window, Prefer prefer) {
  size_t stage = 0;
  while (stage < searches_.size() && placeSingleStage(stage, window, prefer)) ++stage;
  if (stage == searches_.size()) return true;
  rollBack(0);
  if (stage == 0 || !placeSingleStage(stage, window, Prefer::Early)) return false;
  rollBack(0);

  // The stages conflict. Each now avoids, if it can, the partitions of stages that have fewer alternatives.
  std::vector<int64_t> remaining;
  for (StageSearch& stageSearch : searches_) {
    remaining.push_back(stageSearch.demand.count);
    stageSearch.deprioritizePartitions([&](PartitionId partition) {
      return std::ranges::any_of(searches_, [&](const StageSearch& other) {
        return other.demand.partitions.contains(partition) &&
               other.demand.partitions != stageSearch.demand.partitions &&
               other.demand.partitions.size() <= stageSearch.demand.partitions.size();
      });
    });
  }
  const bool late = prefer != Prefer::Early;
  const auto place = [&](size_t next) { return next == stage || placeStage(next, window, {late}, false); };
  if (placeStage(stage, window, {late}, false) && std::ranges::all_of(std::views::iota(0UZ, searches_.size()), place)) {
    return true;
  }
  rollBack(0);
  return std::ranges::any_of(std::array{late, !late}, [&](bool fromEnd) {
    stepLimit_ = std::min(StepCounter::kMaxSteps, stepCounter_.steps + kMaxReorderSteps);
    return interleaveStages(window, fromEnd, remaining);
  });
}

bool ReservationPlanner::search(Span window, Prefer prefer) {
  stepLimit_ = StepCounter::kMaxSteps;
  switch (mode_) {
    case Mode::All:
      return searchAll(window, prefer);
    case Mode::Any:
      return std::ranges::any_of(std::views::iota(0UZ, searches_.size()),
                                 [&](size_t stage) { return placeSingleStage(stage, window, prefer); });
    case Mode::Order:
    case Mode::OrderNoGap:
      break;
  }
  return searchInOrder(window, prefer);
}

std::expected<ReservationPlanner::Placement, PlanningFailure> ReservationPlanner::fit(Span window, Prefer prefer) {
  failure_.reset();
  if (!search(window, prefer)) {
    if (stepCounter_.isExhausted()) {
      failure_ = {"Invalid", absl::StrCat("no place was found in ", StepCounter::kMaxSteps,
                                          " tries; use a narrower window, or fewer stages, gangs or occurrences")};
    }
    return std::unexpected(failure_.value_or(
        PlanningFailure{"WindowTooShort", absl::StrCat("its stages do not fit between ", formatSecond(window.start),
                                                       " and ", formatSecond(window.end))}));
  }
  const auto key = [](const StagePlacement& it) { return std::tie(it.entry.span, it.stage, it.entry.partition); };
  std::ranges::sort(placed_, {}, key);
  Placement merged;
  for (const StagePlacement& next : std::exchange(placed_, {})) {
    if (!merged.empty() && key(merged.back()) == key(next)) {
      merged.back().entry.count += next.entry.count;
    } else {
      merged.push_back(next);
    }
  }
  return merged;
}

std::optional<WholeSeconds> ReservationPlanner::findEarliestFit(Span window) {
  failure_.emplace();  // No explanation is needed.
  std::optional<WholeSeconds> earliest;
  const auto recordResult = [&](bool fits) {
    for (const StagePlacement& it : placed_) {
      if (fits) earliest = std::min(earliest.value_or(Span::kInfinite), it.entry.span.start);
    }
    rollBack(0);
  };
  if (mode_ != Mode::Any) recordResult(search(window, Prefer::Early));
  for (size_t stage = 0; mode_ == Mode::Any && stage < searches_.size(); ++stage) {
    recordResult(placeSingleStage(stage, window, Prefer::Early));
  }
  return earliest;
}

}  // namespace allot
