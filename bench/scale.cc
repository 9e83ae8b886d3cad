// Memory, start-up and reports on a large cluster.

#include <absl/strings/str_cat.h>

#include "bench/benchmark_fixture.h"
#include "bench/replay_fixture.h"
#include "bench/statistics.h"
#include "sandbox/error.h"

namespace allot::bench {
namespace {

using namespace sandbox;

double getPeakMebibytes(const Process& process) {
  const std::string status = readText(absl::StrCat("/proc/", process.getPid(), "/status"));
  return std::stod(status.substr(status.find("VmHWM:") + 6)) / 1024;
}

void compareWithDownload(const Settings& settings, const std::string& kubeconfig, const std::function<void()>& stop,
                         const std::function<void()>& start) {
  std::vector<double> times;
  std::vector<double> ratios;
  size_t bytes = 0;
  for (int run = 0; run < settings.runs; ++run) {
    stop();
    const double downloadTime = measureMilliseconds([&] { bytes = downloadObjects(kubeconfig); });
    times.push_back(measureMilliseconds(start));
    ratios.push_back(times.back() / downloadTime);
  }
  print("  ready in %.2f s: ratio %.2f (%.2f to %.2f) to a bare download of the %d MB", getMedian(times) / 1000,
        getMedian(ratios), std::ranges::min(ratios), std::ranges::max(ratios), bytes / 1'000'000);
}

// Calls filter continuously, and prints the duration of `action` and the slowest call during and just after it.
void measureFilterStall(const Settings& settings, ReplayFixture& fixture, std::string_view description,
                        const std::function<void(int)>& action) {
  kube::HttpClient extender(fixture.extenderUrl);
  std::vector<double> times;
  std::vector<double> stalls;
  for (int run = 0; run < settings.runs; ++run) {
    const std::string pod = makePodJson({absl::StrCat("probe-", description, run), getTeamName(0)});
    const std::string extenderArgs = makeExtenderArgs(pod, 0, 100);
    fixture.server.sendWatchEvent("pods", "ADDED", pod);
    getBodyOrThrow(extender.post("/filter", extenderArgs));
    double maxLatency = 0;
    {
      const std::jthread getScheduler([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(300us)) {
          maxLatency = std::max(maxLatency,
                                measureMilliseconds([&] { getBodyOrThrow(extender.post("/filter", extenderArgs)); }));
        }
      });
      times.push_back(measureMilliseconds([&] { action(run); }));
      std::this_thread::sleep_for(200ms);
    }
    stalls.push_back(maxLatency);
    fixture.server.sendWatchEvent("pods", "DELETED", pod);
  }
  print("  %-22s %7.1f ms  slowest filter %.1f ms (%.1f to %.1f)", description, getMedian(times), getMedian(stalls),
        std::ranges::min(stalls), std::ranges::max(stalls));
}

void measureReportsAndEdits(const Settings& settings, ReplayFixture& fixture) {
  kube::HttpClient metrics(fixture.metricsUrl);
  const auto fetchHeadroom = [&](std::string_view query) {
    return getBodyOrThrow(metrics.get(absl::StrCat("/v1/headroom?", query)));
  };
  // An edit is complete when headroom reflects it.
  const auto applyEdit = [&](const char* plural, const std::string& name, const std::string& patch,
                             std::string_view query) {
    const std::string before = fetchHeadroom(query);
    fixture.server.applyMergePatch(plural, name, patch);
    BenchmarkFixture::waitOrThrow([&] { return fetchHeadroom(query) != before; }, "an edit to take effect");
  };
  size_t series = 0;
  measureFilterStall(settings, fixture, "scrape", [&](int) {
    series = 0;
    getBodyOrThrow(metrics.send({.path = "/metrics", .receiver = [&](std::string_view text) {
                                   series += static_cast<size_t>(std::ranges::count(text, '\n'));
                                   return true;
                                 }}));
  });
  print("  %-22s %d lines", "", series);
  measureFilterStall(settings, fixture, "headroom",
                     [&](int run) { fetchHeadroom(absl::StrCat("labels=*&queue=", getTeamName(run))); });
  measureFilterStall(settings, fixture, "headroom-with-fits",
                     [&](int) { fetchHeadroom("queue=department-1&labels=*&fits=cpu%3D4"); });
  measureFilterStall(settings, fixture, "node-relabel", [&](int run) {
    applyEdit("nodes", getNodeName(2 * run), R"({"metadata":{"labels":{"example.com/l0":"yes"}}})",
              "queue=department-1&labels=*");
  });
  measureFilterStall(settings, fixture, "queue-edit", [&](int run) {
    applyEdit("queues", getTeamName(run + 1), R"({"spec":{"capacity":[{"labels":"*"}]}})",
              absl::StrCat("labels=*&queue=", getTeamName(run + 1)));
  });
  // Long enough to span the reports from which they are made.
  measureFilterStall(settings, fixture, "status-writes", [&](int run) {
    fixture.server.applyMergePatch("queues", "department-0",
                                   absl::StrCat(R"({"metadata":{"generation":)", run + 2, "}}"));
    const int before = fixture.server.getPatchCount("queues");
    std::this_thread::sleep_for(2500ms);
    if (fixture.server.getPatchCount("queues") == before) throw Error("no status was written");
  });
}

}  // namespace

