#pragma once

#include "metrics/counters.h"
#include "service/http_server.h"
#include "service/shared_engine.h"

namespace allot::metrics {

struct ProcessState {
  std::function<bool()> isReady;
  std::function<std::optional<bool>()> isSchedulerActive;  // nullopt if no kube-scheduler Lease is configured
};

// The routes of the metrics port. None of them exposes a pod's name.
std::vector<Route> makeRoutes(SharedEngine& engine, const Counters& counters, const ProcessState& state);
// The series of /metrics that describe the process, and so have no tenant's names.
Response scrapeProcess(const SharedEngine& engine, const Counters& counters, const ProcessState& state);
ServerOptions makeServerOptions(ListenAddress address);

}  // namespace allot::metrics
