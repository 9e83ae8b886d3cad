#pragma once

#include <span>

#include "core/api/responses.h"
#include "core/lifecycle/pod_tracker.h"
#include "core/protocol/node_negotiation.h"

namespace allot {

// The responses to kube-scheduler. Only an Assumed pod passes filter.
class ExtenderHandlers {
 public:
  ExtenderHandlers(Cluster& cluster, UnschedulableIndex& unschedulable, PodPatchQueue& patches,
                   PodStateMachine& stateMachine, Assumptions& assumptions, PodTracker& tracker, Scheduler& scheduler)
      : cluster_(cluster),
        patches_(patches),
        stateMachine_(stateMachine),
        assumptions_(assumptions),
        tracker_(tracker),
        negotiation_(cluster, unschedulable, patches, stateMachine, assumptions, scheduler) {}

  FilterResponse filter(PodInfo info, std::span<const std::string_view> nodeNames);
  [[nodiscard]] std::vector<int> prioritize(std::string_view uid, std::span<const std::string_view> nodeNames) const;
  Result<BindingSpec> beginBind(std::string_view uid, std::string_view nodeName);
  void finishBind(std::string_view uid, Outcome outcome);

 private:
  Result<NodeSet> filterNodes(Pod& pod, const FeasibleNodes& feasible);
  BindingSpec sendBinding(Pod& pod);

  Cluster& cluster_;
  PodPatchQueue& patches_;
  PodStateMachine& stateMachine_;
  Assumptions& assumptions_;
  PodTracker& tracker_;
  NodeNegotiation negotiation_;
};

}  // namespace allot
