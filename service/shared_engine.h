#pragma once

#include <absl/time/clock.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

#include "core/engine/engine.h"

namespace allot {

// The engine behind one mutex, on the system clock. Thread-safe. Callbacks must do no I/O.
class SharedEngine {
 public:
  enum class Role { Active, Standby };
  explicit SharedEngine(Topology topology, Role role = Role::Active, const ReservationSettings& reservations = {});

  // Calls `callback`, then runs the engine's scheduling cycle on the changes.
  decltype(auto) runUpdate(auto&& callback) {
    const UpdateScope scope(*this);
    return callback(engine_);
  }

  enum class Work { Urgent, Lazy };
  // Like runUpdate(), but first waits for `work`. Returns false, without calling `callback`, if `stop` is requested.
  bool waitAndUpdate(Work work, const std::stop_token& stop, const std::function<void(Engine&)>& callback);

  // Whether every initial list is complete, so that results are valid.
  [[nodiscard]] bool isReady() const { return ready_; }
  // Whether it is ready and not on standby, so that its decisions and reports are authoritative.
  [[nodiscard]] bool isActive() const { return ready_ && role_ == Role::Active; }
  // Incremented by every update that may have changed a report.
  [[nodiscard]] uint64_t getUpdateCount() const { return updateCount_; }

  // Calls `callback` without a scheduling cycle, for reports.
  decltype(auto) runQuery(auto&& callback) {
    const std::scoped_lock lock(mutex_);
    engine_.setTime(absl::Now());
    return callback(engine_);
  }
  // Releases the mutex about every millisecond, so that a large report does not block scheduling.
  std::vector<QueueReport> getQueueReports();

 private:
  class UpdateScope {
   public:
    explicit UpdateScope(SharedEngine& sharedEngine) : sharedEngine_(sharedEngine), lock_(sharedEngine.mutex_) {
      sharedEngine.engine_.setTime(absl::Now());
    }
    UpdateScope(const UpdateScope&) = delete;
    UpdateScope& operator=(const UpdateScope&) = delete;
    ~UpdateScope() { sharedEngine_.finishUpdate(); }

   private:
    SharedEngine& sharedEngine_;
    std::scoped_lock<std::mutex> lock_;
  };

  void finishUpdate();  // Requires mutex_.
  void runTimers(const std::stop_token& stop);

  const Role role_;
  std::mutex mutex_;  // Guards engine_ and nextWakeTime_.
  Engine engine_;
  Time nextWakeTime_ = kInfiniteFuture;
  std::atomic<bool> ready_ = false;
  std::atomic<uint64_t> updateCount_ = 0;
  std::condition_variable_any urgentWorkAvailable_;
  std::condition_variable_any lazyWorkAvailable_;
  std::condition_variable_any timerChanged_;
  std::jthread timerThread_;
};

}  // namespace allot
