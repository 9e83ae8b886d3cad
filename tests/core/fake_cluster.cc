#include "fake_cluster.h"

#include <absl/strings/str_cat.h>

#include "accounting_audit.h"

namespace allot {
namespace {

constexpr int kMaxStepsPerInstant = 50'000;

std::string expandResourceName(std::string_view resource) { return resource == "gpu" ? kGpu : std::string(resource); }

NamedQuotaBounds parseBounds(std::string_view text) {
  NamedQuotaBounds parsed;
  for (const std::string_view part : splitList(text, ",")) {
    const auto [name, value] = splitAssignment(part).value();
    parsed.emplace_back(expandResourceName(name), value.ends_with('%') ? QuotaBound(Percent::parse(value).value())
                                                                       : Amount::parse(value).value());
  }
  return parsed;
}

std::string getJobName(Job job) { return absl::StrCat("job-", std::to_underlying(job)); }

}  // namespace

NamedResources parseAmounts(std::string_view text) {
  NamedResources full;
  for (const auto& [name, amount] : NamedResources(parseResources(text).value()))
    full.add(expandResourceName(name), amount);
  return full;
}

CapacitySpec makeCapacity(std::string labels, std::string_view guaranteed, std::string_view max) {
  return {std::move(labels), parseBounds(guaranteed), parseBounds(max)};
}

Selector makeSelector(std::string key, std::string value) {
  return {{std::move(key), Requirement::Operator::In, {std::move(value)}}};
}

FakeCluster::FakeCluster() { restart(); }

void FakeCluster::sendEvent(Kind kind, std::function<void()> event) {
  delayObjectEvents || objectEvents_.contains(kind) ? objectEvents_[kind].push_back(std::move(event)) : event();
}

bool FakeCluster::deliverObjectEvent(size_t kind) {
  if (objectEvents_.empty()) return false;
  const auto events = std::next(objectEvents_.begin(), static_cast<std::ptrdiff_t>(kind % objectEvents_.size()));
  events->second.front()();
  events->second.pop_front();
  if (events->second.empty()) objectEvents_.erase(events);
  return true;
}

void FakeCluster::setNode(const NodeInfo& info) {
  sendEvent(Kind::Node, [this, info = nodes[info.name] = info] { engine->setNode(info); });
  retryUnschedulable();
}

void FakeCluster::addNode(std::string name, std::string_view size, Labels nodeLabels) {
  NodeInfo info{.name = std::move(name), .labels = std::move(nodeLabels), .allocatable = parseAmounts(size)};
  if (!info.allocatable["pods"].isPositive()) info.allocatable.set("pods", Amount::fromUnits(1000));
  setNode(info);
}

void FakeCluster::addNodes(const std::string& prefix, int count, std::string_view size, const Labels& nodeLabels) {
  for (int i = 0; i < count; ++i) addNode(absl::StrCat(prefix, i), size, nodeLabels);
}

void FakeCluster::editNode(const std::string& name, const std::function<void(NodeInfo&)>& edit) {
  edit(nodes.at(name));
  setNode(nodes.at(name));
}

void FakeCluster::removeNode(const std::string& name) {
  sendEvent(Kind::Node, [this, name] { engine->removeNode(name); });
  nodes.erase(name);
}

void FakeCluster::setLabel(const NodeLabelSpec& spec) {
  sendEvent(Kind::NodeLabel, [this, spec = labels[spec.name] = spec] { engine->setNodeLabel(spec); });
}
void FakeCluster::addLabel(const std::string& name, bool exclusive) {
  setLabel({name, makeSelector(name, "yes"), exclusive});
}
void FakeCluster::removeLabel(const std::string& name) {
  sendEvent(Kind::NodeLabel, [this, name] { engine->removeNodeLabel(name); });
  labels.erase(name);
}

void FakeCluster::setQueue(const QueueSpec& spec) {
  sendEvent(Kind::Queue, [this, spec = queues[spec.name] = spec] { engine->setQueue(spec); });
  if (!namespaces.contains(spec.name)) setNamespace(spec.name, spec.name);
}
void FakeCluster::removeQueue(const std::string& name) {
  if (!queues.contains(name)) return;
  queues[name].deleted = true;
  setQueue(QueueSpec(queues[name]));
  if (!hasUndeliveredObjectEvents() && watch_.empty()) removeDrainedQueue();
}

bool FakeCluster::removeDrainedQueue() {
  for (const auto& [name, spec] : queues) {
    if (!spec.deleted || std::ranges::contains(engine->listQueuesInUse(), name)) continue;
    engine->removeQueue(name);
    queues.erase(std::string(name));
    return true;
  }
  return false;
}

void FakeCluster::setNamespace(const std::string& name, const std::string& queue) {
  sendEvent(Kind::Namespace, [this, name, queue = namespaces[name] = queue] { engine->setNamespace({name, queue}); });
}
void FakeCluster::removeNamespace(const std::string& name) {
  sendEvent(Kind::Namespace, [this, name] { engine->removeNamespace(name); });
  namespaces.erase(name);
}

void FakeCluster::setDisruptionBudget(Job job, int32_t disruptionsAllowed) {
  const std::string& namespaceName = workloads_.at(static_cast<size_t>(job)).namespaceName;
  budgets[job] = {namespaceName, getJobName(job), makeSelector("job", getJobName(job)), disruptionsAllowed};
  sendEvent(Kind::Budget, [this, budget = budgets[job]] { engine->setDisruptionBudget(budget); });
}
void FakeCluster::removeDisruptionBudget(Job job) {
  sendEvent(Kind::Budget, [this, job] {
    engine->removeDisruptionBudget(workloads_.at(static_cast<size_t>(job)).namespaceName, getJobName(job));
  });
  budgets.erase(job);
}

PodInfo FakeCluster::makePodInfo(const Workload& workload) const {
  PodInfo info{.podClass = {.namespaceName = workload.namespaceName,
                            .request = parseAmounts(workload.request),
                            .keys = workload.keys,
                            .priority = workload.priority},
               .created = now,
               .usesAllotScheduler = workload.boundTo.empty()};
  info.podClass.request.set("pods", Amount::fromUnits(1));
  if (workload.edit) workload.edit(info);
  return info;
}

Job FakeCluster::submit(Workload workload) {
  const auto job = static_cast<Job>(workloads_.size());
  const int count = workloads_.emplace_back(std::move(workload)).count;
  for (int i = 0; i < count; ++i) addPod(job);
  return job;
}

Job FakeCluster::launch(Workload workload) {
  const Job job = submit(std::move(workload));
  runUntilIdle();
  return job;
}

void FakeCluster::addPod(Job job) {
  const Workload& workload = workloads_.at(static_cast<size_t>(job));
  PodInfo info = makePodInfo(workload);
  info.labels.add("job", getJobName(job));
  if (info.owner.empty()) info.owner = getJobName(job);
  const bool optedIn = !info.podClass.keys.queue.empty() ||
                       (namespaces.contains(workload.namespaceName) && !namespaces[workload.namespaceName].empty());
  if (webhook && optedIn && workload.boundTo.empty()) {
    AdmissionResponse admission = engine->admit(info, false);
    recordDecision("admit ", admission.rejection.value_or(admission.gate.value_or(Reason())).detail);
    if (admission.rejection) return admissionRejections.push_back(admission.rejection->format());
    if (admission.affinity) info.podClass.constraints.affinity = std::move(*admission.affinity);
    if (admission.activeDeadline) info.podClass.setDeadline(*admission.activeDeadline);
    if (admission.gate) info.schedulingStatus = {.gated = true, .waitingReason = admission.gate->format()};
  }
  info.uid = info.name = absl::StrCat("pod-", absl::Dec(++version_, absl::kZeroPad9));
  Pod& pod = pods[info.uid] = {info, job};
  if (!workload.boundTo.empty()) return bindPod(pod, workload.boundTo);
  publish(pod);
  enqueue(pod);
}

FakeCluster::Pod* FakeCluster::find(const std::string& uid) {
  const auto found = pods.find(uid);
  return found == pods.end() ? nullptr : &found->second;
}

void FakeCluster::publish(Pod& pod) {
  pod.info.schedulingStatus.version = ++version_;
  watch_.emplace_back(pod.info, false);
  if (!pod.info.nodeName.empty()) retryUnschedulable();
}

void FakeCluster::bindPod(Pod& pod, const std::string& node) {
  pod.info.nodeName = node;
  pod.info.phase = PodPhase::Running;
  pod.info.started = now;
  pod.info.schedulingStatus = {};
  pod.endsAt = now + std::min(workloads_.at(static_cast<size_t>(pod.job)).runDuration, pod.info.podClass.maxLifetime);
  pod.assumedOn = pod.bindingNode = "";
  publish(pod);
}

void FakeCluster::finish(Pod& pod, PodPhase phase) {
  pod.info.phase = phase;
  if (!pod.info.deletionDeadline) pod.endsAt = kInfiniteFuture;
  publish(pod);
}

void FakeCluster::finish(Job job, int count) {
  for (Pod* pod : listPods(job)) {
    if (pod->occupiesNode() && !pod->info.deletionDeadline && count-- > 0) finish(*pod);
  }
  runUntilIdle();
}

void FakeCluster::terminate(Pod& pod, std::optional<Duration> gracePeriod) {
  if (!pod.occupiesNode()) return erase(pod);
  const Duration ownGrace =
      workloads_.at(static_cast<size_t>(pod.job)).usesFullGracePeriod ? pod.info.podClass.gracePeriod : kGrace;
  const Duration grace = std::min(ownGrace, gracePeriod.value_or(ownGrace));
  if (pod.info.deletionDeadline && grace >= pod.info.deletionGracePeriod) return;
  const Time deletedAt = pod.info.deletionDeadline ? *pod.info.deletionDeadline - pod.info.deletionGracePeriod : now;
  pod.info.deletionDeadline = std::max(now, deletedAt + grace);
  pod.info.deletionGracePeriod = grace;
  pod.endsAt = isStuck && isStuck(pod) ? kInfiniteFuture : std::min(pod.endsAt, *pod.info.deletionDeadline);
  publish(pod);
}

void FakeCluster::erase(Pod& pod) {
  const bool freesCapacity =
      !pod.info.nodeName.empty() || !pod.assumedOn.empty() || !pod.info.schedulingStatus.nominatedNode.empty();
  pods.erase(watch_.emplace_back(pod.info, true).first.uid);
  if (freesCapacity) retryUnschedulable();
}

void FakeCluster::erase(Job job) {
  for (Pod* pod : listPods(job)) erase(*pod);
  runUntilIdle();
}

bool FakeCluster::deliverEvent() {
  if (watchStalled || watch_.empty()) return false;
  auto& [info, deleted] = watch_.front();
  deliveredVersion_ = std::max(deliveredVersion_, info.schedulingStatus.version);
  deleted ? engine->removePod(info.uid) : engine->setPod(std::move(info));
  watch_.pop_front();
  return true;
}

bool FakeCluster::collectRequests() {
  const size_t before = calls_.size();
  const auto send = [&](const auto& request) {
    calls_.emplace_back([this, request](bool lost) { lost ? void() : apply(request); });
  };
  while (auto eviction = engine->takeEviction()) send(*eviction);
  while (auto write = engine->takeUrgentWrite()) send(*write);
  while (auto write = engine->takeUrgentBoundWrite()) send(*write);
  while (auto write = engine->takeLazyBoundWrite()) send(*write);
  while (auto write = engine->takeLazyWrite()) send(*write);
  return calls_.size() > before;
}

bool FakeCluster::completeCall(size_t index) {
  if (calls_.empty()) return false;
  const auto at = calls_.begin() + static_cast<std::ptrdiff_t>(index % calls_.size());
  const Call call = std::move(*at);
  calls_.erase(at);
  call(false);
  return true;
}

void FakeCluster::apply(const PodWrite& write) {
  recordDecision("patch ", write.pod.uid, write.ungate ? " ungate" : "", write.wakeSequence ? " wake" : "",
                 " node=", write.nominatedNode.value_or("-"), " reason=", write.waitingReason.value_or("-"));
  Pod* pod = find(write.pod.uid);
  // An Event alone does not touch the pod, so it does not learn that the pod is gone.
  const bool patches = write.ungate || write.nominatedNode || write.waitingReason || write.wakeSequence ||
                       write.locality || write.activeDeadline;
  if (patches && pod == nullptr) return engine->finishWrite(write, Outcome::Gone, 0);
  const bool conflict =
      patches && write.requiredResourceVersion && write.requiredResourceVersion != pod->info.schedulingStatus.version;
  if (conflict || (writeFails && writeFails())) return engine->finishWrite(write, Outcome::Rejected, 0);
  if (write.event) events.push_back(*write.event);
  if (!patches) return engine->finishWrite(write, Outcome::Done, 0);

  ++writes;
  PodSchedulingStatus& signals = pod->info.schedulingStatus;
  const bool unnominated = write.nominatedNode && !signals.nominatedNode.empty();
  signals.gated &= !write.ungate;
  signals.nominatedNode = write.nominatedNode.value_or(signals.nominatedNode);
  signals.waitingReason = write.waitingReason.value_or(signals.waitingReason);
  signals.wasQueued |= write.markQueued;
  signals.locality = write.locality.value_or(signals.locality);
  if (write.activeDeadline) pod->info.podClass.setDeadline(*write.activeDeadline);
  if (write.affinity) pod->info.podClass.constraints.affinity = *write.affinity;
  publish(*pod);
  enqueue(*pod);
  if (unnominated) retryUnschedulable();
  engine->finishWrite(write, Outcome::Done, signals.version);
}

void FakeCluster::apply(const BoundPodWrite& write) {
  using enum BoundPodWrite::Kind;
  recordDecision("annotate ", write.pod.uid, " ", std::to_underlying(write.kind), " ", write.queue, write.message);
  Pod* pod = find(write.pod.uid);
  if (pod == nullptr) return engine->finishBoundWrite(write, Outcome::Gone);
  PodInfo& info = pod->info;
  // The admission policy lets the charge move only to the namespace's queue.
  const auto namespaceQueue = namespaces.find(info.podClass.namespaceName);
  if (write.kind == MoveCharge && (namespaceQueue == namespaces.end() || namespaceQueue->second != write.queue)) {
    return engine->finishBoundWrite(write, Outcome::Rejected);
  }
  ++writes;
  if (write.kind == MoveCharge) info.chargedQueue = write.queue;
  if (write.kind == SetPreemptionNotice) info.preemptionNoticeTime = write.preemptionNoticeTime;
  if (write.kind == ClearPreemptionNotice) info.preemptionNoticeTime.reset();
  if (write.kind == MarkForEviction || write.kind == Unmark) info.markedForEviction = write.kind == MarkForEviction;
  if (write.kind == RestoreJobFinalizer) info.jobFinalizerRemoved = false;
  if (!write.message.empty()) events.push_back(write.message);
  publish(*pod);
  if (write.kind == MoveCharge) chargeMovedVersion_ = version_;
  engine->finishBoundWrite(write, Outcome::Done);
}

void FakeCluster::apply(const Eviction& eviction) {
  recordDecision("evict ", eviction.pod.uid, " ", eviction.message);
  Pod* pod = find(eviction.pod.uid);
  if (pod == nullptr) return engine->finishEviction(eviction, Outcome::Gone);
  const Job job = pod->job;
  if (pod->occupiesNode() && !pod->info.deletionDeadline) {
    const auto budget = budgets.find(job);
    const bool consumesBudget = budget != budgets.end() && (pod->info.ready || !budget->second.allowsUnready);
    const bool blocked = consumesBudget && budget->second.disruptionsAllowed <= 0;
    if (blocked && !eviction.overridesPdb) return engine->finishEviction(eviction, Outcome::RejectedByPdb);
    if (rejectsEviction && rejectsEviction(*pod)) return engine->finishEviction(eviction, Outcome::Rejected);
    if (consumesBudget && !blocked) setDisruptionBudget(job, budget->second.disruptionsAllowed - 1);
    if (onEviction) onEviction(*pod);
    ++evictions;
    ++evictionCounts_[job];
    events.push_back(eviction.message);
    terminate(*pod, eviction.gracePeriod);
    if (workloads_.at(static_cast<size_t>(job)).boundTo.empty()) addPod(job);
  } else if (pod->occupiesNode()) {
    terminate(*pod, eviction.gracePeriod);
  }
  engine->finishEviction(eviction, Outcome::Done);
}

Time FakeCluster::getNextEventTime() const {
  Time next = delayedBindings_.empty() ? kInfiniteFuture : delayedBindings_.begin()->first;
  for (const auto& [uid, pod] : pods) next = std::min(next, pod.endsAt);
  return next;
}

void FakeCluster::advanceClock(Duration duration) {
  engine->setTime(now += duration);
  for (; !delayedBindings_.empty() && delayedBindings_.begin()->first <= now;
       delayedBindings_.erase(delayedBindings_.begin()))
    applyBinding(delayedBindings_.begin()->second);
  for (auto next = pods.begin(); next != pods.end();) {
    Pod& pod = (next++)->second;
    if (pod.endsAt <= now) pod.info.deletionDeadline ? erase(pod) : finish(pod);
  }
}

void FakeCluster::runUntilIdle() {
  for (int steps = 0; steps < kMaxStepsPerInstant; ++steps) {
    while (deliverObjectEvent() || deliverEvent()) {
    }
    engine->decide();
    if (engine->getNextTimer() <= now) {
      ++timerRuns;
      engine->runTimers();
    } else if (!collectRequests() && !completeCall() && !scheduleOne() && !removeDrainedQueue()) {
      return;
    }
  }
  throw std::runtime_error(absl::StrCat("the cluster does not become idle at a fixed time, after ", writes, " writes, ",
                                        filterCalls, " filter calls and ", timerRuns, " timers"));
}

void FakeCluster::runFor(Duration duration) {
  const Time end = now + duration;
  for (runUntilIdle(); now < end; runUntilIdle())
    advanceClock(std::min({end, engine->getNextTimer(), getNextEventTime()}) - now);
  EXPECT_EQ(auditAccounting(*engine), "");
}

void FakeCluster::relist() {
  watch_.clear();
  deliveredVersion_ = version_;
  engine->beginPodListing();
  for (const auto& [uid, pod] : pods) engine->setPod(pod.info);
  engine->endPodListing();
}

void FakeCluster::restart(const std::function<void(std::vector<std::function<void()>>&)>& shuffle) {
  for (const Call& call : std::exchange(calls_, {})) call(true);
  // A new leader takes over only after the previous leader's requests have completed.
  for (const auto& [at, request] : std::exchange(delayedBindings_, {})) applyBinding(request);
  watch_.clear();
  deliveredVersion_ = version_;
  objectEvents_.clear();
  engine = std::make_unique<Engine>(Topology::parse(Topology::kDefault).value(), reservationSettings);
  engine->setTime(now);

  // The worst-case order: each kind comes before the kinds that it depends on.
  std::vector<std::function<void()>> lists;
  for (auto& [uid, pod] : pods) {
    pod.bindingSent = false;
    pod.bindingUncertainUntil = kInfinitePast;
    lists.emplace_back([&] { engine->setPod(pod.info); });
  }
  for (const auto& [name, queue] : namespaces) lists.emplace_back([&] { engine->setNamespace({name, queue}); });
  for (const auto& [name, spec] : queues) lists.emplace_back([&] { engine->setQueue(spec); });
  for (const auto& [name, info] : nodes) lists.emplace_back([&] { engine->setNode(info); });
  for (const auto& [name, spec] : labels) lists.emplace_back([&] { engine->setNodeLabel(spec); });
  for (const auto& [job, budget] : budgets) lists.emplace_back([&] { engine->setDisruptionBudget(budget); });
  if (shuffle) shuffle(lists);
  for (const auto& list : lists) list();
  engine->start();
}

std::vector<FakeCluster::Pod*> FakeCluster::listPods(Job job) {
  std::vector<Pod*> found;
  for (auto& [uid, pod] : pods) {
    if (pod.job == job) found.push_back(&pod);
  }
  return found;
}

std::vector<std::string> FakeCluster::listNodes(Job job) {
  std::vector<std::string> names;
  for (const Pod* pod : listPods(job)) {
    if (pod->occupiesNode() && !pod->info.deletionDeadline) names.push_back(pod->info.nodeName);
  }
  std::ranges::sort(names);
  return names;
}

int FakeCluster::countRunning(Job job, std::string_view nodePrefix) {
  const auto matching = [&](const std::string& name) { return name.starts_with(nodePrefix); };
  return static_cast<int>(std::ranges::count_if(listNodes(job), matching));
}

int FakeCluster::countGated(Job job) {
  return static_cast<int>(
      std::ranges::count_if(listPods(job), [](const Pod* pod) { return pod->info.schedulingStatus.gated; }));
}

std::string FakeCluster::getWaitingReason(Job job) {
  runFor(Seconds(1));
  for (const Pod* pod : listPods(job)) {
    if (pod->isPending()) return pod->info.schedulingStatus.waitingReason;
  }
  return "none of its pods is pending";
}

QueueReport FakeCluster::getQueueReport(const std::string& queue) const {
  engine->decide();
  return engine->getQueueReport(queue, engine->summarizeQueues()).value();
}

QueueAmounts FakeCluster::getQueueAmounts(const std::string& queue, const std::string& partition,
                                          const std::string& resource) const {
  const QueueReport whole = getQueueReport(queue);
  for (const QueueAmounts& row : partition == "total" ? whole.total : whole.partitions.at(partition)) {
    if (row.resource == resource) return row;
  }
  return {};
}

}  // namespace allot
