#include "core/queues/ledger.h"

namespace allot {
namespace {

void addToUsage(Usage& usage, const LedgerEntry& entry, int sign) {
  usage.charged.add(entry.request, sign);
  if (entry.preempting) usage.preempting.add(entry.request, sign);
  if (entry.releasing) {
    usage.releasing.add(entry.request, sign);
  } else if (entry.borrowed) {
    usage.borrowed.add(entry.request, sign);
  } else if (entry.usableNode) {
    (entry.inReservation ? usage.reserved : usage.share).add(entry.request, sign);
  }
}

void addToPartition(Ledger::ByPartition& partitions, const LedgerEntry& entry, int sign) {
  const auto usage = partitions.try_emplace(entry.partition).first;
  addToUsage(usage->second, entry, sign);
  if (usage->second.charged.empty()) partitions.erase(usage);
}

}  // namespace

Amount Usage::getAmount(UsageView view, ResourceId resource) const {
  switch (view) {
    case UsageView::WithoutPreemptors:
      return charged[resource] - preempting[resource];
    case UsageView::WithoutReleasing:
      return charged[resource] - releasing[resource];
    case UsageView::Empty:
      return {};
    case UsageView::All:
      break;
  }
  return charged[resource];
}

void Ledger::post(const LedgerEntry& entry, int sign) {
  for (const QueueId queue : entry.queue.path) {
    if (std::to_underlying(queue) >= accounts_.size()) accounts_.resize(std::to_underlying(queue) + size_t{1});
    Account& account = accounts_[std::to_underlying(queue)];
    addToPartition(account.total, entry, sign);
    if (entry.bypassed) account.bypassedPodCount += sign;

    const auto inNamespace = account.namespaces.try_emplace(entry.namespaceName).first;
    addToPartition(inNamespace->second, entry, sign);
    if (inNamespace->second.empty()) account.namespaces.erase(inNamespace);

    if (!entry.request[kPodSlots].isPositive()) continue;  // a resize of a pod that is counted already
    int64_t& podCount = account.podsByPriority[entry.priority];
    podCount += sign;
    if (podCount == 0) account.podsByPriority.erase(entry.priority);
  }
}

const Ledger::Account& Ledger::getAccount(QueueId queue) const {
  static const Account kEmpty;
  return std::to_underlying(queue) < accounts_.size() ? accounts_[std::to_underlying(queue)] : kEmpty;
}

const Ledger::ByPartition& Ledger::getUsageByPartition(QueueId queue, std::string_view namespaceName) const {
  static const ByPartition kEmpty;
  const Account& account = getAccount(queue);
  if (namespaceName.empty()) return account.total;
  const auto found = account.namespaces.find(namespaceName);
  return found == account.namespaces.end() ? kEmpty : found->second;
}

const Usage& Ledger::getUsage(QueueId queue, PartitionId partition, std::string_view namespaceName) const {
  static const Usage kEmpty;
  const ByPartition& partitions = getUsageByPartition(queue, namespaceName);
  const auto found = partitions.find(partition);
  return found == partitions.end() ? kEmpty : found->second;
}

bool Ledger::hasPriorityBelow(QueueId queue, int32_t priority) const {
  const auto& podCounts = getAccount(queue).podsByPriority;
  return !podCounts.empty() && podCounts.begin()->first < priority;
}

int64_t Ledger::countPods(QueueId queue) const {
  int64_t total = 0;
  for (const auto& [priority, podCount] : getAccount(queue).podsByPriority) total += podCount;
  return total;
}

void LedgerDelta::post(const LedgerEntry& entry, int sign) {
  for (const QueueId queue : entry.queue.path) {
    changedQueues_.insert(queue);
    addToUsage(changes_[{queue, entry.partition, {}}], entry, sign);
    if (!entry.namespaceName.empty()) addToUsage(changes_[{queue, entry.partition, entry.namespaceName}], entry, sign);
  }
}

}  // namespace allot
