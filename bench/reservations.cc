// The cost of many reservations in core, with no cluster.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <ctime>
#include <random>
#include <stdexcept>

#include "bench/benchmarks.h"
#include "bench/statistics.h"
#include "core/engine/engine.h"

namespace allot::bench {
namespace {

constexpr int kLabelCount = 6;
constexpr int kPartitionCount = 1 << kLabelCount;
constexpr int kReservationQueueCount = 8;

// Core never waits, so its thread's CPU time is its latency, and excludes other load on the machine.
double measureCpuMilliseconds(auto&& work) {
  const auto readCpuTime = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return absl::DurationFromTimespec(time);
  };
  const Duration startTime = readCpuTime();
  work();
  return absl::ToDoubleMilliseconds(readCpuTime() - startTime);
}

NamedResources makeGpuResources(int count, int podSlots = 0) {
  return {{"cpu", Amount::fromUnits(Amount::Wide{count} * 8)},
          {"memory", Amount::fromUnits(Amount::Wide{count} << 36U)},
          {"nvidia.com/gpu", Amount::fromUnits(count)},
          {"pods", Amount::fromUnits(podSlots)}};
}

// Nodes of 8 GPUs in 64 partitions, and eight queues with equal guarantees. Reserved capacity is never lent.
class ReservationFixture {
 public:
  ReservationFixture(int nodes, int reservationCount) : nodes_(nodes) {
    engine_.setTime(now_);
    for (int i = 0; i < kLabelCount; ++i) {
      engine_.setNodeLabel({getLabelName(i), {{getLabelName(i), Requirement::Operator::Exists}}});
    }
    for (int i = 0; i < kReservationQueueCount; ++i) {
      engine_.setQueue({.name = getQueueName(i),
                        .capacity = {{"*", {{"all", *Percent::parse("12.5%")}}, {{"all", *Percent::parse("90%")}}}}});
      engine_.setNamespace({getQueueName(i), getQueueName(i)});
    }
    for (int i = 0; i < nodes; ++i) {
      NodeInfo node{.name = absl::StrCat("node-", i), .allocatable = makeGpuResources(8, 110)};
      for (int bit = 0; bit < kLabelCount; ++bit) {
        if ((i >> bit) % 2 == 1) node.labels.add(getLabelName(bit), "");
      }
      engine_.setNode(std::move(node));
    }
    engine_.start();
    for (int accepted = 0, attempts = 0; accepted < reservationCount; ++attempts) {
      if (attempts > 100 * reservationCount) throw std::runtime_error("the reservations do not fit");
      const ReservationInfo info = makeRandomReservation();
      engine_.setReservation(info);
      engine_.decide();
      isAccepted(info) ? void(++accepted) : engine_.removeReservation(info.namespaceName, info.name);
    }
    // By then as many are active as on any later day.
    advanceTime(absl::Hours(48));
  }

  // Returns the milliseconds to admit one more reservation, which is then deleted.
  double measureAdmission() {
    const ReservationInfo info = makeRandomReservation();
    const double elapsed = measureCpuMilliseconds([&] {
      engine_.setReservation(info);
      engine_.decide();
    });
    rejectedCount += isAccepted(info) ? 0 : 1;
    engine_.removeReservation(info.namespaceName, info.name);
    advanceTime(absl::Milliseconds(10));
    return elapsed;
  }

  // Returns the milliseconds to filter an ordinary pod, with all nodes of its partition as candidates.
  double measureFilter() {
    const int partition = randomBelow(kPartitionCount);
    const PodInfo pod{.uid = absl::StrCat(++lastId_),
                      .name = "pod",
                      .podClass = {getQueueName(randomBelow(kReservationQueueCount)),
                                   makeGpuResources(1, 1),
                                   {},
                                   {.labels = makeLabelExpression(partition, kLabelCount)}},
                      .created = now_,
                      .usesAllotScheduler = true};
    std::vector<std::string> names;
    for (int i = partition; i < nodes_; i += kPartitionCount) names.push_back(absl::StrCat("node-", i));
    const std::vector<std::string_view> candidates(names.begin(), names.end());
    const double elapsed =
        measureMilliseconds([&] { unschedulableCount += engine_.filter(pod, candidates).accepted.empty() ? 1 : 0; });
    engine_.removePod(pod.uid);
    engine_.decide();
    return elapsed;
  }

  [[nodiscard]] size_t countReservedNodes() const { return engine_.listReservedNodes().size(); }

  int rejectedCount = 0;
  int unschedulableCount = 0;

