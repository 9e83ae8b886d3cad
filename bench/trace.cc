// Alibaba's cluster-trace-gpu-v2023 (Weng et al., USENIX ATC 2023), submitted all at once.

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <fstream>
#include <set>

#include "bench/benchmark_fixture.h"
#include "bench/statistics.h"
#include "sandbox/error.h"

namespace allot::bench {
namespace {

using namespace sandbox;
using Row = std::map<std::string, std::string>;

// Each is below its class's total request, so that limits are exercised.
const std::map<std::string, int64_t> kMaxGpus = {{"ls", 4000}, {"be", 2400}};

struct TraceResources {
  int64_t cpu = 0;
  int64_t memory = 0;
  int64_t gpus = 0;
  int64_t pods = 0;

  [[nodiscard]] bool canFit(const TraceResources& other) const {
    return cpu >= other.cpu && memory >= other.memory && gpus >= other.gpus && pods >= other.pods;
  }
  void subtract(const TraceResources& other) {
    *this = {cpu - other.cpu, memory - other.memory, gpus - other.gpus, pods - other.pods};
  }
  [[nodiscard]] std::string toString() const {
    return absl::StrCat("cpu=", cpu, "m,memory=", memory, "Mi", gpus > 0 ? absl::StrCat(",nvidia.com/gpu=", gpus) : "");
  }
};

struct TraceNode {
  TraceResources available;
  std::string model;
};

struct TracePod {
  TraceResources request;
  std::string queue;
  std::set<std::string> models;
};

struct Trace {
  std::map<std::string, TraceNode> nodes;
  std::map<std::string, TracePod> pods;
};

std::vector<Row> readRows(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw Error("cannot read " + path);
  std::vector<std::string> header;
  std::vector<Row> rows;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> cells = absl::StrSplit(absl::AsciiStrToLower(absl::StripAsciiWhitespace(line)), ',');
    if (header.empty()) {
      header = cells;
    } else if (cells.size() == header.size()) {
      Row& row = rows.emplace_back();
      for (size_t i = 0; i < cells.size(); ++i) row[header[i]] = cells[i];
    } else if (cells.size() > 1) {
      throw Error(absl::StrCat(path, ": row ", rows.size() + 1, " does not have ", header.size(), " columns"));
    }
  }
  return rows;
}

Trace readTrace(const std::string& directory) {
  Trace trace;
  const auto size = [](const Row& row, const char* gpus, int64_t pods) {
    return TraceResources{std::stoll(row.at("cpu_milli")), std::stoll(row.at("memory_mib")), std::stoll(row.at(gpus)),
                          pods};
  };
  for (const Row& row : readRows(directory + "/openb_node_list_all_node.csv"))
    trace.nodes[row.at("sn")] = {size(row, "gpu", 110), row.at("model")};
  for (const Row& row : readRows(directory + "/openb_pod_list_gpuspec33.csv")) {
    trace.pods[row.at("name")] = {size(row, "num_gpu", 1), row.at("qos"),
                                  absl::StrSplit(row.at("gpu_spec"), '|', absl::SkipEmpty())};
  }
  return trace;
}

void createCluster(BenchmarkFixture& fixture, const Trace& trace) {
  std::vector<Manifest> objects;
  std::set<std::string> models;
  for (const auto& [name, entry] : trace.nodes) {
    objects.push_back(makeNode(name, entry.available.toString(), entry.model.empty() ? "" : "model=" + entry.model));
    if (!entry.model.empty() && models.insert(entry.model).second)
      objects.push_back(makeNodeLabel(entry.model, "model=" + entry.model));
  }
  std::set<std::string> queues;
  for (const auto& [name, entry] : trace.pods) {
    if (!queues.insert(entry.queue).second) continue;
    const std::string max =
        kMaxGpus.contains(entry.queue) ? absl::StrCat(", max: {nvidia.com/gpu: ", kMaxGpus.at(entry.queue), "}") : "";
    objects.push_back(makeQueue(entry.queue, absl::StrCat("capacity: [{labels: '*'", max, "}]")));
    objects.push_back(makeNamespace(entry.queue, entry.queue));
  }
  fixture.cluster.createAll(objects);
}

std::vector<Manifest> makeTracePods(const Trace& trace, Setup setup) {
  std::vector<Manifest> pods;
  for (const auto& [name, entry] : trace.pods) {
    Manifest& manifest = pods.emplace_back(makePod(name, entry.request.toString()).inNamespace(entry.queue));
    if (entry.models.empty()) continue;
    manifest =
        setup == Setup::Allot
            ? manifest.withLabelExpression(absl::StrJoin(entry.models, " || "))
            : manifest.withSpec(absl::StrCat(
                  "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: "
                  "[{matchExpressions: [{key: model, operator: In, values: [",
                  absl::StrJoin(entry.models, ","), "]}]}]}}}"));
  }
  return pods;
}

// Recounts from the API server's pods alone, and throws if Allot violated an invariant.
std::string verifyPlacements(Trace trace, const std::vector<PodState>& states, Setup setup) {
  std::map<std::string, int64_t> gpusByQueue;
  int64_t boundCount = 0;
  int64_t gpus = 0;
  int64_t largePodCount = 0;
  int64_t constrainedPodCount = 0;
  for (const PodState& state : states) {
    if (!state.isBound()) continue;
    const TracePod& entry = trace.pods.at(state.name);
    TraceNode& host = trace.nodes.at(state.node);
    if (!entry.models.empty() && !entry.models.contains(host.model))
      throw Error(state.name + " is on a model that it excluded");
    if (!host.available.canFit(entry.request)) throw Error(state.node + " is overcommitted");
    host.available.subtract(entry.request);
    gpusByQueue[entry.queue] += entry.request.gpus;
    ++boundCount;
    gpus += entry.request.gpus;
    largePodCount += entry.request.gpus == 8 ? 1 : 0;
    constrainedPodCount += entry.models.empty() ? 0 : 1;
  }
  for (const auto& [name, max] : kMaxGpus) {
    if (setup == Setup::Allot && gpusByQueue[name] > max) throw Error(absl::StrCat("queue ", name, " is over its max"));
  }
  for (const PodState& state : states) {
    const TracePod& entry = trace.pods.at(state.name);
    if (setup != Setup::Allot || state.isBound()) continue;
    if (kMaxGpus.contains(entry.queue) && gpusByQueue[entry.queue] + entry.request.gpus > kMaxGpus.at(entry.queue))
      continue;
    for (const auto& [name, host] : trace.nodes) {
      const bool isEligible =
          entry.models.empty() ? host.model.empty() == (entry.request.gpus == 0) : entry.models.contains(host.model);
      if (isEligible && host.available.canFit(entry.request))
        throw Error(absl::StrCat(state.name, " fits ", name, " but waits: ", state.getWaitingReason()));
    }
  }
  return absl::StrCat(boundCount, " pods placed, ", gpus, " GPUs allocated, ", largePodCount, " 8-GPU pods, ",
                      constrainedPodCount, " model-constrained pods");
}

}  // namespace

void benchmarkTrace(const Settings& settings, const std::string& directory) {
  const Trace trace = readTrace(directory);
  BenchmarkFixture fixture(settings, {.controllers = false, .kubelets = false});
  createCluster(fixture, trace);
  const auto makeVariant = [&](const std::string& name, Setup setup) {
    return Variant{name, [&, name, setup, pods = makeTracePods(trace, setup)] {
                     fixture.reset(setup);
                     RunResult run = fixture.measureRun([&] { fixture.cluster.createAll(pods); }, std::nullopt);
                     print("  %-18s %s", name, verifyPlacements(trace, fixture.pods->list(), setup));
                     return run;
                   }};
  };
  compareVariants(settings, absl::StrCat("The trace: ", trace.pods.size(), " pods, ", trace.nodes.size(), " nodes"),
                  {makeVariant("bare", Setup::Bare), makeVariant("Allot", Setup::Allot)});
  print("  With Allot, no pod is on an excluded model, no max is exceeded, and no pod that could run waits.");
}

}  // namespace allot::bench
