#include "sandbox/pod_view.h"

#include <absl/strings/str_cat.h>

#include <atomic>
#include <mutex>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "kube/client/watcher.h"
#include "sandbox/error.h"
#include "sandbox/fields.h"

namespace allot::sandbox {
namespace {

std::map<std::string, std::string> getStringMap(JsonField field) {
  std::map<std::string, std::string> result;
  simdjson::dom::object object;
  if (field.get(object) == simdjson::SUCCESS)
    for (const auto [key, value] : object) result.emplace(key, value.get_string().value());
  return result;
}

void readPodState(simdjson::dom::element object, PodState& pod) {
  const JsonField metadata = object["metadata"];
  pod.name = getString(metadata["name"]);
  pod.nameSpace = getString(metadata["namespace"]);
  pod.labels = getStringMap(metadata["labels"]);
  pod.annotations = getStringMap(metadata["annotations"]);
  pod.terminating = !getString(metadata["deletionTimestamp"]).empty();
  pod.node = getString(object["spec"]["nodeName"]);
  pod.schedulerName = getString(object["spec"]["schedulerName"]);
  pod.phase = getString(object["status"]["phase"]);
  pod.gates.clear();
  for (const auto gate : getArrayItems(object["spec"]["schedulingGates"])) pod.gates.push_back(getString(gate["name"]));
  pod.wasGated |= !pod.gates.empty();
  pod.unschedulableMessage.clear();
  for (const auto condition : getArrayItems(object["status"]["conditions"])) {
    const std::string type = getString(condition["type"]);
    const bool isTrue = getString(condition["status"]) == "True";
    if (type == "Ready") pod.ready = isTrue;
    if (type == "DisruptionTarget") pod.evicted |= isTrue;
    if (type == "PodScheduled" && !isTrue) pod.unschedulableMessage = getString(condition["message"]);
  }
}

}  // namespace

struct PodView::State {
  struct BindingChange {
    size_t pod;
    int bound;  // 1 or -1.
  };

  std::mutex mutex;
  std::vector<PodState> pods;
  std::unordered_map<std::string, size_t> byUid;
  std::vector<BindingChange> changes;
  std::unordered_set<size_t> listed;
  std::atomic<bool> synced = false;
  std::optional<kube::Watcher> watcher;

  void handlePodEvent(bool deleted, simdjson::dom::element object) {
    const std::scoped_lock lock(mutex);
    const auto [entry, added] = byUid.try_emplace(getString(object["metadata"]["uid"]), pods.size());
    if (added) pods.push_back({.uid = entry->first, .createdAt = Clock::now()});
    PodState& pod = pods[entry->second];
    const bool wasBound = pod.isBound();
    readPodState(object, pod);
    pod.deleted = deleted;
    if (!added) ++pod.changes;
    listed.insert(entry->second);
    recordTransitions(entry->second, wasBound);
  }

  void recordTransitions(size_t index, bool wasBound) {
    PodState& pod = pods[index];
    if (!pod.node.empty() && !pod.boundAt) pod.boundAt = Clock::now();
    if (pod.hasEnded() && !pod.endedAt) pod.endedAt = Clock::now();
    if (pod.hasEnded()) pod.ready = false;
    if (pod.isBound() != wasBound) changes.push_back({index, wasBound ? -1 : 1});
  }

  void finishListing() {
    const std::scoped_lock lock(mutex);
    for (size_t i = 0; i < pods.size(); ++i) {
      if (listed.contains(i)) continue;
      const bool wasBound = pods[i].isBound();
      pods[i].deleted = true;
      recordTransitions(i, wasBound);
    }
    synced = true;
  }
};

std::string PodState::getAnnotation(const std::string& key) const {
  const auto found = annotations.find(key);
  return found == annotations.end() ? "" : found->second;
}

PodView::PodView(std::shared_ptr<kube::Connection> connection) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.watcher.emplace(std::move(connection), "/api/v1/pods",
                        kube::Handlers{.listStarted = [&state] { state.listed.clear(); },
                                       .object = std::bind_front(&State::handlePodEvent, &state),
                                       .listFinished = [&state] { state.finishListing(); }});
  if (!waitUntil([&] { return state.synced.load(); })) throw Error("cannot list pods");
}

PodView::~PodView() = default;

PodState PodView::operator[](const std::string& name) const {
  const std::scoped_lock lock(state_->mutex);
  for (const PodState& pod : std::views::reverse(state_->pods))
    if (pod.name == name) return pod;
  return {};
}

std::vector<PodState> PodView::list(const PodFilter& filter) const {
  const std::scoped_lock lock(state_->mutex);
  std::vector<PodState> result;
  std::ranges::copy_if(state_->pods, std::back_inserter(result), filter.matches);
  return result;
}

int PodView::countIf(const PodFilter& filter, const std::function<bool(const PodState&)>& predicate) const {
  const std::scoped_lock lock(state_->mutex);
  return static_cast<int>(
      std::ranges::count_if(state_->pods, [&](const PodState& pod) { return predicate(pod) && filter.matches(pod); }));
}

int PodView::count(const PodFilter& filter) const {
  return countIf(filter, [](const PodState&) { return true; });
}

int PodView::countSucceeded(const PodFilter& filter) const {
  return countIf(filter, [](const PodState& pod) { return pod.phase == "Succeeded"; });
}

int PodView::getPeakBoundCount(const PodFilter& filter) const {
  const std::scoped_lock lock(state_->mutex);
  int now = 0;
  int peak = 0;
  for (const auto& change : state_->changes)
    if (filter.matches(state_->pods[change.pod])) peak = std::max(peak, now += change.bound);
  return peak;
}

std::string PodView::describe(size_t limit) const {
  const auto pods = list();
  std::string text;
  for (const PodState& pod : pods | std::views::take(limit)) {
    absl::StrAppend(&text, pod.nameSpace, "/", pod.name, " ", pod.deleted ? "deleted" : pod.phase,
                    pod.node.empty() ? "" : " on ", pod.node, pod.gates.empty() ? "" : " gated",
                    pod.evicted ? " evicted" : "", " ", pod.getWaitingReason(), " ", pod.unschedulableMessage, "\n");
  }
  if (pods.size() > limit) absl::StrAppend(&text, "and ", pods.size() - limit, " more\n");
  return text;
}

}  // namespace allot::sandbox
