#pragma once

#include <absl/time/time.h>

#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace allot {

// Sleeps for `duration`. Returns false, early, if `stop` is requested.
inline bool pause(const std::stop_token& stop, absl::Duration duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, absl::ToChronoMicroseconds(duration), [] { return false; });
  return !stop.stop_requested();
}

}  // namespace allot
