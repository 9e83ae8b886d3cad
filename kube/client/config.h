#pragma once

#include <expected>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kube/client/connection.h"
#include "kube/client/http.h"

#include "kube/client/files.h"

namespace allot::kube {

struct ExecPlugin {
  std::string command;
  std::vector<std::string> args;
  std::vector<std::string> env;  // NAME=value, including KUBERNETES_EXEC_INFO.
  std::string apiVersion;
  std::string installHint;
  bool interactive = false;  // Whether it gets this process's standard input, which is then a terminal.
  std::optional<std::chrono::seconds> timeout;
};

// Where credentials come from. Files are named rather than read, because they rotate.
struct Identity {
  std::string token;
  std::string tokenFile;
  std::string certificatePem;
  std::string certificateFile;
  std::string keyPem;
  std::string keyFile;
  std::optional<ExecPlugin> exec;
};

// One context of a kubeconfig, or its equivalent inside a pod.
struct Config {
  std::string server;
  TlsOptions tls;  // Without the client certificate, which is part of the identity.
  Identity identity;
  std::string defaultNamespace = "default";
  std::string proxyUrl;  // Empty: a direct connection.
};

std::expected<Config, std::string> loadConfig(const ConnectOptions& options);

}  // namespace allot::kube
