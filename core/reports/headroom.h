#pragma once

#include "core/api/reports.h"
#include "core/feasibility/quota.h"
#include "core/pending/unschedulable_index.h"
#include "core/reservations/calendar.h"

namespace allot {

// The part of the partition's available resources that Backfill and Advance reservations hold.
Resources getReservedResources(const Cluster& cluster, PartitionId partition);
// What the tenant's limits leave of `available` in the partition, in amounts that pods can use.
Resources capByQuota(const TentativeState& state, const Resources& available, Tenant tenant, PartitionId partition,
                     const QuotaOptions& options);
// The options under which a quota check sees what a new pod could have, after Reservations and the large pods ahead of
// it. They refer to the arguments.
QuotaOptions getNewPodQuotaOptions(const TentativeState& state, const UnschedulableIndex& unschedulable, Tenant tenant);
// Whether a new pod can start in the queue.
bool acceptsPods(const Queue& queue);

// It interns the query's resources and node constraints in `cluster`, and changes nothing else.
std::expected<Headroom, QueryError> computeHeadroom(Cluster& cluster, const UnschedulableIndex& unschedulable,
                                                    Calendar& calendar, const HeadroomQuery& query);

}  // namespace allot
