#pragma once

#include <gtest/gtest.h>

#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "kube/client/watcher.h"
#include "sandbox/cluster.h"
#include "sandbox/control_plane.h"

namespace allot::sandbox {

inline Manifest makeReservation(const std::string& name, std::string_view spec) {
  return parseManifest("{apiVersion: allot.dev/v1alpha1, kind: Reservation}")
      .withName(name)
      .inNamespace("default")
      .withSpec(spec);
}

// Continuously submits more short pods, gangs and reservations than their queues allow, and checks each watch event.
// The queue `firm` has a guarantee and preempts pods of `spare` for it. Both have a max, and so has their parent.
class LoadGenerator {
 public:
  // The nodes and queues that it needs.
  static std::vector<Manifest> makeClusterObjects();

  explicit LoadGenerator(const ControlPlane& controlPlane);

  // Waits until more pods have started, so that the next fault is injected while others are being scheduled.
  testing::AssertionResult waitForProgress();
  // Stops submitting. Succeeds if no max was exceeded, every pod has run or been preempted, no accepted reservation
  // has changed, and as many were accepted as fit.
  testing::AssertionResult stopAndVerify();

 private:
  struct Pod {
    std::string queue;
    bool bound = false;
  };

  void submitLoad(const std::stop_token& stop);
  void createWithRetry(const Manifest& manifest);
  void observePod(bool deleted, simdjson::dom::element pod);
  void observeReservation(simdjson::dom::element reservation);
  void checkLimits();
  void recordFailure(std::string failure);
  [[nodiscard]] int countUnfinishedPods();

  Cluster cluster_;
  std::mutex mutex_;
  std::map<std::string, Pod> pods_;  // By name, until they end.
  bool listing_ = false;
  std::set<std::string> unfinishedPods_;  // Pods that were submitted and have not ended.
  std::set<std::string> unlisted_;
  int startedCount_ = 0;
  int hourCount_ = 0;
  std::map<std::string, std::string> allocations_;  // By reservation; empty for one that was rejected.
  std::string failure_;
  kube::Watcher podWatcher_;
  kube::Watcher reservationWatcher_;
  std::jthread submitter_;
};

}  // namespace allot::sandbox
