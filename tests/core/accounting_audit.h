#pragma once

// The only part of the tests that looks inside the Engine. An empty string means that there is nothing to report.

#include <map>
#include <string>

#include "core/engine/engine.h"

namespace allot {

// Recounts everything from the table of pods, and names the first running total that differs.
std::string auditAccounting(const Engine& engine);

// The node of every assigned pod, by UID. "?" follows it unless the pod is bound.
std::map<std::string, std::string> getAssignedNodes(const Engine& engine);

// Whether capacity on the node, or quota in its partition, is reserved for others than the queued pod.
bool isReservedForOthers(const Engine& engine, std::string_view uid, std::string_view node);

// Whether the pending pod passes unchecked because it has lost its queue.
bool isReleased(const Engine& engine, std::string_view uid);

// Whether any capacity is reserved, or may be about to be.
bool hasReservedCapacity(const Engine& engine);

// What the Engine still remembers of pods and nodes.
std::string describeRetainedState(const Engine& engine);

// Every pod and scheduling unit, for the report of a failure.
std::string describeState(const Engine& engine);

}  // namespace allot
