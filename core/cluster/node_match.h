#pragma once

#include <absl/container/flat_hash_map.h>

#include "core/cluster/node.h"

namespace allot {

// The nodes that satisfy a pod's node constraints, whatever runs on them. Classes share it, and Nodes keeps it current.
struct NodeMatch {
  struct Key {
    NodeConstraints constraints;
    std::vector<ResourceId> devices;

    bool operator==(const Key&) const = default;
    template <class H>
    friend H AbslHashValue(H state, const Key& key) {
      return H::combine(std::move(state), key.constraints, key.devices);
    }
  };

  NodeSet selected;         // selector and affinity match, and the node has the devices
  NodeSet tolerated;        // of those, the ones whose taints are tolerated
  PartitionSet partitions;  // those with a selected node
  bool selective = false;   // some node is not selected
  uint64_t changedAt = 0;   // Nodes::getMatchVersion() when `partitions` or `selective` last changed

  // Both return whether `partitions` changed.
  bool addNode(const Key& key, const Node& node);
  bool removeNode(const Node& node);

 private:
  absl::flat_hash_map<PartitionId, size_t> selectedCounts_;
};

}  // namespace allot
