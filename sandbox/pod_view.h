#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kube/client/connection.h"
#include "sandbox/wait.h"

namespace allot::sandbox {

// The last observed state of a pod, and its history.
struct PodState {
  std::string name;
  std::string nameSpace;
  std::string uid;
  std::string node;
  std::string phase;
  std::string schedulerName;
  std::string unschedulableMessage;  // The message of its PodScheduled condition, while that is false.
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> annotations;
  std::vector<std::string> gates;
  bool ready = false;
  bool terminating = false;
  bool deleted = false;
  bool evicted = false;  // Through the Eviction API, or by kube-scheduler's preemption.
  bool wasGated = false;
  int changes = 0;  // Writes seen since its creation.

  // When this process observed each transition.
  Clock::time_point createdAt;
  std::optional<Clock::time_point> boundAt;
  std::optional<Clock::time_point> endedAt;

  [[nodiscard]] bool hasEnded() const { return deleted || phase == "Succeeded" || phase == "Failed"; }
  // Whether it uses resources on a node.
  [[nodiscard]] bool isBound() const { return !node.empty() && !hasEnded(); }
  [[nodiscard]] bool isPending() const { return node.empty() && !hasEnded(); }
  // Empty if it has none.
  [[nodiscard]] std::string getAnnotation(const std::string& key) const;
  [[nodiscard]] std::string getWaitingReason() const { return getAnnotation("allot.dev/waiting"); }
  [[nodiscard]] std::string getPartition() const { return getAnnotation("allot.dev/partition"); }
};

// Matches all pods, those whose name starts with a prefix, or those that satisfy a predicate.
struct PodFilter {
  PodFilter() : PodFilter("") {}
  PodFilter(const char* prefix) : PodFilter(std::string(prefix)) {}
  PodFilter(std::string prefix)
      : matches([prefix = std::move(prefix)](const PodState& pod) { return pod.name.starts_with(prefix); }) {}
  template <std::predicate<const PodState&> Predicate>
  PodFilter(Predicate predicate) : matches(std::move(predicate)) {}

  std::function<bool(const PodState&)> matches;
};

// Watches all pods, so it observes every transient state. It retains deleted pods. Thread-safe.
class PodView {
 public:
  // Returns once the existing pods are listed.
  explicit PodView(std::shared_ptr<kube::Connection> connection);
  ~PodView();

  // The latest pod of this name, or a default PodState.
  [[nodiscard]] PodState operator[](const std::string& name) const;
  // In the order in which they were first seen.
  [[nodiscard]] std::vector<PodState> list(const PodFilter& filter = {}) const;
  [[nodiscard]] int count(const PodFilter& filter = {}) const;

  [[nodiscard]] int countBound(const PodFilter& filter = {}) const { return countIf(filter, &PodState::isBound); }
  [[nodiscard]] int countPending(const PodFilter& filter = {}) const { return countIf(filter, &PodState::isPending); }
  [[nodiscard]] int countReady(const PodFilter& filter = {}) const { return countIf(filter, &PodState::ready); }
  [[nodiscard]] int countEvicted(const PodFilter& filter = {}) const { return countIf(filter, &PodState::evicted); }
  [[nodiscard]] int countSucceeded(const PodFilter& filter = {}) const;
  // The maximum number of pods that were bound concurrently.
  [[nodiscard]] int getPeakBoundCount(const PodFilter& filter = {}) const;

  // One line for each of the first `limit` pods, for failure reports.
  [[nodiscard]] std::string describe(size_t limit = 40) const;

 private:
  [[nodiscard]] int countIf(const PodFilter& filter, const std::function<bool(const PodState&)>& predicate) const;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace allot::sandbox
