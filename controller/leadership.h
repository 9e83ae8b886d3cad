#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "controller/fence.h"
#include "core/base/text.h"
#include "kube/client/api.h"
#include "kube/objects/lease.h"

namespace allot::controller {

struct LeadershipOptions {
  std::string ownNamespace;
  std::string lease;
  Duration duration;
  std::string podName;
  std::string podUid;
  std::string schedulerLease;  // empty if no kube-scheduler runs beside this replica
  std::string webhookUrl;      // where followers reach this replica
};

// Leader election among replicas, for at most one term in the lifetime of this object. Thread-safe.
//
// A stock kube-scheduler cannot follow another process's election, but it can wait for a Lease. So each has its own
// Lease, which the Allot in the same pod holds unless it is the leader.
class Leadership {
 public:
  // `isCacheSynced` returns true once a new leader has listed the cluster, so that its kube-scheduler may start.
  Leadership(LeadershipOptions options, const std::shared_ptr<kube::Connection>& connection, ElectionHistory& history,
             std::function<bool()> isCacheSynced);
  ~Leadership() { resign(); }

  // Leaves the election and releases the Lease. All writes must have completed.
  void resign();

  // Whether it has taken its kube-scheduler's Lease, so that kube-scheduler may be started.
  [[nodiscard]] bool hasJoined() const { return joined_; }
  // Whether it has won the election and earlier leaders are fenced. Lists made from then on are complete.
  [[nodiscard]] bool isElected() const { return elected_; }
  [[nodiscard]] Interruption getInterruption() const { return interruption_; }
  // Whether its kube-scheduler holds and renews its Lease. nullopt if it has no kube-scheduler.
  [[nodiscard]] std::optional<bool> isSchedulerActive() const;
  // Whether it is elected and the Lease cannot have expired.
  [[nodiscard]] bool isHeld() const;
  // The term that it has won, or 0.
  [[nodiscard]] int64_t getTerm() const { return term_; }
  // The leader's webhook URL if another replica leads, else empty.
  [[nodiscard]] std::string getLeaderUrl() const;

 private:
  using Clock = std::chrono::steady_clock;

  Result<void> runIteration();
  Result<void> tryAcquireLease();
  Result<void> renewLease();
  Result<void> takeOver();
  Result<void> checkScheduler();
  Result<void> acceptHandover();
  Result<kube::LeaseRecord> readLease(const std::string& lease);
  // Returns false if another replica wrote first.
  Result<bool> writeLease(kube::LeaseRecord record);
  Result<void> setSchedulerLease(bool released);

  const LeadershipOptions options_;
  const std::string identity_;
  const std::function<bool()> isCacheSynced_;
  ElectionHistory& history_;
  kube::Api api_;

  kube::LeaseRecord record_;
  Clock::time_point observedAt_;  // by the local clock, since other hosts' clocks may be skewed
  kube::LeaseRecord predecessor_;
  std::optional<Clock::time_point> fencedAt_;
  bool schedulerLeaseReleased_ = false;
  std::string schedulerLeaseVersion_;
  Clock::time_point schedulerCheckedAt_;
  Clock::time_point schedulerRenewedAt_;
  bool schedulerDown_ = false;

  std::atomic<int64_t> term_ = 0;
  std::atomic<Clock::time_point> renewedAt_;
  std::atomic<bool> joined_ = false;
  std::atomic<bool> elected_ = false;
  std::atomic<bool> schedulerActive_ = false;
  std::atomic<Interruption> interruption_ = Interruption::None;
  mutable std::mutex mutex_;  // Guards leaderUrl_.
  std::string leaderUrl_;
  std::jthread thread_;
};

}  // namespace allot::controller
