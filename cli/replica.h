#pragma once

#include "controller/leadership.h"
#include "controller/standalone_term.h"
#include "kube/client/http.h"
#include "kube/objects/encode.h"
#include "service/http_server.h"
#include "service/shared_engine.h"
#include "service/telemetry.h"

namespace allot::cli {

// The leader or follower role of one `allot serve` process. Without a Lease there are no other replicas, and it leads
// as soon as it has fenced its predecessor.
//
// A follower serves requests from a standby engine. The active engine is loaded only after the election, so a failover
// is equivalent to a restart and no state from an earlier term leaks into it.
class Replica {
 public:
  Replica(const std::optional<controller::LeadershipOptions>& options, bool fenced,
          controller::ElectionHistory& history, const std::shared_ptr<kube::Connection>& connection,
          const Topology& topology, SharedEngine& activeEngine, Telemetry& telemetry);
  ~Replica();

  // Whether it can serve requests, as leader or follower.
  [[nodiscard]] bool isReady() const;
  [[nodiscard]] bool isElected() const;
  [[nodiscard]] controller::Interruption getInterruption() const;
  [[nodiscard]] bool isInterrupted() const { return getInterruption() != controller::Interruption::None; }
  [[nodiscard]] std::optional<bool> isSchedulerActive() const;
  // For the API client that applies decisions.
  [[nodiscard]] kube::WriteGuard getWriteGuard() const;
  // Constant once elected.
  [[nodiscard]] kube::Term getTerm() const;
  // Frees the standby engine's pods and watches. Call once the active engine is ready.
  void stopFollowing();
  // Releases the Lease. All writes must have completed.
  void resign();

  // Each returned route is proxied to the leader if there is one, and otherwise served from the standby engine.
  std::vector<Route> makeReportRoutes(const std::function<std::vector<Route>(SharedEngine&)>& routeFactory);
  // Also returns the leader's endpoints for all proxied routes, so call it after makeReportRoutes().
  std::vector<Route> makeWebhookRoutes(std::vector<Route> active);
  void setPeerCredentials(kube::TlsOptions tls, std::string token);

 private:
  struct Follower;
  Route makeProxiedRoute(const Route& active, const Route& standby);

  SharedEngine& activeEngine_;
  std::unique_ptr<Follower> follower_;
  std::optional<controller::Leadership> leadership_;
  std::optional<controller::StandaloneTerm> standalone_;
};

}  // namespace allot::cli
