#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <atomic>
#include <mutex>

#include "core/base/time.h"
#include "kube/client/api.h"
#include "service/http_server.h"

namespace allot::controller {

// Authorizes access to tenants' names on the metrics port. Allows a client on loopback, and one whose bearer token may
// `get` the non-resource URL. Thread-safe.
class MetricsAccess {
 public:
  explicit MetricsAccess(const std::shared_ptr<kube::Connection>& connection);

  // Wraps all routes except the probes. `anonymousScrape` serves /metrics to a client that sends no token.
  std::vector<Route> protectRoutes(std::vector<Route> routes, const std::function<Response()>& anonymousScrape);

 private:
  using Decision = std::expected<void, Response>;
  struct CacheEntry {
    Decision decision;
    Time expiresAt;
  };
  using Cache = absl::flat_hash_map<std::string, CacheEntry>;

  Decision authorizeRequest(const Request& request, const std::string& url);
  Decision reviewToken(std::string_view token, const std::string& url);
  // Whether the client is within its rate limit for tokens that are not cached. Requires mutex_.
  bool acquireReview(std::string_view clientAddress, Time now);

  kube::Api api_;
  std::atomic_flag warnedOfAnonymousScrape_;
  std::mutex mutex_;  // Guards the three members below.
  // By a hash of the token and the URL. They are separate so that invalid tokens cannot evict valid ones.
  Cache allowed_;
  Cache denied_;
  // By a hash of the client's address: when its rate limit allows a full burst again.
  std::array<Time, 32> burstAvailableAt_{};
};

}  // namespace allot::controller
