#include "controller/leader_proxy.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

namespace allot::controller {
namespace {

constexpr std::chrono::seconds kLeaderRequestTimeout{2};
// An unresponsive leader must not delay every admission review until its Lease expires.
constexpr Duration kBackoffAfterTimeout = absl::Seconds(5);

struct LeaderConnection {
  std::string url;
  kube::TlsOptions tls;
  std::unique_ptr<kube::HttpClient> client;
};

}  // namespace

void LeaderProxy::setCredentials(kube::TlsOptions tls, std::string token) {
  const std::scoped_lock lock(mutex_);
  token_ = std::move(token);
  tls_ = std::move(tls);
}

std::optional<Response> LeaderProxy::forwardRequest(const std::string& leaderUrl, const Route& route,
                                                    const Request& request) {
  thread_local LeaderConnection connection;  // One per client connection, since each has its own server thread.
  std::unique_lock lock(mutex_);
  if (leaderUrl.empty() || tls_.caPem.empty() || absl::Now() < retryAt_) return std::nullopt;
  if (connection.url != leaderUrl || connection.tls != tls_) connection = {leaderUrl, tls_};
  std::string path = token_.empty() ? getLeaderPath(route) : "/" + token_ + getLeaderPath(route);
  lock.unlock();

  if (!connection.client)
    connection.client =
        std::make_unique<kube::HttpClient>(connection.url, kube::HttpOptions{connection.tls, kLeaderRequestTimeout});
  for (const auto& [name, value] : request.query)
    path = kube::withQuery(path, kube::urlEscape(name) + "=" + kube::urlEscape(value));
  kube::HttpResult response =
      route.method == Route::Method::Get ? connection.client->get(path) : connection.client->post(path, request.body);
  if (response && (response->status >= 500 || response->status == 403)) return std::nullopt;
  if (response) return Response{response->status, std::move(response->body), std::move(response->contentType)};
  spdlog::debug("cannot reach the leader: {}", response.error().message);
  lock.lock();
  if (response.error().timedOut) retryAt_ = absl::Now() + kBackoffAfterTimeout;
  return std::nullopt;
}

}  // namespace allot::controller
