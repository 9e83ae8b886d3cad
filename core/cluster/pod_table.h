#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <ranges>

#include "core/base/pointer_map.h"
#include "core/cluster/pod.h"

namespace allot {

// Owns every pod, and their timers.
class PodTable {
 public:
  void copyFrom(const PodTable& source, PointerMap& pointers);

  Pod& add(std::string_view uid, std::string_view name);
  // The pod must have no timer, class or assignment.
  void erase(Pod& pod);
  [[nodiscard]] Pod* find(std::string_view uid) const;
  // In no particular order.
  [[nodiscard]] auto list() const {
    return pods_ | std::views::transform([](const auto& entry) { return entry.second.get(); });
  }

  Disruption& editDisruption(Pod& pod);
  [[nodiscard]] const absl::btree_set<Pod*, BySerial>& listDisrupted() const { return disrupted_; }

  void setTimer(Pod& pod, Time time) { timers_.set(pod, time); }
  [[nodiscard]] Time getNextTimer() const { return timers_.getNextTime(); }
  Pod* popDueTimer(Time now) { return timers_.popDue(now); }

 private:
  absl::flat_hash_map<std::string_view, std::unique_ptr<Pod>> pods_;  // by UID
  absl::btree_set<Pod*, BySerial> disrupted_;
  Timers<Pod> timers_;
};

}  // namespace allot
