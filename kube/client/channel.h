#pragma once

#include <chrono>
#include <expected>
#include <memory>
#include <mutex>
#include <string>

#include "kube/client/api.h"
#include "kube/client/credentials.h"
#include "kube/client/http.h"

namespace allot::kube {

class Connection {
 public:
  Connection(Config settings, ConnectOptions connectOptions)
      : config(std::move(settings)),
        options(std::move(connectOptions)),
        credentials(config.identity),
        caPem_(config.tls.caPem) {}

  // The certificate authority as it was last loaded, which overrides the one in `config`.
  [[nodiscard]] std::string getCaPem() const;
  // Reads it again from the kubeconfig or the service account. If that fails, the previous one stays.
  void reloadCaPem();

  const Config config;
  const ConnectOptions options;
  Credentials credentials;

 private:
  mutable std::mutex mutex_;
  std::string caPem_;
};

// One authenticated connection to the API server, for one thread at a time.
class Channel {
 public:
  Channel(std::shared_ptr<Connection> connection, std::chrono::milliseconds timeout)
      : connection_(std::move(connection)), timeout_(timeout) {}

  // Repeats a request that got a 401, if there are newer credentials, and one to a server that is not trusted, if
  // there is a newer certificate authority.
  HttpResult send(const HttpRequest& request);

 private:
  HttpResult sendWithCredential(const Credential& credential, HttpRequest request);

  std::shared_ptr<Connection> connection_;
  std::chrono::milliseconds timeout_;
  std::unique_ptr<HttpClient> client_;
  std::string certificatePem_;  // What client_ presents.
  std::string caPem_;           // What client_ trusts.
};

// The body of a successful reply, or the Status or transport error.
ApiResult toApiResult(HttpResult result);

}  // namespace allot::kube
