#pragma once

#include "cli/files/manifests.h"
#include "cli/files/workload.h"
#include "cli/simulate/simulation.h"

namespace allot::cli {

// Loads `manifests` into `engine`, and converts their pods and the rows of `workload` to submissions.
Result<Scenario> prepareScenario(Engine& engine, const std::vector<Manifest>& manifests, const Workload& workload,
                                 Time start);

}  // namespace allot::cli
