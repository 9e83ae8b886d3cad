#include "core/reservations/packing.h"

namespace allot {
namespace {

constexpr int64_t kMaxPodsToSearch = 12;
constexpr int kMaxSearchSteps = 500;

// Nodes of equal size are filled together, so the cost depends on the number of sizes and not of pods.
bool packFirstFit(const std::vector<NodeClass>& nodes, const PodSizeCounts& pods) {
  using NodeClasses = absl::InlinedVector<NodeClass, 8>;
  NodeClasses partlyFilled;
  absl::InlinedVector<int64_t, 8> usedCounts(nodes.size());
  for (auto [size, remaining] : pods) {
    // Returns how many of the nodes it has used.
    const auto fillNodes = [&](const Resources& available, int64_t count, NodeClasses& output) -> int64_t {
      if (count == 0 || !available.canFit(*size)) return 0;
      const int64_t podsPerNode = available.countFitting(*size);
      const int64_t full = std::min(count, remaining / podsPerNode);
      remaining -= full * podsPerNode;
      if (full > 0) output.emplace_back(available, full).size.add(*size, -podsPerNode);
      if (remaining == 0 || full == count) return full;
      output.emplace_back(available, 1).size.add(*size, -std::exchange(remaining, 0));
      return full + 1;
    };
    NodeClasses changed;
    for (size_t i = 0; i < partlyFilled.size() && remaining > 0; ++i)
      partlyFilled[i].count -= fillNodes(partlyFilled[i].size, partlyFilled[i].count, changed);
    for (size_t i = 0; i < nodes.size() && remaining > 0; ++i) {
      usedCounts[i] += fillNodes(nodes[i].size, nodes[i].count - usedCounts[i], changed);
    }
    if (remaining > 0) return false;
    std::ranges::move(changed, std::back_inserter(partlyFilled));
  }
  return true;
}

bool packByBacktracking(std::vector<Resources>& availableByNode, std::vector<const Resources*>& pods, int& steps) {
  if (pods.empty()) return true;
  const Resources* pod = pods.back();
  pods.pop_back();
  for (auto available = availableByNode.begin(); available != availableByNode.end(); ++available) {
    if (!available->canFit(*pod) || std::find(availableByNode.begin(), available, *available) != available ||
        --steps < 0)
      continue;
    available->add(*pod, -1);
    if (packByBacktracking(availableByNode, pods, steps)) return true;
    available->add(*pod);
  }
  pods.push_back(pod);
  return false;
}

}  // namespace

bool canPack(const std::vector<NodeClass>& nodes, PodSizeCounts pods, PodSizeCount extra) {
  if (nodes.empty()) return false;
  auto* same = std::ranges::find(pods, extra.size, &PodSizeCount::size);
  (same != pods.end() ? *same : pods.emplace_back(extra.size)).count += extra.count;
  const auto getDominantShare = [&](const PodSizeCount& pod) {
    double share = 0;
    for (const auto& [resource, amount] : *pod.size) {
      share = std::max(share, amount.toDouble() / std::max(nodes.back().size[resource].toDouble(), 1e-3));
    }
    return share;
  };
  absl::InlinedVector<std::pair<double, size_t>, 8> order;
  for (const PodSizeCount& pod : pods) order.emplace_back(-getDominantShare(pod), order.size());
  std::ranges::sort(order);
  const PodSizeCounts unsorted = pods;
  for (size_t i = 0; i < order.size(); ++i) pods[i] = unsorted[order[i].second];
  if (packFirstFit(nodes, pods)) return true;

  std::vector<const Resources*> podSizes;
  for (const PodSizeCount& pod : pods) {
    if (std::ssize(podSizes) + pod.count > kMaxPodsToSearch) return false;
    podSizes.insert(podSizes.begin(), static_cast<size_t>(pod.count), pod.size);
  }
  std::vector<Resources> availableByNode;
  for (auto node = nodes.rbegin(); node != nodes.rend() && availableByNode.size() < 2 * podSizes.size(); ++node) {
    availableByNode.insert(availableByNode.end(), std::min(static_cast<size_t>(node->count), podSizes.size()),
                           node->size);
  }
  int steps = kMaxSearchSteps;
  return packByBacktracking(availableByNode, podSizes, steps);
}

int64_t countPackable(const std::vector<NodeClass>& nodes, PodSizeCount pods) {
  int64_t fitCount = 0;
  for (auto node = nodes.rbegin(); node != nodes.rend() && fitCount < pods.count; ++node) {
    fitCount += node->count * node->size.countFitting(*pods.size);
  }
  return std::min(fitCount, pods.count);
}

int64_t countPackableWith(const std::vector<NodeClass>& nodes, PodSizeCounts pods, PodSizeCount extra) {
  const auto fits = [&](int64_t count) { return canPack(nodes, pods, {extra.size, count}); };
  if (extra.count == 0 || fits(extra.count)) return extra.count;
  // Pods whose nodes are lost must not block all other pods from the remaining nodes.
  for (PodSizeCount& pod : pods) pod.count = countPackable(nodes, pod);
  int64_t feasibleCount = 0;
  for (int64_t infeasibleCount = extra.count + 1; infeasibleCount - feasibleCount > 1;) {
    const int64_t middle = (feasibleCount + infeasibleCount) / 2;
    (fits(middle) ? feasibleCount : infeasibleCount) = middle;
  }
  return feasibleCount;
}

}  // namespace allot
