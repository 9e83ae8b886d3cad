#pragma once

#include "core/api/reports.h"
#include "core/pending/unschedulable_index.h"

namespace allot {

// Adds the queue and its descendants.
void addSurplus(const Cluster& cluster, const Queue& queue, Surplus& surplus);
QueueReport makeQueueReport(const Cluster& cluster, const UnschedulableIndex& unschedulable, const Queue& queue,
                            const Surplus& surplus);

}  // namespace allot
