// Core alone, with no cluster.

#include <absl/strings/str_cat.h>

#include <random>
#include <stdexcept>

#include "bench/benchmarks.h"
#include "bench/statistics.h"
#include "core/engine/engine.h"

namespace allot::bench {
namespace {

constexpr int kQueueCount = 1000;

NamedResources makeResources(int cpu, int gibibytes, int podSlots = 1) {
  return {{"cpu", Amount::fromUnits(cpu)},
          {"memory", Amount::fromUnits(Amount::Wide{gibibytes} << 30U)},
          {"pods", Amount::fromUnits(podSlots)}};
}

// One partition, whose nodes each run `podsPerNode` pods of 1,000 queues. Half of it is guaranteed to "owner".
class SchedulingFixture {
 public:
  SchedulingFixture(int nodeCount, int podsPerNode) : nodeCount_(nodeCount) {
    engine.setTime(now_);
    const auto addQueue = [&](const std::string& name, std::string_view share) {
      engine.setQueue(
          {.name = name,
           .capacity = {{"default", {{"all", *Percent::parse(share)}}, {{"all", *Percent::parse("90%")}}}}});
      engine.setNamespace({name, name});
    };
    addQueue("owner", "50%");
    for (int i = 0; i < kQueueCount; ++i) addQueue(absl::StrCat("team-", i), "0.05%");
    for (int i = 0; i < nodeCount; ++i) {
      engine.setNode({.name = getNodeName(i), .allocatable = makeResources(60, 512, 110)});
      for (int j = 0; j < podsPerNode; ++j) {
        PodInfo running = makePod(absl::StrCat("team-", random_() % kQueueCount), 1 + j % 3);
        running.nodeName = getNodeName(i);
        running.chargedQueue = running.podClass.namespaceName;
        running.started = now_ - absl::Seconds(random_() % 100'000);
        engine.setPod(std::move(running));
      }
    }
    engine.start();
    engine.decide();
  }

  PodInfo makePod(const std::string& team, int cpu) {
    return {.uid = absl::StrCat(++podCount_),
            .name = "pod",
            .podClass = {team, makeResources(cpu, cpu * 4)},
            .created = now_,
            .usesAllotScheduler = true};
  }

  // Everything that core does for one pod, from the watch event to its binding.
  double scheduleOnePod() {
    const PodInfo info = makePod(absl::StrCat("team-", random_() % kQueueCount), 2);
    std::vector<std::string> names(100);
    const auto first = static_cast<int>(random_() % static_cast<unsigned>(nodeCount_));
    for (size_t i = 0; i < names.size(); ++i) names[i] = getNodeName((first + static_cast<int>(i)) % nodeCount_);
    const std::vector<std::string_view> sample(names.begin(), names.end());
    return measureMilliseconds([&] {
      engine.setPod(info);
      engine.decide();
      const FilterResponse response = engine.filter(info, sample);
      if (response.accepted.empty() || !engine.beginBind(info.uid, sample[response.accepted[0]]))
        throw std::runtime_error("filter rejected a pod");
      engine.finishBind(info.uid, Outcome::Done);
      engine.decide();
    });
  }

  Engine engine{Topology()};

 private:
  static std::string getNodeName(int number) { return absl::StrCat("node-", number); }

  int nodeCount_;
  int podCount_ = 0;
  Time now_ = absl::FromUnixSeconds(1'800'000'000);
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): runs must be comparable
};

void benchmarkVictimSelection(const Settings& settings) {
  SchedulingFixture full(settings.scaleCount(5000), 30);
  std::vector<double> times;
  for (int i = 0; i < settings.scaleCount(100); ++i) {
    full.engine.setPod(full.makePod("owner", 4 + i % 12));
    times.push_back(measureMilliseconds([&] { full.engine.decide(); }));
    if (!full.engine.takeEviction()) throw std::runtime_error("no victim was found");
    while (full.engine.takeEviction()) {
    }
  }
  print("Choosing victims among %d pods: median %.1f ms, p99 %.1f ms", settings.scaleCount(5000) * 30, getMedian(times),
        getPercentile(times, 99));

  const int gangSize = settings.scaleCount(256);
  for (int i = 0; i < gangSize; ++i) {
    PodInfo member = full.makePod("owner", 16);
    member.podClass.keys = {.gang = "large", .gangSize = absl::StrCat(gangSize)};
    full.engine.setPod(std::move(member));
  }
  const double time = measureMilliseconds([&] { full.engine.decide(); });
  if (!full.engine.takeEviction()) throw std::runtime_error("no victim was found for the gang");
  print("  for a gang of %d: %.0f ms", gangSize, time);

  std::optional<Snapshot> snapshot;
  print("A snapshot of those pods: %.0f ms", measureMilliseconds([&] { snapshot = full.engine.takeSnapshot(); }));
}

}  // namespace

void benchmarkDecisions(const Settings& settings) {
  benchmarkVictimSelection(settings);
  SchedulingFixture small(settings.scaleCount(5000), 3);
  SchedulingFixture large(settings.scaleCount(50'000), 3);
  const auto measureMedianMicroseconds = [&](SchedulingFixture& fixture) {
    std::vector<double> times(static_cast<size_t>(settings.scaleCount(500)));
    std::ranges::generate(times, [&] { return fixture.scheduleOnePod(); });
    return getMedian(times) * 1000;
  };
  std::vector<double> smallTimes;
  std::vector<double> ratios;
  for (int run = 0; run < settings.runs; ++run) {
    smallTimes.push_back(measureMedianMicroseconds(small));
    ratios.push_back(measureMedianMicroseconds(large) / smallTimes.back());
  }
  print("One decision in core: %.1f us at %d nodes; ratio %.2f at %d nodes", getMedian(smallTimes),
        settings.scaleCount(5000), getMedian(ratios), settings.scaleCount(50'000));
}

}  // namespace allot::bench
