#include "core/scheduling/autoscaling.h"

#include "core/cluster/request_resolution.h"
#include "core/feasibility/quota.h"
#include "core/pending/gangs.h"
#include "core/placement/exposure_affinity.h"

namespace allot {
namespace {

// kube-scheduler retries each exposed pod at every change in the cluster, so they must stay few.
constexpr size_t kMaxExposedPerClass = 8;
constexpr size_t kMaxExposedPerQueue = 32;

// Whether the queue's limits allow `total` on every node pool without nodes that the pod might be meant for.
bool isAllowedOnEmptyPools(const TentativeState& state, const PodClass& podClass, const Resources& total) {
  const Cluster& cluster = state.getCluster();
  Result<Expression> expression = getLabelExpression(cluster, podClass, podClass.resolved.queue);
  if (!expression) return false;
  if (podClass.spec->keys.labels.empty() && selectsNodes(podClass)) expression->kind = Expression::Kind::Everything;
  std::vector<LabelSet> pools = cluster.partitions.listMatchingEmptyPools(*expression);
  // New nodes of another size or with other labels may also join a partition that exists.
  if (pools.empty()) {
    for (const PartitionId partition : cluster.partitions.evaluate(*expression))
      pools.push_back(cluster.partitions[partition].labels);
  }

  bool hasAccess = false;
  for (const LabelSet& pool : pools) {
    const std::optional<bool> allowed = checkQuotaOnEmptyPool(state, podClass.resolved.queue, pool, total);
    if (allowed == false) return false;
    hasAccess |= allowed.has_value();
  }
  return hasAccess;
}

PodGroup listFirstPods(const SchedulingUnit& unit, size_t maxPodCount) {
  PodGroup pods;
  for (const ClassPlacement& placement : unit.placements) {
    for (Pod* pod : placement.queuedPods) {
      if (!unit.gang && pods.size() >= maxPodCount) break;
      pods.push_back(pod);
    }
  }
  if (!unit.gang) return pods;
  const GangCounts counts = countMembers(*unit.gang);
  return std::ssize(pods) + counts.started >= counts.size ? pods : PodGroup();
}

}  // namespace

void exposeToAutoscalers(const Cluster& cluster, PodStateMachine& stateMachine, PodPatchQueue& patches,
                         const SchedulingUnit& unit) {
  using enum ReasonCode;
  if (!unit.reason || !std::ranges::contains(std::array{NoRoom, NoNodes, NoNodeFits}, unit.reason->code)) return;

  const PodClass& first = *unit.getHead()->podClass;
  const auto& exposed = stateMachine.listExposed(first.resolved.queue);
  const TentativeState state(cluster);
  QuotaOptions quota;
  Resources onEmptyPools;
  const auto planUsage = [&](const Pod& pod) {
    if (!pod.podClass->resolved.partitions.empty())
      return planQuotaUsage(state, *pod.podClass, first.getTenant(), quota);
    onEmptyPools.add(pod.podClass->request);
    return isAllowedOnEmptyPools(state, *pod.podClass, onEmptyPools);
  };
  for (const Pod* pod : exposed) planUsage(*pod);

  // Those whose affinity was narrowed have left the unit, but still count for its class.
  const auto movedCount = static_cast<size_t>(std::ranges::count_if(exposed, [&](const Pod* pod) {
    return pod->getIf<Queued>()->exposedClassSerial == first.serial && pod->podClass != &first;
  }));
  PodGroup chosen;
  for (Pod* pod : listFirstPods(unit, kMaxExposedPerClass - std::min(movedCount, kMaxExposedPerClass))) {
    if (pod->getIf<Queued>()->exposedClassSerial) continue;
    if (exposed.size() + (unit.gang ? 0 : chosen.size()) >= kMaxExposedPerQueue || !planUsage(*pod)) {
      if (unit.gang) return;
      break;
    }
    chosen.push_back(pod);
  }
  for (Pod* pod : chosen) {
    stateMachine.markExposed(*pod, pod->podClass->serial);
    patches.enqueue(*pod, WritePriority::Urgent);
  }
}

}  // namespace allot
