#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace allot::sandbox {

using Clock = std::chrono::steady_clock;

// Polls `condition`, and returns whether it became true within `timeout`.
template <typename Condition>
[[nodiscard]] bool waitUntil(const Condition& condition, Clock::duration timeout = std::chrono::seconds(30)) {
  const auto start = Clock::now();
  while (!condition()) {
    const auto elapsed = Clock::now() - start;
    if (elapsed >= timeout) return false;
    std::this_thread::sleep_for(
        std::clamp<Clock::duration>(elapsed / 10, std::chrono::milliseconds(2), std::chrono::milliseconds(50)));
  }
  return true;
}

// Returns whether `condition` stays true for `period`. For asserting that an event does not occur.
template <typename Condition>
[[nodiscard]] bool remainsTrue(const Condition& condition, Clock::duration period = std::chrono::seconds(1)) {
  return !waitUntil([&] { return !condition(); }, period);
}

}  // namespace allot::sandbox
