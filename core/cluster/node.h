#pragma once

#include <string>
#include <vector>

#include "core/api/objects.h"
#include "core/partitions/partition_map.h"
#include "core/queues/ledger.h"

namespace allot {

struct CapacityReservation;
struct Pod;
struct PodClass;

// A pod as it is accounted on its node. It repeats fields of the pod, so that a search for victims can scan a whole
// partition without reading the pods, and so that a TentativeState can vary them.
struct NodePod {
  Pod* pod = nullptr;  // null for a hypothetical pod
  const PodClass* podClass = nullptr;
  Time started;
  QueueId queue{};
  bool bound = false;
  bool preempting = false;
  bool releasing = false;
  bool evictable = false;
  bool borrowed = false;
  bool inReservation = false;
  bool bypassed = false;  // it was bound without Allot
  bool abandoned = false;

  bool operator==(const NodePod&) const = default;
  [[nodiscard]] bool isCountedIn(UsageView view) const {
    return view == UsageView::WithoutPreemptors ? !preempting : view != UsageView::WithoutReleasing || !releasing;
  }
};

struct Node {
  NodeId id{};
  std::string name;
  bool exists = false;  // pods can be bound to a node that is deleted, or not yet seen
  double load = 0;      // the largest requested fraction of any resource, from 0 to 1
  NodeInfo info;
  PartitionId partition = kDefaultPartition;

  Resources allocatable;
  Resources available;  // allocatable less the requests of `pods`; negative while a preemptor waits for its victims
  // The requests of those of `pods` that:
  Resources unmanaged;   // have no queue,
  Resources preempting;  // wait for victims,
  Resources releasing;   // are terminating or being evicted.
  Amount availableDevices;
  std::vector<NodePod> pods;
  std::vector<const CapacityReservation*> reservations;  // of the kinds Backfill and Advance

  uint64_t freedAt = 0;                   // the value of Nodes::getFreedCounter() when `available` last may have grown
  absl::InlinedVector<int64_t, 2> ranks;  // by StrategyId

  [[nodiscard]] bool isUsable() const { return exists && info.ready && !info.cordoned; }
  // What pods with a queue could have if none of them were on the node.
  [[nodiscard]] Resources getQueueCapacity() const { return (allocatable - unmanaged).getPositivePart(); }
  [[nodiscard]] Resources getAvailable(UsageView view) const;
  [[nodiscard]] bool hasAdvanceReservation() const;

  [[nodiscard]] NodePod& getPod(const Pod& pod) { return *std::ranges::find(pods, &pod, &NodePod::pod); }
  void addPod(const NodePod& pod);
  NodePod removePod(const Pod& pod);
  void setReleasing(NodePod& pod, bool isReleasing);
  // Derives `load` and `availableDevices` from `available`.
  void updateLoad(const ResourceNames& names);

 private:
  void countRequest(const NodePod& pod, int sign);
};

// Adds the pod to the usage of its queue (`sign` 1) or subtracts it (-1). `ledger` is a Ledger or a LedgerDelta.
template <class Target>
void postUsage(Target& ledger, const QueueTree& queues, const Node& node, const NodePod& pod, int sign);

}  // namespace allot
