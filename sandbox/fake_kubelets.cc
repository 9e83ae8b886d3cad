#include "sandbox/fake_kubelets.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>

#include <condition_variable>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <thread>

#include "kube/client/api.h"
#include "kube/client/watcher.h"
#include "sandbox/fields.h"
#include "sandbox/wait.h"

namespace allot::sandbox {
namespace {

using nlohmann::json;

constexpr int kWorkerCount = 4;
constexpr auto kRetryDelay = std::chrono::milliseconds(200);

enum class Action { Start, Succeed, ExceedDeadline, Kill, Remove };

// The kubelet's next action on one resourceVersion of a pod.
struct Transition {
  Action action = Action::Start;
  Clock::time_point dueTime;
  std::string path;
  std::string uid;
  std::string version;
  std::vector<std::string> containers;
};

// The API stores these times with only second precision.
struct PodRecord {
  std::optional<Clock::time_point> started;
  std::optional<Clock::time_point> deleted;
  std::string version;  // The latest seen. Transitions for other versions are dropped.
};

std::optional<Clock::duration> toClockDuration(absl::Duration duration) {
  if (duration > absl::Hours(24 * 365)) return std::nullopt;
  return absl::ToChronoNanoseconds(std::max(duration, absl::ZeroDuration()));
}

std::optional<Clock::duration> parseDurationField(JsonField field) {
  absl::Duration value;
  return absl::ParseDuration(getString(field), &value) ? toClockDuration(value) : std::nullopt;
}

std::optional<Clock::duration> parseSecondsField(JsonField field) {
  int64_t value = 0;
  return field.get(value) == simdjson::SUCCESS ? toClockDuration(absl::Seconds(value)) : std::nullopt;
}

std::optional<Transition> getNextTransition(simdjson::dom::element pod, PodRecord& record) {
  const auto now = Clock::now();
  const JsonField metadata = pod["metadata"];
  const std::string phase = getString(pod["status"]["phase"]);
  const bool ended = phase == "Succeeded" || phase == "Failed";
  if (!getString(metadata["deletionTimestamp"]).empty()) {
    if (!getString(metadata["annotations"][kUnreachable]).empty()) return std::nullopt;
    if (!record.deleted) record.deleted = now;
    const auto gracePeriod = parseSecondsField(metadata["deletionGracePeriodSeconds"]).value_or(std::chrono::days(1));
    const auto stopDuration = parseDurationField(metadata["annotations"][kStopAfter]).value_or(Clock::duration());
    if (!ended) return Transition{Action::Kill, *record.deleted + std::min(stopDuration, gracePeriod)};
    // With a grace period of 0, only a finalizer keeps the pod.
    return gracePeriod.count() > 0 ? std::optional(Transition{Action::Remove, now}) : std::nullopt;
  }
  if (ended) return std::nullopt;
  if (phase != "Running") return Transition{Action::Start, now};
  if (!record.started) record.started = now;
  const auto runFor = parseDurationField(metadata["annotations"][kRunFor]);
  const auto deadline = parseSecondsField(pod["spec"]["activeDeadlineSeconds"]);
  if (deadline && (!runFor || *deadline < *runFor))
    return Transition{Action::ExceedDeadline, *record.started + *deadline};
  if (runFor) return Transition{Action::Succeed, *record.started + *runFor};
  return std::nullopt;
}

json makePodStatus(const Transition& transition) {
  const bool running = transition.action == Action::Start;
  const bool succeeded = transition.action == Action::Succeed;
  const std::string now = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone());
  json status = {{"phase", running ? "Running" : succeeded ? "Succeeded" : "Failed"}};
  json state;
  if (running) {
    status["startTime"] = state["running"]["startedAt"] = now;
  } else {
    state["terminated"] = {
        {"exitCode", succeeded ? 0 : 143}, {"reason", succeeded ? "Completed" : "Error"}, {"finishedAt", now}};
  }
  if (transition.action == Action::ExceedDeadline) status["reason"] = "DeadlineExceeded";
  for (const char* type : {"ContainersReady", "Ready"})
    status["conditions"].push_back(
        {{"type", type}, {"status", running ? "True" : "False"}, {"lastTransitionTime", now}});
  for (const auto& name : transition.containers)
    // The API server allows a resize only where the kubelet reports resources.
    status["containerStatuses"].push_back(
        {{"name", name}, {"ready", running}, {"started", running}, {"state", state}, {"resources", json::object()}});
  return status;
}

}  // namespace

