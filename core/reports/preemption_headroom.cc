#include "core/reports/preemption_headroom.h"

#include "core/feasibility/quota.h"
#include "core/pending/precedence.h"
#include "core/preemption/victim_search.h"

namespace allot {
namespace {

// The query runs under the lock.
constexpr int64_t kMaxPreemptingPods = 1000;
constexpr size_t kMaxScannedPods = 1'000'000;
constexpr int kMaxConsecutiveFailedNodes = 64;

// Adds hypothetical pods to a tentative state until the guarantees or the victims run out.
class PreemptionCounter {
 public:
  PreemptionCounter(const Cluster& cluster, const PodClass& podClass)
      : cluster_(cluster), podClass_(podClass), placement_(podClass, cluster.nodes), state_(cluster) {}

  void addFittingPods(PartitionId partition, int64_t podCount) {
    FitOptions options = placement_.getFitOptions(0, search_);
    options.countsPods = true;
    for (const NodeId id : cluster_.nodes.getPool(partition).nodes) {
      if (podCount == 0) return;
      const int64_t count = std::min(podCount, checkFit(state_, podClass_, id, options).podCount);
      if (count == 0) continue;
      // One large pod stands for all of a node's.
      PodClass& batch = batches_.emplace_back(podClass_);
      batch.request.add(podClass_.request, count - 1);
      state_.addHypotheticalPod(batch, podClass_.resolved.queue, id, false);
      podCount -= count;
    }
  }

  void addPreemptingPods(PartitionId partition) {
    if (!mayPreemptIn(partition)) return;
    VictimSearch search(cluster_, placement_, nullptr, search_, partition, {.byGuarantee = true});
    int failedNodeCount = 0;
    for (const NodeId id : search.rankNodes(state_)) {
      for (;;) {
        if (!mayPreemptIn(partition) || search.getScannedPodCount() > kMaxScannedPods) return;
        const std::optional<PreemptionCandidate> candidate = search.findOnNode(state_, id);
        if (!candidate) break;
        for (Pod* victim : candidate->victims) state_.evictPod(*victim);
        state_.addHypotheticalPod(podClass_, podClass_.resolved.queue, id, false);
        ++podCount_;
        failedNodeCount = 0;
      }
      if (++failedNodeCount > kMaxConsecutiveFailedNodes) return;
    }
  }

  [[nodiscard]] int64_t getPodCount() const { return podCount_; }

 private:
  [[nodiscard]] bool mayPreemptIn(PartitionId partition) const {
    return podCount_ < kMaxPreemptingPods && isEntitled(state_, podClass_, partition, {.byGuarantee = true});
  }

  const Cluster& cluster_;
  const PodClass& podClass_;
  const ClassPlacement placement_;
  const SchedulingUnit unit_{};
  const UnitRequester requester_{unit_};
  const NodeSearch search_{requester_};
  std::deque<PodClass> batches_;
  TentativeState state_;
  int64_t podCount_ = 0;
};

}  // namespace

int64_t countPodsByPreemption(const Cluster& cluster, const Queue& queue, PodClass podClass,
                              std::span<const std::pair<PartitionId, int64_t>> fittingPodCounts) {
  if (!queue.isOpen() || !VictimPolicy::supportsRequest(podClass.request)) return 0;
  podClass.resolved = {.queue = queue.id};
  for (const auto& [partition, podCount] : fittingPodCounts) {
    Resources demand;
    demand.add(podClass.request, podCount + 1);
    podClass.resolved.partitions.set(
        partition, cluster.guarantees.checkNewPodOnPath(queue.id, partition, demand).depth.has_value());
  }
  if (podClass.resolved.partitions.empty()) return 0;

  PreemptionCounter counter(cluster, podClass);
  for (const auto& [partition, podCount] : fittingPodCounts) counter.addFittingPods(partition, podCount);
  for (const PartitionId partition : podClass.resolved.partitions) counter.addPreemptingPods(partition);
  return counter.getPodCount();
}

}  // namespace allot
