#include "bench/benchmark_fixture.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "bench/statistics.h"
#include "sandbox/error.h"

namespace allot::bench {

using namespace sandbox;

BenchmarkFixture::BenchmarkFixture(const Settings& settings, const ControlPlaneOptions& options)
    : controlPlane(options), cluster(controlPlane.connect()), allot(controlPlane) {
  cluster.installCrds(settings.crds);
  cluster.create(makeNamespace("allot"));
}

void BenchmarkFixture::addNodes(int count, std::string_view resources) {
  std::vector<Manifest> nodes;
  nodes.reserve(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) {
    nodes.push_back(
        makeNode(absl::StrCat("node-", i), resources,
                 absl::StrCat("topology.kubernetes.io/rack=r", i / 40, ",topology.kubernetes.io/zone=z", i / 40 % 3)));
  }
  cluster.createAll(nodes);
}

void BenchmarkFixture::addTeams(int count) {
  for (int i = 0; i < count; ++i) {
    const std::string name = absl::StrCat("team-", i);
    cluster.create(makeQueue(
        name, absl::StrCat("capacity: [{labels: default, guaranteed: {all: ", 100 / count, "%}, max: {all: 90%}}]")));
    cluster.create(makeNamespace(name, name));
  }
}

void BenchmarkFixture::deleteWorkloads() {
  for (const nlohmann::json& item : cluster.list("/api/v1/namespaces")) {
    const std::string name = item["metadata"]["name"];
    if (name.starts_with("kube-")) continue;
    for (const auto& [root, kind] : {std::pair{"/apis/batch/v1", "jobs"},
                                     {"/apis/apps/v1", "deployments"},
                                     {"/apis/apps/v1", "replicasets"},
                                     {"/api/v1", "pods"}}) {
      // One request may time out on a large collection; the caller repeats until none is left.
      std::ignore = cluster.getApi().remove(
          absl::StrCat(root, "/namespaces/", name, "/", kind, "?gracePeriodSeconds=0&propagationPolicy=Background"));
    }
  }
}

void BenchmarkFixture::reset(Setup setup) {
  scheduler.reset();
  pods.reset();
  allot.kill();
  allot.unregisterWebhook();
  for (const char* path : {"/apis/coordination.k8s.io/v1/namespaces/allot/leases/allot",
                           "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/allot-leader"}) {
    std::ignore = cluster.getApi().remove(path);  // Neither is there after a bare run.
  }
  waitOrThrow(
      [&] {
        deleteWorkloads();
        return cluster.list("/api/v1/pods?limit=1").empty();
      },
      "the pods of the last run to be deleted");
  if (setup == Setup::Allot) {
    // As in the chart, with a leader whose binds the API server checks.
    allot.start({.flags = {"--namespace", "allot", "--lease", "allot", "--webhook-secret", "allot-webhook"}});
    scheduler.emplace(controlPlane, allot.getSchedulerConfig());
  } else {
    scheduler.emplace(controlPlane);
  }
  pods.emplace(controlPlane.connect());
  waitUntilIdle();
}

void BenchmarkFixture::waitOrThrow(const std::function<bool()>& condition, std::string_view description) {
  if (!waitUntil(condition, 10min)) throw Error(absl::StrCat("timed out waiting for ", description));
}

std::map<std::string, double> BenchmarkFixture::getCpuSeconds() {
  return {{"apiserver", controlPlane.getApiServer().getCpuTime().count()},
          {"etcd", controlPlane.getEtcd().getCpuTime().count()},
          {"scheduler", scheduler->getProcess().getCpuTime().count()},
          {"allot", allot.isStarted() ? allot.getProcess().getCpuTime().count() : 0}};
}

void BenchmarkFixture::waitUntilIdle() {
  const auto getTotalCpuSeconds = [&] {
    double sum = 0;
    for (const auto& [process, seconds] : getCpuSeconds()) sum += seconds;
    return sum;
  };
  waitOrThrow(
      [&] {
        const double before = getTotalCpuSeconds();
        std::this_thread::sleep_for(500ms);
        return getTotalCpuSeconds() - before < 0.08;
      },
      "the control plane to become idle");
}

double BenchmarkFixture::getWriteCount() {
  const std::string metrics = cluster.getApi().get("/metrics").value();
  double count = 0;
  for (const std::string_view line : absl::StrSplit(metrics, '\n')) {
    const bool isRelevant = line.contains("resource=\"pods\"") || line.contains("resource=\"events\"") ||
                            line.contains("group=\"allot.dev\"");
    const bool isRead =
        line.contains("verb=\"GET\"") || line.contains("verb=\"LIST\"") || line.contains("verb=\"WATCH\"");
    if (line.starts_with("apiserver_request_total{") && isRelevant && !isRead)
      count += std::stod(std::string(line.substr(line.rfind(' '))));
  }
  return count;
}

RunResult BenchmarkFixture::measureRun(const std::function<void()>& submit, std::optional<int> expected) {
  const auto before = getCpuSeconds();
  const Clock::time_point startTime = Clock::now();
  submit();
  if (expected) {
    waitOrThrow([&] { return pods->countBound() >= *expected; }, "pods to be bound");
  } else {
    const auto isUnattempted = [](const PodState& pod) {
      return pod.unschedulableMessage.empty() && pod.getWaitingReason().empty();
    };
    waitOrThrow(
        [&] {
          const int bound = pods->countBound();
          return pods->countPending(isUnattempted) == 0 && remainsTrue([&] { return pods->countBound() == bound; }, 6s);
        },
        "every pod to be bound or unschedulable");
  }

  Clock::time_point last = startTime;
  for (const PodState& pod : pods->list()) last = std::max(last, pod.boundAt.value_or(startTime));
  const double bound = pods->countBound();
  RunResult run{.seconds = toMilliseconds(last - startTime) / 1000};
  run.podsPerSecond = bound / run.seconds;
  for (const auto& [process, seconds] : getCpuSeconds())
    run.cpuPerPod[process] = (seconds - before.at(process)) * 1000 / bound;
  return run;
}

void compareVariants(const Settings& settings, std::string_view title, const std::vector<Variant>& variants) {
  print("%s", title);
  std::vector<std::vector<RunResult>> runs(variants.size());
  for (int round = 0; round < settings.runs; ++round) {
    // The variant that runs first has the emptier etcd.
    for (size_t order = 0; order < variants.size(); ++order) {
      const size_t i = round % 2 == 0 ? order : variants.size() - 1 - order;
      runs[i].push_back(variants[i].run());
    }
  }
  for (size_t i = 0; i < variants.size(); ++i) {
    const auto collectValues = [&](const auto& getValue) {
      std::vector<double> values(runs[i].size());
      for (size_t round = 0; round < values.size(); ++round) values[round] = getValue(runs[i][round], runs[0][round]);
      return values;
    };
    std::string cpu;
    for (const auto& [process, unused] : runs[i].front().cpuPerPod) {
      absl::StrAppendFormat(
          &cpu, " %s %.2f", process,
          getMedian(collectValues([&](const RunResult& run, const RunResult&) { return run.cpuPerPod.at(process); })));
    }
    const std::vector<double> ratios = collectValues(
        [](const RunResult& run, const RunResult& first) { return run.podsPerSecond / first.podsPerSecond; });
    print("  %-18s %4.0f pods/s  %5.1f s  ratio %.2f (%.2f to %.2f)  cpu ms/pod:%s", variants[i].name,
          getMedian(collectValues([](const RunResult& run, const RunResult&) { return run.podsPerSecond; })),
          getMedian(collectValues([](const RunResult& run, const RunResult&) { return run.seconds; })),
          getMedian(ratios), std::ranges::min(ratios), std::ranges::max(ratios), cpu);
  }
}

}  // namespace allot::bench
