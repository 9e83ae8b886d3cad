#pragma once

#include <chrono>
#include <expected>
#include <memory>
#include <optional>
#include <string>

namespace allot::kube {

// Where an API server is and how to authenticate to it. Shared by every Api and Watcher; thread-safe.
class Connection;

struct ConnectOptions {
  // Empty: the files of $KUBECONFIG, else the pod's service account, else ~/.kube/config.
  std::string kubeconfig;
  std::string context;  // Empty: the current context.
  std::string userAgent = "allot";
  std::string serviceAccountDirectory = "/var/run/secrets/kubernetes.io/serviceaccount";
  // For an exec plugin that has no terminal. As in kubectl there is none by default, since a login can need a browser.
  std::optional<std::chrono::seconds> execTimeout;
};

// Reads the configuration and loads the credentials. It does not contact the server.
std::expected<std::shared_ptr<Connection>, std::string> connect(const ConnectOptions& options);

// The namespace of the context or of the pod, else "default".
std::string getDefaultNamespace(const Connection& connection);

std::string getServerUrl(const Connection& connection);

}  // namespace allot::kube
