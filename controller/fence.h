#pragma once

// The fence: an admission policy that rejects the binds and evictions of earlier terms.

#include <chrono>

#include "core/base/text.h"
#include "kube/client/api.h"

namespace allot::controller {

// API servers load changed admission policies once a second.
inline constexpr std::chrono::seconds kFencePropagationDelay{2};

// Why a process must stop using its engine.
enum class Interruption {
  None,
  LeadershipLost,  // another process has a later term
  EtcdRestored,    // a write was rolled back, as by an etcd restore; earlier reads may be invalid too
  SchedulerDown,   // another replica takes over, since this one's kube-scheduler is down
};

// The state that a process keeps when it restarts with a new engine.
struct ElectionHistory {
  int64_t highestTerm = 0;                                            // A restore lowers the stored term.
  std::optional<std::chrono::steady_clock::time_point> handedOverAt;  // because its kube-scheduler was down
};

// Returns 0 if the policy does not exist.
Result<int64_t> readFenceTerm(kube::Api& api);
Result<void> applyFence(kube::Api& api, int64_t term);
// Compares the stored term with the `term` that this process has applied.
Result<Interruption> checkFence(kube::Api& api, int64_t term);

// Whether a consistent read of an object returned an earlier resourceVersion than a previous one did. An object keeps
// its version in a backup, so this holds however far etcd's revision is advanced by the restore.
bool isVersionRolledBack(std::string_view previousVersion, std::string_view currentVersion);

// `podName` or the host's name, with a random suffix.
std::string makeProcessIdentity(const std::string& podName);

}  // namespace allot::controller
