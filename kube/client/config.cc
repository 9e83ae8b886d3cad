#include "kube/client/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <sstream>

#include "kube/client/proxy_environment.h"
#include "kube/client/yaml.h"

namespace allot::kube {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// loadConfig catches it and returns its message.
struct ConfigError : std::runtime_error {
  using runtime_error::runtime_error;
};

template <typename T>
T getValueOrThrow(std::expected<T, std::string> result, std::string_view subject) {
  if (!result) throw ConfigError(absl::StrCat(subject, ": ", result.error()));
  return *std::move(result);
}

std::string getEnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// A mapping in a kubeconfig, with its source file for relative paths and error messages.
struct Section {
  json fields;
  fs::path file;
  std::string title;

  [[noreturn]] void throwError(std::string_view reason) const {
    throw ConfigError(absl::StrCat("kubeconfig ", file.string(), ": ", title, title.empty() ? "" : ": ", reason));
  }

  [[nodiscard]] json getField(const char* key, const json& fallback) const {
    const auto found = fields.find(key);
    if (found == fields.end() || found->is_null()) return fallback;
    if (found->type() != fallback.type()) throwError(absl::StrCat(key, " must be of type ", fallback.type_name()));
    return *found;
  }

  [[nodiscard]] static std::string formatScalar(const json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
  }

  [[nodiscard]] std::string getString(const char* key) const {
    const auto found = fields.find(key);
    if (found == fields.end() || found->is_null()) return "";
    if (found->is_structured()) throwError(absl::StrCat(key, " must be a string"));
    return formatScalar(*found);
  }

  [[nodiscard]] std::string getPath(const char* key) const {
    const std::string name = getString(key);
    return name.empty() ? "" : (file.parent_path() / name).string();
  }

  [[nodiscard]] std::string decodeBase64(const char* key) const {
    std::string decoded;
    if (!absl::Base64Unescape(getString(key), &decoded)) throwError(absl::StrCat(key, " is not base64"));
    return decoded;
  }

  void rejectKeys(std::initializer_list<const char*> keys, std::string_view advice) const {
    for (const char* key : keys) {
      const auto found = fields.find(key);
      if (found != fields.end() && !found->empty() && !formatScalar(*found).empty())
        throwError(absl::StrCat(key, " is not supported; ", advice));
    }
  }
};

// Merges several files. The first definition of a name takes precedence.
class Kubeconfig {
 public:
  explicit Kubeconfig(const std::vector<std::string>& files) : name_(absl::StrJoin(files, ":")) {
    for (const auto& file : files) addFile(fs::absolute(file));
  }

  [[nodiscard]] const Section& findSection(const std::string& kind, const std::string& name) const {
    if (const auto found = sections_.find({kind, name}); found != sections_.end()) return found->second;
    std::vector<std::string> knownNames;
    for (const auto& [otherKind, otherName] : std::views::keys(sections_))
      if (otherKind == kind) knownNames.push_back(otherName);
    throw ConfigError(absl::StrCat("kubeconfig ", name_, " has no ", kind, " \"", name,
                                   "\" (it has: ", knownNames.empty() ? "none" : absl::StrJoin(knownNames, ", "), ")"));
  }

  [[nodiscard]] const Section& findContext(const std::string& requestedName) const {
    if (requestedName.empty() && currentContext_.empty())
      throw ConfigError(absl::StrCat("kubeconfig ", name_, " has no current-context"));
    return findSection("context", requestedName.empty() ? currentContext_ : requestedName);
  }

 private:
  void addFile(const fs::path& file) {
    const auto documents =
        getValueOrThrow(parseYaml(getValueOrThrow(readFile(file), "kubeconfig")), "kubeconfig " + file.string());
    if (documents.empty()) return;
    const Section root{documents.front(), file, ""};
    if (!root.fields.is_object()) root.throwError("it is not a YAML mapping");
    if (currentContext_.empty()) currentContext_ = root.getString("current-context");
    for (const std::string kind : {"cluster", "user", "context"}) {
      for (const json& item : root.getField((kind + "s").c_str(), json::array())) {
        const Section entry{item, file, kind + "s"};
        const std::string name = entry.getString("name");
        sections_.try_emplace({kind, name}, entry.getField(kind.c_str(), json::object()), file,
                              absl::StrCat(kind, " \"", name, "\""));
      }
    }
  }

