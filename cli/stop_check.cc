#include "cli/stop_check.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <map>

#include "controller/standalone_term.h"
#include "kube/objects/lease.h"

namespace allot::cli {
namespace {

constexpr Duration kStopCheckInterval = absl::Milliseconds(500);
// A follower takes a released Lease within this time.
constexpr Duration kTakeoverTime = absl::Seconds(1);
constexpr Duration kMaxExpiryWait = absl::Seconds(10);

// Keyed by a description of where each record is stored.
using LeaderRecords = std::map<std::string, kube::LeaseRecord>;

Result<LeaderRecords> readLeaderRecords(ClusterClient& client, const UninstallFlags& flags) {
  LeaderRecords records;
  const auto addLease = [&](kube::Field lease) {
    if (!kube::isLeaderLease(lease)) return;
    const kube::Field metadata = lease["metadata"];
    records[absl::StrCat("with the Lease ", metadata["namespace"].asStringView(), "/",
                         metadata["name"].asStringView())] = kube::decodeLease(lease);
  };
  const Result<void> listed = client.listObjects(
      "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.namespace%21%3Dkube-node-lease", addLease);
  if (!listed) {
    if (flags.ownNamespace.empty()) return std::unexpected(listed.error() + "; name Allot's namespace with -n");
    // A Lease that does not exist proves nothing here, since the namespace may be the wrong one.
    const Result<kube::Field> lease = client.getObject(kube::makeLeasePath(flags.ownNamespace, flags.lease));
    if (!lease) return std::unexpected(lease.error());
    addLease(*lease);
  }
  return controller::StandaloneTerm::readHeartbeat(client.getApi()).transform([&](const auto& heartbeat) {
    if (heartbeat.isHeld()) {
      records["without a Lease"] = {.holderIdentity = heartbeat.text.substr(0, heartbeat.text.find(' ')),
                                    .duration = 2 * absl::FromChrono(controller::StandaloneTerm::kHeartbeatInterval),
                                    .resourceVersion = heartbeat.resourceVersion};
    }
    return records;
  });
}

// Returns the time within which the holder renews `record`, or else a follower acquires it.
Duration getObservationTime(const kube::LeaseRecord& record) {
  if (record.holderIdentity.empty()) return kTakeoverTime;
  return std::max(record.duration * 0.3, std::min(record.duration, kMaxExpiryWait) + kTakeoverTime);
}

}  // namespace

Result<void> checkAllotIsStopped(ClusterClient& client, const UninstallFlags& flags) {
  const auto readRecords = [&] {
    return readLeaderRecords(client, flags).transform_error([](const std::string& cause) {
      return "cannot tell whether Allot still runs: " + cause;
    });
  };
  Result<LeaderRecords> before = readRecords();
  if (!before) return std::unexpected(before.error());
  Duration timeout;
  for (const auto& [location, record] : *before) timeout = std::max(timeout, getObservationTime(record));
  for (const Time deadline = absl::Now() + timeout; absl::Now() < deadline;) {
    absl::SleepFor(kStopCheckInterval);
    const Result<LeaderRecords> after = readRecords();
    if (!after) return std::unexpected(after.error());
    for (const auto& [location, record] : *after) {
      if (record.holderIdentity.empty() || record.resourceVersion == (*before)[location].resourceVersion) continue;
      return std::unexpected(absl::StrCat("Allot still runs ", location, ", as ", record.holderIdentity,
                                          "; stop it first, for example with helm uninstall"));
    }
  }
  return {};
}

}  // namespace allot::cli
