// How allocated capacity is accounted: on nodes, under limits, and against guarantees.

#include "core/activation/activations.h"
#include "core/feasibility/reserved_capacity.h"

namespace allot {
namespace {

// What the reservation's pods are charged for, but cannot have until their victims are gone.
Resources getPreemptingUsage(const Cluster& cluster, const ActiveReservation& active, PartitionId partition) {
  Resources usage;
  for (const CapacityReservation* held :
       cluster.capacityReservations.listByKind(CapacityReservation::Kind::Preemption)) {
    const Pod& pod = held->getOwner<Pod>();
    if (pod.inReservation && pod.podClass->reservation == &active && held->partition == partition)
      usage.add(held->amount);
  }
  return usage;
}

CapacityReservation makeAdvanceReservation(const ActiveReservation& active, QueueId queue,
                                           const ActiveAllocation& allocation) {
  return {.kind = CapacityReservation::Kind::Advance,
          .owner = &active,
          .queue = queue,
          .partition = allocation.entry.partition,
          .start = allocation.getStart(),
          .end = allocation.getEnd(),
          .open = allocation.open};
}

}  // namespace

void Activations::reserveNodes(const Activation& activation, const ActiveAllocation& allocation) {
  for (const auto& [id, slotCount] : allocation.podSlots) {
    CapacityReservation reservation =
        makeAdvanceReservation(*activation.active, activation.owner.path.back(), allocation);
    reservation.node = id;
    reservation.amount.add(reservations_.calendar[allocation.entry.pod], slotCount);
    cluster_.capacityReservations.add(std::move(reservation));
    if (allocation.open) activation.active->nodes.insert(id);
  }
}

void Activations::reserveQuota(const Activation& activation) {
  std::vector<CapacityReservation> quotas;
  for (const ActiveAllocation& allocation : activation.allocations) {
    if (allocation.lent) continue;
    // What is open in one partition is one pool for its pods.
    auto quota = std::ranges::find_if(quotas, [&](const CapacityReservation& it) {
      return allocation.open && it.open && it.partition == allocation.entry.partition;
    });
    if (quota == quotas.end())
      quota =
          quotas.insert(quota, makeAdvanceReservation(*activation.active, activation.owner.path.back(), allocation));
    quota->queuePath = activation.owner.path;
    quota->amount.add(reservations_.calendar[allocation.entry.pod], allocation.entry.count);
    quota->end = std::max(quota->end, allocation.getEnd());
  }
  for (CapacityReservation& quota : quotas) cluster_.capacityReservations.add(std::move(quota));
}

void Activations::deductFromGuarantee(Activation& activation) {
  absl::flat_hash_map<PartitionId, Resources> unattributed = activation.active->usage;
  for (ActiveAllocation& allocation : activation.allocations) {
    allocation.deducted = allocation.inUse = {};
    if (!allocation.open) continue;
    Resources& usage = unattributed[allocation.entry.partition];
    for (const auto& [resource, amount] : reservations_.calendar[allocation.entry.pod]) {
      const Amount inUse = std::min(amount * allocation.entry.count, usage[resource]);
      usage.add(resource, Amount() - inUse);
      allocation.inUse.add(resource, inUse);
      allocation.deducted.add(resource, allocation.lent ? inUse : amount * allocation.entry.count);
    }
    cluster_.guarantees.deductReservation(activation.owner.path, allocation.entry.partition, allocation.deducted, 1);
  }
}

// Undoes the three functions above. The allocations remember their pod slots.
void Activations::releaseCapacity(const Activation& activation) {
  for (const ActiveAllocation& allocation : activation.allocations) {
    cluster_.guarantees.deductReservation(activation.owner.path, allocation.entry.partition, allocation.deducted, -1);
  }
  cluster_.capacityReservations.removeAll(activation.active);
  activation.active->nodes = {};
}

// Sets `guarantees` to what they will be at `time`.
void Activations::projectGuarantees(WholeSeconds time, Guarantees& guarantees) const {
  for (const Activation* activation : withAllocations_) {
    for (const ActiveAllocation& allocation : activation->allocations) {
      if (allocation.open == allocation.entry.span.contains(time)) continue;
      Resources change = Resources() - allocation.deducted;
      if (!allocation.open) change.add(reservations_.calendar[allocation.entry.pod], allocation.entry.count);
      // Its pods go on as ordinary ones.
      if (!activation->active->terms->evictsAtEnd) change.add(allocation.inUse);
      guarantees.deductReservation(activation->owner.path, allocation.entry.partition, change, 1);
    }
  }
}

void Activations::activateAffectedUnits(const Activation& activation,
                                        const std::vector<ActiveAllocation>& formerAllocations) {
  const auto reserveTheSame = [](const ActiveAllocation& a, const ActiveAllocation& b) {
    return a.podSlots == b.podSlots && a.deducted == b.deducted && a.entry.span == b.entry.span && a.lent == b.lent;
  };
  if (std::ranges::equal(formerAllocations, activation.allocations, reserveTheSame)) return;

  NodeSet formerNodes;
  for (const ActiveAllocation& allocation : formerAllocations) {
    unschedulable_.onResourcesFreed(allocation.entry.partition);
    formerNodes.insertKeys(allocation.podSlots);
  }
  for (const NodeId id : formerNodes) cluster_.nodes.eraseIfUnused(cluster_.nodes[id]);
  if (!activation.owner.path.empty()) unschedulable_.onQuotaFreed(activation.owner.path.back());
  preemptions_.requestReview();
  unschedulable_.requestSweep();
}

// The pod slots that are available, or hold the reservation's own pods.
int64_t Activations::countDeliveredSlots(const Activation& activation, const ActiveAllocation& allocation) const {
  const ActiveReservation& active = *activation.active;
  const auto hasPrecedence = [&](const CapacityReservation& other) {
    return other.open && !other.isOwnedBy(&active) &&
           (!other.getOwner<ActiveReservation>().overcommitted || active.overcommitted);
  };
  int64_t deliveredCount = 0;
  for (const auto& [id, slotCount] : allocation.podSlots) {
    const Node& node = cluster_.nodes[id];
    if (!node.isUsable()) continue;
    Resources delivered = getUnreservedResources(node, UsageView::All, hasPrecedence);
    for (const NodePod& pod : node.pods) {
      if (pod.inReservation && pod.podClass->reservation == &active) delivered.add(pod.podClass->request);
    }
    deliveredCount += std::min(slotCount, delivered.countFitting(reservations_.calendar[allocation.entry.pod]));
  }
  return deliveredCount;
}

ReservationSummary Activations::summarize() const {
  using enum ReservationPhase;
  ReservationSummary summary{{{Accepted, 0}, {Rejected, 0}, {Active, 0}, {Completed, 0}}};
  for (const auto& [key, activation] : activations_) {
    ++summary.phases[static_cast<size_t>(activation.phase)].second;
    summary.atRisk += activation.risk ? 1 : 0;
  }

  for (const Activation* activation : withAllocations_) {
    const AdvanceReservation* reservation = reservations_.find(activation->key);
    if (reservation == nullptr) continue;
    const ActiveReservation& active = *activation->active;
    for (const auto& [partition, window] : active.terms->openWindows) {
      const Resources used = active.getUsage(partition) - getPreemptingUsage(cluster_, active, partition);
      Resources delivered;
      Duration lateness;
      for (const ActiveAllocation& allocation : activation->allocations) {
        if (!allocation.open || allocation.entry.partition != partition) continue;
        delivered.add(reservations_.calendar[allocation.entry.pod], countDeliveredSlots(*activation, allocation));
        lateness = std::max(lateness, allocation.lateness);
      }
      for (const auto& [resource, reserved] : window.amount)
        delivered.setToMax({{resource, std::min(reserved, used[resource])}});
      summary.active.push_back(
          {reservation->info.namespaceName, reservation->info.name, cluster_.queues[activation->owner.path.back()].name,
           cluster_.partitions[partition].name, cluster_.resources.toNamedResources(window.amount),
           cluster_.resources.toNamedResources(delivered), cluster_.resources.toNamedResources(used), lateness});
    }
  }
  return summary;
}

}  // namespace allot
