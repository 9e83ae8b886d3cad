#pragma once

#include <absl/container/btree_map.h>
#include <absl/time/time.h>

#include <cstdint>
#include <utility>

namespace allot {

// Core never reads a clock: the caller passes the time in.
using Time = absl::Time;
using Duration = absl::Duration;

inline constexpr Time kInfiniteFuture = absl::InfiniteFuture();
inline constexpr Time kInfinitePast = absl::InfinitePast();

// At most one timer per item. An item has a `Time timer` and a unique `serial`, which orders equal times.
template <class Item>
class Timers {
 public:
  void set(Item& item, Time at) {
    if (item.timer == at) return;
    if (item.timer != kInfiniteFuture) due_.erase({item.timer, item.serial});
    item.timer = at;
    if (at != kInfiniteFuture) due_.emplace(std::pair{at, item.serial}, &item);
  }

  [[nodiscard]] Time getNextTime() const { return due_.empty() ? kInfiniteFuture : due_.begin()->first.first; }

  Item* popDue(Time now) {
    if (getNextTime() > now) return nullptr;
    Item* item = due_.begin()->second;
    set(*item, kInfiniteFuture);
    return item;
  }

 private:
  absl::btree_map<std::pair<Time, uint64_t>, Item*> due_;
};

}  // namespace allot
