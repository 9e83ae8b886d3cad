#include "core/pending/fair_order.h"

namespace allot {

void FairOrder::insert(const QueueSortKey& key, const QueueTree& queues) {
  QueueId parent = kRootQueue;
  for (const QueueId queue : queues[key.queue].path) branches_[std::exchange(parent, queue)].children.insert(queue);
  branches_[key.queue].namespaces[key.namespaceName].insert(key);
}

void FairOrder::erase(const QueueSortKey& key, const QueueTree& queues) {
  auto& namespaces = branches_[key.queue].namespaces;
  const auto entry = namespaces.find(key.namespaceName);
  entry->second.erase(key);
  if (entry->second.empty()) namespaces.erase(entry);

  for (QueueId queue = key.queue;; queue = queues[queue].parent) {
    if (const Branch& branch = branches_[queue]; !branch.children.empty() || !branch.namespaces.empty()) return;
    branches_.erase(queue);
    if (queue == kRootQueue) return;
    branches_[queues[queue].parent].children.erase(queue);
  }
}

const QueueSortKey& FairOrder::getFirstUnder(QueueId queue, const FairShares& shares) const {
  const Branch& branch = branches_.at(queue);
  const QueueSortKey* best = nullptr;
  if (!branch.children.empty()) {
    if (branch.children.size() == 1) return getFirstUnder(*branch.children.begin(), shares);
    FairShareRank minimum;
    for (const QueueId child : branch.children) {
      const FairShareRank rank = shares.guarantees.getFairShareRank(child, shares.partition, shares.withBorrowed);
      if (best != nullptr && rank > minimum) continue;
      // Priorities are the tenants' own choice, so between queues only age breaks a tie.
      const QueueSortKey& key = getFirstUnder(child, shares);
      if (best == nullptr || rank < minimum ||
          std::tie(key.created, key.serial) < std::tie(best->created, best->serial)) {
        best = &key;
        minimum = rank;
      }
    }
    return *best;
  }

  const auto getShare = [&](const std::string& name) {
    if (branch.namespaces.size() == 1) return 0.0;
    return shares.guarantees.getNamespaceShare(queue, shares.partition, name);
  };
  auto entry = branch.namespaces.begin();
  best = &*entry->second.begin();
  for (double minimum = getShare(entry->first); ++entry != branch.namespaces.end();) {
    const double share = getShare(entry->first);
    if (share < minimum || (share == minimum && ByPriorityAndAge()(*entry->second.begin(), *best))) {
      best = &*entry->second.begin();
      minimum = share;
    }
  }
  // A running gang's replacement also precedes the other namespaces' pods of its priority.
  for (const auto& [name, keys] : branch.namespaces) {
    const QueueSortKey& first = *keys.begin();
    if (first.replacement && !best->replacement && first.priority >= best->priority) best = &first;
  }
  return *best;
}

bool FairOrder::precedes(const QueueSortKey& a, const QueueSortKey& b, const FairShares& shares) {
  FairOrder both;
  both.insert(a, shares.queues);
  both.insert(b, shares.queues);
  return both.getFirst(shares).unit == a.unit;
}

}  // namespace allot
