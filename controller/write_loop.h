#pragma once

#include <set>

#include "kube/client/api.h"
#include "service/shared_engine.h"
#include "service/telemetry.h"

namespace allot::controller {

// Patches objects on its own thread while the engine is active, and retries failed patches. Thread-safe.
class WriteLoop {
 public:
  struct Patch {
    std::string path;
    kube::PatchKind kind = kube::PatchKind::Merge;
    std::string body;                                            // empty if the object is up to date
    std::function<void(const std::string& response)> onSuccess;  // optional
  };

  // Both functions are called on the loop's thread.
  struct Options {
    std::string_view kind;  // for Telemetry
    Duration pollInterval;
    Duration writeInterval;
    // Returns the keys of the objects whose desired state has changed, the most urgent first.
    std::function<std::vector<std::string>()> listChangedKeys;
    std::function<Patch(const std::string& key)> makePatch;
  };

  WriteLoop(const SharedEngine& engine, kube::Api& api, Telemetry& telemetry, Options options);

  // Schedules a reconciliation of an object that has changed in the API server.
  void enqueueKey(std::string key);

 private:
  void runLoop(const std::stop_token& stop);
  // Returns false if `patch` must be retried.
  bool sendPatch(const Patch& patch);

  const SharedEngine& engine_;
  kube::Api& api_;
  Telemetry& telemetry_;
  const Options options_;
  std::mutex mutex_;  // Guards queuedKeys_.
  std::set<std::string> queuedKeys_;
  std::jthread thread_;
};

}  // namespace allot::controller
