#pragma once

#include <chrono>
#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace allot::kube {

class Connection;

// Why a call failed. `status` is 0 if there was no response, so a write may or may not have happened.
struct ApiError {
  int status = 0;
  std::string message;  // The Status message, or the transport error.
  std::string body;
  bool unreachable = false;  // The request was not sent, because no connection could be made.

  [[nodiscard]] bool outcomeUnknown() const { return status == 0 || status >= 500; }
  // True for an eviction that a PodDisruptionBudget refused, which shares status 429 with throttling.
  [[nodiscard]] bool isBlockedByPdb() const;
};

using ApiResult = std::expected<std::string, ApiError>;

// Apply is a forced server-side apply by the field manager "allot".
enum class PatchKind { Merge, Strategic, Json, Apply };

// Called just before each write. The write is sent only if it returns true.
using WriteGuard = std::function<bool()>;

// Requests to the API server over a pool of kept-alive connections. Thread-safe.
// Throttled requests are retried after their Retry-After delay, and a 401 once with fresh credentials.
class Api {
 public:
  static constexpr std::chrono::seconds kDefaultTimeout{30};

  // `timeout` bounds each wait on the network, and the sum of the delays between retries.
  explicit Api(std::shared_ptr<Connection> connection, std::chrono::milliseconds timeout = kDefaultTimeout);
  Api(std::shared_ptr<Connection> connection, WriteGuard guard);
  ~Api();

  ApiResult get(const std::string& path);
  ApiResult post(const std::string& path, std::string_view body);
  ApiResult put(const std::string& path, std::string_view body);
  ApiResult patch(const std::string& path, PatchKind kind, std::string_view body);
  ApiResult remove(const std::string& path, std::string_view body = {});

 private:
  class Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace allot::kube
