#include "accounting_audit.h"

#include <absl/strings/str_cat.h>

#include "core/engine/engine_state.h"
#include "core/placement/strategy.h"

namespace allot {
namespace {

std::string auditPod(const Pod& pod) {
  const std::string_view uid = pod.getUid();
  const bool assigned = !pod.is<Unmanaged, Queued, Succeeded>() || uid.starts_with("resize/");
  if (pod.isAssigned() != assigned) return absl::StrCat("the assignment of ", uid);
  if (pod.is<Bound, Succeeded>()) return pod.pending ? absl::StrCat("the pending data of ", uid) : "";
  if (pod.is<Assumed>() && pod.timer == kInfiniteFuture)
    return absl::StrCat("the assumption of ", uid, " never expires");

  const ClassPlacement* placement = pod.pending->placement;
  const bool queued = placement != nullptr && std::ranges::contains(placement->queuedPods, &pod);
  if (queued != pod.is<Queued>()) return absl::StrCat("the queue entry of ", uid);
  const CapacityReservation* held = pod.pending->reservation;
  const bool matches = held != nullptr && assigned && held->node == pod.assignment.node->id &&
                       held->partition == pod.getPartition() && held->queue == pod.queue &&
                       held->amount == pod.podClass->request &&
                       (held->kind == CapacityReservation::Kind::Preemption) == pod.is<Preempting>();
  return matches == assigned && (held != nullptr) == assigned ? "" : absl::StrCat("the capacity reservation of ", uid);
}

std::string auditPods(const EngineState& state) {
  if (state.stateMachine.getInvalidEventCount() > 0) return "an invalid state transition";
  size_t preemptorCount = 0;
  for (const Pod* pod : state.cluster.pods.list()) {
    if (std::string difference = auditPod(*pod); !difference.empty()) return difference;
    preemptorCount += pod->is<Preempting>() ? 1 : 0;
  }
  size_t deferredCount = 0;
  for (const Preemption& preemption : state.preemptions.list()) {
    preemptorCount -= preemption.preemptors.size();
    deferredCount += state.preemptions.listDeferredVictims(preemption).size();
  }
  for (const Pod* pod : state.cluster.pods.listDisrupted()) {
    deferredCount -= pod->is<Bound>() && pod->disruption->victim && !pod->disruption->evicted ? 1 : 0;
  }
  if (deferredCount != 0) return "the deferred victims";
  return preemptorCount == 0 ? "" : "the preemptors";
}

std::string auditNodes(const EngineState& state) {
  struct Totals {
    Resources used, unmanaged, preempting, releasing;
    size_t pods = 0;
  };
  absl::flat_hash_map<const Node*, Totals> totals;
  for (const Pod* pod : state.cluster.pods.list()) {
    if (!pod->isAssigned()) continue;
    Totals& total = totals[pod->assignment.node];
    const Resources& request = pod->podClass->request;
    ++total.pods;
    total.used.add(request);
    if (pod->queue == kNoQueue) total.unmanaged.add(request);
    if (pod->is<Preempting>()) total.preempting.add(request);
    if (pod->releasing) total.releasing.add(request);
  }
  for (const Node& node : state.cluster.nodes) {
    const Totals& total = totals[&node];
    if (node.pods.size() != total.pods) return absl::StrCat("the pods of ", node.name);
    if (node.exists && node.available != node.allocatable - total.used)
      return absl::StrCat("the available resources of ", node.name);
    if (node.unmanaged != total.unmanaged || node.preempting != total.preempting || node.releasing != total.releasing) {
      return absl::StrCat("the unmanaged, preempting or releasing resources of ", node.name);
    }
    for (const NodePod& nodePod : node.pods) {
      const Pod& pod = *nodePod.pod;
      if (pod.assignment.node != &node || nodePod.podClass != pod.podClass || nodePod.queue != pod.queue ||
          nodePod.borrowed != pod.isBorrowing() || nodePod.evictable != pod.isEvictable() ||
          nodePod.releasing != pod.releasing || nodePod.inReservation != pod.inReservation ||
          nodePod.bound != pod.is<Bound>()) {
        return absl::StrCat("the copy of ", pod.getUid(), " on ", node.name);
      }
    }
    for (const CapacityReservation* reservation : node.reservations) {
      const bool owned =
          reservation->isAdvance() || state.units.hasNodeReservations(reservation->getOwner<SchedulingUnit>());
      if (!owned || reservation->node != node.id) return absl::StrCat("a reservation on ", node.name);
    }
  }

  return "";
}

std::string auditPool(const EngineState& state, PartitionId partition) {
  const Nodes& nodes = state.cluster.nodes;
  NodePool expected;
  const std::vector<NodeRanking> rankings = Strategy::listRankings();
  expected.ranked.resize(rankings.size());
  Resources usable;
  Resources withCordoned;
  for (const Node& node : nodes) {
    if (!node.exists || node.partition != partition || !node.info.ready) continue;
    withCordoned.add(node.getQueueCapacity());
    if (node.info.cordoned) continue;
    usable.add(node.getQueueCapacity());
    expected.nodes.insert(node.id);
    expected.reserved.set(node.id, !node.reservations.empty());
    expected.available.add(node.available.getPositivePart());
    expected.byFreedAt[node.freedAt] = node.id;
    if (node.hasAdvanceReservation()) continue;
    for (size_t i = 0; i < rankings.size(); ++i) expected.ranked[i].emplace(rankings[i].getRank(node), node.id);
  }

  const NodePool& pool = nodes.getPool(partition);
  const std::string& name = state.cluster.partitions[partition].name;
  if (pool.nodes != expected.nodes || pool.reserved != expected.reserved) return absl::StrCat("the nodes of ", name);
  if (pool.available != expected.available) return absl::StrCat("the available resources of ", name);
  if (pool.ranked != expected.ranked || pool.byFreedAt != expected.byFreedAt) return absl::StrCat("an order of ", name);
  if (nodes.getCapacities().getUsable(partition) != usable ||
      nodes.getCapacities().getWithCordoned(partition) != withCordoned) {
    return absl::StrCat("the capacity of ", name);
  }
  return "";
}

void addToUsage(Usage& usage, const Pod& pod) {
  const Resources& request = pod.podClass->request;
  usage.charged.add(request);
  if (pod.is<Preempting>()) usage.preempting.add(request);
  if (pod.releasing) usage.releasing.add(request);
  if (!pod.releasing && pod.isBorrowing()) usage.borrowed.add(request);
  if (!pod.releasing && !pod.isBorrowing() && pod.assignment.node->isUsable())
    (pod.inReservation ? usage.reserved : usage.share).add(request);
}

std::string auditQueue(const EngineState& state, const Queue& queue) {
  const Cluster& cluster = state.cluster;
  std::map<std::string, Ledger::ByPartition> usage{{"", {}}};
  int64_t charged = 0;
  int64_t queuedCount = 0;
  Resources pending;
  for (const Pod* pod : state.cluster.pods.list()) {
    const ResolvedRequest& resolved = pod->podClass->resolved;
    const bool observed =
        pod->is<Unmanaged>() && resolved.passThrough && !pod->terminating && !pod->pending->hasOtherGates;
    if ((pod->is<Queued>() || observed) && resolved.queue != kNoQueue &&
        cluster.queues[resolved.queue].isUnder(queue.id)) {
      ++queuedCount;
      if (!resolved.partitions.empty()) pending.add(pod->podClass->request);
    }
    if (!pod->isAssigned() || pod->abandoned || pod->queue == kNoQueue || !cluster.queues[pod->queue].isUnder(queue.id))
      continue;
    charged += pod->getUid().starts_with("resize/") ? 0 : 1;
    addToUsage(usage[""][pod->assignment.node->partition], *pod);
    addToUsage(usage[pod->podClass->spec->namespaceName][pod->assignment.node->partition], *pod);
  }
  for (const auto& [namespaceName, expected] : usage) {
    if (cluster.ledger.getUsageByPartition(queue.id, namespaceName) != expected)
      return absl::StrCat("the usage of ", queue.name);
  }
  for (const PartitionId partition : cluster.partitions.getExistingPartitions() | queue.access) {
    pending.add(cluster.podClasses.getPendingRequests(queue.id, partition), -1);
  }
  if (cluster.ledger.countPods(queue.id) != charged) return absl::StrCat("the pods of ", queue.name);
  if (cluster.podClasses.getPendingPodCount(queue.id) != queuedCount || !pending.empty()) {
    return absl::StrCat("the demand of ", queue.name);
  }
  return "";
}

std::string auditReservations(const EngineState& state) {
  using ByPartition = std::map<PartitionId, Resources>;
  const auto differ = [](ByPartition expected, const auto& totals) {
    for (const auto& [partition, amounts] : totals) expected[partition].add(amounts, -1);
    return std::ranges::any_of(expected, [](const auto& entry) { return !entry.second.empty(); });
  };
  std::map<const ActiveReservation*, ByPartition> used;
  for (const Pod* pod : state.cluster.pods.list()) {
    if (pod->podClass->reservation == nullptr) continue;
    ByPartition& own = used[pod->podClass->reservation];
    if (pod->isAssigned() && pod->inReservation) own[pod->assignment.node->partition].add(pod->podClass->request);
  }
  for (const auto& [reservation, expected] : used) {
    if (differ(expected, reservation->usage)) return absl::StrCat("the use of ", reservation->key);
  }
  for (const Queue& queue : state.cluster.queues) {
    ByPartition upperBound;
    for (const CapacityReservation* reservation :
         state.cluster.capacityReservations.listByKind(CapacityReservation::Kind::Advance)) {
      if (std::ranges::contains(reservation->queuePath, queue.id))
        upperBound[reservation->partition].add(reservation->amount);
    }
    const auto* index = state.cluster.capacityReservations.findByQueue(queue.id);
    if (index == nullptr ? !upperBound.empty() : differ(upperBound, index->upperBound))
      return absl::StrCat("the reserved quota of ", queue.name);
  }

  return "";
}

}  // namespace

std::string auditAccounting(const Engine& engine) {
  const EngineState& state = engine.getState();
  std::string difference = auditPods(state) + auditNodes(state) + auditReservations(state);
  for (const PartitionId partition : state.cluster.partitions.getExistingPartitions())
    difference += auditPool(state, partition);
  for (const Queue& queue : state.cluster.queues) difference += auditQueue(state, queue);
  return difference;
}

std::map<std::string, std::string> getAssignedNodes(const Engine& engine) {
  std::map<std::string, std::string> nodes;
  for (const Pod* pod : engine.getState().cluster.pods.list()) {
    if (pod->isAssigned())
      nodes[std::string(pod->getUid())] = pod->assignment.node->name + (pod->is<Bound>() ? "" : "?");
  }
  return nodes;
}

bool isReservedForOthers(const Engine& engine, std::string_view uid, std::string_view nodeName) {
  const Cluster& cluster = engine.getState().cluster;
  const Pod* pod = cluster.pods.find(uid);
  if (pod == nullptr || !pod->is<Queued>()) return false;
  const Node& node = *cluster.nodes.find(nodeName);
  if (std::ranges::any_of(node.reservations, [&](const CapacityReservation* it) { return !it->isOwnedBy(pod->unit); }))
    return true;

  // A gang's first members use up what is left over, and can cost the others their position in the queue.
  const UnitRequester requester(*pod->unit, engine.getState().unschedulable);
  TentativeState state(cluster);
  for (Pod* member : getNextGroup(*pod->unit).value_or(PodGroup())) {
    const PodClass& podClass = *member->podClass;
    const LimitList limits = cluster.limits.list(podClass.getTenant(), node.partition, podClass.request);
    if (requester.findReservedLimit(state, podClass, node.partition, limits)) return true;
    state.addPod(*member, {&node});
  }
  return false;
}

bool isReleased(const Engine& engine, std::string_view uid) {
  const Pod* pod = engine.getState().cluster.pods.find(uid);
  return pod != nullptr && pod->pending != nullptr && pod->podClass->resolved.queueless && pod->isPassThrough();
}

bool hasReservedCapacity(const Engine& engine) {
  const EngineState& state = engine.getState();
  return !state.cluster.capacityReservations.isEmpty() ||
         std::ranges::any_of(state.units.list(), &SchedulingUnit::sawRelease);
}

std::string describeRetainedState(const Engine& engine) {
  const EngineState& state = engine.getState();
  const Cluster& cluster = state.cluster;
  std::string retained = describeState(engine);
  const auto expectEmpty = [&](bool empty, std::string_view name) { absl::StrAppend(&retained, empty ? "" : name); };
  for (const Node& node : cluster.nodes) retained += node.name;
  for (const Queue& queue : cluster.queues) {
    expectEmpty(state.stateMachine.listExposed(queue.id).empty(), " exposed pods");
    expectEmpty(!cluster.ledger.isInUse(queue.id), " usage");
    expectEmpty(cluster.guarantees.getRemaining(queue.id, kDefaultPartition, kCpu) ==
                    cluster.guarantees.getTotal(queue.id, kDefaultPartition, kCpu),
                " deductions from a guarantee");
  }
  expectEmpty(cluster.capacityReservations.isEmpty(), " capacity reservations");
  expectEmpty(state.preemptions.list().empty(), " preemptions");
  expectEmpty(cluster.pods.listDisrupted().empty() && state.evictions.isIdle(), " disruptions");
  expectEmpty(!state.tracker.hasAdmittedPods(), " admissions");
  expectEmpty(state.unschedulable.isEmpty(), " unschedulable units");
  expectEmpty(!engine.hasUrgentWork() && !engine.hasLazyWork(), " writes");
  expectEmpty(cluster.pods.getNextTimer() == kInfiniteFuture && state.units.getNextTimer() == kInfiniteFuture,
              " timers");
  return retained;
}

std::string describeState(const Engine& engine) {
  constexpr std::array kStateNames{"Unmanaged", "Queued", "Preempting", "Assumed", "Binding", "Bound", "Succeeded"};

  const EngineState& state = engine.getState();
  std::map<std::string, std::string> lines;
  for (const Pod* pod : state.cluster.pods.list()) {
    const PodClassSpec& spec = *pod->podClass->spec;
    lines[std::string(pod->getUid())] = absl::StrCat(
        kStateNames.at(pod->getState().index()), pod->releasing ? " releasing" : "", " ",
        state.cluster.queues[pod->queue].name, " ", formatResources(spec.request), " priority=", spec.priority,
        " labels=", spec.keys.labels, " ", spec.keys.locality, " ", pod->unit != nullptr ? pod->unit->key : "", " ",
        spec.namespaceName, "/", spec.keys.reservation, pod->inReservation ? " reserved" : "",
        pod->isAssigned() ? " on " + pod->assignment.node->name : "");
  }
  for (const SchedulingUnit& unit : state.units.list()) lines[unit.key] = unit.reason ? unit.reason->format() : "";

  for (const Node& node : state.cluster.nodes) {
    if (!node.exists) continue;
    lines[node.name] =
        absl::StrCat(state.cluster.partitions[node.partition].name, node.isUsable() ? "" : " unusable", " has ",
                     formatResources(state.cluster.resources.toNamedResources(node.available)), " of ",
                     formatResources(node.info.allocatable), ", reservations: ", node.reservations.size());
  }
  for (const std::string& key : engine.listReservationKeys()) {
    const std::optional<ReservationReport> report = engine.getReservationReport(key);
    if (!report || !report->admission.accepted) continue;
    lines[key] =
        absl::StrCat(report->admission.accepted->spec.queue, " ", report->risk.value_or(PlanningFailure()).message);
    for (const Allocation& it : report->admission.accepted->allocations) {
      const WholeSeconds now = absl::ToUnixSeconds(state.cluster.getTime());
      absl::StrAppend(&lines[key], "; ", it.count, " x ", formatResources(it.pod), " in ", it.partition, " from ",
                      it.span.start - now, " to ", it.span.end - now);
    }
  }
  std::string text;
  for (const auto& [name, line] : lines) absl::StrAppend(&text, name, ": ", line, "\n");
  return text;
}

}  // namespace allot
