#include "core/engine/engine.h"

#include "core/engine/engine_state.h"
#include "core/reports/headroom.h"
#include "core/reports/partition_report.h"
#include "core/reports/pod_report.h"
#include "core/reports/queue_report.h"

namespace allot {
namespace {

// Shares change with every pod. Activating every unit for each would cost too much, so it is done this often at most.
constexpr Duration kSweepInterval = absl::Seconds(1);
constexpr Duration kGarbageCollectionInterval = absl::Minutes(1);
// Fewer resource names are not worth a scan of every node.
constexpr size_t kMinResourcesToCollect = 65;

}  // namespace

Engine::Engine(Topology topology, const ReservationSettings& reservations)
    : state_(std::make_unique<EngineState>(std::move(topology))) {
  state_->reservations.settings = reservations;
}

Engine::Engine(const Snapshot& snapshot) : state_(std::make_unique<EngineState>(*snapshot.state_)) {}

Engine::~Engine() = default;

Snapshot Engine::takeSnapshot() const { return Snapshot(std::make_shared<const EngineState>(*state_)); }

void Engine::setNodeInfo(std::string_view name, std::optional<NodeInfo> info) {
  Cluster& cluster = state_->cluster;
  if (const Node* known = cluster.nodes.find(name); known != nullptr && known->exists ? known->info == info : !info)
    return;
  const Node& node = cluster.nodes.intern(name);
  state_->units.cancelReservationsOn(node);
  const PartitionId formerPartition = node.partition;
  cluster.setNodeInfo(node, std::move(info));
  state_->tracker.onNodeChanged(node, formerPartition);
  state_->unschedulable.activateAll();
  state_->preemptions.requestReview();
}

void Engine::setNode(NodeInfo info) {
  const std::string name = info.name;
  setNodeInfo(name, std::move(info));
}

void Engine::removeNode(std::string_view name) { setNodeInfo(name, std::nullopt); }

void Engine::setNodeLabel(NodeLabelSpec spec) {
  state_->control.labelsChanged |= state_->cluster.partitions.setLabel(std::move(spec));
}

void Engine::removeNodeLabel(std::string_view name) {
  state_->control.labelsChanged |= state_->cluster.partitions.removeLabel(name);
}

void Engine::setQueue(QueueSpec spec) {
  QueueTree& queues = state_->cluster.queues;
  const QueueId id = queues.intern(spec.name);
  state_->control.removedQueues.erase(id);
  if (queues.set(std::move(spec))) state_->control.configChanges.addQueue(queues[id]);
}

void Engine::removeQueue(std::string_view name) {
  const Queue* queue = state_->cluster.queues.find(name);
  if (queue == nullptr) return;
  // A finalizer normally keeps the object until it has drained, but it can come too late or be removed by hand.
  QueueSpec spec = queue->spec;
  spec.deleted = true;
  setQueue(std::move(spec));
  state_->control.removedQueues.insert(queue->id);
  removeDrainedQueues();
}

void Engine::removeDrainedQueues() {
  EngineState::Control& control = state_->control;
  if (control.removedQueues.empty()) return;
  for (const QueueId id : IdSet(control.removedQueues)) {
    if (state_->cluster.ledger.isInUse(id)) continue;
    const Queue& queue = state_->cluster.queues[id];
    state_->cluster.queues.remove(queue.name);
    control.configChanges.addQueue(queue);
    control.removedQueues.erase(id);
  }
}

void Engine::setNamespace(const NamespaceInfo& info) {
  if (state_->cluster.setNamespace(info)) state_->control.configChanges.addNamespace(info.name);
}

void Engine::removeNamespace(std::string_view name) {
  if (state_->cluster.removeNamespace(name)) state_->control.configChanges.addNamespace(name);
}

void Engine::onDisruptionBudgetsChanged() {
  state_->activations.onProtectionChanged();
  state_->unschedulable.requestSweep();
  state_->preemptions.onVictimsChanged();
}

void Engine::setDisruptionBudget(DisruptionBudgetInfo info) {
  state_->cluster.disruptionBudgets.set(std::move(info));
  onDisruptionBudgetsChanged();
}

void Engine::removeDisruptionBudget(std::string_view namespaceName, const std::string& name) {
  state_->cluster.disruptionBudgets.remove(namespaceName, name);
  onDisruptionBudgetsChanged();
}

void Engine::setReservation(ReservationInfo info) { state_->reservations.set(std::move(info)); }

void Engine::removeReservation(std::string_view namespaceName, std::string_view name) {
  state_->reservations.remove(makeReservationKey(namespaceName, name));
}

void Engine::setPod(PodInfo info) {
  applyConfigChanges();
  state_->tracker.setPod(std::move(info), PodSource::Watch);
}

void Engine::removePod(std::string_view uid) {
  if (Pod* pod = state_->cluster.pods.find(uid)) state_->tracker.removePod(*pod);
}

void Engine::beginPodListing() { state_->tracker.beginListing(); }

void Engine::endPodListing(uint64_t version) { state_->tracker.endListing(version); }

void Engine::applyConfigChanges() {
  Cluster& cluster = state_->cluster;
  ConfigChanges& changes = state_->control.configChanges;
  if (!state_->control.started || changes.isEmpty(cluster)) return;

  state_->unschedulable.clear();
  if (std::exchange(state_->control.labelsChanged, false)) {
    state_->units.cancelAllNodeReservations();
    cluster.reclassifyNodes();
  }
  if (changes.affectsQueues(cluster)) cluster.compileQueues();
  state_->reservations.onConfigChanged();
  state_->activations.onProtectionChanged();

  for (const PodClass* podClass : cluster.podClasses.resolveAll(changes.makeClassPredicate(cluster))) {
    for (Pod* pod : podClass->listPods()) state_->tracker.onRequestChanged(*pod);
  }
  // maxReclaimDelay may have changed.
  for (Pod* pod : cluster.pods.listDisrupted()) state_->evictions.updateDisruption(*pod);
  state_->preemptions.onVictimsChanged();
  state_->preemptions.requestReview();
  changes.clear(cluster);
}

void Engine::setTime(Time now) { state_->cluster.setTime(now); }

void Engine::start() {
  state_->control.started = true;
  if (state_->control.isDeciding()) state_->tracker.finishRecovery();
}

bool Engine::isStarted() const { return state_->control.started; }

void Engine::enterStandby() { state_->control.standby = true; }

void Engine::decide() {
  EngineState::Control& control = state_->control;
  if (!control.started) return;
  removeDrainedQueues();
  applyConfigChanges();
  if (control.standby) {
    state_->patches.clear();
  } else {
    state_->activations.advance();
    state_->scheduler.runCycle();
  }

  const Time now = state_->cluster.getTime();
  if (state_->unschedulable.takeSweepRequest()) control.sweepAt = std::min(control.sweepAt, now + kSweepInterval);
  if (now >= control.collectAt) collectGarbage();
}

// Tenants can create pod classes, pod sizes and resource names without limit.
void Engine::collectGarbage() {
  Cluster& cluster = state_->cluster;
  state_->control.collectAt = cluster.getTime() + kGarbageCollectionInterval;
  cluster.podClasses.collectGarbage([&](const PodClass& podClass) { state_->units.eraseByClass(podClass); });

  // An activation that is due may still refer to what its reservation was.
  if (state_->control.isDeciding() && state_->activations.getNextTimer() <= cluster.getTime()) return;
  Calendar& calendar = state_->reservations.calendar;
  calendar.releaseUnusedSizes();
  if (cluster.resources.size() >= kMinResourcesToCollect)
    cluster.resources.releaseUnused(cluster.getResourcesInUse() | calendar.getResourcesInUse());
}

Time Engine::getNextTimer() const {
  if (!state_->control.isDeciding()) return kInfiniteFuture;
  return std::min({state_->cluster.pods.getNextTimer(), state_->units.getNextTimer(), state_->control.sweepAt,
                   state_->preemptions.getReplanTime(),
                   std::max(state_->cluster.getTime(), state_->activations.getNextTimer())});
}

void Engine::runTimers() {
  if (!state_->control.isDeciding()) return;
  applyConfigChanges();
  const Time now = state_->cluster.getTime();
  while (Pod* pod = state_->cluster.pods.popDueTimer(now)) state_->tracker.onTimer(*pod);
  state_->scheduler.runTimers();
  if (state_->control.sweepAt <= now) {
    state_->control.sweepAt = kInfiniteFuture;
    state_->unschedulable.activateAll();
  }
  decide();
}

FilterResponse Engine::filter(PodInfo pod, std::span<const std::string_view> nodes) {
  applyConfigChanges();
  return state_->extender.filter(std::move(pod), nodes);
}

std::vector<int> Engine::prioritize(std::string_view uid, std::span<const std::string_view> nodes) const {
  return state_->extender.prioritize(uid, nodes);
}

Result<BindingSpec> Engine::beginBind(std::string_view uid, std::string_view node) {
  applyConfigChanges();
  return state_->extender.beginBind(uid, node);
}

void Engine::finishBind(std::string_view uid, Outcome outcome) { state_->extender.finishBind(uid, outcome); }

bool Engine::mayPreempt(PodInfo pod, std::string_view node, std::span<const std::string> victims) {
  Cluster& cluster = state_->cluster;
  return allowsSchedulerPreemption(cluster, cluster.podClasses.intern(std::move(pod.podClass)),
                                   cluster.nodes.find(node), victims);
}

AdmissionResponse Engine::admit(PodInfo pod, bool dryRun) {
  applyConfigChanges();
  return state_->admission.admit(std::move(pod), dryRun, state_->control.isDeciding());
}

Result<void> Engine::admitResize(const PodInfo& pod, bool dryRun) { return state_->admission.admitResize(pod, dryRun); }

bool Engine::isPassThrough(PodClassSpec pod) {
  applyConfigChanges();
  return state_->cluster.podClasses.intern(std::move(pod)).resolved.passThrough;
}

ValidationResult Engine::validate(const ConfigChange& change) {
  applyConfigChanges();
  const Cluster& cluster = state_->cluster;
  const auto hasPods = [&](QueueId id) {
    return cluster.ledger.countPods(id) > 0 || cluster.podClasses.getPendingPodCount(id) > 0;
  };
  return validateConfigChange(change, cluster.queues, cluster.partitions, cluster.resources, hasPods);
}

bool Engine::hasUrgentWork() const {
  return state_->control.isDeciding() &&
         (state_->patches.hasWrites(WritePriority::Urgent) || state_->evictions.hasEvictions());
}

bool Engine::hasLazyWork() const {
  return state_->control.isDeciding() && state_->patches.hasWrites(WritePriority::Lazy);
}

std::optional<PodWrite> Engine::takeUrgentWrite() { return state_->patches.takeWrite(WritePriority::Urgent); }

std::optional<PodWrite> Engine::takeLazyWrite() { return state_->patches.takeWrite(WritePriority::Lazy); }

void Engine::finishWrite(const PodWrite& write, Outcome outcome, uint64_t version) {
  if (outcome == Outcome::Gone) return removePod(write.pod.uid);
  state_->patches.finishWrite(write, outcome == Outcome::Done ? std::optional(version) : std::nullopt);
}

std::optional<BoundPodWrite> Engine::takeUrgentBoundWrite() {
  return state_->patches.takeBoundWrite(WritePriority::Urgent);
}

std::optional<BoundPodWrite> Engine::takeLazyBoundWrite() {
  return state_->patches.takeBoundWrite(WritePriority::Lazy);
}

void Engine::finishBoundWrite(const BoundPodWrite& write, Outcome outcome) {
  if (write.kind == BoundPodWrite::Kind::MarkForEviction) return state_->evictions.finishMark();
  if (outcome != Outcome::Done && outcome != Outcome::Gone) state_->patches.enqueue(write);
}

std::optional<Eviction> Engine::takeEviction() { return state_->evictions.takeEviction(); }

void Engine::finishEviction(const Eviction& eviction, Outcome outcome) {
  state_->evictions.finishEviction(eviction, outcome);
}

std::optional<PodReport> Engine::getPodReport(std::string_view uid) const {
  const Pod* pod = state_->cluster.pods.find(uid);
  return pod != nullptr ? std::optional(makePodReport(state_->cluster, *pod)) : std::nullopt;
}

std::optional<Explanation> Engine::explain(std::string_view uid) const {
  const Pod* pod = state_->cluster.pods.find(uid);
  return pod != nullptr ? std::optional(explainPod(state_->cluster, *pod)) : std::nullopt;
}

std::vector<std::string> Engine::listQueueNames() const {
  std::vector<std::string> names;
  for (const Queue& queue : state_->cluster.queues) {
    if (queue.defined) names.push_back(queue.name);
  }
  std::ranges::sort(names);
  return names;
}

void Engine::addToSummary(std::string_view name, QueueSummary& summary) const {
  const Queue* queue = state_->cluster.queues.find(name);
  if (queue != nullptr && queue->parent == kRootQueue) addSurplus(state_->cluster, *queue, summary.surplus);
}

QueueSummary Engine::summarizeQueues() const {
  QueueSummary summary{listQueueNames()};
  for (const std::string& name : summary.names) addToSummary(name, summary);
  return summary;
}

std::optional<QueueReport> Engine::getQueueReport(std::string_view name, const QueueSummary& summary) const {
  const Queue* queue = state_->cluster.queues.find(name);
  if (queue == nullptr) return std::nullopt;
  return makeQueueReport(state_->cluster, state_->unschedulable, *queue, summary.surplus);
}

std::vector<std::string> Engine::listQueuesInUse() const {
  std::vector<std::string> names;
  for (const Queue& queue : state_->cluster.queues) {
    if (queue.defined && state_->cluster.ledger.isInUse(queue.id)) names.push_back(queue.name);
  }
  return names;
}

std::vector<PartitionReport> Engine::getPartitionReports() const { return makePartitionReports(state_->cluster); }

std::vector<LabelReport> Engine::getLabelReports() const { return makeLabelReports(state_->cluster); }

std::expected<Headroom, QueryError> Engine::getHeadroom(const HeadroomQuery& query) {
  return computeHeadroom(state_->cluster, state_->unschedulable, state_->reservations.calendar, query);
}

std::vector<std::string> Engine::takeChangedReservations() { return state_->activations.takeChangedKeys(); }

std::vector<std::string> Engine::listReservationKeys() const {
  return std::ranges::to<std::vector<std::string>>(state_->activations.listKeys());
}

std::optional<ReservationReport> Engine::getReservationReport(std::string_view key) const {
  return state_->activations.getReport(key);
}

ReservationSummary Engine::summarizeReservations() const { return state_->activations.summarize(); }

std::vector<std::string> Engine::listReservedNodes() const {
  const Cluster& cluster = state_->cluster;
  std::vector<std::string> names;
  for (const PartitionId partition : cluster.partitions.getExistingPartitions()) {
    for (const NodeId id : cluster.nodes.getPool(partition).reservedInAdvance) names.push_back(cluster.nodes[id].name);
  }
  return names;
}

}  // namespace allot
