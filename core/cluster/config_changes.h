#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>

#include "core/cluster/cluster.h"

namespace allot {

// The configuration that has changed since requests were last resolved, so that an edit costs only the classes that it
// affects.
class ConfigChanges {
 public:
  // Call it before the queues are compiled again.
  void addQueue(const Queue& queue);
  void addNamespace(std::string_view name) { namespaces_.emplace(name); }
  void clear(const Cluster& cluster);

  [[nodiscard]] bool isEmpty(const Cluster& cluster) const;
  [[nodiscard]] bool affectsQueues(const Cluster& cluster) const;
  // Call it after the queues are compiled. The result holds for every class whose ResolvedRequest may have changed.
  [[nodiscard]] std::function<bool(const PodClass&)> makeClassPredicate(const Cluster& cluster) const;

 private:
  IdSet<QueueId> queues_;
  IdSet<QueueId> formerParents_;
  absl::flat_hash_set<std::string> namespaces_;
  std::optional<uint64_t> partitionsVersion_;
  uint64_t matchVersion_ = 0;
};

}  // namespace allot
