#include "cli/simulate/scenario.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "cli/output/table.h"
#include "kube/objects/decode.h"
#include "kube/objects/reservation.h"

namespace allot::cli {
namespace {

constexpr int32_t kMaxReplicas = 1'000'000;

class ScenarioBuilder {
 public:
  ScenarioBuilder(Engine& engine, Time start) : engine_(engine), scenario_{.start = start} {}

  Result<void> add(const Manifest& manifest) {
    if (!manifest.errors.empty()) return std::unexpected(manifest.errors.front());
    if (manifest.replicas > kMaxReplicas) return std::unexpected(absl::StrCat("more than ", kMaxReplicas, " pods"));
    if (manifest.kind == "Node") {
      for (int64_t i = 0; i < manifest.replicas; ++i) scenario_.nodes.push_back(manifest.getReplicaName(i));
    } else if (manifest.kind == "Namespace") {
      const NamespaceInfo info = kube::decodeNamespace(*kube::Field::parse(manifest.json));
      queueByNamespace_[info.name] = info.queue;
      namespaceByQueue_.try_emplace(info.queue, info.name);
    } else if (manifest.kind == "Queue") {
      addQueue(manifest);
    } else if (manifest.kind == "Reservation") {
      scenario_.reservations[makeReservationKey(manifest.namespaceName, manifest.name)] =
          kube::decodeReservation(*kube::Field::parse(manifest.json)).spec.queue;
    } else if (manifest.pod) {
      addPods(manifest);
    }
    return {};
  }

  Result<void> add(const WorkloadRow& row) {
    Submission submission{{.name = row.name, .podClass = row.podClass}, row.count};
    const Time* date = std::get_if<Time>(&row.submit);
    submission.at = date != nullptr ? *date - scenario_.start : std::get<Duration>(row.submit);
    if (submission.at < Duration()) return std::unexpected("it is submitted before --start");
    PodClassSpec& podClass = submission.pod.podClass;
    submission.duration = std::min(row.duration, podClass.maxLifetime);
    podClass.maxLifetime += podClass.gracePeriod;

    const std::string& queue = podClass.keys.queue;
    if (!queue.empty() && !std::ranges::contains(queues_, queue)) {
      return std::unexpected(
          absl::StrCat("the manifests have no queue ", quote(queue), formatSuggestion(queue, queues_)));
    }
    if (podClass.namespaceName.empty()) {
      // No real namespace can have this name.
      podClass.namespaceName = namespaceByQueue_.try_emplace(queue, absl::StrCat("(", queue, ")")).first->second;
    }
    if (!queueByNamespace_.contains(podClass.namespaceName)) {
      if (queue.empty())
        return std::unexpected(absl::StrCat("the manifests have no namespace ", quote(podClass.namespaceName)));
      queueByNamespace_[podClass.namespaceName] = queue;
      engine_.setNamespace({podClass.namespaceName, queue});
    }
    if (admitted_.emplace(podClass.namespaceName, podClass.keys).second) {
      // `hasOtherGates` makes the engine skip the search for a node.
      const AdmissionResponse admission = engine_.admit({.podClass = podClass, .hasOtherGates = true}, true);
      if (admission.rejection) return std::unexpected(admission.rejection->format());
    }
    scenario_.submissions.push_back(std::move(submission));
    return {};
  }

  Scenario takeScenario() && { return std::move(scenario_); }

 private:
  void addQueue(const Manifest& manifest) {
    queues_.push_back(manifest.name);
    // Another scheduler places the pods of an Observe queue. The simulation shows how Allot would place them.
    QueueSpec queue = kube::decodeQueue(*kube::Field::parse(manifest.json));
    if (queue.state != QueueState::Observe) return;
    printNote(absl::StrCat("queue ", queue.name, " only observes, and is simulated as Open"));
    queue.state = QueueState::Open;
    engine_.setQueue(std::move(queue));
  }

  void addPods(const Manifest& manifest) {
    const PodInfo& pod = *manifest.pod;
    const bool ended = pod.phase == PodPhase::Succeeded || pod.phase == PodPhase::Failed || pod.deletionDeadline;
    if (ended || (pod.nodeName.empty() && (pod.podClass.exempt || pod.hasOtherGates))) return;
    scenario_.submissions.emplace_back(pod, manifest.replicas, Duration(),
                                       pod.podClass.maxLifetime - pod.podClass.gracePeriod);
  }

  Engine& engine_;
  Scenario scenario_;
  std::vector<std::string_view> queues_;
  std::map<std::string, std::string> queueByNamespace_;  // queue by namespace
  std::map<std::string, std::string> namespaceByQueue_;
  absl::flat_hash_set<std::pair<std::string, PodKeys>> admitted_;
};

}  // namespace

Result<Scenario> prepareScenario(Engine& engine, const std::vector<Manifest>& manifests, const Workload& workload,
                                 Time start) {
  engine.setTime(start);
  loadManifests(engine, manifests);
  ScenarioBuilder builder(engine, start);
  for (const Manifest& manifest : manifests) {
    if (const Result<void> added = builder.add(manifest); !added) {
      return std::unexpected(absl::StrCat(manifest.file, ": ", manifest.getDisplayName(), ": ", added.error()));
    }
  }
  engine.start();
  for (const WorkloadRow& row : workload.rows) {
    if (const Result<void> added = builder.add(row); !added) {
      return std::unexpected(absl::StrCat("the workload: line ", row.line, ": ", added.error()));
    }
  }
  Scenario scenario = std::move(builder).takeScenario();
  if (scenario.nodes.empty()) return std::unexpected("the manifests have no nodes; add `kubectl get nodes -o yaml`");

  engine.decide();
  const QueueSummary summary = engine.summarizeQueues();
  for (const std::string& name : summary.names) {
    const std::string problem = engine.getQueueReport(name, summary)->errorMessage;
    if (!problem.empty()) printNote(absl::StrCat("queue ", name, " is not ready: ", problem));
  }
  return scenario;
}

}  // namespace allot::cli
