#include "core/preemption/victim_order.h"

namespace allot {

OveruseRatios getOveruseRatios(const TentativeState& state, QueueId queue, PartitionId partition,
                               const Resources& preemptorRequest) {
  const Guarantees& guarantees = state.getGuarantees();
  OveruseRatios ratios;
  for (const QueueId id : state.getCluster().queues[queue].path) {
    // Resources without a guarantee would make every queue look infinitely far over.
    Resources guaranteed;
    for (const auto& [resource, amount] : preemptorRequest) {
      if (guarantees.getInPartition(id, partition, resource).isPositive()) guaranteed.add(resource, amount);
    }
    ratios.push_back(-guarantees.getOveruseRatio(id, partition, guaranteed.empty() ? preemptorRequest : guaranteed));
  }
  return ratios;
}

double getContribution(const Pod& victim, const Resources& shortfall) {
  double sum = 0;
  double resourceCount = 0;
  for (const auto& [resource, missing] : shortfall) {
    sum += std::min(victim.podClass->request[resource], missing).toDouble() / missing.toDouble();
    ++resourceCount;
  }
  const Gang* gang = findGang(victim);
  const bool evictedAlone = gang == nullptr || std::ssize(gang->members) > victim.podClass->options->gangSize;
  return sum / resourceCount / (evictedAlone ? 1 : static_cast<double>(gang->members.size()));
}

}  // namespace allot
