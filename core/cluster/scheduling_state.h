#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>

namespace allot {

// Pending, but not Allot's to schedule: another scheduler's, behind another gate, or in a queue that only observes.
struct Unmanaged {
  bool countsAsDemand = false;
};

// In the pending queue.
struct Queued {
  // Set if its gate is removed so that an autoscaler sees it: the serial of its class at that time. Exposure narrows
  // its node affinity, which gives it another class.
  std::optional<uint64_t> exposedClassSerial;
};

// Assigned to a node that its victims have yet to leave.
struct Preempting {
  std::shared_ptr<const std::string> blocker;  // what delays the victims, shared by the pods of one preemption
};

// Assigned to a node and charged to its queue. Only such a pod passes filter.
struct Assumed {
  uint64_t serial = 0;             // orders pods by when they were assumed
  bool passedFilter = false;       // kube-scheduler has accepted a node for it
  bool failedAfterFilter = false;  // and has reported a failure since
  bool permitted = false;          // enough members of its gang have passed filter too
};

// Its binding is being written, or may yet take effect.
struct Binding {
  int requestCount = 0;  // kube-scheduler may time out on one request and send another
};

struct Bound {};

// Kept only because it counts toward its gang's size.
struct Succeeded {};

// Only PodStateMachine moves a pod from one state to another.
using SchedulingState = std::variant<Unmanaged, Queued, Preempting, Assumed, Binding, Bound, Succeeded>;

}  // namespace allot
