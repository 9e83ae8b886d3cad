#include "kube/client/api.h"

#include <absl/strings/numbers.h>
#include <simdjson.h>

#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "kube/client/channel.h"

namespace allot::kube {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxAttempts = 10;
constexpr size_t kMaxIdleChannels = 64;

std::optional<std::chrono::seconds> getRetryDelay(const HttpResult& result) {
  if (!result || (result->status != 429 && result->status < 500)) return std::nullopt;
  uint32_t seconds = 0;
  if (!absl::SimpleAtoi(result->retryAfter, &seconds)) return std::nullopt;
  return std::chrono::seconds(seconds);
}

const char* getContentType(PatchKind kind) {
  switch (kind) {
    case PatchKind::Merge:
      return "application/merge-patch+json";
    case PatchKind::Strategic:
      return "application/strategic-merge-patch+json";
    case PatchKind::Json:
      return "application/json-patch+json";
    case PatchKind::Apply:
      return "application/apply-patch+yaml";
  }
  std::unreachable();
}

HttpRequest makeWriteRequest(const char* method, std::string path, std::string_view body,
                             const char* type = "application/json") {
  return {method, std::move(path), {{"Content-Type", type}}, std::string(body)};
}

}  // namespace

bool ApiError::isBlockedByPdb() const {
  if (status != 429) return false;
  simdjson::dom::parser parser;
  simdjson::dom::array causes;
  if (parser.parse(body)["details"]["causes"].get(causes) != simdjson::SUCCESS) return false;
  for (const auto cause : causes) {
    std::string_view reason;
    if (cause["reason"].get(reason) == simdjson::SUCCESS && reason == "DisruptionBudget") return true;
  }
  return false;
}

class Api::Pool {
 public:
  Pool(std::shared_ptr<Connection> connection, std::chrono::milliseconds timeout, WriteGuard guard = {})
      : connection_(std::move(connection)), timeout_(timeout), guard_(std::move(guard)) {}

  ApiResult sendWithRetries(const HttpRequest& request) {
    const auto deadline = Clock::now() + timeout_;
    for (int attempt = 1;; ++attempt) {
      if (guard_ && request.method != "GET" && !guard_()) {
        return std::unexpected(ApiError{403, "this replica is not the leader"});
      }
      auto response = sendOnPooledChannel(request);
      const auto delay = getRetryDelay(response);
      auto result = toApiResult(std::move(response));
      if (!delay || attempt == kMaxAttempts || Clock::now() + *delay > deadline || result.error().isBlockedByPdb())
        return result;
      std::this_thread::sleep_for(*delay);
    }
  }

 private:
  HttpResult sendOnPooledChannel(const HttpRequest& request) {
    auto channel = acquireChannel();
    auto result = channel->send(request);
    if (result) {
      const std::scoped_lock lock(mutex_);
      if (idleChannels_.size() < kMaxIdleChannels) idleChannels_.push_back(std::move(channel));
    }
    return result;
  }

  std::unique_ptr<Channel> acquireChannel() {
    const std::scoped_lock lock(mutex_);
    if (idleChannels_.empty()) return std::make_unique<Channel>(connection_, timeout_);
    auto channel = std::move(idleChannels_.back());
    idleChannels_.pop_back();
    return channel;
  }

  const std::shared_ptr<Connection> connection_;
  const std::chrono::milliseconds timeout_;
  const WriteGuard guard_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Channel>> idleChannels_;  // Most recently used last.
};

Api::Api(std::shared_ptr<Connection> connection, std::chrono::milliseconds timeout)
    : pool_(std::make_unique<Pool>(std::move(connection), timeout)) {}

Api::Api(std::shared_ptr<Connection> connection, WriteGuard guard)
    : pool_(std::make_unique<Pool>(std::move(connection), kDefaultTimeout, std::move(guard))) {}

Api::~Api() = default;

ApiResult Api::get(const std::string& path) { return pool_->sendWithRetries({.path = path}); }

ApiResult Api::post(const std::string& path, std::string_view body) {
  return pool_->sendWithRetries(makeWriteRequest("POST", path, body));
}

ApiResult Api::put(const std::string& path, std::string_view body) {
  return pool_->sendWithRetries(makeWriteRequest("PUT", path, body));
}

ApiResult Api::patch(const std::string& path, PatchKind kind, std::string_view body) {
  auto target = kind == PatchKind::Apply ? withQuery(path, "fieldManager=allot&force=true") : path;
  return pool_->sendWithRetries(makeWriteRequest("PATCH", std::move(target), body, getContentType(kind)));
}

ApiResult Api::remove(const std::string& path, std::string_view body) {
  return pool_->sendWithRetries(makeWriteRequest("DELETE", path, body));
}

}  // namespace allot::kube
