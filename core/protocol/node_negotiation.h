#pragma once

#include "core/lifecycle/assumptions.h"
#include "core/scheduling/scheduler.h"

namespace allot {

inline constexpr std::string_view kRedirectedMessage = "Allot has chosen another node for it";

// The nodes that passed kube-scheduler's own filters.
struct FeasibleNodes {
  NodeSet nodes;
  bool complete = false;       // no other node would pass
  std::string_view nominated;  // kube-scheduler tried this one first
};

// How Allot and kube-scheduler agree on the node for a pod.
class NodeNegotiation {
 public:
  NodeNegotiation(const Cluster& cluster, UnschedulableIndex& unschedulable, PodPatchQueue& patches,
                  PodStateMachine& stateMachine, Assumptions& assumptions, Scheduler& scheduler)
      : cluster_(cluster),
        unschedulable_(unschedulable),
        patches_(patches),
        stateMachine_(stateMachine),
        assumptions_(assumptions),
        scheduler_(scheduler) {}

  // Has the pod Assumed on one of the feasible nodes and permitted to bind, or says why not.
  Result<void> negotiate(Pod& pod, const FeasibleNodes& feasible);
  // The feasible nodes that are as acceptable as the pod's assigned one, for kube-scheduler to score.
  [[nodiscard]] NodeSet listAlternatives(const Pod& pod, const FeasibleNodes& feasible) const;

 private:
  const Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  PodPatchQueue& patches_;
  PodStateMachine& stateMachine_;
  Assumptions& assumptions_;
  Scheduler& scheduler_;
};

}  // namespace allot
