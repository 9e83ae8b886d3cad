#include "cli/simulate/simulation.h"

#include <absl/strings/str_cat.h>

#include <charconv>
#include <queue>

#include "cli/simulate/reservation_tracker.h"

namespace allot::cli {
namespace {

// Bounds a run in which a pod is evicted indefinitely.
constexpr Duration kMaxTimeAfterLastSubmission = absl::Hours(24 * 366);
// A pod that is still pending after this long without events is not waiting for a recurring reservation.
constexpr Duration kMaxIdleTime = absl::Hours(24 * 35);

class Simulation {
 public:
  Simulation(Engine& engine, const Scenario& scenario)
      : engine_(engine), scenario_(scenario), nodes_(scenario.nodes.begin(), scenario.nodes.end()) {
    for (const Submission& submission : scenario.submissions) {
      const PodInfo& pod = submission.pod;
      for (int64_t i = 0; i < submission.count; ++i) {
        events_.emplace(submission.at, EventType::Submit, attempts_.size());
        attempts_.emplace_back(&submission, results_.pods.size(), submission.at);
        results_.pods.push_back({.name = submission.count == 1 ? pod.name : absl::StrCat(pod.name, "-", i),
                                 .namespaceName = pod.podClass.namespaceName,
                                 .request = pod.podClass.request,
                                 .submitted = submission.at,
                                 .preexisting = !pod.nodeName.empty()});
      }
      endTime_ = std::max(endTime_, submission.at + kMaxTimeAfterLastSubmission);
    }
    endTime_ = scenario.until.value_or(endTime_);
  }

  SimulationResults run(absl::FunctionRef<void(double)> progress) && {
    processDueEvents();
    NamedResources capacity;
    for (const PartitionReport& partition : engine_.getPartitionReports()) capacity.add(partition.capacity);
    for (;;) {
      engine_.runTimers();
      applyDecisions();
      progress(static_cast<double>(progressCount_) /
               static_cast<double>(std::max<size_t>(1, 2 * results_.pods.size())));
      dropStaleEvents();
      const Duration next = std::min(events_.empty() ? absl::InfiniteDuration() : events_.top().at,
                                     engine_.getNextTimer() - scenario_.start);
      if (next > now_) reservationTracker_.checkAllocations(now_);
      if (next > endTime_ || (next > now_ && isFinished())) break;
      now_ = std::max(now_, next);
      engine_.setTime(scenario_.start + now_);
      processDueEvents();
    }
    collectResults(capacity);
    return std::move(results_);
  }

 private:
  enum class EventType { Finish, Delete, Submit };  // At equal times, resources are released before submissions.
  struct Event {
    Duration at;
    EventType type{};
    size_t attempt = 0;

    bool operator>(const Event& other) const {
      return std::tie(at, type, attempt) > std::tie(other.at, other.type, other.attempt);
    }
  };

  // One pod object. Its index is its UID.
  struct PodAttempt {
    const Submission* submission = nullptr;
    size_t pod = 0;
    Duration created;
    enum class Phase { NotSubmitted, Pending, Running, Terminating, Deleted } phase = Phase::NotSubmitted;
    Duration started;
    PodSchedulingStatus signals;
    BindingSpec binding;
    std::optional<Duration> deadline;  // activeDeadlineSeconds, set by its queue
  };
  using Phase = PodAttempt::Phase;

  static size_t getAttemptIndex(const PodRef& pod) {
    size_t index = 0;
    std::from_chars(pod.uid.data(), pod.uid.data() + pod.uid.size(), index);
    return index;
  }

  [[nodiscard]] PodInfo makePodInfo(size_t index) const {
    const PodAttempt& attempt = attempts_[index];
    const PodResult& result = results_.pods[attempt.pod];
    PodInfo info = attempt.submission->pod;
    info.uid = absl::StrCat(index);
    info.name = result.name;
    // A pod exported from a cluster keeps its creation time and charged queue.
    const bool isFirstAttempt = index == attempt.pod;
    if (!isFirstAttempt || info.created == Time()) info.created = scenario_.start + attempt.created;
    if (isFirstAttempt && result.preexisting) return info;
    info.usesAllotScheduler = true;
    if (attempt.deadline) info.podClass.setDeadline(*attempt.deadline);
    info.schedulingStatus = attempt.signals;
    info.phase = attempt.phase == Phase::Pending ? PodPhase::Pending : PodPhase::Running;
    info.nodeName = result.node;
    info.started = scenario_.start + attempt.started;
    info.chargedQueue = attempt.binding.queue;
    info.borrowed = attempt.binding.borrowed;
    return info;
  }

