#include "core/reports/queue_report.h"

#include <absl/strings/str_cat.h>

#include "core/cluster/request_resolution.h"
#include "core/reports/headroom.h"

namespace allot {
namespace {

std::string_view getQueueStateName(QueueState state) {
  switch (state) {
    case QueueState::Closed:
      return "Closed";
    case QueueState::Observe:
      return "Observe";
    case QueueState::Open:
      break;
  }
  return "Open";
}

const Resources& findSurplus(const auto& table, const auto& key) {
  static const Resources kNone;
  const auto found = table.find(key);
  return found == table.end() ? kNone : found->second;
}

std::vector<std::string> listWarnings(const Cluster& cluster, const Queue& queue) {
  std::vector<std::string> warnings;
  PartitionSet shrunk;
  for (size_t i = 0; i < queue.entries.size(); ++i) {
    const CapacityEntry& entry = queue.entries[i];
    const std::string subject = absl::StrCat("capacity[", i, "] ", quote(queue.spec.capacity[i].labels));
    if (entry.partitions.empty()) {
      warnings.push_back(absl::StrCat(subject, " matches no node"));
    } else if ((entry.partitions & queue.access).empty()) {
      warnings.push_back(absl::StrCat(subject, " matches only partitions that a parent has no entry for"));
    }
    for (const QuotaBounds* bounds : {&entry.guaranteed, &entry.max}) {
      for (const auto& [resource, bound] : bounds->named) {
        bool present = entry.partitions.empty();
        for (const PartitionId partition : entry.partitions) {
          present |= cluster.nodes.getCapacities().getWithCordoned(partition)[resource].isPositive();
        }
        std::string warning =
            absl::StrCat(subject, " names ", cluster.resources.getName(resource), ", which none of its nodes has");
        if (!present && !std::ranges::contains(warnings, warning)) warnings.push_back(std::move(warning));
      }
    }
    for (const PartitionId partition : entry.guarantees)
      shrunk.set(partition, cluster.guarantees.isShrunk(queue.id, partition));
  }
  if (!shrunk.empty()) {
    warnings.push_back(absl::StrCat("its guarantee is shrunk in ", describePartitions(cluster, shrunk),
                                    ", where it and its siblings are promised more than ",
                                    queue.parent == kRootQueue ? "the nodes have" : "their parent is"));
  }
  return warnings;
}

class QueueReporter {
 public:
  QueueReporter(const Cluster& cluster, const UnschedulableIndex& unschedulable, const Queue& queue,
                const Surplus& surplus)
      : state_(cluster),
        cluster_(cluster),
        queue_(queue),
        surplus_(surplus),
        newPodQuota_(getNewPodQuotaOptions(state_, unschedulable, {queue.id})) {}

  std::vector<QueueAmounts> getAmountsIn(PartitionId partition) {
    const Usage& usage = cluster_.ledger.getUsage(queue_.id, partition);
    const Resources& pending = cluster_.podClasses.getPendingRequests(queue_.id, partition);
    const Resources& capacity = cluster_.nodes.getCapacities().getWithCordoned(partition);
    const bool open = acceptsPods(queue_) && queue_.access.contains(partition);
    const Resources available =
        open ? cluster_.nodes.getPool(partition).available - getReservedResources(cluster_, partition) : Resources();
    const Resources headroom = capByQuota(state_, available, {queue_.id}, partition, newPodQuota_);
    const Resources headroomInTotal = capByQuota(state_, available, {queue_.id}, partition, quotaForTotalHeadroom_);
    quotaForTotalHeadroom_.plannedUsage[partition].add(headroomInTotal);
    const Resources maxInTotal = queue_.access.contains(partition)
                                     ? capByQuota(state_, capacity, {queue_.id}, partition, quotaForTotalMax_)
                                     : Resources();
    quotaForTotalMax_.plannedUsage[partition].add(maxInTotal);

    const bool hasGuarantee = std::ranges::any_of(capacity, [&](const Resources::Entry& entry) {
      return cluster_.guarantees.namesResource(queue_, partition, entry.first);
    });

    std::vector<QueueAmounts> rows;
    for (const auto& [resource, unused] : capacity + usage.charged + pending) {
      QueueAmounts& row = rows.emplace_back(cluster_.resources.getName(resource));
      row.guaranteed = cluster_.guarantees.getInPartition(queue_.id, partition, resource);
      const auto limit = findTightestLimit(state_, {queue_.id}, partition, resource, emptyQuota_);
      row.max = limit ? getUsablePart(row.resource, limit->remaining) : capacity[resource];
      row.used = usage.getAmount(UsageView::WithoutPreemptors, resource);
      row.borrowed = usage.borrowed[resource];
      row.pending = pending[resource] + usage.preempting[resource];
      row.headroom = headroom[resource];
      const Amount preemptable = open ? getReclaimable(partition, resource, row.headroom) : Amount();
      row.reclaimable =
          getUsablePart(row.resource, std::max(Amount(), std::min(preemptable, row.max - row.used - row.headroom)));
      // The cpu that comes with guaranteed devices is not over any guarantee.
      if (!hasGuarantee || cluster_.guarantees.namesResource(queue_, partition, resource)) {
        row.preemptible = findSurplus(surplus_.byQueue, std::pair{queue_.id, partition})[resource];
      }
      if (queue_.allowsEviction()) row.preemptible += row.borrowed;

      QueueAmounts& sum = total_[row.resource];
      sum.resource = row.resource;
      sum.guaranteed += row.guaranteed;
      topGuaranteed_[row.resource] += cluster_.guarantees.getInPartition(queue_.path.front(), partition, resource);
      sum.max += maxInTotal[resource];
      sum.used += row.used;
      sum.borrowed += row.borrowed;
      sum.pending += row.pending;
      sum.headroom += headroomInTotal[resource];
      sum.reclaimable += row.reclaimable;
      sum.preemptible += row.preemptible;
    }
    return rows;
  }