class FakeKubelets::Loop {
 public:
  explicit Loop(const std::shared_ptr<kube::Connection>& connection)
      : api_(connection, std::chrono::seconds(5)),
        watcher_(connection, "/api/v1/pods?fieldSelector=spec.nodeName%21%3D",
                 {.object = [this](bool deleted, simdjson::dom::element pod) { handlePodEvent(deleted, pod); }}) {
    for (int i = 0; i < kWorkerCount; ++i)
      workers_.emplace_back([this](const std::stop_token& stop) { runWorker(stop); });
  }

 private:
  void handlePodEvent(bool deleted, simdjson::dom::element pod) {
    const JsonField metadata = pod["metadata"];
    const std::string uid = getString(metadata["uid"]);
    const std::scoped_lock lock(mutex_);
    if (deleted) {
      pods_.erase(uid);
      return;
    }
    PodRecord& record = pods_[uid];
    record.version = getString(metadata["resourceVersion"]);
    auto transition = getNextTransition(pod, record);
    if (!transition) return;
    transition->path =
        absl::StrCat("/api/v1/namespaces/", getString(metadata["namespace"]), "/pods/", getString(metadata["name"]));
    transition->uid = uid;
    transition->version = record.version;
    for (const auto container : getArrayItems(pod["spec"]["containers"]))
      transition->containers.push_back(getString(container["name"]));
    enqueueTransition(*std::move(transition));
  }

  void enqueueTransition(Transition transition) {
    const auto dueTime = transition.dueTime;
    transitions_.emplace(dueTime, std::move(transition));
    transitionAdded_.notify_all();
  }

  void runWorker(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const auto getEarliestDueTime = [&] {
      return transitions_.empty() ? Clock::time_point::max() : transitions_.begin()->first;
    };
    while (!stop.stop_requested()) {
      if (const auto dueTime = getEarliestDueTime(); dueTime > Clock::now()) {
        const auto until = std::min(dueTime, Clock::now() + std::chrono::hours(1));
        transitionAdded_.wait_until(lock, stop, until, [&] { return getEarliestDueTime() < dueTime; });
        continue;
      }
      Transition transition = std::move(transitions_.extract(transitions_.begin()).mapped());
      const auto pod = pods_.find(transition.uid);
      if (pod == pods_.end() || pod->second.version != transition.version) continue;
      lock.unlock();
      const auto result = applyTransition(transition);
      lock.lock();
      // After a conflict, the watch delivers the newer version, which enqueues a new transition.
      if (result || result.error().status == 404 || result.error().status == 409) continue;
      transition.dueTime = Clock::now() + kRetryDelay;
      enqueueTransition(std::move(transition));
    }
  }

  kube::ApiResult applyTransition(const Transition& transition) {
    if (transition.action == Action::Remove)
      return api_.remove(transition.path,
                         json{{"gracePeriodSeconds", 0}, {"preconditions", {{"uid", transition.uid}}}}.dump());
    const json patch = {{"metadata", {{"resourceVersion", transition.version}}}, {"status", makePodStatus(transition)}};
    return api_.patch(transition.path + "/status", kube::PatchKind::Strategic, patch.dump());
  }

  kube::Api api_;
  std::mutex mutex_;
  std::condition_variable_any transitionAdded_;
  std::map<std::string, PodRecord> pods_;  // By UID.
  std::multimap<Clock::time_point, Transition> transitions_;
  std::vector<std::jthread> workers_;
  kube::Watcher watcher_;
};

FakeKubelets::FakeKubelets(const std::shared_ptr<kube::Connection>& connection)
    : loop_(std::make_unique<Loop>(connection)) {}

FakeKubelets::~FakeKubelets() = default;

}  // namespace allot::sandbox
