#include "controller/metrics_access.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "controller/hmac.h"
#include "kube/objects/encode.h"

namespace allot::controller {
namespace {

constexpr std::chrono::seconds kReviewTimeout{5};
constexpr Duration kAllowedLifetime = absl::Minutes(1);
constexpr Duration kDeniedLifetime = absl::Seconds(5);
constexpr size_t kMaxCacheEntries = 1024;
constexpr Duration kReviewInterval = absl::Milliseconds(500);
constexpr int kReviewBurst = 20;

// Not all of 127.0.0.0/8: Istio's sidecar forwards other pods' requests from 127.0.0.6.
bool isLocalClient(const Request& request) {
  return request.clientAddress == "127.0.0.1" || request.clientAddress == "::1";
}

std::unexpected<Response> denyRequest(int status, const auto&... messageParts) {
  return std::unexpected(Response{status, kube::serializeJson({{"error", absl::StrCat(messageParts...)}}) + "\n"});
}

// The `status` of a TokenReview or SubjectAccessReview.
std::expected<nlohmann::json, Response> postReview(kube::Api& api, const std::string& path, nlohmann::json spec) {
  const kube::ApiResult response = api.post(path, kube::serializeJson({{"spec", std::move(spec)}}));
  if (response) {
    nlohmann::json review = nlohmann::json::parse(*response, nullptr, false);
    if (review.contains("status") && review["status"].is_object()) return std::move(review["status"]);
  }
  spdlog::warn("cannot post to {}: {}", path, response ? "the reply has no status" : response.error().message);
  return denyRequest(503, "the API server did not review the token; Allot's log has the cause");
}

}  // namespace

MetricsAccess::MetricsAccess(const std::shared_ptr<kube::Connection>& connection) : api_(connection, kReviewTimeout) {}

std::vector<Route> MetricsAccess::protectRoutes(std::vector<Route> routes,
                                                const std::function<Response()>& anonymousScrape) {
  for (Route& route : routes) {
    if (route.path == "/healthz" || route.path == "/readyz") continue;
    route.handler = [this, anonymousScrape, path = route.path, handler = route.handler](const Request& request) {
      if (isLocalClient(request)) return handler(request);
      if (path == "/metrics" && request.authorization.empty()) {
        if (!warnedOfAnonymousScrape_.test_and_set()) {
          spdlog::warn(
              "{} reads /metrics without a bearer token, and gets no series of queues, partitions or reservations",
              request.clientAddress);
        }
        return anonymousScrape();
      }
      // The status page shows what /metrics does, and some distributions let every user get "/".
      const Decision decision = authorizeRequest(request, path == "/" ? "/metrics" : path);
      return decision ? handler(request) : decision.error();
    };
  }
  return routes;
}

MetricsAccess::Decision MetricsAccess::authorizeRequest(const Request& request, const std::string& url) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(request.authorization, kScheme) || request.authorization.size() == kScheme.size()) {
    return denyRequest(401, "send a bearer token that may get ", url, ", or use kubectl port-forward");
  }
  const std::string_view token = request.authorization.substr(kScheme.size());
  const std::string key = computeHmac(token, url);
  const Time now = absl::Now();
  std::unique_lock lock(mutex_);
  for (const Cache* cache : {&allowed_, &denied_}) {
    const auto found = cache->find(key);
    if (found != cache->end() && now < found->second.expiresAt) return found->second.decision;
  }
  // A token that was valid is exempt, so that a flood of invalid ones does not interrupt a scraper.
  if (!allowed_.contains(key) && !acquireReview(request.clientAddress, now)) {
    return denyRequest(429, "too many different tokens from this address; try again");
  }
  lock.unlock();

  Decision decision = reviewToken(token, url);
  if (!decision && decision.error().status == 503) return decision;
  lock.lock();
  (decision ? denied_ : allowed_).erase(key);
  Cache& cache = decision ? allowed_ : denied_;
  if (cache.size() >= kMaxCacheEntries) {
    cache.erase(std::ranges::min_element(cache, {}, [](const auto& entry) { return entry.second.expiresAt; }));
  }
  cache.insert_or_assign(key, CacheEntry{decision, now + (decision ? kAllowedLifetime : kDeniedLifetime)});
  return decision;
}

bool MetricsAccess::acquireReview(std::string_view clientAddress, Time now) {
  Time& availableAt = burstAvailableAt_.at(absl::HashOf(clientAddress) % burstAvailableAt_.size());
  if (availableAt >= now + kReviewInterval * kReviewBurst) return false;
  availableAt = std::max(availableAt, now) + kReviewInterval;
  return true;
}

MetricsAccess::Decision MetricsAccess::reviewToken(std::string_view token, const std::string& url) {
  const auto identity = postReview(api_, "/apis/authentication.k8s.io/v1/tokenreviews", {{"token", token}});
  if (!identity) return std::unexpected(identity.error());
  if (!identity->value("authenticated", false)) return denyRequest(401, "the bearer token is not valid");

  // The user's uid, groups and extra have the same names in both reviews.
  nlohmann::json spec = identity->value("user", nlohmann::json::object());
  const std::string user = spec.value("username", "");
  spec.erase("username");
  spec["user"] = user;
  spec["nonResourceAttributes"] = {{"verb", "get"}, {"path", url}};
  const auto access = postReview(api_, "/apis/authorization.k8s.io/v1/subjectaccessreviews", std::move(spec));
  if (!access) return std::unexpected(access.error());
  if (access->value("allowed", false)) return {};
  return denyRequest(403, user, " may not get ", url, "; bind it to the ClusterRole allot-metrics-reader");
}

}  // namespace allot::controller
