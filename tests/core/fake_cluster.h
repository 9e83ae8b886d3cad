#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <absl/strings/str_cat.h>
#include <deque>
#include <functional>
#include <map>
#include <set>

#include "core/engine/engine.h"

namespace allot {

using absl::Milliseconds;
using absl::Minutes;
using absl::Seconds;

inline const std::string kGpu = "nvidia.com/gpu";
inline constexpr std::string_view kRack = "topology.kubernetes.io/rack";
inline constexpr std::string_view kZone = "topology.kubernetes.io/zone";

// In all of these, "gpu" is short for nvidia.com/gpu.
NamedResources parseAmounts(std::string_view text);
CapacitySpec makeCapacity(std::string labels, std::string_view guaranteed = "", std::string_view max = "");
Selector makeSelector(std::string key, std::string value);

// Pods of one template. Their controller replaces those that are evicted.
struct Workload {
  std::string namespaceName;
  std::string request = "cpu=1";
  int count = 1;
  PodKeys keys;
  int32_t priority = 0;
  Duration runDuration = absl::InfiniteDuration();
  std::string boundTo;  // a node that the pods reach without Allot
  std::function<void(PodInfo&)> edit;
  bool usesFullGracePeriod = false;  // its pods use their full grace period instead of FakeCluster::kGrace
};
enum class Job {};

enum class BindFault { None, Rejected, LostRequest, LostReply, Late };

// The rest of a cluster around an Engine, on a virtual clock: the API server with its admission and watches,
// kube-scheduler, kubelets and workload controllers.
class FakeCluster {
 public:
  static constexpr Duration kGrace = Seconds(10);
  static constexpr size_t kNodeSampleSize = 100;

  struct Pod {
    PodInfo info;
    Job job{};
    Time endsAt = kInfiniteFuture;
    std::string assumedOn;     // kube-scheduler has chosen this node and waits for the binding
    std::string bindingNode;   // a binding to this node is in flight to the API server
    std::string bindingQueue;  // the queue in that binding
    bool bindingSent = false;
    Time bindingUncertainUntil = kInfinitePast;  // after a binding that got no reply
    bool queued = false;                         // kube-scheduler is going to try it

    [[nodiscard]] bool isFinished() const {
      return info.phase == PodPhase::Succeeded || info.phase == PodPhase::Failed;
    }
    [[nodiscard]] bool isPending() const { return info.nodeName.empty() && !isFinished(); }
    [[nodiscard]] bool isBindingInFlight(Time at) const {
      return isPending() && (bindingSent || at < bindingUncertainUntil);
    }
    [[nodiscard]] bool occupiesNode() const { return !info.nodeName.empty() && !isFinished(); }
  };

  FakeCluster();

  // The Engine receives these objects immediately, unless `delayObjectEvents` is set.
  void setNode(const NodeInfo& info);
  void addNode(std::string name, std::string_view size, Labels nodeLabels = {});
  void addNodes(const std::string& prefix, int count, std::string_view size, const Labels& nodeLabels = {});
  void editNode(const std::string& name, const std::function<void(NodeInfo&)>& edit);
  void removeNode(const std::string& name);
  void setLabel(const NodeLabelSpec& spec);
  // For the nodes that have the Kubernetes label `name`=yes.
  void addLabel(const std::string& name, bool exclusive = true);
  void removeLabel(const std::string& name);
  // With a namespace of the same name that belongs to it.
  void setQueue(const QueueSpec& spec);
  // It drains first, as under its finalizer.
  void removeQueue(const std::string& name);
  void setNamespace(const std::string& name, const std::string& queue);
  void removeNamespace(const std::string& name);
  // Covers the job's pods. Nothing renews it.
  void setDisruptionBudget(Job job, int32_t disruptionsAllowed);
  void removeDisruptionBudget(Job job);

  Job submit(Workload workload);
  // Submits the workload, and runs until the cluster is idle without advancing the clock.
  Job launch(Workload workload);
  void addPod(Job job);
  [[nodiscard]] PodInfo makePodInfo(const Workload& workload) const;
  void finish(Pod& pod, PodPhase phase = PodPhase::Succeeded);
  // The oldest of the job's running pods.
  void finish(Job job, int count = 1);
  // `gracePeriod` can shorten the time that it takes, also if it is terminating already.
  void terminate(Pod& pod, std::optional<Duration> gracePeriod = std::nullopt);
  void erase(Pod& pod);
  void erase(Job job);
  void publish(Pod& pod);

  // Single steps, which return whether there was anything to do.
  bool deliverEvent();
  // Delivers an event for a kind other than pods. Each kind has its own watch, and `kind` selects which one advances.
  bool deliverObjectEvent(size_t kind = 0);
  bool scheduleOne();
  bool collectRequests();
  bool completeCall(size_t index = 0);
  // Advances the clock and ends the pods that are due, but runs none of Allot's timers.
  void advanceClock(Duration duration);

