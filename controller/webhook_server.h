#pragma once

#include "controller/webhook.h"
#include "controller/webhook_tokens.h"
#include "kube/client/api.h"
#include "kube/client/http.h"

namespace allot::controller {

struct WebhookOptions {
  ListenAddress address;
  std::string url;  // for the API server; without it or `service`, the webhook is registered externally
  std::string ownNamespace;
  // A supplied certificate, reloaded when it changes. Without one, Allot generates a self-signed one.
  std::string certificateFile;
  std::string keyFile;
  std::string caFile;
  Duration validity = absl::Hours(24 * 365);  // of a generated certificate
  // Both in `ownNamespace`. The Secret shares the generated certificate between replicas.
  std::string service;
  std::string secret;
  std::string tokenFile;  // for an externally registered webhook; reloaded when it changes
  // How long a registration without a token is kept, since replicas of version 0.1.0 serve no other paths.
  Duration upgradeGracePeriod;

  [[nodiscard]] bool isSelfRegistering() const { return !url.empty() || !service.empty(); }
};

// Serves the webhook over TLS, and keeps its certificate and its registration current.
class WebhookServer {
 public:
  struct Handlers {
    std::vector<Route> routes;
    std::function<bool()> isReady;
    // Called with the TLS options and the token for calling any replica's webhook, whenever either changes.
    std::function<void(kube::TlsOptions, std::string)> onPeerCredentials;
  };

  static Result<std::unique_ptr<WebhookServer>> start(WebhookOptions options,
                                                      const std::shared_ptr<kube::Connection>& connection,
                                                      Handlers handlers);
  // Whether the webhook configurations are applied, if Allot manages them.
  [[nodiscard]] bool isRegistered() const { return registered_; }

 private:
  struct Credentials {
    ServerIdentity identity;
    std::string caPem;
    Time renewAt = kInfiniteFuture;
  };

  WebhookServer(WebhookOptions options, const std::shared_ptr<kube::Connection>& connection, Handlers handlers)
      : options_(std::move(options)), api_(connection), handlers_(std::move(handlers)) {}
  [[nodiscard]] Result<Credentials> obtainCredentials();
  void publishPeerCredentials(const std::string& caPem) const;
  [[nodiscard]] Result<void> applyRegistration(const std::string& caPem);
  [[nodiscard]] bool hasRegistrationChanged();
  // Adopts the seed of the stored registration, so that all replicas and restarts derive the same tokens.
  [[nodiscard]] Result<void> loadTokenSeed();
  // Empty while replicas of an earlier version may be running.
  [[nodiscard]] std::string getTokenToRegister() const;
  [[nodiscard]] Result<void> refreshAcceptedTokens();
  [[nodiscard]] Result<void> renewCertificate(const std::stop_token& stop);
  [[nodiscard]] Result<void> reconcile(const std::stop_token& stop);

  WebhookOptions options_;
  kube::Api api_;
  Handlers handlers_;
  Credentials current_;
  std::map<std::string, std::string> summaries_;  // of the registered objects, by path
  WebhookTokens tokens_;
  std::string tokenSeed_;
  std::string registeredToken_;
  // An API server calls with the previous token, which may be none, until it has loaded the new registration.
  std::string previousToken_;
  Time previousTokenExpiresAt_ = kInfinitePast;
  std::optional<Time> upgradeEndsAt_;  // set while the stored registration has no token
  Time nextCheckAt_ = kInfinitePast;
  std::atomic<bool> registered_ = false;
  std::unique_ptr<HttpServer> server_;
  std::jthread thread_;
};

}  // namespace allot::controller
