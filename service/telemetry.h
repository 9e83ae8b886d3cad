#pragma once

#include <string_view>

#include "core/base/time.h"

namespace allot {

// Receives events for counters and histograms. Thread-safe. No argument is ever a pod's name.
class Telemetry {
 public:
  virtual ~Telemetry() = default;

  // A request to the extender or the webhook. `verb` and `outcome` come from small fixed sets.
  virtual void recordRequest(std::string_view verb, std::string_view outcome, Duration latency) = 0;
  // A write to the API server, such as "bind", "release", "explain", "event" or "status".
  virtual void recordApiWrite(std::string_view kind, bool succeeded) = 0;
  // The same for the eviction of a pod that is charged to `queue`.
  virtual void recordEviction(std::string_view queue, bool succeeded) = 0;
  // A pod with locality or gang-within was bound at `level`, after `waitTime` on its locality clock.
  virtual void recordLocalityWait(std::string_view level, Duration waitTime) = 0;
};

}  // namespace allot
