#pragma once

#include "metrics/page/html.h"
#include "service/shared_engine.h"

namespace allot::metrics {

// Adds a timeline of the reservations in the `days` after `now`.
void addCalendar(Html& html, SharedEngine& engine, Time now, int days);

}  // namespace allot::metrics
