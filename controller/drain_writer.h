#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>
#include <mutex>

#include "controller/write_loop.h"
#include "kube/objects/field.h"

namespace allot::controller {

// Keeps a finalizer on each Queue that has pods, so that a deleted one stays visible and under its ancestors while it
// drains. An idle Queue has none, and can be deleted while Allot is down. Thread-safe.
class DrainWriter {
 public:
  DrainWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry);

  void onUpdate(kube::Field queue);
  void onDelete(const std::string& name);

 private:
  struct StoredQueue {
    std::vector<std::string> finalizers;
    bool terminating = false;
    Time lastUsedAt = kInfinitePast;

    [[nodiscard]] bool hasFinalizer() const;
  };

  std::vector<std::string> listOutdatedQueues();
  WriteLoop::Patch makePatch(const std::string& name);
  [[nodiscard]] bool needsFinalizer(const std::string& name, const StoredQueue& queue, Time now) const;

  SharedEngine& engine_;
  // Only the loop's thread uses these two.
  std::optional<uint64_t> lastUpdateCount_;
  absl::flat_hash_set<std::string> queuesInUse_;
  std::mutex mutex_;  // Guards stored_.
  std::map<std::string, StoredQueue> stored_;
  WriteLoop loop_;
};

}  // namespace allot::controller
