#pragma once

// Whether pods fit on nodes as whole pods: three pods of 5 GPUs do not fit two nodes of 8.

#include <vector>

#include "core/resources/resources.h"

namespace allot {

// A number of nodes of equal size.
struct NodeClass {
  Resources size;
  int64_t count = 0;
};

// A number of pods of equal size.
struct PodSizeCount {
  const Resources* size = nullptr;
  int64_t count = 0;
};

using PodSizeCounts = absl::InlinedVector<PodSizeCount, 8>;

// True only if it finds a node for all of `pods` and `extra`. With more than a few pods it can miss a very tight
// packing. `nodes` is sorted by ascending size.
bool canPack(const std::vector<NodeClass>& nodes, PodSizeCounts pods, PodSizeCount extra);

// How many of `pods` fit on the empty nodes.
int64_t countPackable(const std::vector<NodeClass>& nodes, PodSizeCount pods);
// How many of `extra` fit in addition to `pods`.
int64_t countPackableWith(const std::vector<NodeClass>& nodes, PodSizeCounts pods, PodSizeCount extra);

}  // namespace allot
