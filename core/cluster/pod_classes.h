#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include "core/base/pointer_map.h"
#include "core/cluster/contention.h"
#include "core/cluster/pod.h"

namespace allot {

class Cluster;

// The distinct classes of all pods, and the demand that they add up to.
class PodClasses {
 public:
  PodClasses(Cluster& cluster, const Capacities& capacities) : cluster_(cluster), contention_(capacities) {}

  // The pods and the nodes must have been copied.
  void copyFrom(const PodClasses& source, PointerMap& pointers);

  PodClass& intern(PodClassSpec spec);
  // A class that is not stored, for a query about a hypothetical pod. `spec` must outlive the result.
  [[nodiscard]] PodClass makeClass(const PodClassSpec& spec);

  void attachPod(Pod& pod, PodClass& podClass);
  void detachPod(Pod& pod);
  void countPendingPods(PodClass& podClass, int change);

  // After a change to what only this class depends on.
  void resolve(PodClass& podClass);
  // After a change to the classes for which `isAffected` holds. Returns those whose ResolvedRequest changed.
  std::vector<PodClass*> resolveAll(absl::FunctionRef<bool(const PodClass&)> isAffected);
  // Erases the classes that have had no pod since the previous call, after passing each to `onErase`.
  void collectGarbage(absl::FunctionRef<void(const PodClass&)> onErase);

  [[nodiscard]] ResourceSet getResourcesInUse() const;
  // Of the queue and its descendants. A pod that could use several partitions counts in the one with the fewest labels.
  [[nodiscard]] const Resources& getPendingRequests(QueueId queue, PartitionId partition) const;
  [[nodiscard]] int64_t getPendingPodCount(QueueId queue) const;
  // From pods that are pending or running.
  [[nodiscard]] int64_t getContention(PartitionId partition) const { return contention_.get(partition); }

 private:
  [[nodiscard]] std::shared_ptr<const NodeMatch> matchNodes(const PodClass& podClass);
  void countDemand(const PodClass& podClass, int64_t podCount, int64_t pendingPodCount);

  Cluster& cluster_;
  absl::node_hash_map<PodClassSpec, PodClass> classes_;
  absl::node_hash_map<std::pair<QueueId, PartitionId>, Resources> pendingRequests_;
  absl::flat_hash_map<QueueId, int64_t> pendingPodCounts_;
  Contention contention_;
  uint64_t lastSerial_ = 0;
};

}  // namespace allot
