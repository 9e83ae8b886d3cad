#pragma once

#include "service/shared_engine.h"

namespace allot::metrics {

// Renders Prometheus's text format from the current state, so that no series outlives its queue or partition. Each call
// of the result returns the next chunk, and `suffix` last.
std::function<std::string()> renderGauges(SharedEngine& engine, const std::string& suffix);

}  // namespace allot::metrics
