#pragma once

#include <absl/container/flat_hash_set.h>

#include "controller/write_loop.h"
#include "kube/objects/scale_down_protection.h"

namespace allot::controller {

// Maintains the autoscalers' scale-down protection annotations on reserved nodes. Thread-safe.
class NodeWriter {
 public:
  NodeWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry);

  void onUpdate(const std::string& name, kube::ScaleDownProtection stored);
  void onDelete(const std::string& name);

 private:
  std::vector<std::string> listChangedNodes();
  WriteLoop::Patch makePatch(const std::string& name);

  SharedEngine& engine_;
  std::optional<uint64_t> lastUpdateCount_;  // Only the loop's thread uses it.
  std::mutex mutex_;                         // Guards stored_ and reservedNodes_.
  absl::flat_hash_map<std::string, kube::ScaleDownProtection> stored_;
  absl::flat_hash_set<std::string> reservedNodes_;
  WriteLoop loop_;
};

}  // namespace allot::controller
