// Compares the planner's results on small random cases with an exhaustive search.

#include <random>

#include "reservation_cluster.h"

namespace allot {
namespace {

constexpr int kSeconds = 8;
constexpr std::array<const char*, 3> kLabels{"a", "b", "a || b"};

struct PodInterval {
  size_t stage = 0;
  int start = 0;
  int end = 0;
  size_t partition = 0;
  int cores = 0;
};

bool canPack(std::vector<int>& availableByNode, const std::vector<int>& pods, size_t next = 0) {
  if (next == pods.size()) return true;
  for (int& available : availableByNode) {
    available -= pods[next];
    const bool fits = available >= 0 && canPack(availableByNode, pods, next + 1);
    available += pods[next];
    if (fits) return true;
  }
  return false;
}

// Two partitions of a few nodes, and a guarantee over both. Each interval is one pod.
struct ExhaustiveSearch {
  std::array<std::vector<int>, 2> nodes;
  int guarantee = 0;
  std::vector<PodInterval> intervals;
  size_t committedCount = 0;  // later intervals belong to the candidate

  [[nodiscard]] bool fitsDuring(int start, int end) {
    for (int second = start; second < end; ++second) {
      std::array<std::vector<int>, 2> pods;
      int total = 0;
      for (const PodInterval& interval : intervals) {
        if (interval.start > second || second >= interval.end) continue;
        pods.at(interval.partition).push_back(interval.cores);
        total += interval.cores;
      }
      if (total > guarantee || !canPack(nodes[0], pods[0]) || !canPack(nodes[1], pods[1])) return false;
    }
    return true;
  }

  [[nodiscard]] bool isOrdered(Mode mode) const {
    for (const PodInterval& interval : std::span(intervals).subspan(committedCount)) {
      bool first = true;
      bool joined = false;
      for (const PodInterval& other : std::span(intervals).subspan(committedCount)) {
        if (mode >= Mode::Order && other.stage < interval.stage && other.end > interval.start) return false;
        first &= other.start >= interval.start;
        joined |= other.start < interval.start && other.end >= interval.start;
      }
      if (mode == Mode::OrderNoGap && !first && !joined) return false;
    }
    return true;
  }

  // Tries every start and every split between the partitions, for each gang that is left.
  bool isFeasible(const ReservationSpec& spec, Span window, size_t stage, size_t lastStage, int64_t placed, int from) {
    if (stage > lastStage) return isOrdered(spec.mode);
    const StageSpec& it = spec.stages[stage];
    if (placed == it.count) return isFeasible(spec, window, stage + 1, lastStage, 0, static_cast<int>(window.start));
    const auto length = static_cast<int>(absl::ToInt64Seconds(it.duration));
    const auto cores = static_cast<int>(it.pod["cpu"].toDouble());
    for (int start = from; start + length <= window.end; ++start) {
      for (int64_t inA = it.labels == "a" ? it.gangSize : 0; inA <= (it.labels == "b" ? 0 : it.gangSize); ++inA) {
        for (int64_t i = 0; i < it.gangSize; ++i)
          intervals.push_back({stage, start, start + length, i < inA ? 0U : 1U, cores});
        const bool succeeds = isOrdered(std::min(spec.mode, Mode::Order)) && fitsDuring(start, start + length) &&
                              isFeasible(spec, window, stage, lastStage, placed + it.gangSize, start);
        intervals.resize(intervals.size() - static_cast<size_t>(it.gangSize));
        if (succeeds) return true;
      }
    }
    return false;
  }

  bool isFeasible(const ReservationSpec& spec, Span window) {
    const auto from = static_cast<int>(window.start);
    if (spec.mode != Mode::Any) return isFeasible(spec, window, 0, spec.stages.size() - 1, 0, from);
    for (size_t stage = 0; stage < spec.stages.size(); ++stage) {
      if (isFeasible(spec, window, stage, stage, 0, from)) return true;
    }
    return false;
  }
};

class RandomPlan : public ReservationCluster {
 public:
  explicit RandomPlan(unsigned seed) : random_(seed) {
    int total = 0;
    for (size_t partition = 0; partition < 2; ++partition) {
      addLabel(kLabels.at(partition));
      for (int i = pickBetween(1, 2); i > 0; --i) {
        const int cores = exhaustive.nodes.at(partition).emplace_back(pickBetween(4, 8));
        addNode(absl::StrCat(kLabels.at(partition), i), absl::StrCat("cpu=", cores), {{kLabels.at(partition), "yes"}});
        total += cores;
      }
    }
    exhaustive.guarantee = total - pickBetween(0, 4);
    setQueue({.name = "team", .capacity = {makeCapacity("*", absl::StrCat("cpu=", exhaustive.guarantee))}});
  }

