#pragma once

// An engine inside the CLI. Its decisions are never applied to a cluster.

#include "cli/user_commands.h"
#include "core/engine/engine.h"

namespace allot::cli {

// Uses the topology and horizon in `flags`, which should match those of `allot serve`.
Result<std::unique_ptr<Engine>> makeEngine(const CommonFlags& flags);

// Starts `engine` and runs every timer that is due by `now`.
void runUntilIdle(Engine& engine, Time now);

}  // namespace allot::cli
