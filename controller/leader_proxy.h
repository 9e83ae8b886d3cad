#pragma once

#include <mutex>
#include <optional>

#include "kube/client/http.h"
#include "service/http_server.h"

namespace allot::controller {

// Forwards a follower's requests to the leader's webhook port, since only the leader knows the assumed pods and
// reserved capacity. Thread-safe.
class LeaderProxy {
 public:
  static constexpr std::string_view kPathPrefix = "/leader/";

  // `token` precedes each path, unless it is empty.
  void setCredentials(kube::TlsOptions tls, std::string token);
  // Returns nullopt if the leader is unknown, unreachable or times out, or responds with 403 or 5xx.
  std::optional<Response> forwardRequest(const std::string& leaderUrl, const Route& route, const Request& request);

  // Returns the path at which the leader serves forwarded requests. It never forwards them again.
  static std::string getLeaderPath(const Route& route) { return std::string(kPathPrefix) + route.path.substr(1); }

 private:
  std::mutex mutex_;  // Guards tls_, token_ and retryAt_.
  kube::TlsOptions tls_;
  std::string token_;
  Time retryAt_ = kInfinitePast;
};

}  // namespace allot::controller
