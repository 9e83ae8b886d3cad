#include "controller/webhook_tokens.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <openssl/crypto.h>

#include "controller/hmac.h"
#include "controller/leader_proxy.h"
#include "kube/client/files.h"

namespace allot::controller {
namespace {

constexpr std::string_view kDerivedTokenPrefix = "token-";
constexpr size_t kMinTokenLength = 32;

bool equalsInConstantTime(std::string_view a, std::string_view b) {
  return !a.empty() && a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace

void WebhookTokens::setAccepted(Accepted accepted) {
  const std::scoped_lock lock(mutex_);
  accepted_ = std::move(accepted);
}

std::optional<std::string> WebhookTokens::authorizePath(std::string_view path) const {
  if (!path.starts_with('/')) return std::nullopt;
  const size_t tokenEnd = std::min(path.find('/', 1), path.size());
  const std::string_view token = path.substr(1, tokenEnd - 1);
  const std::string_view route = path.substr(tokenEnd);
  const auto matches = [&](const std::string& expected) { return equalsInConstantTime(token, expected); };
  const std::scoped_lock lock(mutex_);
  if (route.starts_with(LeaderProxy::kPathPrefix) ? matches(accepted_.peer)
                                                  : std::ranges::any_of(accepted_.apiServer, matches)) {
    return std::string(route);
  }
  if (!accepted_.optional) return std::nullopt;
  return std::string(token.starts_with(kDerivedTokenPrefix) ? route : path);
}

std::string deriveApiServerToken(std::string_view seed, Time time, Duration period) {
  return absl::StrCat(kDerivedTokenPrefix, computeHmac(seed, absl::StrCat((time - absl::UnixEpoch()) / period)));
}

std::string derivePeerToken(std::string_view seed) {
  return absl::StrCat(kDerivedTokenPrefix, computeHmac(seed, "peer"));
}

Result<std::vector<std::string>> readTokenFile(const std::string& path) {
  const auto text = kube::readFile(path);
  if (!text) return std::unexpected(text.error());
  std::vector<std::string> tokens = absl::StrSplit(*text, absl::ByAnyChar(" \r\n"), absl::SkipEmpty());
  // The API server accepts only a DNS name as a segment of a Service's path.
  const auto isValid = [](const std::string& token) {
    return token.size() >= kMinTokenLength &&
           token.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") == std::string::npos;
  };
  if (!tokens.empty() && std::ranges::all_of(tokens, isValid)) return tokens;
  return std::unexpected(absl::StrCat(path, " must hold one token on each line, of at least ", kMinTokenLength,
                                      " lower-case letters and digits"));
}

}  // namespace allot::controller
