#pragma once

// Human-readable formatting: values are rounded and scaled to a suitable unit.

#include <string>
#include <string_view>
#include <vector>

#include "core/api/reports.h"

namespace allot {

// Such as 12, 0.25 or 1.5Ti. Never rounded up, since the value may be a guarantee.
std::string formatRoundedAmount(std::string_view resource, Amount amount);
// Such as 0s, 2m5s or 3d4h.
std::string formatRoundedDuration(Duration duration);

// The resources that get a table column: devices, then cpu and memory.
std::vector<std::string> selectPrimaryResources(std::vector<std::string> resources);

// A queue's guarantee and usage of one resource.
struct GuaranteeUsage {
  std::string resource;
  Amount guaranteed;
  Amount used;
  // Such as "7 nvidia.com/gpu in h100 (146%)"; empty if nothing can be preempted. A sum over partitions can hide this.
  std::string preemptible;
};
// For `partition`, or for all if it is empty. An empty `resource` selects the highest ratio of usage to guarantee.
GuaranteeUsage getGuaranteeUsage(const QueueReport& queue, std::string_view partition, std::string_view resource);

}  // namespace allot
