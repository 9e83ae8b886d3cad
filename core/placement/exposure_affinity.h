#pragma once

#include "core/cluster/cluster.h"

namespace allot {

// Whether the pod's own requests or selectors narrow the nodes that it can run on.
bool selectsNodes(const PodClass& podClass);

// Autoscalers add no node for a pod that fits an existing one by kube-scheduler's filters. So a pod that is exposed to
// them gets this required node affinity, which rules out the partitions that it may not use. Nothing if there is none
// to add.
std::optional<std::vector<Selector>> getExposureAffinity(const Cluster& cluster, const PodClass& podClass);

}  // namespace allot
