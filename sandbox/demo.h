#pragma once

#include <filesystem>
#include <ostream>

#include "sandbox/allot_server.h"

namespace allot::sandbox {

// Adds the nodes that examples/ is written for: plain ones, and ones with GPUs, a public address or both.
void addDemoNodes(Cluster& cluster);

// Creates the objects in `examples`, waits until every pod runs or has a reason not to, and prints the outcome.
void runDemo(const ControlPlane& controlPlane, const AllotServer& allot, const std::filesystem::path& examples,
             std::ostream& out);

}  // namespace allot::sandbox
