#include "sandbox/demo.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

#include "sandbox/error.h"
#include "sandbox/pod_view.h"

namespace allot::sandbox {
namespace {

using nlohmann::json;
using Row = std::vector<std::string>;

void printTable(std::ostream& out, std::string_view title, const std::vector<Row>& rows) {
  out << "\n" << title << "\n";
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows)
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 3);
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      out << row[i] << std::string(widths[i] - std::min(widths[i], row[i].size()), ' ');
    out << "\n";
  }
}

int getPodCount(const Manifest& manifest) {
  const std::string kind = manifest.value.at("kind");
  if (kind == "Job") return manifest.value.at("spec").value("parallelism", 1);
  if (kind == "Deployment" || kind == "StatefulSet") return manifest.value.at("spec").value("replicas", 1);
  return kind == "Pod" ? 1 : 0;
}

std::string getWorkloadName(const PodState& pod) {
  for (const char* key : {"job-name", "app"})
    if (const auto found = pod.labels.find(key); found != pod.labels.end()) return pod.nameSpace + "/" + found->second;
  return pod.nameSpace + "/" + pod.name;
}

std::string getPendingReason(const PodState& pod) {
  return pod.getWaitingReason().empty() ? pod.unschedulableMessage : pod.getWaitingReason();
}

void waitForSchedulingResults(const PodView& pods, int expectedCount) {
  const auto hasResult = [](const PodState& pod) {
    return pod.ready || pod.hasEnded() || (pod.isPending() && !getPendingReason(pod).empty());
  };
  const auto isStable = [&] {
    if (pods.count(hasResult) < expectedCount) return false;
    const std::string before = pods.describe(SIZE_MAX);
    return remainsTrue([&] { return pods.describe(SIZE_MAX) == before; }, std::chrono::seconds(2));
  };
  if (!waitUntil(isStable, std::chrono::seconds(60))) throw Error("the pods did not settle:\n" + pods.describe());
}

void printPods(std::ostream& out, const PodView& pods) {
  std::map<Row, std::multiset<std::string>> nodesByWorkload;
  std::map<Row, int> pendingCounts;
  for (const PodState& pod : pods.list()) {
    const std::string partition =
        pod.getPartition() + (pod.getAnnotation("allot.dev/borrowed") == "true" ? " (borrowed)" : "");
    if (pod.isBound())
      nodesByWorkload[{getWorkloadName(pod), pod.getAnnotation("allot.dev/charged-queue"), partition}].insert(pod.node);
    if (pod.isPending()) ++pendingCounts[{getWorkloadName(pod), getPendingReason(pod)}];
  }
  std::vector<Row> rows{{"WORKLOAD", "QUEUE", "PODS", "PARTITION", "NODES"}};
  for (const auto& [key, nodes] : nodesByWorkload) {
    const std::set<std::string> distinct(nodes.begin(), nodes.end());
    rows.push_back({key[0], key[1], absl::StrCat(nodes.size()), key[2], absl::StrJoin(distinct, ", ")});
  }
  printTable(out, "Where pods landed", rows);
  rows = {{"WORKLOAD", "PODS", "REASON"}};
  for (const auto& [key, count] : pendingCounts) rows.push_back({key[0], absl::StrCat(count), key[1]});
  printTable(out, "Who waits, and why", rows);
}

void printHeadroom(std::ostream& out, const AllotServer& allot, const json& queues) {
  std::set<std::string> parents;
  for (const json& queue : queues) parents.insert(queue.at("spec").value("parent", ""));
  std::vector<Row> rows{{"QUEUE", "PARTITION", "CPU", "MEMORY", "GPUS"}};
  for (const json& queue : queues) {
    const std::string name = Manifest{queue}.getName();
    if (parents.contains(name)) continue;
    const json headroom = allot.getHeadroom({{"queue", name}, {"labels", "*"}});
    for (const auto& [partition, available] : headroom.at("partitions").items()) {
      rows.push_back(
          {name, partition, absl::StrCat(available.value("cpu", 0.0)),
           absl::StrCat(available.value("memory", 0.0) / (1 << 30), "Gi"),
           available.contains("nvidia.com/gpu") ? absl::StrCat(available.value("nvidia.com/gpu", 0.0)) : "-"});
    }
  }
  printTable(out, "Headroom: what each queue could start now", rows);
}

}  // namespace

void addDemoNodes(Cluster& cluster) {
  constexpr const char* kPlain = "cpu=16,memory=64Gi";
  constexpr const char* kGpu = "cpu=64,memory=512Gi,nvidia.com/gpu=8";
  cluster.createAll(makeNode("cpu", kPlain).replicate(4));
  cluster.createAll(makeNode("edge", kPlain, "network=public").replicate(2));
  cluster.createAll(makeNode("gpu", kGpu, "pool=gpu").replicate(3));
  cluster.createAll(makeNode("gpu-edge", kGpu, "pool=gpu,network=public").replicate(1));
}

void runDemo(const ControlPlane& controlPlane, const AllotServer& allot, const std::filesystem::path& examples,
             std::ostream& out) {
  Cluster cluster(controlPlane.connect());
  const PodView pods(controlPlane.connect());
  int expectedCount = 0;
  for (const Manifest& manifest : readManifests(examples)) {
    cluster.create(manifest);
    expectedCount += getPodCount(manifest);
  }
  waitForSchedulingResults(pods, expectedCount);
  for (const char* kind : {"nodelabels", "aq"})
    out << "\n$ kubectl get " << kind << "\n" << controlPlane.runKubectl({"get", kind}).out;
  printPods(out, pods);
  printHeadroom(out, allot, cluster.list("/apis/allot.dev/v1alpha1/queues"));
}

}  // namespace allot::sandbox
