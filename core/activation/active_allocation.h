#pragma once

#include <absl/container/btree_map.h>

#include "core/reservations/calendar.h"

namespace allot {

// An allocation that is open or about to be, and the nodes that are allocated to it.
struct ActiveAllocation {
  Calendar::Entry entry;
  absl::btree_map<NodeId, int64_t> podSlots;  // by node
  bool packed = false;                        // the nodes were chosen to leave whole nodes to larger pods
  bool open = false;
  bool lent = false;   // its owner has not come, so only what its pods use is reserved
  Resources deducted;  // from its queue's guarantee, at present
  Resources inUse;

  Time victimsEndBy = kInfinitePast;
  bool wasComplete = false;  // all of it has been available
  bool wasIncomplete = false;
  Duration lateness;

  [[nodiscard]] Time getStart() const { return absl::FromUnixSeconds(entry.span.start); }
  [[nodiscard]] Time getEnd() const { return absl::FromUnixSeconds(entry.span.end); }
};

}  // namespace allot
