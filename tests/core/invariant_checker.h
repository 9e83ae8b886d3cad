#pragma once

#include "reservation_cluster.h"

namespace allot {

class ReferenceModel;

// A FakeCluster that checks Allot's invariants against the ReferenceModel and the accounting audit, and throws at the
// first violation. Each binding is checked as it is sent: only a binding can exceed a max, overcommit a node or use a
// forbidden one, whereas such a state may result from a lowered max or from a pod that bypassed Allot.
class InvariantChecker : public ReservationCluster {
 public:
  InvariantChecker();

  // Delivers all pending watch events.
  void deliverAllEvents();
  void setClockBack(Duration duration);

  void checkAccounting();
  // Headroom must agree with the ReferenceModel's count and with admission.
  void checkHeadroom(const std::string& namespaceName, const std::string& expression, const std::string& request);
  // Waits for replanning. Then `addReservation` must not overcommit the plan or move other reservations.
  void checkPlan(const std::function<void()>& addReservation);
  // Advances the clock until the cluster is idle. Fault injection must be disabled.
  void checkSteadyState();
  void checkNoStateRetained();

  // Gangs that something other than Allot may have left partially running.
  std::set<Job> disruptedGangs;

 private:
  // Whether Allot has received every event that the ReferenceModel reflects, except for pod terminations.
  bool isEngineSynced();
  [[nodiscard]] bool isUnchecked(const ReferenceModel& model, const Pod& pod) const;
  void checkFilterPass(const Pod& pod);
  void checkStart(const Pod& pod, const NodeInfo& node, const BindingSpec& binding);
  [[nodiscard]] std::map<std::string, ReservationReport> listAcceptedReservations() const;
  void checkNotOvercommitted();
  void checkPendingPods();
  void checkGangs();
  std::optional<std::string> findFeasibleNode(const ReferenceModel& model, const Pod& pod);

  std::set<std::string> unchargedPods_;  // pods that started without a charge
  std::set<Job> filteredGangs_;
};

}  // namespace allot
