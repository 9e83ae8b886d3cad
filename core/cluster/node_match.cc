#include "core/cluster/node_match.h"

namespace allot {

bool NodeMatch::addNode(const Key& key, const Node& node) {
  const NodeConstraints& constraints = key.constraints;
  const auto selectsNode = [&](const Selector& selector) { return matches(selector, node.info.labels, node.name); };
  const auto hasDevice = [&](ResourceId device) { return node.allocatable[device].isPositive(); };
  if (!std::ranges::all_of(key.devices, hasDevice) || !selectsNode(constraints.nodeSelector)) return false;
  if (!constraints.affinity.empty() && std::ranges::none_of(constraints.affinity, selectsNode)) return false;

  const auto isTolerated = [&](const Taint& taint) {
    return std::ranges::any_of(constraints.tolerations, [&](const Toleration& it) { return it.tolerates(taint); });
  };
  selected.insert(node.id);
  tolerated.set(node.id, std::ranges::all_of(node.info.taints, isTolerated));
  partitions.insert(node.partition);
  return ++selectedCounts_[node.partition] == 1;
}

bool NodeMatch::removeNode(const Node& node) {
  if (!selected.contains(node.id)) return false;
  selected.erase(node.id);
  tolerated.erase(node.id);
  if (--selectedCounts_[node.partition] > 0) return false;
  partitions.erase(node.partition);
  return true;
}

}  // namespace allot
