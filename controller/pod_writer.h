#pragma once

#include <functional>
#include <map>

#include "controller/evictor.h"
#include "kube/client/api.h"
#include "kube/objects/encode.h"
#include "service/shared_engine.h"
#include "service/telemetry.h"

namespace allot::controller {

// Applies the engine's decisions to pods: gate removals, wake-ups, evictions and waiting reasons.
class PodWriter {
 public:
  PodWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry, kube::Term term);
  ~PodWriter();

 private:
  void runUrgentWorker(const std::stop_token& stop);
  void runLazyWorker(const std::stop_token& stop);
  void runRetryWorker(const std::stop_token& stop);

  void applyWrite(const PodWrite& write);
  kube::ApiResult patchPod(const PodWrite& write);
  void applyWrite(const BoundPodWrite& write);
  void scheduleRetry(const PodRef& pod, const kube::ApiError& error, std::function<void(Engine&)> reportFailure);
  void applyEviction(const Eviction& eviction);
  void recordOwnerEvent(const Evictor::Owner& owner, const Eviction& eviction);
  void recordEvent(const PodRef& pod, std::string_view reason, std::string_view message, bool warning,
                   std::string_view apiVersion = "v1", std::string_view kind = "Pod");

  SharedEngine& engine_;
  kube::Api& api_;
  Telemetry& telemetry_;
  Evictor evictor_;
  std::mutex mutex_;  // Guards failureReports_ and ownerEventTimes_.
  std::vector<std::function<void(Engine&)>> failureReports_;
  std::map<std::pair<std::string, std::string>, Time> ownerEventTimes_;  // by the owner's UID and the message
  std::vector<std::jthread> threads_;
};

}  // namespace allot::controller
