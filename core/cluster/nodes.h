#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>

#include <functional>
#include <map>
#include <memory>

#include "core/api/placement_options.h"
#include "core/base/pointer_map.h"
#include "core/cluster/node_match.h"
#include "core/queues/capacities.h"

namespace allot {

// The name and the rank function of a placement strategy. Its index in a list of these is its StrategyId.
struct NodeRanking {
  std::string name;
  std::function<int64_t(const Node&)> getRank;
};

using RankedNodes = absl::btree_set<std::pair<int64_t, NodeId>>;

// The usable nodes of one partition, indexed for searches.
struct NodePool {
  NodeSet nodes;
  NodeSet reserved;           // those with a Backfill or Advance reservation
  NodeSet reservedInAdvance;  // these are not in `ranked`, so that other pods try them last
  NodeSet preferNoSchedule;
  Resources available;
  std::vector<RankedNodes> ranked;  // by StrategyId
  absl::btree_map<uint64_t, NodeId> byFreedAt;
};

// Every node, and the indexes over them. A node changes only through this class, which keeps those consistent.
class Nodes {
 public:
  using Domains = std::map<std::string, NodeSet, std::less<>>;

  struct UpdateEffects {
    bool freesResources = false;   // a pod that did not fit before may fit now
    bool changesCapacity = false;  // the requests of pods without a queue change
  };

  Nodes(Topology topology, std::vector<NodeRanking> rankings, ResourceNames& resources, PartitionMap& partitions);

  void copyFrom(const Nodes& source, PointerMap& pointers);

  const Node& intern(std::string_view name) { return nodes_.intern(name); }
  // Without `info`, the node is deleted. It must have no pods during the call.
  void setInfo(NodeId id, std::optional<NodeInfo> info);
  void eraseIfUnused(const Node& node);
  void update(NodeId id, UpdateEffects effects, absl::FunctionRef<void(Node&)> apply);
  // For a change that leaves `available`, `unmanaged` and `reservations` as they are, and so affects no index.
  Node& editUnindexed(NodeId id) { return nodes_[id]; }
  // Derives the load and the ranks of `node`, which may be a copy, from its available resources.
  void updateRanks(Node& node) const;

  [[nodiscard]] const Node* find(std::string_view name) const { return nodes_.find(name); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  [[nodiscard]] auto begin() const { return nodes_.begin(); }
  [[nodiscard]] auto end() const { return nodes_.end(); }
  [[nodiscard]] const NodeSet& getExisting() const { return existing_; }
  [[nodiscard]] const NodePool& getPool(PartitionId partition) const;
  [[nodiscard]] const Capacities& getCapacities() const { return capacities_; }
  [[nodiscard]] const std::vector<std::string>& getStrategyNames() const { return strategyNames_; }

  [[nodiscard]] uint64_t getFreedCounter() const { return freedCounter_; }
  // Changes with any node's labels, taints, allocatable resources or conditions.
  [[nodiscard]] uint64_t getLayoutVersion() const { return layoutVersion_; }
  // Changes with the `partitions` or `selective` of any NodeMatch.
  [[nodiscard]] uint64_t getMatchVersion() const { return matchVersion_; }

  std::shared_ptr<const NodeMatch> getMatch(NodeMatch::Key key);
  void eraseUnusedMatches();

  [[nodiscard]] const Topology& getTopology() const { return topology_; }
  // The racks or zones of one level named by --topology.
  [[nodiscard]] const Domains& getDomains(Level level) const { return domains_[std::to_underlying(level) - 1U]; }
  [[nodiscard]] NodeSet getNodesIn(const TopologyDomain& domain) const;
  // `nodes`, and all that share a domain of `level` with one of them.
  [[nodiscard]] NodeSet expandToLevel(const NodeSet& nodes, Level level) const;

 private:
  NodePool& editPool(const Node& node);
  void indexAvailable(Node& node, int sign);
  void indexCapacity(const Node& node, int sign);
  void indexLayout(const Node& node, bool present);
  void markFreed(Node& node);

  Topology topology_;
  std::vector<NodeRanking> rankings_;
  std::vector<std::string> strategyNames_;
  ResourceNames& resources_;
  PartitionMap& partitions_;
  NamedTable<NodeId, Node> nodes_;
  NodeSet existing_;
  std::deque<NodePool> pools_;
  Capacities capacities_;
  std::vector<Domains> domains_;
  absl::flat_hash_map<NodeMatch::Key, std::shared_ptr<NodeMatch>> matches_;
  uint64_t freedCounter_ = 0;
  uint64_t layoutVersion_ = 1;
  uint64_t matchVersion_ = 0;
};

}  // namespace allot
