#include <absl/strings/str_cat.h>

#include "bench/benchmark_fixture.h"
#include "bench/statistics.h"
#include "sandbox/error.h"

namespace allot::bench {
namespace {

using namespace sandbox;

Clock::time_point waitForBinding(BenchmarkFixture& fixture, const std::string& name) {
  BenchmarkFixture::waitOrThrow([&] { return (*fixture.pods)[name].boundAt.has_value(); }, name + " to be bound");
  return *(*fixture.pods)[name].boundAt;
}

double measureBindLatency(BenchmarkFixture& fixture, const Manifest& manifest) {
  const Clock::time_point startTime = Clock::now();
  fixture.cluster.create(manifest);
  return toMilliseconds(waitForBinding(fixture, manifest.getName()) - startTime);
}

// The median of the p99s of several series of pods that start one at a time.
double measureMedianP99(const Settings& settings, BenchmarkFixture& fixture, const std::string& prefix) {
  std::vector<double> p99s;
  for (int run = 0; run < settings.runs; ++run) {
    std::vector<double> times;
    for (const Manifest& probe :
         makePod(absl::StrCat(prefix, run)).inNamespace("team-0").replicate(settings.scaleCount(200))) {
      times.push_back(measureBindLatency(fixture, probe));
    }
    p99s.push_back(getPercentile(times, 99));
  }
  return getMedian(p99s);
}

void waitForWritesToStop(BenchmarkFixture& fixture) {
  BenchmarkFixture::waitOrThrow(
      [&] {
        const double before = fixture.getWriteCount();
        std::this_thread::sleep_for(3s);
        return fixture.getWriteCount() == before;
      },
      "writes to stop");
}

// Writes to pods and events. Queue status writes are periodic, so they are excluded.
double countPodWrites(BenchmarkFixture& fixture) {
  waitForWritesToStop(fixture);
  return fixture.getWriteCount() - fixture.allot.getMetric("allot_api_writes_total", {{"kind", "status"}}).value_or(0);
}

Manifest makeLimitedQueue(const std::string& name, int cpu) {
  return makeQueue(name,
                   absl::StrCat("{allowedNamespaces: ['*'], borrowIdlePartitions: ", name == "roomy" ? "true" : "false",
                                ", capacity: [{labels: default, max: {cpu: ", cpu, "}}]}"));
}

// From ending a pod of the queue "full" to the binding of the next. Pods were created in the order of their numbers.
std::vector<double> measureRefillTimes(BenchmarkFixture& fixture, const std::string& prefix, int running, int count) {
  std::vector<double> times;
  for (int i = 0; i < count; ++i) {
    const Clock::time_point startTime = Clock::now();
    fixture.cluster.completePod(makePod(absl::StrCat(prefix, i)));
    times.push_back(toMilliseconds(waitForBinding(fixture, absl::StrCat(prefix, running + i)) - startTime));
  }
  return times;
}

}  // namespace

void benchmarkBacklog(const Settings& settings) {
  const int pendingCount = settings.scaleCount(20'000);
  const int refills = settings.scaleCount(100);
  BenchmarkFixture fixture(settings, {.controllers = false, .kubelets = false});
  fixture.addNodes(settings.scaleCount(2000));
  fixture.addTeams(1);
  fixture.cluster.create(makeLimitedQueue("full", 10));
  fixture.reset(Setup::Allot);
  print("A backlog of %d pods that wait on quota, %d nodes", pendingCount, settings.scaleCount(2000));

  double before = countPodWrites(fixture);
  const double idle = measureMedianP99(settings, fixture, "idle");
  print("  writes per pod that need not wait: %.2f",
        (countPodWrites(fixture) - before) / (settings.runs * settings.scaleCount(200)));

  before = countPodWrites(fixture);
  for (const Manifest& packed :
       makePod("packed").inNamespace("team-0").withAnnotation("allot.dev/placement", "pack").replicate(refills)) {
    measureBindLatency(fixture, packed);
  }
  print("  the same, if it is packed: %.2f", (countPodWrites(fixture) - before) / refills);

  fixture.cluster.createAll(makePod("first").withQueue("full").replicate(10), 1);
  before = countPodWrites(fixture);
  for (int i = 10; i < 10 + refills; ++i) fixture.cluster.create(makePod(absl::StrCat("first-", i)).withQueue("full"));
  double pendingPodWrites = countPodWrites(fixture) - before;
  fixture.cluster.createAll(makePod("later").withQueue("full").replicate(pendingCount));
  print("  while their Events are written, creation to binding p99: %.1f ms",
        measureMedianP99(settings, fixture, "busy"));
  waitForWritesToStop(fixture);
  const double loaded = measureMedianP99(settings, fixture, "loaded");
  print("  creation to binding p99: %.1f ms, against %.1f ms when idle: ratio %.2f", loaded, idle, loaded / idle);

  before = countPodWrites(fixture);
  print("  freed room is refilled in a median of %.1f ms",
        getMedian(measureRefillTimes(fixture, "first-", 10, refills)));
  pendingPodWrites += countPodWrites(fixture) - before - refills;  // Ending a pod is the kubelet's write.
  print("  writes per pod that waits: %.2f", pendingPodWrites / refills);

  before = fixture.getWriteCount();
  std::this_thread::sleep_for(10s);
  print("  writes in 10 s with nothing changing: %.0f", fixture.getWriteCount() - before);
  if (fixture.pods->getPeakBoundCount([](const PodState& pod) { return pod.labels.contains("allot.dev/queue"); }) != 10)
    throw Error("the max was exceeded");
}

void benchmarkWakeupLatency(const Settings& settings) {
  const int nodes = settings.scaleCount(5000);
  BenchmarkFixture fixture(settings, {.controllers = false});
  fixture.addNodes(nodes);
  fixture.cluster.createAll(
      {makeLimitedQueue("full", 10), makeLimitedQueue("roomy", 1000), makeNode("lent", "cpu=4", "pool=lent"),
       makeNodeLabel("lent", "pool=lent", false),
       makeQueue("owner", "{allowedNamespaces: ['*'], capacity: [{labels: lent, guaranteed: {all: 100%}}]}")});
  fixture.reset(Setup::Allot);
  print("Reactions on %d nodes, the slowest of %d each", nodes, settings.runs);
  const auto measureMax = [&](const std::function<double(int)>& measure) {
    double maxLatency = 0;
    for (int run = 0; run < settings.runs; ++run) maxLatency = std::max(maxLatency, measure(run));
    return maxLatency;
  };

  fixture.cluster.createAll(makePod("line").withQueue("full").replicate(200), 1);
  waitForBinding(fixture, "line-9");
  print("  a pod ends, to the next one's binding: %.0f ms",
        std::ranges::max(measureRefillTimes(fixture, "line-", 10, settings.runs)));
  print("  a max is raised, to the next binding: %.0f ms", measureMax([&](int run) {
          const Clock::time_point startTime = Clock::now();
          fixture.cluster.apply(makeLimitedQueue("full", 11 + run));
          return toMilliseconds(waitForBinding(fixture, absl::StrCat("line-", 10 + settings.runs + run)) - startTime);
        }));

  const auto makeLocalityPod = [&](std::string_view name, int run, const std::string& relax) {
    return makePod(absl::StrCat(name, run), "cpu=20")
        .withQueue("roomy")
        .withAnnotation("allot.dev/relax", relax)
        .withAnnotation("allot.dev/locality", absl::StrCat("node=node-", nodes - 1 - run));
  };
  print("  a hard-local pod, from creation to binding: %.0f ms",
        measureMax([&](int run) { return measureBindLatency(fixture, makeLocalityPod("hard", run, "never")); }));
  print("  a level opens, to the binding: %.0f ms", measureMax([&](int run) {
          return measureBindLatency(fixture, makeLocalityPod("relaxed", run, "rack=2s")) - 2000;
        }));

  print("  a borrower exits, to the owner's binding: %.0f ms", measureMax([&](int run) {
          const Manifest borrower = makePod(absl::StrCat("guest", run), "cpu=4")
                                        .withQueue("roomy")
                                        .withLabelExpression("default")
                                        .withSpec("nodeSelector: {pool: lent}");
          const Manifest owner =
              makePod(absl::StrCat("owner", run), "cpu=4").withQueue("owner").withLabelExpression("lent").runFor("1ms");
          fixture.cluster.create(borrower.stopAfter("1s"));
          BenchmarkFixture::waitOrThrow([&] { return (*fixture.pods)[borrower.getName()].ready; },
                                        "the borrower to run");
          fixture.cluster.create(owner);
          const Clock::time_point bound = waitForBinding(fixture, owner.getName());
          return toMilliseconds(bound - (*fixture.pods)[borrower.getName()].endedAt.value());
        }));
}

}  // namespace allot::bench
