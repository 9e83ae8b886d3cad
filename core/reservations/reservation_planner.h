#pragma once

#include "core/reservations/stage_search.h"

namespace allot {

// Fits the stages of one reservation into a window, around the existing reservations.
class ReservationPlanner {
 public:
  struct StagePlacement {
    size_t stage = 0;
    Calendar::Entry entry;
  };
  using Placement = std::vector<StagePlacement>;

  // Searches run between kube-scheduler's requests, so all searches for one reservation share one counter.
  struct StepCounter {
    static constexpr int64_t kMaxSteps = 50'000;
    int64_t steps = 0;  // starts that were tried
    [[nodiscard]] bool isExhausted() const { return steps > kMaxSteps; }
  };

  ReservationPlanner(Supply& supply, const ReservationOwner& owner, const std::vector<ResolvedStage>& stages, Mode mode,
                     bool isNew, StepCounter& stepCounter);

  // For a window that started before `now`: only the gangs needed for each stage's `startedPods` may start in the past.
  void resume(WholeSeconds now, std::vector<int64_t> startedPods);
  // On success the result is in the calendar. On failure the calendar is as before.
  std::expected<Placement, PlanningFailure> fit(Span window, Prefer prefer);
  // When the first pods would start if they could be anywhere in the window.
  std::optional<WholeSeconds> findEarliestFit(Span window);

 private:
  // The options of one greedy pass over the stages.
  struct PassOptions {
    bool late = false;
    bool sequential = false;  // gangs follow each other even where they could run together
  };

  bool search(Span window, Prefer prefer);
  bool searchAll(Span window, Prefer prefer);
  bool searchInOrder(Span window, Prefer prefer);
  bool interleaveStages(Span window, bool late, std::vector<int64_t>& remaining);
  bool placeStagesInOrder(Span window, PassOptions options);
  bool placeSingleStage(size_t stage, Span window, Prefer prefer);
  bool placeAtLowestLoad(size_t stage, Span window);
  // The spans in which stages [first, end) could run consecutively, latest first, each with its reserved load.
  [[nodiscard]] std::vector<std::pair<double, Span>> listSlotLoads(Span window, size_t first, size_t end) const;
  // The span from the stage's first gang to its last. The error is the length of the gap, or 0 if the stage does not
  // fit.
  std::expected<Span, WholeSeconds> placeStage(size_t stage, Span window, PassOptions options, bool contiguous);

  StageSearch::Batch findBatch(size_t stage, Span window, bool late, int64_t maxPods);
  int64_t commitBatch(size_t stage, const StageSearch::Batch& batch);
  void rollBack(size_t keepCount);

  Calendar& calendar_;
  const ReservationOwner& owner_;
  Mode mode_;
  std::deque<StageSearch> searches_;
  Placement placed_;
  std::optional<PlanningFailure> failure_;  // the first
  StepCounter& stepCounter_;
  int64_t stepLimit_ = StepCounter::kMaxSteps;  // in steps of `stepCounter_`
  WholeSeconds now_ = -Span::kInfinite;
  std::vector<int64_t> startedPods_;
};

}  // namespace allot
