#pragma once

#include "core/feasibility/reserved_capacity.h"

namespace allot {

// The kinds of reserved capacity that a check respects.
enum class ReservationScope {
  All,
  AdvanceOnly,  // for a pod that has its node already, which a later Backfill reservation does not take away
  None,
};

struct FitOptions {
  const Requester* requester = nullptr;  // without one, no reserved capacity can be used
  UsageView view = UsageView::All;
  ReservationScope reservations = ReservationScope::All;

  const NodeSet* localNodes = nullptr;  // if given, those that the pod's locality options admit
  const NodeSet* domain = nullptr;      // if given, the only nodes to consider
  const NodeSet* rejectedNodes = nullptr;

  const Resources* adjustment = nullptr;  // added to the node's available resources; may be negative
  const Pod* assignedPod = nullptr;       // the pod itself, if it is on the node already: it conflicts only with others
  bool countsPods = false;                // sets FitResult::podCount, which takes divisions
};

// Each is one constraint, in the order in which they are checked.
enum class FitFilter {
  NodeSelection,
  Locality,
  Domain,
  SchedulerRejection,
  NodeCondition,
  PodAntiAffinity,
  NodeResources
};

struct FitResult {
  enum class Status {
    Fits,
    Unschedulable,  // it would fit if `shortfall` were freed
    Unresolvable,   // preemption cannot help
  };

  Status status = Status::Fits;
  std::optional<FitFilter> failedFilter;
  Resources shortfall;
  int64_t podCount = 0;  // how many pods of the class fit

  [[nodiscard]] bool fits() const { return status == Status::Fits; }
};

// Whether a pod of `podClass` fits the node. Every part of core decides that here.
FitResult checkFit(const TentativeState& state, const PodClass& podClass, NodeId node, const FitOptions& options);

}  // namespace allot
