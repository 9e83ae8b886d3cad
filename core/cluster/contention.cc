#include "core/cluster/contention.h"

namespace allot {

size_t Contention::Hash::operator()(const PartitionSet& partitions) const {
  size_t hash = 0;
  for (const PartitionId partition : partitions) hash = absl::HashOf(hash, partition);
  return hash;
}

void Contention::copyFrom(const Contention& source) {
  for (const auto& [partitions, demand] : source.demands_) countPods(partitions, demand.amount, 1);
}

void Contention::countPods(const PartitionSet& partitions, const Resources& request, int64_t podCount) {
  auto& entry = *demands_.try_emplace(partitions).first;
  entry.second.amount.add(request, podCount);
  if (!std::exchange(entry.second.stale, true)) stale_.push_back(&entry);
}

void Contention::updateShare(const PartitionSet& partitions, Demand& demand) const {
  Resources capacity;
  for (const PartitionId partition : partitions) capacity.add(capacities_.getUsable(partition));
  double maxRatio = 0;
  for (const auto& [resource, amount] : capacity) {
    maxRatio = std::max(maxRatio, demand.amount[resource].toDouble() / amount.toDouble());
  }
  // Integers, so that sums do not depend on the order of events.
  const auto share = static_cast<int64_t>(std::min(maxRatio, 1e6) * 1e6);
  for (const PartitionId partition : partitions) shares_[partition] += share - demand.share;
  demand.share = share;
  demand.stale = false;
}

int64_t Contention::get(PartitionId partition) const {
  if (std::exchange(capacityVersion_, capacities_.getVersion()) != capacities_.getVersion()) {
    stale_.clear();
    for (auto& entry : demands_) stale_.push_back(&entry);
  }
  for (auto* entry : stale_) {
    updateShare(entry->first, entry->second);
    if (entry->second.amount.empty()) demands_.erase(demands_.find(entry->first));
  }
  stale_.clear();
  return shares_[partition];
}

}  // namespace allot
