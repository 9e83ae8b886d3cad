#include "cli/replica.h"

#include "controller/leader_proxy.h"
#include "controller/watches.h"
#include "controller/webhook.h"

namespace allot::cli {
namespace {

constexpr std::array<std::string_view, 3> kProcessLocalPaths{"/metrics", "/healthz", "/readyz"};

}  // namespace

struct Replica::Follower {
  Follower(const std::shared_ptr<kube::Connection>& connection, const Topology& topology, Telemetry& telemetry)
      : engine(topology, SharedEngine::Role::Standby),
        readOnlyApi(connection, [] { return false; }),
        webhook(engine, telemetry),
        statusWriter(engine, readOnlyApi, telemetry),
        watches(std::in_place, connection, engine, statusWriter) {}

  SharedEngine engine;
  kube::Api readOnlyApi;
  controller::LeaderProxy leaderProxy;
  std::vector<Route> leaderRoutes;
  controller::Webhook webhook;
  controller::StatusWriter statusWriter;
  std::optional<controller::Watches> watches;
};

Replica::Replica(const std::optional<controller::LeadershipOptions>& options, bool fenced,
                 controller::ElectionHistory& history, const std::shared_ptr<kube::Connection>& connection,
                 const Topology& topology, SharedEngine& activeEngine, Telemetry& telemetry)
    : activeEngine_(activeEngine) {
  if (!options) {
    if (fenced) standalone_.emplace(connection, history);
    return;
  }
  follower_ = std::make_unique<Follower>(connection, topology, telemetry);
  leadership_.emplace(*options, connection, history, [&activeEngine] { return activeEngine.isReady(); });
}

Replica::~Replica() = default;

bool Replica::isReady() const {
  return activeEngine_.isReady() || (leadership_ && leadership_->hasJoined() && follower_->engine.isReady());
}

bool Replica::isElected() const {
  return leadership_ ? leadership_->isElected() : !standalone_ || standalone_->isElected();
}

controller::Interruption Replica::getInterruption() const {
  if (standalone_) return standalone_->getInterruption();
  return leadership_ ? leadership_->getInterruption() : controller::Interruption::None;
}

std::optional<bool> Replica::isSchedulerActive() const {
  return leadership_ ? leadership_->isSchedulerActive() : std::nullopt;
}

kube::WriteGuard Replica::getWriteGuard() const {
  if (standalone_) return [this] { return standalone_->isHeld(); };
  if (!leadership_) return {};
  return [this] { return leadership_->isHeld(); };
}

kube::Term Replica::getTerm() const {
  if (standalone_) return standalone_->getTerm();
  return leadership_ ? leadership_->getTerm() : kube::kNoTerm;
}

void Replica::stopFollowing() {
  if (!follower_) return;
  follower_->watches.reset();
  follower_->engine.runUpdate([](Engine& engine) {
    engine.beginPodListing();
    engine.endPodListing();
  });
}

void Replica::resign() {
  if (leadership_) leadership_->resign();
  if (standalone_) standalone_->resign();
}

Route Replica::makeProxiedRoute(const Route& active, const Route& standby) {
  // Admitting a pod commits no quota, since it must still be bound. Admitting a resize does, so it requires the Lease.
  const auto canServe = [this, commitsQuota = active.path == controller::Webhook::kResizePath] {
    return activeEngine_.isReady() && (!commitsQuota || leadership_->isHeld());
  };
  follower_->leaderRoutes.push_back(
      {active.method, controller::LeaderProxy::getLeaderPath(active), [=](const Request& request) {
         return canServe() ? active.handler(request) : Response::text(503, "this replica does not lead\n");
       }});
  return {active.method, active.path, [=, this](const Request& request) {
            if (canServe()) return active.handler(request);
            std::optional<Response> response =
                follower_->leaderProxy.forwardRequest(leadership_->getLeaderUrl(), active, request);
            return response ? *std::move(response) : standby.handler(request);
          }};
}

std::vector<Route> Replica::makeReportRoutes(const std::function<std::vector<Route>(SharedEngine&)>& routeFactory) {
  std::vector<Route> routes = routeFactory(activeEngine_);
  if (!follower_) return routes;
  const std::vector<Route> standby = routeFactory(follower_->engine);
  for (size_t i = 0; i < routes.size(); ++i) {
    if (!std::ranges::contains(kProcessLocalPaths, routes[i].path)) routes[i] = makeProxiedRoute(routes[i], standby[i]);
  }
  return routes;
}

std::vector<Route> Replica::makeWebhookRoutes(std::vector<Route> active) {
  if (!follower_) return active;
  const std::vector<Route> standby = follower_->webhook.makeRoutes();
  for (size_t i = 0; i < active.size(); ++i) active[i] = makeProxiedRoute(active[i], standby[i]);
  std::ranges::copy(follower_->leaderRoutes, std::back_inserter(active));
  return active;
}

void Replica::setPeerCredentials(kube::TlsOptions tls, std::string token) {
  if (follower_) follower_->leaderProxy.setCredentials(std::move(tls), std::move(token));
}

}  // namespace allot::cli
