#include "core/queues/limits.h"

namespace allot {
namespace {

// Keeps one limit per set of partitions, so that nested percentages do not multiply in number.
void keepTightest(LimitList& limits, Limit limit) {
  auto* same = std::ranges::find(limits, limit.partitions, &Limit::partitions);
  if (same == limits.end()) {
    limits.push_back(std::move(limit));
  } else if (limit.amount < same->amount) {
    *same = std::move(limit);
  }
}

}  // namespace

LimitList Limits::list(Tenant tenant, PartitionId partition, ResourceId resource) const {
  LimitList all;
  LimitList inherited;  // what a percentage at the next level refers to; the partition's capacity if empty
  const auto resolvePercent = [&](Percent percent, QueueId queue, const auto& addLimit) {
    if (percent == Percent::getHundredPercent()) return;
    if (inherited.empty()) {
      addLimit(Limit{
          queue, resource, {partition}, percent.applyTo(capacities_.getWithCordoned(partition)[resource]), percent});
    }
    for (const Limit& base : inherited)
      addLimit(Limit{queue, resource, base.partitions, percent.applyTo(base.amount), percent});
  };

  for (const QueueId id : queues_[tenant.queue].path) {
    const Queue& queue = queues_[id];
    LimitList own;
    for (const CapacityEntry& entry : queue.entries) {
      const QuotaBound* bound = entry.partitions.contains(partition) ? entry.max.find(resource) : nullptr;
      if (bound == nullptr) continue;
      if (const auto* amount = std::get_if<Amount>(bound)) {
        keepTightest(own, {id, resource, entry.partitions, *amount});
        continue;
      }
      resolvePercent(std::get<Percent>(*bound), id, [&](Limit limit) {
        limit.partitions &= entry.partitions;
        keepTightest(own, std::move(limit));
      });
    }
    for (Limit& limit : own) {
      all.push_back(limit);
      keepTightest(inherited, std::move(limit));
    }

    if (tenant.namespaceName.empty()) continue;
    resolvePercent(queue.spec.maxPerNamespace, id, [&](Limit limit) {
      limit.perNamespace = true;
      all.push_back(std::move(limit));
    });
  }
  return all;
}

LimitList Limits::list(Tenant tenant, PartitionId partition, const Resources& request) const {
  LimitList all;
  for (const auto& [resource, amount] : request) {
    for (Limit& limit : list(tenant, partition, resource)) all.push_back(std::move(limit));
  }
  return all;
}

}  // namespace allot
