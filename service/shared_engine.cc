#include "service/shared_engine.h"

namespace allot {
namespace {

// std::mutex is not fair: without a sleep, the thread that has just unlocked it locks it again.
void yieldToOtherThreads() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

}  // namespace

SharedEngine::SharedEngine(Topology topology, Role role, const ReservationSettings& reservations)
    : role_(role),
      engine_(std::move(topology), reservations),
      timerThread_([this](const std::stop_token& stop) { runTimers(stop); }) {
  if (role == Role::Standby) runUpdate([](Engine& engine) { engine.enterStandby(); });
}

void SharedEngine::finishUpdate() {
  engine_.decide();
  ready_ = engine_.isStarted();
  ++updateCount_;
  if (engine_.hasUrgentWork()) urgentWorkAvailable_.notify_one();
  if (engine_.hasLazyWork()) lazyWorkAvailable_.notify_one();
  if (engine_.getNextTimer() < nextWakeTime_) timerChanged_.notify_one();
}

bool SharedEngine::waitAndUpdate(Work work, const std::stop_token& stop, const std::function<void(Engine&)>& callback) {
  std::unique_lock lock(mutex_);
  const bool urgent = work == Work::Urgent;
  const auto hasWork = [&] { return urgent ? engine_.hasUrgentWork() : engine_.hasLazyWork(); };
  if (!(urgent ? urgentWorkAvailable_ : lazyWorkAvailable_).wait(lock, stop, hasWork) || stop.stop_requested())
    return false;
  engine_.setTime(absl::Now());
  callback(engine_);
  finishUpdate();
  return true;
}

void SharedEngine::runTimers(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    {
      std::unique_lock lock(mutex_);
      nextWakeTime_ = engine_.getNextTimer();
      // Waking at least once a second bounds the delay if the system clock is changed during the wait.
      const Duration sleepTime = std::min(nextWakeTime_ - absl::Now(), absl::Seconds(1));
      timerChanged_.wait_for(lock, stop, absl::ToChronoMicroseconds(sleepTime),
                             [&] { return engine_.getNextTimer() < nextWakeTime_; });
      const Time now = absl::Now();
      if (engine_.getNextTimer() > now) continue;
      engine_.setTime(now);
      engine_.runTimers();
      nextWakeTime_ = kInfinitePast;
      finishUpdate();
    }
    yieldToOtherThreads();
  }
}

std::vector<QueueReport> SharedEngine::getQueueReports() {
  QueueSummary summary{runQuery([](Engine& engine) { return engine.listQueueNames(); })};
  const auto forEachQueue = [&](const auto& visit) {
    for (auto name = summary.names.begin(); name != summary.names.end();) {
      if (name != summary.names.begin()) yieldToOtherThreads();
      runQuery([&](Engine& engine) {
        const Time deadline = absl::Now() + absl::Milliseconds(1);
        do visit(engine, *name++);
        while (name != summary.names.end() && absl::Now() < deadline);
      });
    }
  };
  forEachQueue([&](Engine& engine, const std::string& name) { engine.addToSummary(name, summary); });
  std::vector<QueueReport> reports;
  forEachQueue([&](Engine& engine, const std::string& name) {
    if (auto report = engine.getQueueReport(name, summary)) reports.push_back(std::move(*report));
  });
  return reports;
}

}  // namespace allot
