#pragma once

#include <atomic>
#include <thread>

#include "controller/fence.h"

namespace allot::controller {

// The term of a process that runs without a Lease. It waits for no election: it fences its predecessor and starts.
// It needs no namespace, since it keeps its heartbeat in an annotation on the fence's binding. Thread-safe.
class StandaloneTerm {
 public:
  static constexpr std::chrono::seconds kHeartbeatInterval{2};

  struct Heartbeat {
    std::string text;  // "IDENTITY COUNT" while a process runs, and "released TERM" after it has stopped cleanly
    std::string resourceVersion;  // empty if there is no binding

    [[nodiscard]] bool isHeld() const { return !text.empty() && !text.starts_with("released "); }
  };
  static Result<Heartbeat> readHeartbeat(kube::Api& api);

  StandaloneTerm(const std::shared_ptr<kube::Connection>& connection, ElectionHistory& history);
  ~StandaloneTerm() { resign(); }

  // Marks the term as released, so that the next process need not wait for its fence to propagate. All writes must have
  // completed.
  void resign();

  // Whether no earlier process can bind any more.
  [[nodiscard]] bool isElected() const { return elected_; }
  [[nodiscard]] Interruption getInterruption() const { return interruption_; }
  // Whether it is elected, and a recent heartbeat has found no interruption.
  [[nodiscard]] bool isHeld() const;
  [[nodiscard]] int64_t getTerm() const { return term_; }

 private:
  using Clock = std::chrono::steady_clock;

  Result<void> runIteration();
  Result<void> beginTerm();
  Result<void> renewHeartbeat();
  // Returns false if the binding has changed or is gone.
  Result<bool> writeHeartbeat(const std::string& text);

  const std::string identity_;
  ElectionHistory& history_;
  kube::Api api_;
  std::string resourceVersion_;  // of the binding
  int64_t heartbeatCount_ = 0;
  Clock::time_point effectiveAt_;  // when every API server enforces the fence

  std::atomic<int64_t> term_ = 0;
  std::atomic<Clock::time_point> renewedAt_;
  std::atomic<bool> elected_ = false;
  std::atomic<Interruption> interruption_ = Interruption::None;
  std::jthread thread_;
};

}  // namespace allot::controller
