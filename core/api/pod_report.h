#pragma once

// What core tells of one pod.

#include <optional>
#include <string>
#include <vector>

#include "core/api/reason.h"
#include "core/resources/amount.h"

namespace allot {

struct PodReport {
  std::string queue;             // empty if it has none, or may not use the one that it names
  std::optional<Reason> reason;  // while it is pending
};

// A max that leaves too little for a pod, or for all of its gang.
struct BlockingLimit {
  std::string queue;  // the pod's own, or an ancestor
  bool perNamespace = false;
  std::string resource;
  std::string partitions;  // such as "partitions gpu, gpu+publicip"
  Amount max;
  Amount used;
  Amount requested;
};

// Among the queued pods that request one of the same partitions, counted from 1, at the current shares.
struct QueuePosition {
  int64_t position = 0;
  int64_t total = 0;
};

struct Explanation {
  PodReport report;
  std::vector<std::string> path;  // of queues, from the top level down
  std::vector<std::string> partitions;
  std::vector<BlockingLimit> limits;
  std::optional<QueuePosition> inQueue;
  std::optional<QueuePosition> overall;
  std::vector<std::string> alternativePartitions;  // partitions that it does not request, where it could start now
};

}  // namespace allot
