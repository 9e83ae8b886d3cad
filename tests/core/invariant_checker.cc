#include "invariant_checker.h"

#include "accounting_audit.h"
#include "reference_model.h"

namespace allot {
namespace {

constexpr Duration kReplanningDelay = Seconds(2);

void require(bool condition, const auto&... message) {
  if (!condition) throw std::runtime_error(absl::StrCat(message...));
}

bool hasStarted(const FakeCluster::Pod* pod) { return pod->occupiesNode() || pod->info.phase == PodPhase::Succeeded; }

}  // namespace

InvariantChecker::InvariantChecker() {
  onFilterPass = [this](const Pod& pod) { checkFilterPass(pod); };
  onStart = [this](const Pod& pod, const NodeInfo& node, const BindingSpec& binding) {
    checkStart(pod, node, binding);
  };
}

void InvariantChecker::deliverAllEvents() {
  while (deliverObjectEvent() || deliverEvent()) {
  }
  engine->decide();
}

void InvariantChecker::setClockBack(Duration duration) {
  for (auto& [uid, pod] : pods) {
    if (pod.bindingUncertainUntil <= now) pod.bindingUncertainUntil = kInfinitePast;
  }
  latestTime = std::max(latestTime, now);
  advanceClock(-duration);
}

bool InvariantChecker::isEngineSynced() {
  std::erase_if(unchargedPods_, [&](const std::string& uid) {
    const auto found = pods.find(uid);
    return found == pods.end() || found->second.isFinished() ||
           (found->second.occupiesNode() && getAssignedNodes(*engine)[uid] == found->second.info.nodeName);
  });
  return unchargedPods_.empty() && !hasUndeliveredObjectEvents();
}

void InvariantChecker::checkAccounting() {
  engine->decide();
  const std::string message = auditAccounting(*engine);
  require(message.empty(), "the accounting audit differs in ", message);
}

bool InvariantChecker::isUnchecked(const ReferenceModel& model, const Pod& pod) const {
  return model.isPassThrough(pod.info.podClass) || isReleased(*engine, pod.info.uid);
}

void InvariantChecker::checkFilterPass(const Pod& pod) {
  const PodClassSpec& podClass = pod.info.podClass;
  if (podClass.keys.gang.empty()) return;
  if (hasUndeliveredObjectEvents() || isUnchecked(ReferenceModel(*this), pod)) disruptedGangs.insert(pod.job);
  if (disruptedGangs.contains(pod.job) || !filteredGangs_.insert(pod.job).second) return;
  const auto charged = getAssignedNodes(*engine);
  const auto ready =
      std::ranges::count_if(listPods(pod.job), [&](const Pod* it) { return charged.contains(it->info.uid); });
  require(ready >= std::stoi(podClass.keys.gangSize), pod.info.uid, " passes when only ", ready,
          " of its gang are assigned a node");
}

void InvariantChecker::checkStart(const Pod& pod, const NodeInfo& node, const BindingSpec& binding) {
  const ReferenceModel model(*this);
  // Pods that Allot only observes are not charged until the watch reports their node.
  if (hasUndeliveredObjectEvents() || isUnchecked(model, pod)) {
    unchargedPods_.insert(pod.info.uid);
    disruptedGangs.insert(pod.job);
  }
  // A window that has opened does not close again for a clock that is set back.
  if (!isEngineSynced() || (now < latestTime && !pod.info.podClass.keys.reservation.empty())) return;
  const std::string violation = model.findViolation(pod, node);
  require(violation.empty(), pod.info.uid, " starts on ", node.name, " although ", violation);
  require(binding.queue == model.getQueue(pod.info.podClass), pod.info.uid, " is charged to ", binding.queue);
}

void InvariantChecker::checkHeadroom(const std::string& namespaceName, const std::string& expression,
                                     const std::string& request) {
  deliverAllEvents();
  Pod probe{makePodInfo({.namespaceName = namespaceName, .request = request, .keys = {.labels = expression}})};
  probe.info.podClass.constraints.tolerations = {Toleration()};
  const ReferenceModel model(*this);
  if (!isEngineSynced() || model.isPassThrough(probe.info.podClass) ||
      !model.findQueueViolation(probe.info.podClass).empty())
    return;
  const HeadroomQuery query{model.getQueue(probe.info.podClass), expression, namespaceName,
                            formatResources(parseAmounts(request))};
  const auto headroom = engine->getHeadroom(query);
  if (!headroom) return;

  int64_t expectedFits = 0;
  for (const auto& [partition, amountsByResource] : headroom->partitions)
    expectedFits += model.countFittingPods(probe, partition);
  const int64_t fits = headroom->fits.value();
  // A pod whose node was deleted stays charged until it is deleted too, but the ReferenceModel has no partition for it.
  const bool exact = !hasReservedCapacity(*engine) && std::ranges::none_of(pods, [&](const auto& it) {
    return it.second.occupiesNode() && !nodes.contains(it.second.info.nodeName);
  });
  // Partitions that share a max have less capacity together than separately.
  const int64_t minFits = !exact                             ? 0
                          : headroom->partitions.size() == 1 ? expectedFits
                                                             : std::min<int64_t>(expectedFits, 1);
  require(minFits <= fits && fits <= expectedFits, "headroom says ", fits, " x ", request, " fit in ", expression,
          " for ", namespaceName, ", not ", expectedFits);
  if (fits == 0) return;
  const std::optional<Reason> gate = engine->admit(probe.info, true).gate;
  // A backfill reservation for a large pod is created only when a smaller pod is about to take its capacity.
  require(!gate || engine->getHeadroom(query)->fits < fits, "headroom says ", fits, " x ", request, " fit in ",
          expression, " for ", namespaceName, ", but admission says ", gate.value_or(Reason()).format());
}

std::map<std::string, ReservationReport> InvariantChecker::listAcceptedReservations() const {
  std::map<std::string, ReservationReport> reports;
  for (const auto& [key, info] : reservations) {
    const std::optional<ReservationReport> report = engine->getReservationReport(key);
    require(report && report->admission.generation == info.generation, key, " has no admission result");
    if (report->admission.accepted) reports[key] = *report;
  }
  return reports;
}

void InvariantChecker::checkNotOvercommitted() {
  std::vector<ReservationReport> plannedReports;
  for (const auto& [key, report] : listAcceptedReservations()) {
    const bool planned = !report.risk || report.risk->reason == "Blocked" || report.risk->reason == "Late";
    if (planned) plannedReports.push_back(report);
  }
  const std::string message = ReferenceModel(*this).findOvercommit(plannedReports, ceilToSecond(now));
  require(message.empty(), message);
}

void InvariantChecker::checkPlan(const std::function<void()>& addReservation) {
  runUntilIdle();
  // Pods without a queue change capacity whenever they are assumed or end, and replanning follows after a delay.
  const ReferenceModel model(*this);
  const bool capacityUnstable = std::ranges::any_of(pods, [&](const auto& entry) {
    const Pod& pod = entry.second;
    const bool changes = pod.isPending() || pod.endsAt <= std::max(now, latestTime) + kReplanningDelay;
    return changes && pod.info.chargedQueue.empty() &&
           (pod.occupiesNode() || model.getQueue(pod.info.podClass).empty());
  });
  runFor(std::max(Duration(), latestTime - now) + kReplanningDelay);
  if (capacityUnstable || !isEngineSynced()) return addReservation();
  checkNotOvercommitted();
  const auto before = listAcceptedReservations();
  addReservation();
  deliverAllEvents();
  while (engine->getNextTimer() <= now) engine->runTimers();
  checkNotOvercommitted();
  for (const auto& [key, report] : listAcceptedReservations()) {
    const auto old = before.find(key);
    if (old == before.end() || old->second.risk || old->second.admission.generation != report.admission.generation)
      continue;
    for (const Allocation& it : old->second.admission.accepted->allocations) {
      require(absl::FromUnixSeconds(it.span.end) <= now ||
                  std::ranges::contains(report.admission.accepted->allocations, it),
              key, " was moved by a later reservation");
    }
  }
}

// A node on which the pod, or the last of its gang, could start without using capacity reserved for others.
std::optional<std::string> InvariantChecker::findFeasibleNode(const ReferenceModel& model, const Pod& pod) {
  const PodKeys& keys = pod.info.podClass.keys;
  int64_t needed = 1;
  if (!keys.gang.empty()) {
    int64_t waiting = 0;
    needed = std::stoi(keys.gangSize);
    for (const Pod* member : listPods(pod.job)) {
      if (member->isPending() && member->info.podClass != pod.info.podClass) return std::nullopt;
      waiting += member->isPending() && !member->info.hasOtherGates ? 1 : 0;
      // A terminating member does not count towards gang-size.
      needed -= hasStarted(member) && !(member->occupiesNode() && member->info.deletionDeadline) ? 1 : 0;
    }
    needed = std::max<int64_t>(needed, 1);
    if (waiting < needed || !keys.gangWithin.empty() || pod.info.podClass.onePerNode) return std::nullopt;
  }
  std::map<std::string, int64_t> fit;
  for (const auto& [name, node] : nodes) {
    if (isReservedForOthers(*engine, pod.info.uid, name)) continue;
    const int64_t maxPods = pod.info.podClass.onePerNode ? 1 : needed;
    int64_t& total = fit[model.getPartition(name)];
    for (int64_t count = 1; count <= maxPods && model.findViolation(pod, node, count).empty(); ++count) ++total;
    if (total >= needed && model.findExceededLimit(pod, model.getPartition(name), needed).empty()) return name;
  }
  return std::nullopt;
}

void InvariantChecker::checkPendingPods() {
  std::map<std::string, std::string> bound;
  std::set<Job> checkedJobs;
  const ReferenceModel model(*this);
  for (const auto& [uid, pod] : pods) {
    if (pod.occupiesNode()) {
      bound[uid] = pod.info.nodeName;
      const std::string queue = engine->getPodReport(uid).value().queue;
      require(queue == model.getChargedQueue(pod), uid, " is charged to ", queue, ", not ", model.getChargedQueue(pod));
      require(pod.info.chargedQueue.empty() || pod.info.chargedQueue == queue, uid, " names another queue than ",
              queue);
    }
    if (!pod.isPending() || pod.info.hasOtherGates) continue;
    const PodSchedulingStatus& signals = pod.info.schedulingStatus;
    require(!isReleased(*engine, uid) || model.getQueue(pod.info.podClass).empty(), uid,
            " is released, but has a queue");
    if (isUnchecked(model, pod)) {
      require(!signals.gated && signals.nominatedNode.empty(), uid, " is only observed, but gated or nominated");
      continue;
    }
    require(!signals.waitingReason.empty() && signals.nominatedNode.empty(), uid, " shows no reason, or a nomination");
    // Other pods may have used up its reservation.
    if (!checkedJobs.insert(pod.job).second || signals.waitingReason.starts_with("ReservationFull")) continue;
    const std::optional<std::string> feasibleNode = findFeasibleNode(model, pod);
    require(!feasibleNode, uid, " could start on ", feasibleNode.value_or(""), ", but waits with ",
            signals.waitingReason);
  }
  std::map<std::string, std::string> mismatches;
  std::ranges::set_symmetric_difference(getAssignedNodes(*engine), bound, std::inserter(mismatches, mismatches.end()));
  require(mismatches.empty(), "the charges differ from the bound pods in ",
          absl::StrJoin(mismatches, " ", absl::PairFormatter("@")));
}

void InvariantChecker::checkGangs() {
  for (const Job job : filteredGangs_) {
    const std::vector<Pod*> members = listPods(job);
    if (disruptedGangs.contains(job) || budgets.contains(job) || members.empty()) continue;
    const auto started = std::ranges::count_if(members, hasStarted);
    require(std::ranges::none_of(members, &Pod::occupiesNode) ||
                started >= std::stoi(members[0]->info.podClass.keys.gangSize),
            "only ", started, " of the gang of ", members[0]->info.uid, " have started");
  }
}

void InvariantChecker::checkSteadyState() {
  retryUnschedulable();
  runFor(Minutes(120));  // Budgets and grace periods can delay several preemptions in a row.
  // A backlog of pods with deadlines can take longer to run, one after another.
  const auto hasEnd = [](const auto& it) { return it.second.occupiesNode() && it.second.endsAt != kInfiniteFuture; };
  for (int round = 0; round < 10 && std::ranges::any_of(pods, hasEnd); ++round) runFor(Minutes(120));
  const std::tuple before{writes, evictions, filterCalls};
  const int timersBefore = timerRuns;
  runFor(Minutes(45));
  const auto reports = listAcceptedReservations();
  const bool anyOpen =
      std::ranges::any_of(reports, [](const auto& it) { return it.second.phase != ReservationPhase::Completed; });
  require(before == std::tuple{writes, evictions, filterCalls} && (anyOpen || timerRuns == timersBefore),
          "in steady state there were ", writes - std::get<0>(before), " writes, ", evictions - std::get<1>(before),
          " evictions and ", timerRuns - timersBefore, " timers");
  checkPendingPods();
  checkGangs();
  checkNotOvercommitted();
  for (const ActiveReservationReport& open : engine->summarizeReservations().active) {
    for (const auto& [resource, amount] : open.reserved) {
      require(resource == "pods" || open.used[resource] <= amount, open.name, " uses more ", resource, " than it has");
    }
  }

  restartWithReservations();
  for (const auto& [key, report] : listAcceptedReservations()) {
    const auto old = reports.find(key);
    require(old == reports.end() || old->second.admission.accepted == report.admission.accepted, "a restart changed ",
            key);
  }
}

void InvariantChecker::checkNoStateRetained() {
  for (int minutes = 0; minutes < 4; ++minutes) runFor(Minutes(1));
  require(describeRetainedState(*engine).empty(), "state is retained: ", describeRetainedState(*engine));
}

}  // namespace allot