  std::string name_;
  std::string currentContext_;
  std::map<std::pair<std::string, std::string>, Section> sections_;
};

void readCluster(const Section& cluster, Config& config) {
  config.proxyUrl = cluster.getString("proxy-url");
  config.server = cluster.getString("server");
  if (config.server.empty()) cluster.throwError("it has no server");
  if (!config.server.contains("://")) config.server.insert(0, "https://");
  config.tls.serverName = cluster.getString("tls-server-name");
  config.tls.insecure = cluster.getField("insecure-skip-tls-verify", false).get<bool>();
  config.tls.caPem = cluster.decodeBase64("certificate-authority-data");
  if (const auto file = cluster.getPath("certificate-authority"); config.tls.caPem.empty() && !file.empty()) {
    config.tls.caPem = getValueOrThrow(readFile(file), "certificate-authority");
    if (config.tls.caPem.empty()) cluster.throwError(absl::StrCat("certificate-authority ", file, " is empty"));
  }
  if (config.tls.insecure && !config.tls.caPem.empty())
    cluster.throwError("insecure-skip-tls-verify contradicts its certificate authority");
}

json buildClusterInfo(const Section& cluster, const Config& config) {
  json info = {{"server", config.server}};
  if (!config.tls.serverName.empty()) info["tls-server-name"] = config.tls.serverName;
  if (!config.tls.caPem.empty()) info["certificate-authority-data"] = absl::Base64Escape(config.tls.caPem);
  if (!config.proxyUrl.empty()) info["proxy-url"] = config.proxyUrl;
  if (config.tls.insecure) info["insecure-skip-tls-verify"] = true;
  for (const json& extension : cluster.getField("extensions", json::array()))
    if (Section{extension, cluster.file, cluster.title}.getString("name") == "client.authentication.k8s.io/exec")
      info["config"] = extension.value("extension", json());
  return info;
}

ExecPlugin readExec(const Section& exec, const json& cluster) {
  ExecPlugin plugin{.command = exec.getString("command"), .apiVersion = exec.getString("apiVersion")};
  if (plugin.command.empty() || plugin.apiVersion.empty()) exec.throwError("it needs a command and an apiVersion");
  const std::string mode = exec.getString("interactiveMode");
  plugin.interactive = mode != "Never" && ::isatty(STDIN_FILENO) == 1;
  if (mode == "Always" && !plugin.interactive) exec.throwError("interactiveMode is Always, but there is no terminal");
  if (plugin.command.contains('/')) plugin.command = exec.getPath("command");
  plugin.installHint = exec.getString("installHint");
  for (const json& arg : exec.getField("args", json::array())) plugin.args.push_back(Section::formatScalar(arg));
  for (const json& item : exec.getField("env", json::array())) {
    const Section variable{item, exec.file, exec.title};
    plugin.env.push_back(absl::StrCat(variable.getString("name"), "=", variable.getString("value")));
  }
  json info = {
      {"apiVersion", plugin.apiVersion}, {"kind", "ExecCredential"}, {"spec", {{"interactive", plugin.interactive}}}};
  if (exec.getField("provideClusterInfo", false).get<bool>()) info["spec"]["cluster"] = cluster;
  plugin.env.push_back("KUBERNETES_EXEC_INFO=" + info.dump());
  return plugin;
}

Identity readUser(const Section& user, const json& cluster) {
  user.rejectKeys({"username", "password", "auth-provider"}, "use a token, a client certificate or an exec plugin");
  user.rejectKeys({"as", "as-uid", "as-groups", "as-user-extra"}, "give Allot credentials of its own");
  Identity identity{.token = user.getString("token"),
                    .tokenFile = user.getPath("tokenFile"),
                    .certificatePem = user.decodeBase64("client-certificate-data"),
                    .keyPem = user.decodeBase64("client-key-data")};
  if (identity.certificatePem.empty()) identity.certificateFile = user.getPath("client-certificate");
  if (identity.keyPem.empty()) identity.keyFile = user.getPath("client-key");
  const bool hasCertificate = !identity.certificatePem.empty() || !identity.certificateFile.empty();
  if (hasCertificate != (!identity.keyPem.empty() || !identity.keyFile.empty()))
    user.throwError("client-certificate and client-key must be set together");
  // As in kubectl, static credentials take precedence over a plugin.
  const json exec = user.getField("exec", json::object());
  if (!exec.empty() && !hasCertificate && identity.token.empty() && identity.tokenFile.empty())
    identity.exec = readExec({exec, user.file, user.title + ": exec"}, cluster);
  return identity;
}

Config loadFromFiles(const std::vector<std::string>& files, const std::string& contextName) {
  const Kubeconfig kubeconfig(files);
  const Section& context = kubeconfig.findContext(contextName);
  const Section& cluster = kubeconfig.findSection("cluster", context.getString("cluster"));
  Config config;
  readCluster(cluster, config);
  if (const auto user = context.getString("user"); !user.empty())
    config.identity = readUser(kubeconfig.findSection("user", user), buildClusterInfo(cluster, config));
  if (auto name = context.getString("namespace"); !name.empty()) config.defaultNamespace = std::move(name);
  return config;
}

Config loadFromServiceAccount(std::string host, const std::string& port, const fs::path& directory) {
  if (host.contains(':')) host = absl::StrCat("[", host, "]");
  Config config{.server = absl::StrCat("https://", host, ":", port)};
  config.tls.caPem = getValueOrThrow(readFile(directory / "ca.crt"), "service account");
  config.identity.tokenFile = directory / "token";
  if (const auto name = readFile(directory / "namespace")) config.defaultNamespace = absl::StripAsciiWhitespace(*name);
  return config;
}

Config discoverConfig(const ConnectOptions& options) {
  if (!options.kubeconfig.empty()) return loadFromFiles({options.kubeconfig}, options.context);
  if (const auto list = getEnvironmentVariable("KUBECONFIG"); !list.empty()) {
    std::vector<std::string> files = absl::StrSplit(list, ':', absl::SkipEmpty());
    std::erase_if(files, [](const auto& file) { return !fs::exists(file); });
    if (files.empty()) throw ConfigError(absl::StrCat("no file in $KUBECONFIG exists: ", list));
    return loadFromFiles(files, options.context);
  }
  const auto host = getEnvironmentVariable("KUBERNETES_SERVICE_HOST");
  const auto port = getEnvironmentVariable("KUBERNETES_SERVICE_PORT");
  const bool inPod = !host.empty() && !port.empty() && options.context.empty();
  const fs::path account = options.serviceAccountDirectory;
  if (inPod && fs::exists(account / "token")) return loadFromServiceAccount(host, port, account);
  const auto home = getEnvironmentVariable("HOME") + "/.kube/config";
  if (fs::exists(home)) return loadFromFiles({home}, options.context);
  if (inPod) throw ConfigError(absl::StrCat("this pod has no service account token in ", account.string()));
  throw ConfigError(absl::StrCat("no cluster is configured: pass --kubeconfig, set $KUBECONFIG or create ", home));
}

}  // namespace

std::expected<Config, std::string> loadConfig(const ConnectOptions& options) {
  try {
    Config config = discoverConfig(options);
    if (config.proxyUrl.empty()) config.proxyUrl = findEnvironmentProxy(config.server);
    if (auto& exec = config.identity.exec; exec && !exec->interactive) exec->timeout = options.execTimeout;
    return config;
  } catch (const std::exception& error) {
    return std::unexpected(error.what());
  }
}

std::expected<std::string, std::string> readFile(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return std::unexpected(absl::StrCat(path.string(), " is a directory"));
  const std::ifstream in(path, std::ios::binary);
  if (!in)
    return std::unexpected(absl::StrCat("cannot read ", path.string(), ": ", std::generic_category().message(errno)));
  std::ostringstream text;
  text << in.rdbuf();
  return std::move(text).str();
}

}  // namespace allot::kube
