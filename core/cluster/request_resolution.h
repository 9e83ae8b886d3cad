#pragma once

#include "core/cluster/cluster.h"

namespace allot {

// Finds the queue and the partitions of a class.
ResolvedRequest resolveRequest(Cluster& cluster, const PodClass& podClass);

// The pod's own label expression, else its queue's default, else `default`.
Result<Expression> getLabelExpression(const Cluster& cluster, const PodClass& podClass, QueueId queue);

// The partitions of that expression. But a pod without one of its own, whose selector or devices rule out all of
// those, requests the partitions where it could run.
PartitionSet getRequestedPartitions(const Cluster& cluster, const PodClass& podClass, const Expression& expression);

// "partition gpu" or "partitions a, b, c, d and others".
std::string describePartitions(const Cluster& cluster, const PartitionSet& partitions);

}  // namespace allot
