#include "controller/webhook_server.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "controller/admission_objects.h"
#include "controller/hmac.h"
#include "controller/shared_certificate.h"
#include "kube/client/files.h"
#include "kube/client/pause.h"
#include "kube/objects/encode.h"

namespace allot::controller {
namespace {

constexpr Duration kReconcileInterval = absl::Seconds(1);
constexpr Duration kRegistrationCheckInterval = absl::Seconds(5);
// API servers learn of a new CA bundle through a watch.
constexpr Duration kCaBundlePropagationDelay = absl::Seconds(2);
constexpr Duration kMaxTokenPeriod = absl::Hours(1);
constexpr Duration kMaxClockSkew = absl::Minutes(5);  // between replicas
constexpr Duration kPreviousTokenLifetime = absl::Seconds(10);

Result<std::string> parseUrlHost(std::string_view url) {
  constexpr std::string_view kScheme = "https://";
  if (!url.starts_with(kScheme) || url.size() == kScheme.size()) {
    return std::unexpected(absl::StrCat(quote(url), " is not a URL such as https://127.0.0.1:9443"));
  }
  url.remove_prefix(kScheme.size());
  return std::string(url.starts_with('[') ? url.substr(1, url.find(']') - 1) : url.substr(0, url.find_first_of(":/")));
}

// The part of a stored admission object that Allot restores if it changes. AKS adds two selectors to every webhook,
// and would add them again after each write.
std::string summarizeAdmissionObject(const std::string& text) {
  using nlohmann::json;
  json object = json::parse(text, nullptr, false);
  if (!object.is_object()) return text;
  const auto isFromAks = [](const json& requirement) {
    const std::string key = requirement.value("key", "");
    return requirement.value("operator", "") == "NotIn" &&
           (key == "control-plane" || key == "kubernetes.azure.com/managedby");
  };
  for (json& webhook : object["webhooks"]) {
    json& requirements = webhook["namespaceSelector"]["matchExpressions"];
    if (!requirements.is_array()) requirements = json::array();
    std::erase_if(requirements.get_ref<json::array_t&>(), isFromAks);
  }
  return kube::serializeJson(
      json::array({object["spec"], object["webhooks"], object["metadata"]["annotations"][kTokenSeedAnnotation]}));
}

// Replicas share the key, so those that start together before any registration exists agree.
std::string deriveTokenSeed(const ServerIdentity& identity) { return computeHmac(identity.keyPem, "seed"); }

Duration getTokenPeriod(const WebhookOptions& options) {
  return std::clamp(options.validity, absl::Seconds(1), kMaxTokenPeriod);
}

}  // namespace

Result<WebhookServer::Credentials> WebhookServer::obtainCredentials() {
  if (!options_.certificateFile.empty()) {
    const auto certificate = kube::readFile(options_.certificateFile);
    const auto key = kube::readFile(options_.keyFile);
    const auto ca = options_.caFile.empty() ? certificate : kube::readFile(options_.caFile);
    for (const auto* file : {&certificate, &key, &ca}) {
      if (!*file) return std::unexpected(file->error());
    }
    return Credentials{{*certificate, *key}, *ca, kInfinitePast};
  }
  const Result<std::string> host = options_.service.empty()
                                       ? parseUrlHost(options_.url)
                                       : absl::StrCat(options_.service, ".", options_.ownNamespace, ".svc");
  if (!host) return std::unexpected(host.error());
  if (!options_.secret.empty()) {
    return ensureSharedCertificate(api_, options_.ownNamespace, options_.secret, *host, options_.validity)
        .transform([](const SharedCertificate& shared) {
          return Credentials{{shared.pair.certificatePem, shared.pair.keyPem}, shared.bundlePem};
        });
  }
  return kube::makeSelfSignedCertificate({*host}, absl::ToChronoSeconds(options_.validity))
      .transform([&](const kube::KeyPair& pair) {
        return Credentials{
            {pair.certificatePem, pair.keyPem}, pair.certificatePem, absl::Now() + options_.validity / 2};
      });
}

void WebhookServer::publishPeerCredentials(const std::string& caPem) const {
  const auto certificate = kube::readCertificate(current_.identity.certificatePem);
  if (!certificate || certificate->names.empty()) return;
  const bool upgrading = options_.isSelfRegistering() && getTokenToRegister().empty();
  handlers_.onPeerCredentials({.caPem = caPem, .serverName = certificate->names.front()},
                              upgrading ? "" : derivePeerToken(tokenSeed_));
}

Result<void> WebhookServer::applyRegistration(const std::string& caPem) {
  publishPeerCredentials(caPem);
  if (!options_.isSelfRegistering()) return {};
  const std::string token = getTokenToRegister();
  for (const AdmissionObject& object :
       makeAdmissionObjects({options_.url, caPem, options_.ownNamespace, options_.service, options_.address.port, token,
                             token.empty() ? "" : tokenSeed_})) {
    const kube::ApiResult applied = api_.patch(object.path, kube::PatchKind::Apply, object.body);
    if (!applied) return std::unexpected(absl::StrCat("cannot write ", object.path, ": ", applied.error().message));
    summaries_[object.path] = summarizeAdmissionObject(*applied);
  }
  if (token != registeredToken_ && (registered_ || upgradeEndsAt_)) {
    previousToken_ = registeredToken_;
    previousTokenExpiresAt_ = absl::Now() + kPreviousTokenLifetime;
  }
  registeredToken_ = token;
  if (!token.empty()) upgradeEndsAt_.reset();
  return refreshAcceptedTokens();
}

Result<void> WebhookServer::loadTokenSeed() {
  if (!options_.isSelfRegistering()) return {};
  const std::vector<AdmissionObject> objects = makeAdmissionObjects({});
  const std::string& path = std::ranges::find_if(objects, [](const AdmissionObject& it) {
                              return it.path.contains("/validatingwebhookconfigurations/");
                            })->path;
  const kube::ApiResult stored = api_.get(path);
  if (!stored && stored.error().status == 404) return {};
  if (!stored) return std::unexpected(absl::StrCat("cannot read ", path, ": ", stored.error().message));
  const kube::Field object = kube::Field::parse(*stored).value_or(kube::Field());
  if (std::string seed = object["metadata"]["annotations"][kTokenSeedAnnotation].asString(); !seed.empty()) {
    tokenSeed_ = std::move(seed);
    if (upgradeEndsAt_) upgradeEndsAt_ = kInfinitePast;
  } else if (!upgradeEndsAt_ && !stored->contains("/token-") && options_.upgradeGracePeriod > Duration()) {
    upgradeEndsAt_ = absl::Now() + options_.upgradeGracePeriod;
    spdlog::warn("the webhook is registered without a token, so it requires none for the next {}",
                 absl::FormatDuration(options_.upgradeGracePeriod));
  }
  return {};
}

std::string WebhookServer::getTokenToRegister() const {
  const Time now = absl::Now();
  return now < upgradeEndsAt_.value_or(kInfinitePast) ? ""
                                                      : deriveApiServerToken(tokenSeed_, now, getTokenPeriod(options_));
}

Result<void> WebhookServer::refreshAcceptedTokens() {
  WebhookTokens::Accepted accepted{.peer = derivePeerToken(tokenSeed_)};
  if (options_.isSelfRegistering()) {
    const Time now = absl::Now();
    const Duration period = getTokenPeriod(options_);
    const Duration skew = std::min(kMaxClockSkew, period);
    accepted.apiServer = {registeredToken_};
    for (const Time time : {now, now - skew, now + skew}) {
      accepted.apiServer.push_back(deriveApiServerToken(tokenSeed_, time, period));
    }
    const bool acceptsPrevious = now < previousTokenExpiresAt_;
    if (acceptsPrevious) accepted.apiServer.push_back(previousToken_);
    accepted.optional = upgradeEndsAt_ || (acceptsPrevious && previousToken_.empty());
  } else if (options_.tokenFile.empty()) {
    accepted.optional = true;
  } else {
    Result<std::vector<std::string>> tokens = readTokenFile(options_.tokenFile);
    if (!tokens) return std::unexpected(tokens.error());
    accepted.apiServer = *std::move(tokens);
  }
  tokens_.setAccepted(std::move(accepted));
  return {};
}

bool WebhookServer::hasRegistrationChanged() {
  return std::ranges::any_of(summaries_, [&](const auto& entry) {
    const kube::ApiResult stored = api_.get(entry.first);
    return stored ? summarizeAdmissionObject(*stored) != entry.second : stored.error().status == 404;
  });
}

Result<void> WebhookServer::renewCertificate(const std::stop_token& stop) {
  Result<Credentials> next = obtainCredentials();
  if (!next) return std::unexpected(next.error());
  if (next->identity == current_.identity && next->caPem == current_.caPem) return {};
  if (next->caPem != current_.caPem) {
    // Both CAs are trusted before the switch, so that no call fails.
    const std::string bundle = next->caPem.contains(current_.identity.certificatePem)
                                   ? next->caPem
                                   : absl::StrCat(current_.caPem, "\n", next->caPem);
    if (Result<void> applied = applyRegistration(bundle); !applied) return applied;
    pause(stop, kCaBundlePropagationDelay);
  }
  return server_->replaceIdentity(next->identity).transform([&] {
    current_ = std::move(*next);
    if (!options_.isSelfRegistering()) {
      tokenSeed_ = deriveTokenSeed(current_.identity);
      publishPeerCredentials(current_.caPem);
    }
    spdlog::info("the webhook has a new certificate");
  });
}

Result<void> WebhookServer::reconcile(const std::stop_token& stop) {
  const Time now = absl::Now();
  const bool checkIsDue = now >= nextCheckAt_;
  if (checkIsDue) nextCheckAt_ = now + std::min(kRegistrationCheckInterval, options_.validity / 10);
  // In this order, so that another replica's renewal is adopted rather than reverted.
  const bool tokenIsDue = options_.isSelfRegistering() && getTokenToRegister() != registeredToken_;
  const bool stale = !registered_ || tokenIsDue || (checkIsDue && hasRegistrationChanged());
  const Result<void> loaded = stale ? loadTokenSeed() : Result<void>();
  if (Result<void> refreshed = refreshAcceptedTokens(); !refreshed || !loaded) return loaded ? refreshed : loaded;
  if (now >= current_.renewAt || (checkIsDue && !options_.secret.empty())) {
    if (Result<void> renewed = renewCertificate(stop); !renewed) return renewed;
  }
  if (!stale) return {};
  return applyRegistration(current_.caPem).transform([&] { registered_ = true; });
}

Result<std::unique_ptr<WebhookServer>> WebhookServer::start(WebhookOptions options,
                                                            const std::shared_ptr<kube::Connection>& connection,
                                                            Handlers handlers) {
  while (options.url.ends_with('/')) options.url.pop_back();
  std::unique_ptr<WebhookServer> self(new WebhookServer(std::move(options), connection, std::move(handlers)));
  Result<Credentials> credentials = self->obtainCredentials();
  if (!credentials) return std::unexpected(credentials.error());
  self->current_ = std::move(*credentials);
  self->tokenSeed_ = deriveTokenSeed(self->current_.identity);
  if (Result<void> refreshed = self->refreshAcceptedTokens(); !refreshed) return std::unexpected(refreshed.error());
  ServerOptions serverOptions = Webhook::makeServerOptions(self->options_.address, self->current_.identity);
  serverOptions.authorizePath = std::bind_front(&WebhookTokens::authorizePath, &self->tokens_);
  auto server = HttpServer::listen(serverOptions, self->handlers_.routes);
  if (!server) return std::unexpected(server.error());
  self->server_ = std::move(*server);

  self->thread_ = std::jthread([self = self.get()](const std::stop_token& stop) {
    // The webhook fails closed, so it is not registered before it is ready.
    while (!self->handlers_.isReady() && pause(stop, absl::Milliseconds(10))) {
    }
    for (bool running = !stop.stop_requested(); running; running = pause(stop, kReconcileInterval)) {
      if (const Result<void> result = self->reconcile(stop); !result) spdlog::error("webhook: {}", result.error());
    }
  });
  return self;
}

}  // namespace allot::controller
