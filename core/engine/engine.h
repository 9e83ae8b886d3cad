#pragma once

#include <memory>
#include <span>

#include "core/api/decisions.h"
#include "core/api/objects.h"
#include "core/api/pod_report.h"
#include "core/api/reports.h"
#include "core/api/reservation.h"
#include "core/api/responses.h"
#include "core/api/topology.h"
#include "core/partitions/partition_map.h"
#include "core/queues/validation.h"

namespace allot {

struct EngineState;

// The whole state of an Engine at one time, as a value. It shares nothing mutable with that Engine or with its own
// copies, so another thread may run it ahead without a lock.
class Snapshot {
 private:
  friend class Engine;
  explicit Snapshot(std::shared_ptr<const EngineState> state) : state_(std::move(state)) {}

  std::shared_ptr<const EngineState> state_;
};

// Every scheduling rule, as a deterministic state machine: events in, decisions out. Not thread-safe.
//
// Events are cheap and can come in any order. After a batch of them, call decide(); call runTimers() at getNextTimer().
class Engine {
 public:
  explicit Engine(Topology topology, const ReservationSettings& reservations = {});
  // Given the same events, it decides the same as the Engine that `snapshot` was taken from.
  explicit Engine(const Snapshot& snapshot);
  ~Engine();

  // Takes time in proportion to the number of pods and nodes.
  [[nodiscard]] Snapshot takeSnapshot() const;

  // Events.
  void setNode(NodeInfo info);
  void removeNode(std::string_view name);
  void setNodeLabel(NodeLabelSpec spec);
  void removeNodeLabel(std::string_view name);
  void setQueue(QueueSpec spec);
  void removeQueue(std::string_view name);
  void setNamespace(const NamespaceInfo& info);
  void removeNamespace(std::string_view name);
  void setDisruptionBudget(DisruptionBudgetInfo info);
  void removeDisruptionBudget(std::string_view namespaceName, const std::string& name);
  void setReservation(ReservationInfo info);
  void removeReservation(std::string_view namespaceName, std::string_view name);
  void setPod(PodInfo info);
  void removePod(std::string_view uid);
  // Pods that are not set between these two calls are removed, unless they are newer than the list's resourceVersion.
  void beginPodListing();
  void endPodListing(uint64_t version = UINT64_MAX);

  // Time and decisions. Nothing is decided before start(), which says that every list is complete.
  void setTime(Time now);
  void start();
  [[nodiscard]] bool isStarted() const;
  // Called before any event, makes this a standby's engine for good: once started it admits and reports, but it decides
  // nothing.
  void enterStandby();
  void decide();
  [[nodiscard]] Time getNextTimer() const;
  void runTimers();

  // kube-scheduler's calls. A successful beginBind must be followed by finishBind.
  FilterResponse filter(PodInfo pod, std::span<const std::string_view> nodes);
  [[nodiscard]] std::vector<int> prioritize(std::string_view uid, std::span<const std::string_view> nodes) const;
  Result<BindingSpec> beginBind(std::string_view uid, std::string_view node);
  void finishBind(std::string_view uid, Outcome outcome);
  bool mayPreempt(PodInfo pod, std::string_view node, std::span<const std::string> victims);

  // Admission.
  AdmissionResponse admit(PodInfo pod, bool dryRun);
  Result<void> admitResize(const PodInfo& pod, bool dryRun);
  // Whether Allot lets such a pod go to any scheduler: it is exempt, or its queue only observes.
  bool isPassThrough(PodClassSpec pod);
  ValidationResult validate(const ConfigChange& change);

  // What to do to the cluster. Everything taken must be reported as finished. Lazy writes only update what users read.
  [[nodiscard]] bool hasUrgentWork() const;
  [[nodiscard]] bool hasLazyWork() const;
  std::optional<PodWrite> takeUrgentWrite();
  std::optional<PodWrite> takeLazyWrite();
  // `version` is the pod's resourceVersion after a write that was done.
  void finishWrite(const PodWrite& write, Outcome outcome, uint64_t version);
  std::optional<BoundPodWrite> takeUrgentBoundWrite();
  std::optional<BoundPodWrite> takeLazyBoundWrite();
  void finishBoundWrite(const BoundPodWrite& write, Outcome outcome);
  std::optional<Eviction> takeEviction();
  void finishEviction(const Eviction& eviction, Outcome outcome);

  // Reports on one pod. Nothing if it is not known.
  [[nodiscard]] std::optional<PodReport> getPodReport(std::string_view uid) const;
  [[nodiscard]] std::optional<Explanation> explain(std::string_view uid) const;

  // Reports. Those on queues can be taken one at a time, so that a large one delays no decision.
  [[nodiscard]] QueueSummary summarizeQueues() const;
  // The same in steps: the names, and then each of them.
  [[nodiscard]] std::vector<std::string> listQueueNames() const;
  void addToSummary(std::string_view name, QueueSummary& summary) const;
  [[nodiscard]] std::optional<QueueReport> getQueueReport(std::string_view name, const QueueSummary& summary) const;
  // The queues to which, or to whose descendants, a pod is charged. A deleted one must stay until it is not listed.
  [[nodiscard]] std::vector<std::string> listQueuesInUse() const;
  [[nodiscard]] std::vector<PartitionReport> getPartitionReports() const;
  [[nodiscard]] std::vector<LabelReport> getLabelReports() const;
  std::expected<Headroom, QueryError> getHeadroom(const HeadroomQuery& query);

  // Reservations go by makeReservationKey(). One that is deleted, or yet to be evaluated, has no report.
  std::vector<std::string> takeChangedReservations();
  [[nodiscard]] std::vector<std::string> listReservationKeys() const;
  [[nodiscard]] std::optional<ReservationReport> getReservationReport(std::string_view key) const;
  [[nodiscard]] ReservationSummary summarizeReservations() const;
  // The nodes that are allocated to a reservation.
  [[nodiscard]] std::vector<std::string> listReservedNodes() const;

  // For tests that audit the accounting.
  [[nodiscard]] const EngineState& getState() const { return *state_; }

 private:
  void setNodeInfo(std::string_view name, std::optional<NodeInfo> info);
  void onDisruptionBudgetsChanged();
  void applyConfigChanges();
  void removeDrainedQueues();
  void collectGarbage();

  std::unique_ptr<EngineState> state_;
};

}  // namespace allot