  std::vector<QueueAmounts> getTotal() {
    std::vector<QueueAmounts> rows;
    for (auto& [resource, row] : total_) {
      // An absolute guarantee is owed once, however many partitions could give it.
      row.reclaimable = std::min(row.reclaimable, getUsablePart(resource, topGuaranteed_[resource]));
      rows.push_back(std::move(row));
    }
    return rows;
  }

 private:
  // At each level of its path, what that guarantee has left is taken from borrowers and from the siblings' surplus.
  [[nodiscard]] Amount getReclaimable(PartitionId partition, ResourceId resource, Amount headroom) const {
    Amount borrowed = findSurplus(surplus_.borrowed, partition)[resource] -
                      cluster_.ledger.getUsage(queue_.id, partition).borrowed[resource];
    Amount total;
    for (const QueueId id : queue_.path | std::views::reverse) {
      const Amount siblings =
          findSurplus(surplus_.byParent, std::pair{cluster_.queues[id].parent, partition})[resource] -
          findSurplus(surplus_.byQueue, std::pair{id, partition})[resource];
      if (!siblings.isPositive() && !borrowed.isPositive()) continue;
      // What was taken from borrowers for a lower level has used up this guarantee too.
      const Amount unusedGuarantee =
          std::max(Amount(), cluster_.guarantees.getRemaining(id, partition, resource) - headroom);
      const Amount fromBorrowers = std::clamp(borrowed, Amount(), unusedGuarantee);
      borrowed -= fromBorrowers;
      headroom += fromBorrowers;
      total += fromBorrowers + std::min(siblings, unusedGuarantee - fromBorrowers);
    }
    return total;
  }

  const TentativeState state_;
  const Cluster& cluster_;
  const Queue& queue_;
  const Surplus& surplus_;
  const QuotaOptions newPodQuota_;
  const QuotaOptions emptyQuota_{UsageView::Empty};
  QuotaOptions quotaForTotalHeadroom_ = newPodQuota_;
  QuotaOptions quotaForTotalMax_ = emptyQuota_;

  std::map<std::string, QueueAmounts> total_;
  std::map<std::string, Amount> topGuaranteed_;  // of its top-level ancestor
};

}  // namespace

void addSurplus(const Cluster& cluster, const Queue& queue, Surplus& surplus) {
  for (const QueueId child : queue.children) addSurplus(cluster, cluster.queues[child], surplus);
  for (const auto& [partition, usage] : cluster.ledger.getUsageByPartition(queue.id)) {
    Resources available = findSurplus(surplus.byParent, std::pair{queue.id, partition});
    if (queue.children.empty() && queue.allowsEviction()) {
      available = usage.share;
      surplus.borrowed[partition].add(usage.borrowed);
    }
    Resources own;
    for (const auto& [resource, amount] : available) {
      own.add(resource,
              std::clamp(Amount() - cluster.guarantees.getRemaining(queue.id, partition, resource), {}, amount));
    }
    surplus.byParent[{queue.parent, partition}].add(own);
    surplus.byQueue[{queue.id, partition}] = std::move(own);
  }
}

QueueReport makeQueueReport(const Cluster& cluster, const UnschedulableIndex& unschedulable, const Queue& queue,
                            const Surplus& surplus) {
  QueueReport report{queue.name,
                     queue.spec.parent,
                     std::string(queue.draining ? "Draining" : getQueueStateName(queue.state)),
                     queue.errorMessage,
                     listWarnings(cluster, queue),
                     cluster.ledger.countPods(queue.id),
                     cluster.podClasses.getPendingPodCount(queue.id),
                     cluster.ledger.countBypassedPods(queue.id)};
  for (const CapacityReservation* preemption :
       cluster.capacityReservations.listByKind(CapacityReservation::Kind::Preemption)) {
    if (!cluster.queues[preemption->queue].isUnder(queue.id)) continue;
    --report.running;
    ++report.waiting;
  }

  PartitionSet partitions = queue.access & cluster.partitions.getExistingPartitions();
  for (const auto& [partition, usage] : cluster.ledger.getUsageByPartition(queue.id)) partitions.insert(partition);
  QueueReporter reporter(cluster, unschedulable, queue, surplus);
  for (const PartitionId partition : partitions) {
    report.partitions[cluster.partitions[partition].name] = reporter.getAmountsIn(partition);
  }
  report.total = reporter.getTotal();
  return report;
}

}  // namespace allot
