#pragma once

#include <optional>

#include "core/queues/capacities.h"
#include "core/queues/queue_tree.h"

namespace allot {

// One hard limit: what `queue` (or one namespace in it) may use of `resource`, in total over `partitions`.
struct Limit {
  QueueId queue{};
  ResourceId resource{};
  PartitionSet partitions;
  Amount amount;
  std::optional<Percent> percent;  // as the admin wrote it, if not as an amount
  bool perNamespace = false;

  [[nodiscard]] bool hasSameScope(const Limit& other) const {
    return queue == other.queue && resource == other.resource && perNamespace == other.perNamespace &&
           partitions == other.partitions;
  }
};

using LimitList = absl::InlinedVector<Limit, 4>;

// Whose limits apply. With an empty namespace name, maxPerNamespace does not.
struct Tenant {
  QueueId queue{};
  std::string_view namespaceName;
};

// Resolves `max` and `maxPerNamespace` to amounts. checkQuota() compares those with usage.
class Limits {
 public:
  Limits(const QueueTree& queues, const Capacities& capacities) : queues_(queues), capacities_(capacities) {}

  // Every limit on the tenant and its ancestors, from the top down.
  [[nodiscard]] LimitList list(Tenant tenant, PartitionId partition, ResourceId resource) const;
  // The same for every resource of `request`.
  [[nodiscard]] LimitList list(Tenant tenant, PartitionId partition, const Resources& request) const;

 private:
  const QueueTree& queues_;
  const Capacities& capacities_;
};

}  // namespace allot