  // With a recurring reservation, the engine always has another timer.
  [[nodiscard]] bool isFinished() const {
    if (scenario_.until || !events_.empty() || now_ < reservationTracker_.getLastStartTime()) return false;
    return pendingCount_ == 0 || now_ > results_.span + kMaxIdleTime;
  }

  void dropStaleEvents() {
    while (!events_.empty() && events_.top().type != EventType::Submit &&
           attempts_[events_.top().attempt].phase == Phase::Deleted) {
      events_.pop();
    }
  }

  void processDueEvents() {
    for (dropStaleEvents(); !events_.empty() && events_.top().at <= now_; dropStaleEvents()) {
      const Event event = events_.top();
      events_.pop();
      results_.span = now_;
      event.type == EventType::Submit ? submitPod(event.attempt)
                                      : endPod(event.attempt, event.type == EventType::Finish);
    }
  }

  void submitPod(size_t index) {
    PodAttempt& attempt = attempts_[index];
    PodResult& result = results_.pods[attempt.pod];
    attempt.phase = Phase::Pending;
    ++pendingCount_;
    // Marked unschedulable, as if kube-scheduler had tried it, so that the engine wakes it when it can start.
    attempt.signals = {.version = ++resourceVersion_, .unschedulable = true};
    engine_.setPod(makePodInfo(index));
    if (index != attempt.pod) return;
    ++progressCount_;
    result.queue = engine_.getPodReport(absl::StrCat(index))->queue;
    if (result.preexisting) startPod(index, attempt.submission->pod.nodeName);
  }

  void startPod(size_t index, std::string_view node) {
    PodAttempt& attempt = attempts_[index];
    PodResult& result = results_.pods[attempt.pod];
    attempt.phase = Phase::Running;
    --pendingCount_;
    results_.span = attempt.started = now_;
    result.started = result.started.value_or(now_);
    result.node = node;
    result.partition = attempt.binding.partition;
    const Duration duration =
        std::min(attempt.submission->duration, attempt.deadline.value_or(absl::InfiniteDuration()));
    if (duration != absl::InfiniteDuration()) events_.emplace(now_ + duration, EventType::Finish, index);
  }

  void endPod(size_t index, bool succeeded) {
    PodAttempt& attempt = attempts_[index];
    PodResult& result = results_.pods[attempt.pod];
    if (succeeded && attempt.phase == Phase::Running && !attempt.submission->pod.podClass.keys.gang.empty()) {
      PodInfo info = makePodInfo(index);
      info.phase = PodPhase::Succeeded;
      engine_.setPod(std::move(info));
    } else {
      engine_.removePod(absl::StrCat(index));
    }
    attempt.phase = Phase::Deleted;
    result.runTime += now_ - attempt.started;
    if (succeeded) {
      result.finished = now_;
      ++progressCount_;
      return;
    }
    result.node = result.partition = "";
    events_.emplace(now_, EventType::Submit, attempts_.size());
    attempts_.emplace_back(attempt.submission, attempt.pod, now_);
  }

  void applyDecisions() {
    for (; engine_.hasUrgentWork(); engine_.decide()) {
      while (const auto write = engine_.takeUrgentBoundWrite()) engine_.finishBoundWrite(*write, Outcome::Done);
      while (const std::optional<Eviction> eviction = engine_.takeEviction()) evictPod(*eviction);
      while (const std::optional<PodWrite> write = engine_.takeUrgentWrite()) {
        const size_t index = getAttemptIndex(write->pod);
        PodSchedulingStatus& signals = attempts_[index].signals;
        signals.version = ++resourceVersion_;
        signals.nominatedNode = write->nominatedNode.value_or(signals.nominatedNode);
        engine_.finishWrite(*write, Outcome::Done, signals.version);
        if (write->activeDeadline) {
          attempts_[index].deadline = write->activeDeadline;
          engine_.setPod(makePodInfo(index));
        }
        if (!write->wakeSequence && signals.nominatedNode.empty()) continue;
        if (!schedulePod(index)) {
          unschedulable_.push_back(index);
          continue;
        }
        // A bind makes kube-scheduler retry unschedulable pods, which schedules the rest of a gang.
        for (const size_t other : std::exchange(unschedulable_, {})) schedulePod(other);
      }
    }
  }

