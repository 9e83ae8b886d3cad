#pragma once

#include "core/api/responses.h"
#include "core/lifecycle/pod_tracker.h"
#include "core/scheduling/scheduler.h"

namespace allot {

// The responses to the admission webhook.
class PodAdmission {
 public:
  PodAdmission(Cluster& cluster, PodStateMachine& stateMachine, PodTracker& tracker, Scheduler& scheduler)
      : cluster_(cluster), stateMachine_(stateMachine), tracker_(tracker), scheduler_(scheduler) {}

  // For a pod that is being created. With `mayAssume`, one that can start at once is assumed provisionally until it
  // appears; else it is gated.
  AdmissionResponse admit(PodInfo info, bool dryRun, bool mayAssume);
  // For a pod that is being resized to `info`. What it grows by is charged provisionally until the resize appears.
  Result<void> admitResize(const PodInfo& info, bool dryRun);

 private:
  // Returns why the pod cannot start at once.
  std::optional<Reason> assumeProvisionally(PodInfo info, bool dryRun);

  Cluster& cluster_;
  PodStateMachine& stateMachine_;
  PodTracker& tracker_;
  Scheduler& scheduler_;
};

}  // namespace allot
