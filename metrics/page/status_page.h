#pragma once

#include "service/http_server.h"
#include "service/shared_engine.h"

namespace allot::metrics {

// One self-contained page without scripts. The query parameters `resource` and `days` select what its headroom table
// and its calendar show.
Response renderStatusPage(SharedEngine& engine, const Request& request);

}  // namespace allot::metrics
