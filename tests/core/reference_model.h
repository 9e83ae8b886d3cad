#pragma once

#include "fake_cluster.h"

namespace allot {

// The placement rules, computed statelessly from the FakeCluster's objects alone. Only the allocations of reservations,
// which Allot chooses, come from the Engine. Supports the NodeLabels gpu and fast, and the expressions in kExpressions.
class ReferenceModel {
 public:
  static constexpr std::array kExpressions{"default", "gpu", "fast", "*", "gpu && fast", "gpu || fast", "!gpu"};

  explicit ReferenceModel(const FakeCluster& cluster);

  // Whether Allot lets the pod pass unchecked.
  [[nodiscard]] bool isPassThrough(const PodClassSpec& pod) const;
  // Why `count` more such pods may not start on the node; empty if they may.
  [[nodiscard]] std::string findViolation(const FakeCluster::Pod& pod, const NodeInfo& node, int64_t count = 1) const;
  [[nodiscard]] std::string findExceededLimit(const FakeCluster::Pod& pod, const std::string& partition,
                                              int64_t count) const;
  // How many more such pods could start in the partition.
  [[nodiscard]] int64_t countFittingPods(const FakeCluster::Pod& pod, const std::string& partition) const;
  [[nodiscard]] std::string findQueueViolation(const PodClassSpec& pod) const;
  // Describes a limit that `reservations` together exceed at some second at or after `from`; empty if there is none.
  [[nodiscard]] std::string findOvercommit(const std::vector<ReservationReport>& reservations, WholeSeconds from) const;
  [[nodiscard]] std::string getQueue(const PodClassSpec& pod) const;
  // Empty if it is charged to none.
  [[nodiscard]] std::string getChargedQueue(const FakeCluster::Pod& pod) const;
  // Why the pod's priority or time limit is not allowed in its queue; empty if both are.
  [[nodiscard]] std::string findPodLimitViolation(const PodClassSpec& pod) const;
  [[nodiscard]] const std::string& getPartition(const std::string& node) const { return partitions_.at(node); }

 private:
  using Partitions = std::set<std::string>;
  struct Max {
    Partitions over;
    Amount amount;
    std::string queue;
    bool perNamespace = false;
  };
  struct ReservedAllocation {
    const ReservationReport* reservation;
    const Allocation* allocation;
  };
  struct Charge {
    const FakeCluster::Pod* pod;
    std::string node;
    std::string queue;
    std::vector<std::string> path;
  };

  [[nodiscard]] bool isValidExpression(const std::string& expression) const;
  [[nodiscard]] Partitions getMatchingPartitions(const std::string& expression) const;
  [[nodiscard]] bool isExclusive(const std::string& partition) const;
  // From the top level down. Empty if a parent is missing or the parents form a cycle.
  [[nodiscard]] std::vector<std::string> getPath(std::string queue) const;
  [[nodiscard]] bool isDraining(const std::string& queue) const;
  [[nodiscard]] bool isOperational(const std::string& queue) const;
  [[nodiscard]] bool admitsNamespace(const std::string& queue, const std::string& namespaceName) const;
  [[nodiscard]] bool hasAccess(const std::string& queue, const std::string& partition) const;
  [[nodiscard]] std::string findPartitionViolation(const PodClassSpec& pod, const std::string& partition) const;
  [[nodiscard]] bool mayUse(const PodClassSpec& pod, const std::string& partition) const;
  // The node's allocatable amount minus the requests of pods without a queue.
  [[nodiscard]] Amount getNodeCapacity(const NodeInfo& node, const std::string& resource) const;
  [[nodiscard]] Amount getCapacity(const std::string& partition, const std::string& resource) const;
  [[nodiscard]] std::vector<Max> listMaxes(const std::string& queue, const std::string& partition,
                                           const std::string& resource) const;
  // An upper bound on the queue's guarantee, which its parent and siblings can only reduce.
  [[nodiscard]] std::optional<Max> getGuaranteeBound(const std::string& queue, const std::string& partition,
                                                     const std::string& resource) const;
  [[nodiscard]] std::string findOvercommitOf(const ReservedAllocation& subject,
                                             const std::vector<ReservedAllocation>& all) const;
  [[nodiscard]] bool canPack(const std::string& partition, const std::vector<ReservedAllocation>& all) const;
  [[nodiscard]] Amount getUsage(const FakeCluster::Pod& excludedPod, const std::string& queue, bool sameNamespaceOnly,
                                const Partitions& over, const std::string& resource) const;

  const FakeCluster& cluster_;
  std::map<std::string, std::string> partitions_;  // by node
  std::vector<Charge> charges_;
};

}  // namespace allot