 private:
  static std::string getLabelName(int number) { return absl::StrCat("l", number); }
  static std::string getQueueName(int number) { return absl::StrCat("team-", number); }
  // Fixes the first `labels` labels as they are in the partition.
  static std::string makeLabelExpression(int partition, int labels) {
    std::vector<std::string> terms;
    terms.reserve(kLabelCount);
    for (int bit = 0; bit < labels; ++bit)
      terms.push_back(((partition >> bit) % 2 == 1 ? "" : "!") + getLabelName(bit));
    return terms.empty() ? "*" : absl::StrJoin(terms, " && ");
  }

  int randomBelow(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  bool isAccepted(const ReservationInfo& info) {
    return engine_.getReservationReport(makeReservationKey(info.namespaceName, info.name))
        ->admission.accepted.has_value();
  }
  void advanceTime(Duration duration) {
    engine_.setTime(now_ += duration);
    for (engine_.decide(); engine_.getNextTimer() <= now_;) engine_.runTimers();
  }

  // Every mode and preference, from 1 partition to all 64, from 1 pod to 128, and up to a day of slack.
  ReservationInfo makeRandomReservation() {
    const std::string queue = getQueueName(randomBelow(kReservationQueueCount));
    ReservationSpec spec{.queue = queue,
                         .earliest = now_ + absl::Seconds(randomBelow(33 * 24 * 3600)),
                         .mode = static_cast<Mode>(randomBelow(4)),
                         .prefer = static_cast<Prefer>(randomBelow(3))};
    Duration window = absl::Minutes(randomBelow(24 * 60));
    for (int stages = randomBelow(4) == 0 ? 2 + randomBelow(2) : 1; stages > 0; --stages) {
      const int labels = randomBelow(kLabelCount + 1);
      const int64_t gang = 1 + randomBelow(std::min(64, 8 << (kLabelCount - labels)));
      spec.stages.push_back({absl::StrCat("stage-", stages), makeLabelExpression(randomBelow(kPartitionCount), labels),
                             makeGpuResources(1 << randomBelow(4)), gang * (randomBelow(4) == 0 ? 2 : 1), gang,
                             absl::Minutes(30 + randomBelow(16 * 60))});
      window += spec.stages.back().duration;
    }
    spec.deadline = *spec.earliest + window;
    const std::string name = absl::StrCat(++lastId_);
    return {name, queue, name, 1, now_, std::move(spec)};
  }

  Engine engine_{Topology(), {.lendAfter = absl::InfiniteDuration()}};
  int nodes_;
  int lastId_ = 0;
  Time now_ = absl::FromUnixSeconds(1'800'000'000);
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): runs must be comparable
};

double getMean(const std::vector<double>& values) {
  return std::ranges::fold_left(values, 0.0, std::plus()) / static_cast<double>(values.size());
}

}  // namespace

void benchmarkReservations(const Settings& settings) {
  const int nodes = settings.scaleCount(5000);
  ReservationFixture none(nodes, 0);
  ReservationFixture few(nodes, settings.scaleCount(1000));
  ReservationFixture many(nodes, settings.scaleCount(10'000));

  std::vector<double> withFew;
  std::vector<double> withMany;
  for (int i = 0; i < settings.runs * 400; ++i) {
    withFew.push_back(few.measureAdmission());
    withMany.push_back(many.measureAdmission());
  }
  print("Judging a booking beside %d, of %d tried and %d refused: median %.2f ms, p99 %.2f ms, most %.2f ms",
        settings.scaleCount(10'000), withMany.size(), many.rejectedCount, getMedian(withMany),
        getPercentile(withMany, 99), getPercentile(withMany, 100));
  print("Ten times the bookings: ratio %.2f at the median, %.2f in the mean, %.2f at p99",
        getMedian(withMany) / getMedian(withFew), getMean(withMany) / getMean(withFew),
        getPercentile(withMany, 99) / getPercentile(withFew, 99));

  std::vector<double> withoutReservations;
  std::vector<double> withReservations;
  for (int i = 0; i < settings.runs * 4000; ++i) {
    withoutReservations.push_back(none.measureFilter());
    withReservations.push_back(many.measureFilter());
  }
  if (none.unschedulableCount > 0) throw std::runtime_error("filter rejected a pod");
  print("Filter in core: median %.1f us; ratio %.2f with the bookings, which keep %d nodes and turn %d pods away",
        getMedian(withoutReservations) * 1000, getMedian(withReservations) / getMedian(withoutReservations),
        many.countReservedNodes(), many.unschedulableCount);
}

}  // namespace allot::bench
