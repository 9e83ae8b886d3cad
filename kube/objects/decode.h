#pragma once

// Converts Kubernetes objects to core's types. Decoding never fails: an invalid field sets the object's `problem`, so
// that it blocks only that object.

#include "core/api/objects.h"
#include "core/api/queue_spec.h"
#include "core/partitions/partition_map.h"
#include "kube/objects/field.h"

namespace allot::kube {

PodInfo decodePod(Field pod);
// For the object in a review of a resize, whose status still describes the previous size.
PodInfo decodeResizedPod(Field pod);
NodeInfo decodeNode(Field node);
NamespaceInfo decodeNamespace(Field object);
DisruptionBudgetInfo decodeDisruptionBudget(Field budget);
NodeLabelSpec decodeNodeLabel(Field label);
QueueSpec decodeQueue(Field queue);

// The parts that several kinds share.
Labels decodeLabels(Field labels);
Selector decodeMatchLabels(Field labels);
Result<Selector> decodeRequirements(Field requirements);
Result<Selector> decodeLabelSelector(Field selector);
Result<NamedResources> decodeResources(Field resources);
uint64_t decodeResourceVersion(Field object);
std::vector<std::string> decodeFinalizers(Field object);
// The owner reference that has `controller: true`, if any.
Field findController(Field object);

}  // namespace allot::kube
