#pragma once

// The cluster writes that core requests from its caller.

#include <cstdint>
#include <optional>
#include <string>

#include "core/api/objects.h"

namespace allot {

struct PodRef {
  std::string uid;
  std::string namespaceName;
  std::string name;
};

// Changes to one pending pod.
struct PodWrite {
  PodRef pod;
  bool ungate = false;
  std::optional<std::string> nominatedNode;  // empty to clear it
  std::optional<std::string> waitingReason;  // empty to remove it
  std::optional<uint64_t> wakeSequence;      // a number that the pod has not carried before
  std::optional<std::string> event;
  std::optional<uint64_t> requiredResourceVersion;
  bool markQueued = false;  // record that it has had a queue
  std::optional<Duration> activeDeadline;
  std::optional<LocalityProgress> locality;
  std::optional<std::vector<Selector>> affinity;  // replaces its required node affinity
};

// One change to a pod that has a node.
struct BoundPodWrite {
  enum class Kind {
    MoveCharge,           // record that it is charged to `queue`
    SetPreemptionNotice,  // record `preemptionNoticeTime`, and warn with `message`
    ClearPreemptionNotice,
    MarkForEviction,
    Unmark,
    RestoreJobFinalizer,
  };

  PodRef pod;
  Kind kind{};
  std::string queue;
  Time preemptionNoticeTime;
  std::string message;
};

struct Eviction {
  PodRef pod;
  std::string message;
  std::string queue;                    // the victim's
  std::optional<Duration> gracePeriod;  // if shorter than the pod's own
  bool overridesPdb = false;            // delete the pod if a disruption budget rejects the eviction
};

enum class Outcome {
  Done,
  Rejected,       // it certainly did not happen
  Unknown,        // it may have happened, or still happen
  Gone,           // there is no such pod
  RejectedByPdb,  // an eviction that a disruption budget rejected
};

}  // namespace allot