void benchmarkScale(const Settings& settings) {
  const int nodes = settings.scaleCount(5000);
  ReplayFixture fixture(LargeCluster(nodes, settings.scaleCount(10'000)));
  print("Replayed: %d nodes, %d pods, 1000 queues, 64 partitions, %d bookings", nodes,
        nodes * LargeCluster::kPodsPerNode, settings.scaleCount(10'000));
  compareWithDownload(settings, fixture.getKubeconfigPath(), [&] { fixture.allot.reset(); }, [&] { fixture.start(); });
  print("  peak memory when ready: %.0f MiB", getPeakMebibytes(*fixture.allot));
  measureReportsAndEdits(settings, fixture);
  print("  peak memory after those: %.0f MiB", getPeakMebibytes(*fixture.allot));
  const int watches = fixture.server.getWatchCount("pods");
  fixture.server.expireWatches();
  BenchmarkFixture::waitOrThrow([&] { return fixture.server.getWatchCount("pods") > watches; },
                                "the pods to be listed again");
  print("  peak memory after listing everything again: %.0f MiB", getPeakMebibytes(*fixture.allot));
}

void benchmarkStartup(const Settings& settings) {
  const int nodes = settings.scaleCount(500);
  BenchmarkFixture fixture(settings, {.controllers = false, .kubelets = false});
  fixture.addNodes(nodes);
  fixture.addTeams(10);
  std::vector<Manifest> pods;
  for (int i = 0; i < nodes * LargeCluster::kPodsPerNode; ++i) {
    const PodParameters parameters{absl::StrCat("pod-", i),         getTeamName(i % 10), "ReplicaSet", i % 4, "",
                                   absl::StrCat("node-", i % nodes)};
    pods.push_back(Manifest{nlohmann::json::parse(makePodJson(parameters))});
    for (const char* field : {"uid", "resourceVersion", "managedFields"}) pods.back().value["metadata"].erase(field);
  }
  fixture.cluster.createAll(pods);
  print("On the real API server: %d nodes, %d pods", nodes, pods.size());
  compareWithDownload(
      settings, fixture.controlPlane.getKubeconfigPath("allot"), [&] { fixture.allot.kill(); },
      [&] {
        fixture.allot.launch({.webhook = false});
        BenchmarkFixture::waitOrThrow([&] { return fixture.allot.fetch("/readyz").status == 200; },
                                      "Allot to be ready");
      });
}

}  // namespace allot::bench
