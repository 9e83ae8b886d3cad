#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <variant>
#include <vector>

#include "core/queues/queue_tree.h"

namespace allot {

struct QueueDeletion {
  std::string name;
};

struct NodeLabelDeletion {
  std::string name;
};

// A proposed creation, edit or deletion.
using ConfigChange = std::variant<QueueSpec, QueueDeletion, NodeLabelSpec, NodeLabelDeletion>;

struct ValidationResult {
  std::string error;  // the cause and the remedy; empty if the change is allowed
  std::string warning;
};

// Rejects a change that is malformed or would stop a working queue. `queues` must be compiled, and `hasPods` tells
// whether any pod runs or waits in a queue.
ValidationResult validateConfigChange(const ConfigChange& change, const QueueTree& queues,
                                      const PartitionMap& partitions, const ResourceNames& resources,
                                      absl::FunctionRef<bool(QueueId)> hasPods);

}  // namespace allot
