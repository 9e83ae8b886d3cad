#pragma once

#include "core/cluster/active_reservation.h"
#include "core/cluster/capacity_reservation.h"
#include "core/cluster/disruption_budgets.h"
#include "core/cluster/nodes.h"
#include "core/cluster/pod_classes.h"
#include "core/cluster/pod_table.h"
#include "core/queues/guarantees.h"

namespace allot {

// The objects of the cluster at one time, and the accounting of pods on nodes and in queues. It makes no decisions.
class Cluster {
 public:
  Cluster(Topology topology, std::vector<NodeRanking> rankings);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  // Copies all but `capacityReservations`, some of whose owners are in higher layers.
  void copyFrom(const Cluster& source, PointerMap& pointers);

  // Adds the pod's requests to the usage of its node and its queue.
  void assignPod(Pod& pod, NodeAssignment assignment);
  // Subtracts them again, and returns the former assignment.
  NodeAssignment unassignPod(Pod& pod);
  void reassignPod(Pod& pod, NodeAssignment assignment);
  // After a change to a field of the pod that the accounting depends on. It need not be assigned.
  void updatePod(Pod& pod);
  void setReleasing(Pod& pod, bool releasing);

  // Without `info`, the node is deleted.
  void setNodeInfo(const Node& node, std::optional<NodeInfo> info);
  // After a change to `partitions`.
  void reclassifyNodes();
  // After a change to `queues` or `partitions`.
  void compileQueues();

  // Both return whether anything changed.
  bool setNamespace(const NamespaceInfo& info);
  bool removeNamespace(std::string_view name) { return namespaceQueues_.erase(name) > 0; }
  [[nodiscard]] bool hasNamespace(std::string_view name) const { return namespaceQueues_.contains(name); }
  // The value of its queue label; empty without one.
  [[nodiscard]] std::string_view getNamespaceQueue(std::string_view name) const;

  void setTime(Time now) { now_ = now; }
  [[nodiscard]] Time getTime() const { return now_; }
  // Serials order objects and events by their arrival.
  uint64_t takeSerial() { return ++lastSerial_; }
  [[nodiscard]] uint64_t getLastSerial() const { return lastSerial_; }

  [[nodiscard]] Duration getEvictionGrace(const Pod& pod) const {
    return queues[pod.queue].capGracePeriod(pod.podClass->spec->gracePeriod);
  }
  // By nodes, queues and pods.
  [[nodiscard]] ResourceSet getResourcesInUse() const;

  ResourceNames resources;
  PartitionMap partitions;
  Nodes nodes;
  QueueTree queues;
  Ledger ledger;
  Limits limits;
  Guarantees guarantees;
  PodTable pods;
  PodClasses podClasses;
  DisruptionBudgets disruptionBudgets;
  ActiveReservations activeReservations;
  CapacityReservations capacityReservations;

 private:
  NodePod setAssignment(Pod& pod, const NodeAssignment& assignment);
  void countUsage(const Node& node, const NodePod& pod, int sign);

  absl::flat_hash_map<std::string, std::string> namespaceQueues_;
  Time now_;
  uint64_t lastSerial_ = 0;
};

}  // namespace allot
