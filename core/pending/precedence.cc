#include "core/pending/precedence.h"

namespace allot {

bool outranks(const TentativeState& state, const SchedulingUnit& unit, const PodClass& podClass,
              const SchedulingUnit& owner, PartitionId partition) {
  const Pod* head = owner.getHead();
  if (head == nullptr) return true;
  const PodClass& ownerClass = *head->podClass;
  if (podClass.resolved.queue == ownerClass.resolved.queue) {
    return std::pair{podClass.spec->priority, unit.needsReplacement()} >
           std::pair{ownerClass.spec->priority, owner.needsReplacement()};
  }

  const Guarantees& guarantees = state.getGuarantees();
  const Queue& queue = state.getCluster().queues[podClass.resolved.queue];
  const Queue& ownerQueue = state.getCluster().queues[ownerClass.resolved.queue];
  if (!podClass.resolved.partitions.contains(partition) ||
      guarantees.checkNewPodOnPath(queue.id, partition, podClass.request).depth < queue.getBranchDepth(ownerQueue)) {
    return false;
  }
  const QueueId ownerBranch = ownerQueue.path[ownerQueue.getBranchDepth(queue)];
  return !ownerClass.resolved.partitions.contains(partition) ||
         guarantees.checkNewPod(ownerBranch, partition, ownerClass.request) != Guarantees::Fit::Inside;
}

bool UnitRequester::canUse(const TentativeState& state, const CapacityReservation& reservation, const Node& node,
                           const PodClass& podClass) const {
  if (Requester::canUse(state, reservation, node, podClass)) return true;
  return reservation.kind == CapacityReservation::Kind::Backfill &&
         (reservation.isOwnedBy(&unit_) ||
          outranks(state, unit_, podClass, reservation.getOwner<SchedulingUnit>(), node.partition));
}

std::optional<Limit> UnitRequester::findReservedLimit(const TentativeState& state, const PodClass& podClass,
                                                      PartitionId partition, const LimitList& limits) const {
  if (auto limit = Requester::findReservedLimit(state, podClass, partition, limits)) return limit;
  if (podClass.resolved.inReservation || unschedulable_ == nullptr) return std::nullopt;
  return unschedulable_->findReservedLimit(state, key_, partition, podClass.request, [&](const SchedulingUnit& owner) {
    return outranks(state, unit_, podClass, owner, partition);
  });
}

NodeSearch UnitRequester::makeSearch(const Pod& pod, const NodeSet* domain, Time now) {
  const PendingPod& pending = *pod.pending;
  if (pending.feasibleNodes) {
    narrowedDomain_ = domain != nullptr ? *pending.feasibleNodes & *domain : *pending.feasibleNodes;
    domain = &narrowedDomain_;
  }
  return {*this, unit_.getLocalityWait(pod, now), domain, &pending.rejectedNodes};
}

}  // namespace allot
