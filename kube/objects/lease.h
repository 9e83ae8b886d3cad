#pragma once

#include <string>

#include "kube/objects/field.h"

namespace allot::kube {

// A leader whose kube-scheduler is down offers its Lease, and keeps it until a follower has accepted.
enum class Handover { None, Offered, Accepted };

// The Lease by which replicas of Allot elect a leader.
struct LeaseRecord {
  std::string holderIdentity;  // empty once released
  int64_t term = 0;
  Duration duration;
  std::string schedulerLease;  // that of the holder's kube-scheduler
  std::string webhookUrl;
  std::string resourceVersion;  // empty if the Lease does not exist
  Handover handover = Handover::None;
};

// Returns the collection's path if `name` is empty.
std::string makeLeasePath(std::string_view namespaceName, std::string_view name);

// Whether a replica of Allot has written it.
bool isLeaderLease(Field lease);
LeaseRecord decodeLease(Field lease);
// The body of a create request, and also a merge patch that fails unless the resourceVersion is current.
std::string encodeLease(std::string_view name, const LeaseRecord& record, Time now);

// A merge patch that accepts the handover offered in `resourceVersion` of the Lease, and fails on any other version.
std::string encodeHandoverAcceptance(std::string_view resourceVersion);

// A kube-scheduler's Lease, either released or held indefinitely. With `podUid`, that pod is its owner.
std::string encodeSchedulerLease(std::string_view name, bool released, std::string_view podName = {},
                                 std::string_view podUid = {});

}  // namespace allot::kube
