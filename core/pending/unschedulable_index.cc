#include "core/pending/unschedulable_index.h"

namespace allot {

void UnschedulableIndex::copyFrom(const UnschedulableIndex& source, const PointerMap& pointers) {
  for (const auto& [unit, original] : source.entries_) {
    RequeueConditions& conditions = entries_[pointers.get(unit)] = original;
    conditions.key.unit = pointers.get(original.key.unit);
    updateIndexes(conditions, true);
  }
  active_ = pointers.getAll(source.active_);
  sweepRequested_ = source.sweepRequested_;
}

std::vector<const Limit*> UnschedulableIndex::listReservedLimits(const SchedulingUnit& unit) const {
  std::vector<const Limit*> limits;
  for (const CapacityReservation& reservation : cluster_.capacityReservations.listByOwner(&unit)) {
    if (reservation.limit) limits.push_back(&*reservation.limit);
  }
  return limits;
}

void UnschedulableIndex::removeQuotaReservations(const SchedulingUnit& unit) {
  cluster_.capacityReservations.removeIf(&unit, [](const CapacityReservation& it) { return it.limit.has_value(); });
}

void UnschedulableIndex::updateIndexes(const RequeueConditions& conditions, bool present) {
  const QueueSortKey& key = conditions.key;
  const auto updateSet = [&](Units& units) { present ? void(units.insert(key.unit)) : void(units.erase(key.unit)); };
  const auto updateOrder = [&](FairOrder& order) {
    present ? order.insert(key, cluster_.queues) : order.erase(key, cluster_.queues);
  };
  for (const PartitionId partition : conditions.partitions) updateSet(byPartition_[partition]);
  for (const PartitionId partition : conditions.starvedPartitions) updateOrder(starvedOfNodes_[partition]);
  for (const QueueId queue : conditions.queues) updateSet(byQueue_[queue]);

  absl::flat_hash_set<std::pair<QueueId, PartitionId>> scopes;
  for (const Limit* limit : listReservedLimits(*key.unit)) {
    for (const PartitionId partition : limit->partitions) scopes.emplace(limit->queue, partition);
  }
  for (const auto& scope : scopes) updateOrder(starvedOfQuota_[scope]);
}

void UnschedulableIndex::add(RequeueConditions conditions, std::vector<Limit> starvedLimits) {
  SchedulingUnit& unit = *conditions.key.unit;
  if (const auto former = entries_.find(&unit);
      former != entries_.end() && former->second == conditions &&
      std::ranges::equal(listReservedLimits(unit), starvedLimits, &Limit::hasSameScope)) {
    return;
  }
  remove(unit);
  for (Limit& limit : starvedLimits) {
    cluster_.capacityReservations.add({.kind = CapacityReservation::Kind::Backfill,
                                       .owner = &unit,
                                       .queue = conditions.key.queue,
                                       .limit = std::move(limit)});
  }
  updateIndexes(entries_[&unit] = std::move(conditions), true);
}

void UnschedulableIndex::remove(SchedulingUnit& unit) {
  const auto entry = entries_.extract(&unit);
  if (entry.empty()) return;
  updateIndexes(entry.mapped(), false);
  for (const Limit* limit : listReservedLimits(unit)) activate(byQueue_[limit->queue]);
  removeQuotaReservations(unit);
}

void UnschedulableIndex::forget(SchedulingUnit& unit) {
  remove(unit);
  active_.erase(&unit);
}

void UnschedulableIndex::clear() {
  activateAll();
  for (const auto& [unit, conditions] : entries_) removeQuotaReservations(*unit);
  entries_.clear();
  byPartition_.clear();
  byQueue_.clear();
  starvedOfNodes_.clear();
  starvedOfQuota_.clear();
}

void UnschedulableIndex::activateAll() {
  for (const auto& [unit, conditions] : entries_) activate(*conditions.key.unit);
}

void UnschedulableIndex::onResourcesFreed(PartitionId partition) { activate(byPartition_[partition]); }

void UnschedulableIndex::onQuotaFreed(QueueId queue) {
  for (const QueueId id : cluster_.queues[queue].path) activate(byQueue_[id]);
}

void UnschedulableIndex::onCapacityIncreased() { activate(byQueue_[kRootQueue]); }

void UnschedulableIndex::onPodEnded(PartitionId partition, QueueId queue) {
  const auto notify = [](const Units& units) {
    for (SchedulingUnit* unit : units) {
      if (!std::exchange(unit->sawRelease, true)) unit->noBackfillReservationBefore = kInfinitePast;
    }
  };
  notify(byPartition_[partition]);
  for (const QueueId id : cluster_.queues[queue].path) notify(byQueue_[id]);
}

SchedulingUnit* UnschedulableIndex::popActive() {
  return active_.empty() ? nullptr : active_.extract(active_.begin()).value();
}

const QueueSortKey* UnschedulableIndex::findFirstStarved(PartitionId partition) const {
  const auto order = starvedOfNodes_.find(partition);
  if (order == starvedOfNodes_.end() || order->second.empty()) return nullptr;
  return &order->second.getFirst({cluster_.queues, cluster_.guarantees, partition});
}

std::optional<Limit> UnschedulableIndex::findReservedLimit(
    const TentativeState& state, const QueueSortKey& key, PartitionId partition, const Resources& request,
    absl::FunctionRef<bool(const SchedulingUnit&)> isOutranked) const {
  const FairShares shares{cluster_.queues, state.getGuarantees(), partition};
  for (const QueueId queue : cluster_.queues[key.queue].path) {
    const auto order = starvedOfQuota_.find({queue, partition});
    if (order == starvedOfQuota_.end() || order->second.empty()) continue;
    const QueueSortKey& first = order->second.getFirst(shares);
    if (first.unit == key.unit || !FairOrder::precedes(first, key, shares) || isOutranked(*first.unit)) continue;

    for (const Limit* limit : listReservedLimits(*first.unit)) {
      if (limit->queue == queue && limit->partitions.contains(partition) && request[limit->resource].isPositive() &&
          (!limit->perNamespace || first.namespaceName == key.namespaceName)) {
        return *limit;
      }
    }
  }
  return std::nullopt;
}

}  // namespace allot
