#pragma once

// How CapacityReservations limit other pods.

#include "core/feasibility/tentative_state.h"

namespace allot {

// Whether a pod of `podClass` that starts at `now` may use `reservation` on `node`, whatever its precedence.
bool canUseReservedCapacity(const CapacityReservation& reservation, const Node& node, const PodClass& podClass,
                            Time now);

// The node's available resources in `view`, less the reservations for which `isRespected` holds. The pods of a
// Reservation consume its capacity, and Reservations that follow each other share capacity. Amounts can be negative.
Resources getUnreservedResources(const Node& node, UsageView view,
                                 absl::FunctionRef<bool(const CapacityReservation&)> isRespected);

// The peak that Advance reservations need of `limit` before `end`, beyond what their pods use.
Amount getReservedQuota(const TentativeState& state, const Limit& limit, std::string_view namespaceName, Time end);

// On whose behalf a check is made. That decides which reserved capacity it may use.
class Requester {
 public:
  virtual ~Requester() = default;

  [[nodiscard]] virtual bool canUse(const TentativeState& state, const CapacityReservation& reservation,
                                    const Node& node, const PodClass& podClass) const {
    return canUseReservedCapacity(reservation, node, podClass, state.getTime());
  }

  // One of `limits` whose remaining quota is reserved for others, to the exclusion of a pod of `podClass`.
  [[nodiscard]] virtual std::optional<Limit> findReservedLimit(const TentativeState& state, const PodClass& podClass,
                                                               PartitionId partition, const LimitList& limits) const;
};

}  // namespace allot
