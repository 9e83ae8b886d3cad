#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/base/text.h"

namespace allot::controller {

// Managed API servers present no client certificate, so a caller of the webhook port authenticates with a token in
// the first segment of the path: /TOKEN/admit. Thread-safe.
class WebhookTokens {
 public:
  struct Accepted {
    std::vector<std::string> apiServer;
    std::string peer;  // for the paths that only other replicas call
    bool optional = false;
  };

  void setAccepted(Accepted accepted);
  // Returns `path` without its token, or nullopt if the token is not valid for that path.
  [[nodiscard]] std::optional<std::string> authorizePath(std::string_view path) const;

 private:
  mutable std::mutex mutex_;  // Guards accepted_.
  Accepted accepted_;
};

// The API server includes the URL in the error of a failed call, so this token rotates every `period`.
std::string deriveApiServerToken(std::string_view seed, Time time, Duration period);
// This token is in no URL that the API server knows.
std::string derivePeerToken(std::string_view seed);

// One token on each line.
Result<std::vector<std::string>> readTokenFile(const std::string& path);

}  // namespace allot::controller