  bool schedulePod(size_t index) {
    PodAttempt& attempt = attempts_[index];
    if (attempt.phase != Phase::Pending) return false;
    const std::string uid = absl::StrCat(index);
    const std::string_view nominated = attempt.signals.nominatedNode;
    const std::span candidates = nominated.empty() ? std::span(std::as_const(nodes_)) : std::span(&nominated, 1);
    std::vector<std::string_view> accepted;
    for (const size_t i : engine_.filter(makePodInfo(index), candidates).accepted) accepted.push_back(candidates[i]);
    if (accepted.empty()) return false;
    const std::vector<int> scores = engine_.prioritize(uid, accepted);
    const std::string_view node = accepted[static_cast<size_t>(std::ranges::max_element(scores) - scores.begin())];
    Result<BindingSpec> binding = engine_.beginBind(uid, node);
    if (!binding) return false;
    engine_.finishBind(uid, Outcome::Done);
    attempt.binding = std::move(*binding);
    startPod(index, node);
    engine_.setPod(makePodInfo(index));
    return true;
  }

  void evictPod(const Eviction& eviction) {
    const size_t index = getAttemptIndex(eviction.pod);
    PodAttempt& attempt = attempts_[index];
    engine_.finishEviction(eviction, Outcome::Done);
    if (attempt.phase != Phase::Running) return;
    attempt.phase = Phase::Terminating;
    ++results_.pods[attempt.pod].evictions;
    PodInfo info = makePodInfo(index);
    const Duration grace = eviction.gracePeriod.value_or(attempt.submission->pod.podClass.gracePeriod);
    info.deletionDeadline = scenario_.start + now_ + grace;
    info.deletionGracePeriod = grace;
    engine_.setPod(std::move(info));
    events_.emplace(now_ + grace, EventType::Delete, index);
  }

  void collectResults(const NamedResources& capacity) {
    results_.span = scenario_.until || !events_.empty()
                        ? endTime_
                        : std::max(results_.span, reservationTracker_.getLastStartTime());
    results_.reservations = reservationTracker_.getResults(results_.span);
    for (size_t i = 0; i < attempts_.size(); ++i) {
      const PodAttempt& attempt = attempts_[i];
      PodResult& result = results_.pods[attempt.pod];
      if (attempt.phase == Phase::Running || attempt.phase == Phase::Terminating)
        result.runTime += results_.span - attempt.started;
      if (attempt.phase == Phase::Pending) result.waiting = engine_.getPodReport(absl::StrCat(i))->reason;
    }
    // Bound pods without a queue are excluded from the capacity too.
    std::erase_if(results_.pods, [&](const PodResult& pod) {
      return pod.submitted > endTime_ || (pod.preexisting && pod.queue.empty());
    });
    const QueueSummary summary = engine_.summarizeQueues();
    std::vector<QueueReport> queues;
    queues.reserve(summary.names.size());
    for (const std::string& name : summary.names) queues.push_back(*engine_.getQueueReport(name, summary));
    computeQueueResults(results_, queues, capacity);
  }

  Engine& engine_;
  const Scenario& scenario_;
  std::vector<std::string_view> nodes_;
  ReservationTracker reservationTracker_{engine_, scenario_.start, scenario_.reservations};
  std::deque<PodAttempt> attempts_;  // a pod's first attempt has the pod's index
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::vector<size_t> unschedulable_;
  Duration now_;
  Duration endTime_ = kMaxTimeAfterLastSubmission;
  uint64_t resourceVersion_ = 0;
  size_t pendingCount_ = 0;
  size_t progressCount_ = 0;  // first submissions and finishes
  SimulationResults results_;
};

}  // namespace

SimulationResults runSimulation(Engine& engine, const Scenario& scenario, absl::FunctionRef<void(double)> progress) {
  return Simulation(engine, scenario).run(progress);
}

}  // namespace allot::cli
