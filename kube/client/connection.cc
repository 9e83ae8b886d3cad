#include "kube/client/connection.h"

#include <spdlog/spdlog.h>

#include "kube/client/channel.h"

namespace allot::kube {

std::string Connection::getCaPem() const {
  const std::scoped_lock lock(mutex_);
  return caPem_;
}

void Connection::reloadCaPem() {
  const auto reloaded = loadConfig(options);
  // The kubeconfig's current context may be another cluster's by now.
  if (!reloaded || reloaded->server != config.server || reloaded->tls.caPem.empty()) return;
  if (!HttpClient(config.server, {.tls = reloaded->tls}).getConfigError().empty()) return;
  const std::scoped_lock lock(mutex_);
  if (caPem_ != reloaded->tls.caPem) spdlog::info("reloaded the cluster's certificate authority");
  caPem_ = reloaded->tls.caPem;
}

std::expected<std::shared_ptr<Connection>, std::string> connect(const ConnectOptions& options) {
  auto config = loadConfig(options);
  if (!config) return std::unexpected(config.error());
  if (const HttpClient probe(config->server, {.tls = config->tls, .proxyUrl = config->proxyUrl});
      !probe.getConfigError().empty())
    return std::unexpected(probe.getConfigError());
  auto connection = std::make_shared<Connection>(*std::move(config), options);
  if (const auto credential = connection->credentials.getCredential(); !credential)
    return std::unexpected(credential.error());
  return connection;
}

std::string getDefaultNamespace(const Connection& connection) { return connection.config.defaultNamespace; }

std::string getServerUrl(const Connection& connection) { return connection.config.server; }

}  // namespace allot::kube
