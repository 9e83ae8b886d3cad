#pragma once

#include "cli/commands.h"
#include "cli/inspect/cluster_client.h"

namespace allot::cli {

// Fails if a process of Allot renews a Lease in any namespace or its heartbeat, or if that cannot be determined.
Result<void> checkAllotIsStopped(ClusterClient& client, const UninstallFlags& flags);

}  // namespace allot::cli
