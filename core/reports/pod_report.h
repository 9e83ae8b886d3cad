#pragma once

#include "core/api/pod_report.h"
#include "core/cluster/cluster.h"

namespace allot {

PodReport makePodReport(const Cluster& cluster, const Pod& pod);
// Scans every queued pod and every node, so it is not for a server that holds a lock.
Explanation explainPod(const Cluster& cluster, const Pod& pod);

}  // namespace allot