  ReservationSpec drawSpec() {
    ReservationSpec spec = makeSpec(pickBetween(0, 2), pickBetween(kSeconds - 3, kSeconds), {},
                                    static_cast<Mode>(pickBetween(0, 3)), static_cast<Prefer>(pickBetween(0, 2)));
    const int stages = pickBetween(1, 3);
    for (int i = 0; i < stages; ++i) {
      const int64_t gang = pickBetween(1, 2);
      spec.stages.push_back(makeStage(absl::StrCat("cpu=", pickBetween(1, 5)),
                                      gang * pickBetween(1, i + stages < 4 ? 2 : 1), gang, Seconds(pickBetween(1, 3)),
                                      kLabels.at(static_cast<size_t>(pickBetween(0, 2)))));
    }
    return spec;
  }

  [[nodiscard]] int getOffset(WholeSeconds second) const {
    return static_cast<int>(second - absl::ToUnixSeconds(origin));
  }

  // Records the allocations, and checks that they match the spec.
  void verifyAcceptance(const Acceptance& accepted, Span window) {
    std::map<size_t, int64_t> counts;
    std::map<std::pair<size_t, WholeSeconds>, int64_t> countsByStart;
    for (const Allocation& it : accepted.allocations) {
      const auto stage = static_cast<size_t>(it.stage[1] - '0');
      const StageSpec& expected = accepted.spec.stages[stage];
      const PodInterval interval{stage, getOffset(it.span.start), getOffset(it.span.end), it.partition == "a" ? 0U : 1U,
                                 static_cast<int>(it.pod["cpu"].toDouble())};
      ASSERT_TRUE(window.start <= interval.start && interval.end <= window.end &&
                  Seconds(it.span.getLength()) == expected.duration);
      ASSERT_TRUE(expected.labels.contains(it.partition));
      exhaustive.intervals.insert(exhaustive.intervals.end(), static_cast<size_t>(it.count), interval);
      counts[stage] += it.count;
      countsByStart[{stage, it.span.start}] += it.count;
    }
    ASSERT_EQ(counts.size(), accepted.spec.mode == Mode::Any ? 1 : accepted.spec.stages.size());
    for (const auto& [stage, count] : counts) ASSERT_EQ(count, accepted.spec.stages[stage].count);
    for (const auto& [start, count] : countsByStart) ASSERT_EQ(count % accepted.spec.stages[start.first].gangSize, 0);
    ASSERT_TRUE(exhaustive.fitsDuring(0, kSeconds) && exhaustive.isOrdered(accepted.spec.mode));
    exhaustive.committedCount = exhaustive.intervals.size();
  }

  ExhaustiveSearch exhaustive;

 private:
  int pickBetween(int min, int max) { return min + static_cast<int>(random_() % static_cast<unsigned>(max - min + 1)); }

  std::mt19937 random_;
};

TEST(ReservationSearch, AcceptsNoInfeasibleAndNearlyAllFeasibleSpecs) {
  int accepted = 0;
  int infeasible = 0;
  std::array<int, 4> missed{};
  for (unsigned seed = 0; seed < 600; ++seed) {
    RandomPlan plan(seed);
    for (int i = 0; i < 8; ++i) {
      const ReservationSpec spec = plan.drawSpec();
      const Span window{plan.getOffset(absl::ToUnixSeconds(*spec.earliest)),
                        plan.getOffset(absl::ToUnixSeconds(*spec.deadline))};
      if (const AdmissionResult admission = plan.reserve(spec).admission; admission.accepted) {
        ASSERT_TRUE(plan.exhaustive.isFeasible(spec, window)) << "seed " << seed << ", reservation " << i;
        ASSERT_NO_FATAL_FAILURE(plan.verifyAcceptance(*admission.accepted, window))
            << "seed " << seed << ", reservation " << i;
        ++accepted;
      } else {
        ++(plan.exhaustive.isFeasible(spec, window) ? missed.at(static_cast<size_t>(spec.mode)) : infeasible);
      }
    }
  }
  const int feasible = std::ranges::fold_left(missed, accepted, std::plus());
  std::cout << "accepted " << accepted << " of " << feasible << " feasible reservations, and none of " << infeasible
            << " infeasible ones; missed by mode: " << absl::StrJoin(missed, " ") << '\n';
  EXPECT_GE(accepted * 100, feasible * 99);
  EXPECT_GT(infeasible, feasible / 4);
}

}  // namespace
}  // namespace allot
