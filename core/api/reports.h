#pragma once

// Reports on core's state. Amounts are whole units, except for cpu.

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/resources/resources.h"

namespace allot {

struct QueueAmounts {
  std::string resource;
  Amount guaranteed;
  Amount max;
  Amount used;
  Amount borrowed;
  Amount pending;
  Amount headroom;
  Amount reclaimable;
  Amount preemptible;

  bool operator==(const QueueAmounts&) const = default;
};

struct QueueAmountField {
  std::string_view name;
  Amount QueueAmounts::* field;
  std::string_view description;
};

inline constexpr std::array<QueueAmountField, 8> kQueueAmountFields = {{
    {"guaranteed", &QueueAmounts::guaranteed, "The queue's guarantee, with absolute amounts spread by partition size."},
    {"max", &QueueAmounts::max, "The tightest max on the queue and its ancestors, else the partition's size."},
    {"used", &QueueAmounts::used, "What its pods hold, borrowed room included."},
    {"borrowed", &QueueAmounts::borrowed, "The part of its use that is borrowed."},
    {"pending", &QueueAmounts::pending, "What its waiting pods ask for."},
    {"headroom", &QueueAmounts::headroom, "What it could start now."},
    {"reclaimable", &QueueAmounts::reclaimable, "What it could take back beyond its headroom."},
    {"preemptible", &QueueAmounts::preemptible, "The part of its use that is borrowed or over its guarantee."},
}};

struct QueueReport {
  std::string name;
  std::string parent;
  std::string state;
  std::string errorMessage;  // empty when it is ready
  std::vector<std::string> warnings;
  int64_t running = 0;
  int64_t waiting = 0;
  int64_t bypassed = 0;
  // The partitions where it has access, pods or demand.
  std::map<std::string, std::vector<QueueAmounts>> partitions;
  // Over all of them. Limits that span partitions count once.
  std::vector<QueueAmounts> total;

  bool operator==(const QueueReport&) const = default;
};

// Usage that other queues could preempt.
struct Surplus {
  absl::flat_hash_map<PartitionId, Resources> borrowed;
  // What a sibling could take from each queue, and the sum of that over each queue's children.
  absl::flat_hash_map<std::pair<QueueId, PartitionId>, Resources> byQueue;
  absl::flat_hash_map<std::pair<QueueId, PartitionId>, Resources> byParent;
};

// What the reports on all queues share.
struct QueueSummary {
  std::vector<std::string> names;
  Surplus surplus;
};

struct PartitionReport {
  std::string name;
  bool exclusive = false;
  size_t nodes = 0;
  NamedResources capacity;
  NamedResources free;
  NamedResources reserved;  // the part of `free` that is reserved
};

struct LabelReport {
  std::string name;
  std::string errorMessage;
  size_t nodes = 0;
  std::vector<std::string> partitions;

  bool operator==(const LabelReport&) const = default;
};

// Only `queue` is required. The rest is text as in a pod's keys; `fits` is like "cpu=4,memory=8Gi".
struct HeadroomQuery {
  std::string queue;
  std::string labels;
  std::string namespaceName;
  std::string fits;
  std::string locality;
  std::string avoid;
  std::string at;      // a time, or a duration from now
  std::string length;  // how long the capacity must stay available
};

struct Headroom {
  using AmountsByResource = std::map<std::string, Amount>;  // zeros are stated
  std::map<std::string, AmountsByResource> partitions;
  AmountsByResource total;
  std::optional<int64_t> fits;
  std::optional<int64_t> fitsAfterPreemption;  // includes `fits`
};

struct QueryError {
  bool notFound = false;
  std::string message;
};

}  // namespace allot
