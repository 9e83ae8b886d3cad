#pragma once

#include <memory>

#include "kube/client/connection.h"

namespace allot::sandbox {

// Pod annotations that script a simulated pod. Their values are durations, such as "500ms" or "2s".
inline constexpr const char* kRunFor = "sandbox.allot.dev/run-for";        // It succeeds after this long.
inline constexpr const char* kStopAfter = "sandbox.allot.dev/stop-after";  // It takes this long to stop when deleted.

// With this annotation, nothing happens to the pod once it is deleted, as on a node that is unreachable.
inline constexpr const char* kUnreachable = "sandbox.allot.dev/unreachable";

// Simulates the kubelet of every node: bound pods run, succeed, fail at their activeDeadlineSeconds, and terminate.
class FakeKubelets {
 public:
  explicit FakeKubelets(const std::shared_ptr<kube::Connection>& connection);
  ~FakeKubelets();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace allot::sandbox