  void runUntilIdle();
  void runFor(Duration duration);
  void relist();
  // Replaces the Engine. `shuffle` may reorder the objects of its initial list.
  void restart(const std::function<void(std::vector<std::function<void()>>&)>& shuffle = {});
  void retryUnschedulable();

  [[nodiscard]] bool hasUndeliveredObjectEvents() const {
    return !objectEvents_.empty() || deliveredVersion_ < chargeMovedVersion_;
  }
  [[nodiscard]] std::vector<Pod*> listPods(Job job);
  [[nodiscard]] int countRunning(Job job, std::string_view nodePrefix = "");
  [[nodiscard]] int countGated(Job job);
  [[nodiscard]] int countEvicted(Job job) { return evictionCounts_[job]; }
  [[nodiscard]] std::vector<std::string> listNodes(Job job);
  // The waiting reason of the job's first pending pod, after one second.
  [[nodiscard]] std::string getWaitingReason(Job job);
  [[nodiscard]] QueueReport getQueueReport(const std::string& queue) const;
  [[nodiscard]] QueueAmounts getQueueAmounts(const std::string& queue, const std::string& partition,
                                             const std::string& resource = "cpu") const;
  // kube-scheduler's own filters, except for resource fit.
  [[nodiscard]] static bool passesNodeFilters(const PodClassSpec& podClass, const NodeInfo& node);

  std::unique_ptr<Engine> engine;
  Time now = absl::FromUnixSeconds(1'800'000'000);
  Time latestTime = kInfinitePast;  // the clock's maximum before it was set back
  std::map<std::string, NodeInfo> nodes;
  std::map<std::string, NodeLabelSpec> labels;
  std::map<std::string, QueueSpec> queues;
  std::map<std::string, std::string> namespaces;
  std::map<Job, DisruptionBudgetInfo> budgets;
  std::map<std::string, Pod> pods;  // by UID, which sorts by age

  ReservationSettings reservationSettings;  // from the next restart
  bool webhook = true;
  bool delayObjectEvents = false;
  bool watchStalled = false;
  bool schedulerStalled = false;
  bool clearsNominations = false;  // as kube-scheduler may when an attempt fails
  // A constraint that only kube-scheduler knows.
  std::function<bool(const Pod&, const NodeInfo&)> schedulerRejects;
  std::function<BindFault(const Pod&)> bindFault;
  std::function<bool()> writeFails;
  std::function<bool(const Pod&)> rejectsEviction;
  // For a pod that never terminates.
  std::function<bool(const Pod&)> isStuck;
  std::function<void(const Pod&)> onEviction;
  // Called when filter accepts a node for a pod, and when Allot lets a pod bind.
  std::function<void(const Pod&)> onFilterPass;
  std::function<void(const Pod&, const NodeInfo&, const BindingSpec&)> onStart;

  int writes = 0;
  int evictions = 0;
  int filterCalls = 0;
  int timerRuns = 0;
  std::vector<std::string> admissionRejections;  // by admission
  std::vector<std::string> events;
  BindingSpec lastBinding;
  // One line for each decision, in order. Two runs decide the same if these are equal.
  std::string decisionTrace;

 protected:
  enum class Kind { Node, NodeLabel, Queue, Namespace, Budget, Reservation };
  void sendEvent(Kind kind, std::function<void()> event);
  void recordDecision(const auto&... parts) {
    absl::StrAppend(&decisionTrace, absl::ToUnixMillis(now), " ", parts..., "\n");
  }

 private:
  // An in-flight request. It is `lost` if Allot crashes first.
  using Call = std::function<void(bool lost)>;
  struct LateBinding {
    std::string uid;
    std::string node;
    BindingSpec binding;
  };

  Pod* find(const std::string& uid);
  void enqueue(Pod& pod);
  void failAttempt(Pod& pod);
  std::vector<std::string_view> listFeasibleNodes(const Pod& pod, const std::string& onlyNode);
  std::string chooseNode(const Pod& pod, const std::vector<std::string_view>& feasible);
  void beginBind(const std::string& uid, const std::string& node);
  void sendBinding(const LateBinding& request, bool lost);
  bool applyBinding(const LateBinding& request);
  void bindPod(Pod& pod, const std::string& node);
  void apply(const PodWrite& write);
  void apply(const Eviction& eviction);
  void apply(const BoundPodWrite& write);
  bool removeDrainedQueue();
  [[nodiscard]] Time getNextEventTime() const;

  std::deque<Workload> workloads_;
  std::map<Job, int> evictionCounts_;
  std::deque<std::pair<PodInfo, bool>> watch_;  // each with whether it is a deletion
  std::map<Kind, std::deque<std::function<void()>>> objectEvents_;
  std::deque<std::string> schedulerQueue_;
  std::deque<Call> calls_;
  std::multimap<Time, LateBinding> delayedBindings_;
  uint64_t version_ = 0;
  uint64_t deliveredVersion_ = 0;
  uint64_t chargeMovedVersion_ = 0;
  size_t nextNode_ = 0;
};

// Inherits from FakeCluster, so that tests need no prefix on every step.
class FakeClusterTest : public testing::Test, protected FakeCluster {};

}  // namespace allot
