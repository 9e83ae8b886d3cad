#include "core/reservations/calendar.h"

#include <array>

namespace allot {

void Calendar::update(const ReservationOwner& owner, const Entry& entry, int64_t pods) {
  const Resources& size = (*this)[entry.pod];
  sizes_[std::to_underlying(entry.pod)].reservedCount += pods;
  const auto updateAccount = [&](QueueId queue, const std::string& namespaceName) {
    Account& account = accounts_[{queue, namespaceName}];
    account.partitions[entry.partition].add(entry.span, size, pods);
    for (auto& [over, total] : account.totals) {
      if (over.contains(entry.partition)) total.add(entry.span, size, pods);
    }
  };
  updateAccount(kRootQueue, {});
  for (const QueueId queue : owner.path) {
    updateAccount(queue, {});
    updateAccount(queue, owner.namespaceName);
  }
  pods_[entry.partition].add(entry.span, std::array{std::pair{entry.pod, Amount::fromThousandths(1)}}, pods);
}

const Timeline<ResourceId>& Calendar::getReservedResources(QueueId queue, const std::string& namespaceName,
                                                           const PartitionSet& over) {
  Account& account = accounts_[{queue, namespaceName}];
  if (over.size() == 1) return account.partitions[*over.begin()];
  for (const auto& [partitions, total] : account.totals) {
    if (partitions == over) return total;
  }
  Timeline<ResourceId>& total = account.totals.emplace_back(over, Timeline<ResourceId>()).second;
  for (const auto& [partition, timeline] : account.partitions) {
    if (!over.contains(partition)) continue;
    timeline.forEach({-Span::kInfinite, Span::kInfinite},
                     [&](Span step, const Resources& amounts) { total.add(step, amounts, 1); });
  }
  return total;
}

void Calendar::pruneAccounts() {
  for (auto& [owner, account] : accounts_) {
    account.totals.clear();
    absl::erase_if(account.partitions, [](const auto& entry) { return entry.second.empty(); });
  }
  absl::erase_if(accounts_, [](const auto& entry) { return entry.second.partitions.empty(); });
}

PodSizeId Calendar::intern(const Resources& pod) {
  const auto [entry, added] = sizeIds_.try_emplace(pod, static_cast<PodSizeId>(sizes_.size()));
  if (!added) return entry->second;
  unusedIds_.empty() ? void(sizes_.emplace_back()) : unusedIds_.erase(entry->second = *unusedIds_.begin());
  sizes_[std::to_underlying(entry->second)] = {pod};
  return entry->second;
}

void Calendar::releaseUnusedSizes() {
  absl::erase_if(sizeIds_, [&](const auto& entry) {
    unusedIds_.set(entry.second, sizes_[std::to_underlying(entry.second)].reservedCount == 0);
    return unusedIds_.contains(entry.second);
  });
}

ResourceSet Calendar::getResourcesInUse() const {
  ResourceSet used;
  for (const auto& [size, id] : sizeIds_) used.insertKeys(size);
  return used;
}

}  // namespace allot
