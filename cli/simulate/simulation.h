#pragma once

#include <absl/functional/function_ref.h>

#include "cli/simulate/results.h"
#include "core/engine/engine.h"

namespace allot::cli {

// Identical pods that are submitted together.
struct Submission {
  PodInfo pod;  // if it has a nodeName, it is bound from the start
  int64_t count = 1;
  Duration at;
  Duration duration = absl::InfiniteDuration();
};

struct Scenario {
  std::vector<std::string> nodes;
  std::vector<Submission> submissions;
  std::map<std::string, std::string> reservations;  // queue by reservation key
  Time start;
  std::optional<Duration> until;  // by default, until no events remain
};

// Simulates kube-scheduler, the kubelets and the pods' controllers, all with zero latency. `engine` must be started and
// have no pods. An evicted pod uses its whole grace period, and is then resubmitted with its full duration.
SimulationResults runSimulation(Engine& engine, const Scenario& scenario, absl::FunctionRef<void(double)> progress);

}  // namespace allot::cli
