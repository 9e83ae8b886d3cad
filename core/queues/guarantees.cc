#include "core/queues/guarantees.h"

#include <array>
#include <limits>
#include <ranges>

namespace allot {

long double Guarantees::Shares::operator[](ResourceId resource) const {
  for (const auto& [id, share] : amounts) {
    if (id == resource) return share;
  }
  return 0;
}

Guarantees::Tables& Guarantees::editTables() {
  if (ownTables_ == nullptr) {
    ownTables_ = std::make_unique<Tables>(tables_->deductions);
    tables_ = ownTables_.get();
  }
  return *tables_;
}

Amount Guarantees::getUsed(QueueId queue, PartitionId partition, Resources Usage::* field, ResourceId resource,
                           std::string_view namespaceName) const {
  const auto getAmount = [&](const Usage& usage) { return (usage.*field)[resource]; };
  const Amount used = getAmount(ledger_.getUsage(queue, partition, namespaceName));
  return delta_ == nullptr ? used : used + delta_->sum(queue, partition, namespaceName, getAmount);
}

void Guarantees::deductReservation(const std::vector<QueueId>& path, PartitionId partition, const Resources& reserved,
                                   int sign) {
  if (reserved.empty()) return;
  auto& deductions = editTables().deductions;
  deductions[{path.back(), partition}].own.add(reserved, sign);
  for (const QueueId queue : path) deductions[{queue, partition}].withDescendants.add(reserved, sign);
  if (!queues_[path.back()].children.empty()) invalidateShares();
}

const Guarantees::Deduction& Guarantees::getDeduction(QueueId queue, PartitionId partition) const {
  static const Deduction kNothing;
  const auto found = tables_->deductions.find({queue, partition});
  return found == tables_->deductions.end() ? kNothing : found->second;
}

const Guarantees::Shares& Guarantees::getShares(QueueId queue, PartitionId partition) const {
  static const Shares kNothing;
  if (queues_[queue].findGuaranteeEntry(partition) == nullptr) return kNothing;
  if (std::exchange(tables_->capacityVersion, capacities_.getVersion()) != capacities_.getVersion())
    tables_->shares.clear();
  if (const auto known = tables_->shares.find({queue, partition}); known != tables_->shares.end()) return known->second;
  divideAmongChildren(queues_[queues_[queue].parent], partition);
  return tables_->shares[{queue, partition}];
}

long double Guarantees::getDeclaredShare(const Queue& queue, PartitionId partition, ResourceId resource,
                                         long double parentShare) const {
  const CapacityEntry& entry = *queue.findGuaranteeEntry(partition);
  const QuotaBound* bound = entry.guaranteed.find(resource);
  if (bound == nullptr) return 0;
  if (const auto* percent = std::get_if<Percent>(bound)) return parentShare * percent->toFraction();
  Amount totalCapacity;
  for (const PartitionId other : entry.guarantees) totalCapacity += capacities_.getUsable(other)[resource];
  return std::get<Amount>(*bound).toUnits() * capacities_.getUsable(partition)[resource].toUnits() /
         totalCapacity.toUnits();
}

void Guarantees::divideAmongChildren(const Queue& parent, PartitionId partition) const {
  std::vector<std::pair<const Queue*, Shares*>> children;
  for (const QueueId id : parent.children) {
    if (queues_[id].findGuaranteeEntry(partition) != nullptr)
      children.emplace_back(&queues_[id], &tables_->shares[{id, partition}]);
  }
  const auto getPriority = [](const auto& child) { return child.first->spec.priority; };
  const auto hasSamePriority = [&](const auto& a, const auto& b) { return getPriority(a) == getPriority(b); };
  std::ranges::sort(children, {},
                    [&](const auto& child) { return std::pair{-int64_t{getPriority(child)}, child.first->id}; });

  for (const auto& [resource, size] : capacities_.getUsable(partition)) {
    const long double available = parent.id == kRootQueue ? size.toUnits() : getShares(parent.id, partition)[resource];
    const Amount deducted = getDeduction(parent.id, partition).own[resource];
    const long double unreservedFraction = available > 0 ? std::max(0.0L, 1 - (deducted.toUnits() / available)) : 1;
    // Lower priorities divide what the higher ones leave.
    long double remaining = available;
    for (const auto peers : children | std::views::chunk_by(hasSamePriority)) {
      long double requested = 0;
      for (const auto& [child, shares] : peers) {
        requested +=
            shares->amounts.emplace_back(resource, getDeclaredShare(*child, partition, resource, available)).second;
      }
      const bool shrinks = requested > remaining + (available * 1e-15L);
      for (const auto& [child, shares] : peers) {
        long double& share = shares->amounts.back().second;
        share *= unreservedFraction;
        shares->shrunk |= shrinks && share > 0;
        if (shrinks) share *= remaining / requested;
        shares->rounded.add(resource, Amount::fromNearestUnits(share));
      }
      remaining = std::max(0.0L, remaining - requested);
    }
  }
}

Amount Guarantees::getInPartition(QueueId queue, PartitionId partition, ResourceId resource) const {
  return getShares(queue, partition).rounded[resource];
}

bool Guarantees::isShrunk(QueueId queue, PartitionId partition) const { return getShares(queue, partition).shrunk; }

Guarantees::Balance Guarantees::getBalance(QueueId queue, PartitionId partition, ResourceId resource) const {
  const CapacityEntry* entry = queues_[queue].findGuaranteeEntry(partition);
  const QuotaBound* bound = entry != nullptr ? entry->guaranteed.find(resource) : nullptr;
  const auto getUsedIn = [&](PartitionId it) {
    const Deduction& extra = getDeduction(queue, it);
    return getUsed(queue, it, &Usage::share, resource) + extra.withDescendants[resource] + extra.addedUsage[resource];
  };
  if (bound == nullptr || std::holds_alternative<Percent>(*bound)) {
    return {getInPartition(queue, partition, resource), getUsedIn(partition)};
  }
  long double guaranteed = 0;
  Amount used;
  for (const PartitionId other : entry->guarantees) {
    guaranteed += getShares(queue, other)[resource];
    used += getUsedIn(other);
  }
  return {Amount::fromNearestUnits(guaranteed), used};
}

Amount Guarantees::getTotal(QueueId queue, PartitionId partition, ResourceId resource) const {
  return getBalance(queue, partition, resource).guaranteed;
}

Amount Guarantees::getRemaining(QueueId queue, PartitionId partition, ResourceId resource) const {
  const auto [guaranteed, used] = getBalance(queue, partition, resource);
  return guaranteed - used;
}

bool Guarantees::namesResource(const Queue& queue, PartitionId partition, ResourceId resource) const {
  if (queue.id == kRootQueue) return true;
  const CapacityEntry* entry = queue.findGuaranteeEntry(partition);
  const QuotaBound* bound = entry != nullptr ? entry->guaranteed.find(resource) : nullptr;
  // Half of a parent's GPUs says nothing about cpu, even when it is written as `all: 50%`.
  return bound != nullptr &&
         (std::holds_alternative<Amount>(*bound) || namesResource(queues_[queue.parent], partition, resource));
}

Guarantees::Fit Guarantees::checkPod(QueueId queue, PartitionId partition, const Resources& request,
                                     bool charged) const {
  Fit fit = Fit::Unnamed;
  for (const auto& [resource, amount] : request) {
    if (!namesResource(queues_[queue], partition, resource)) continue;
    if (getRemaining(queue, partition, resource) < (charged ? Amount() : amount)) return Fit::Outside;
    fit = Fit::Inside;
  }
  return fit;
}

Guarantees::Fit Guarantees::checkNewPod(QueueId queue, PartitionId partition, const Resources& request) const {
  return checkPod(queue, partition, request, false);
}

Guarantees::Fit Guarantees::checkChargedPod(QueueId queue, PartitionId partition, const Resources& request) const {
  return checkPod(queue, partition, request, true);
}

Guarantees::PathFit Guarantees::checkNewPodOnPath(QueueId queue, PartitionId partition,
                                                  const Resources& request) const {
  const std::vector<QueueId>& path = queues_[queue].path;
  bool named = false;
  for (size_t depth = path.size(); depth-- > 0;) {
    const Fit fit = checkNewPod(path[depth], partition, request);
    if (fit == Fit::Inside) return {depth, true};
    named |= fit == Fit::Outside;
  }
  return {std::nullopt, named};
}

std::vector<std::pair<ResourceId, PartitionSet>> Guarantees::getImplyingDevices(QueueId queue, PartitionId partition,
                                                                                ResourceId resource) const {
  std::vector<std::pair<ResourceId, PartitionSet>> devices;
  const Queue& owner = queues_[queue];
  if ((resource != kCpu && resource != kMemory) || namesResource(owner, partition, resource)) return devices;
  for (const auto& [device, capacity] : capacities_.getUsable(partition)) {
    if (!resources_.isDevice(device) || !namesResource(owner, partition, device)) continue;
    const CapacityEntry& entry = *owner.findGuaranteeEntry(partition);
    const bool absolute = std::holds_alternative<Amount>(*entry.guaranteed.find(device));
    devices.emplace_back(device, absolute ? entry.guarantees : PartitionSet{partition});
  }
  return devices;
}

bool Guarantees::exceedsImpliedShare(QueueId queue, PartitionId partition, ResourceId resource, Amount extra) const {
  const auto devices = getImplyingDevices(queue, partition, resource);
  return !devices.empty() && std::ranges::all_of(devices, [&](const auto& entry) {
    const auto& [device, scope] = entry;
    // Usage is converted to devices, because partitions differ in how much of `resource` comes with one.
    long double deviceEquivalents = 0;
    for (const PartitionId other : scope) {
      const Resources& capacity = capacities_.getUsable(other);
      if (!capacity[resource].isPositive()) continue;

      const Amount reserved = std::max(getUsed(queue, other, &Usage::reserved, resource),
                                       getDeduction(queue, other).withDescendants[resource]);
      const Amount used =
          getUsed(queue, other, &Usage::share, resource) + reserved + (other == partition ? extra : Amount());
      deviceEquivalents += used.toUnits() * capacity[device].toUnits() / capacity[resource].toUnits();
    }
    return Amount::fromNearestUnits(deviceEquivalents) > getTotal(queue, partition, device);
  });
}

bool Guarantees::fitsImpliedShares(QueueId queue, PartitionId partition, const Resources& request) const {
  return std::ranges::none_of(std::array{kCpu, kMemory}, [&](ResourceId resource) {
    return request[resource].isPositive() && exceedsImpliedShare(queue, partition, resource, request[resource]);
  });
}

FairShareRank Guarantees::getFairShareRank(QueueId queue, PartitionId partition, bool withBorrowed) const {
  double ofGuarantee = 0;
  double beyond = 0;
  double size = 0;
  for (const auto& [resource, capacity] : capacities_.getUsable(partition)) {
    auto [guaranteed, used] = getBalance(queue, partition, resource);
    if (withBorrowed) used += getUsed(queue, partition, &Usage::borrowed, resource);
    beyond = std::max(beyond, (used - guaranteed).toDouble() / capacity.toDouble());
    if (!guaranteed.isPositive()) continue;
    ofGuarantee = std::max(ofGuarantee, used.toDouble() / guaranteed.toDouble());
    size = std::max(size, guaranteed.toDouble() / capacity.toDouble());
  }
  if (size > 0 && ofGuarantee < 1) return {false, ofGuarantee, -size};
  // Capacity beyond the guarantees is shared evenly, so that a queue without one is not starved of it.
  return {true, beyond, 0};
}

double Guarantees::getOveruseRatio(QueueId queue, PartitionId partition, const Resources& resources) const {
  double maxRatio = 0;
  for (const auto& [resource, amount] : resources) {
    const auto [guaranteed, used] = getBalance(queue, partition, resource);
    if (!used.isPositive()) continue;
    if (!guaranteed.isPositive()) return std::numeric_limits<double>::infinity();
    maxRatio = std::max(maxRatio, used.toDouble() / guaranteed.toDouble());
  }
  return maxRatio;
}

double Guarantees::getNamespaceShare(QueueId queue, PartitionId partition, std::string_view namespaceName) const {
  double maxRatio = 0;
  for (const auto& [resource, capacity] : capacities_.getUsable(partition)) {
    const Amount used = getUsed(queue, partition, &Usage::share, resource, namespaceName) +
                        getUsed(queue, partition, &Usage::borrowed, resource, namespaceName);
    maxRatio = std::max(maxRatio, used.toDouble() / capacity.toDouble());
  }
  return maxRatio;
}

}  // namespace allot
