#pragma once

// Validates a reservation's spec, and resolves it to partitions and pod sizes.

#include "core/reservations/cron.h"
#include "core/reservations/stage_search.h"

namespace allot {

// The reason for rejections that a change to queues, labels or namespaces may resolve. Admission is then repeated.
inline constexpr std::string_view kNotSetUp = "NotSetUp";

// The queue, if the namespace may reserve in it.
std::expected<const Queue*, PlanningFailure> findReservableQueue(const Cluster& cluster, const std::string& name,
                                                                 const std::string& namespaceName);

// Returns an error that does not depend on the cluster's state, if the spec has one.
std::optional<PlanningFailure> validateReservationSpec(const ReservationSpec& spec);

std::expected<std::vector<ResolvedStage>, PlanningFailure> resolveStages(Cluster& cluster, Calendar& calendar,
                                                                         const Queue& queue,
                                                                         const ReservationSpec& spec);

// Includes the pod slot.
Resources resolvePodSize(Cluster& cluster, const NamedResources& pod);

}  // namespace allot
