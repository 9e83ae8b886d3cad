#include "sandbox/control_plane.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <openssl/rand.h>

#include <array>
#include <nlohmann/json.hpp>

#include "kube/client/api.h"
#include "kube/client/certificate.h"
#include "kube/client/http.h"
#include "sandbox/error.h"
#include "sandbox/ports.h"

namespace allot::sandbox {
namespace {

using nlohmann::json;

// There is no node lifecycle controller: it would mark the simulated nodes, which send no heartbeats, unreachable.
constexpr std::array kControllers{"clusterrole-aggregation-controller",
                                  "cronjob-controller",
                                  "daemonset-controller",
                                  "deployment-controller",
                                  "disruption-controller",
                                  "garbage-collector-controller",
                                  "job-controller",
                                  "namespace-controller",
                                  "replicaset-controller",
                                  "serviceaccount-controller",
                                  "statefulset-controller"};

std::string generateToken() {
  std::array<unsigned char, 24> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw Error("OpenSSL has no random bytes");
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

kube::KeyPair makeKeyPair(const std::vector<std::string>& names) {
  return getOrThrow(kube::makeSelfSignedCertificate(names, std::chrono::days(365)), "sandbox");
}

bool isHealthy(kube::HttpClient& client, const std::string& path) {
  const auto reply = client.get(path);
  return reply && reply->status == 200;
}

void appendFlags(Command& command, const Command& flags) { command.insert(command.end(), flags.begin(), flags.end()); }

}  // namespace

ControlPlane::ControlPlane(ControlPlaneOptions options)
    : options_(std::move(options)), etcdPort_(allocatePort()), apiPort_(allocatePort()) {
  writeCredentials();
  startEtcd();
  startApiServer();
  if (options_.controllers) startControllers();
  if (options_.kubelets) kubelets_.emplace(connect("kubelet"));
}

void ControlPlane::writeCredentials() {
  const auto serving = makeKeyPair({"localhost", "127.0.0.1", "kubernetes.default.svc"});
  tempDirectory_.write("serving.crt", serving.certificatePem);
  tempDirectory_.write("serving.key", serving.keyPem);
  const auto signing = makeKeyPair({"service-accounts"});
  tempDirectory_.write("service-accounts.crt", signing.certificatePem);
  tempDirectory_.write("service-accounts.key", signing.keyPem);
  trustClient(makeKeyPair({"nobody"}).certificatePem);  // The API server rejects an empty bundle.
  std::string tokens;
  for (const char* user : {"admin", "allot", "scheduler", "controllers", "kubelet"}) {
    const std::string token = generateToken();
    absl::StrAppend(&tokens, token, ",", user, ",", user, ",system:masters\n");
    writeKubeconfig(user, {{"token", token}}, json::object());
  }
  tempDirectory_.write("tokens.csv", tokens);
}

void ControlPlane::startEtcd() {
  const std::string clientUrl = "http://" + formatLoopbackAddress(etcdPort_);
  const std::string peerUrl = "http://" + formatLoopbackAddress(allocatePort());
  etcd_.emplace(Command{"etcd", "--data-dir=" + tempDirectory_.getPath("etcd"), "--unsafe-no-fsync", "--logger=zap",
                        "--log-level=warn", "--heartbeat-interval=20", "--election-timeout=100",
                        "--listen-client-urls=" + clientUrl, "--advertise-client-urls=" + clientUrl,
                        "--listen-peer-urls=" + peerUrl, "--initial-advertise-peer-urls=" + peerUrl,
                        "--initial-cluster=default=" + peerUrl},
                Redirects{getLogPath("etcd")});
  kube::HttpClient client(clientUrl);
  etcd_->waitUntilReady([&] { return isHealthy(client, "/health"); });
}

std::string ControlPlane::saveEtcdSnapshot() const {
  std::string snapshot = tempDirectory_.getPath("etcd.snapshot");
  const CommandResult saved =
      run({"etcdctl", "--endpoints=" + formatLoopbackAddress(etcdPort_), "snapshot", "save", snapshot});
  if (saved.exitCode != 0) throw Error("etcdctl snapshot save failed: " + saved.err);
  return snapshot;
}

void ControlPlane::restoreEtcdSnapshot(const std::string& snapshot) {
  stopApiServer();
  etcd_.reset();
  std::filesystem::remove_all(tempDirectory_.getPath("etcd"));
  const CommandResult restored =
      run({"etcdctl", "snapshot", "restore", snapshot, "--data-dir=" + tempDirectory_.getPath("etcd")});
  if (restored.exitCode != 0) throw Error("etcdctl snapshot restore failed: " + restored.err);
  startEtcd();
  startApiServer();
}

Command ControlPlane::getServingFlags(int port) const {
  return {"--bind-address=127.0.0.1", absl::StrCat("--secure-port=", port),
          "--tls-cert-file=" + tempDirectory_.getPath("serving.crt"),
          "--tls-private-key-file=" + tempDirectory_.getPath("serving.key")};
}

void ControlPlane::startApiServer() {
  Command command{"kube-apiserver", "--etcd-servers=http://" + formatLoopbackAddress(etcdPort_),
                  "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
                  "--service-cluster-ip-range=10.96.0.0/16", "--authorization-mode=RBAC",
                  "--token-auth-file=" + tempDirectory_.getPath("tokens.csv"),
                  "--client-ca-file=" + tempDirectory_.getPath("clients.crt"),
                  "--service-account-issuer=https://kubernetes.default.svc",
                  "--service-account-key-file=" + tempDirectory_.getPath("service-accounts.crt"),
                  "--service-account-signing-key-file=" + tempDirectory_.getPath("service-accounts.key"),
                  // These would block pods and nodes, respectively, until a controller acts.
                  "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition", "--delete-collection-workers=8"};
  appendFlags(command, getServingFlags(apiPort_));
  appendFlags(command, options_.apiServerFlags);
  apiServer_.emplace(command, Redirects{getLogPath("kube-apiserver")});
  kube::Api api(connect(), std::chrono::seconds(2));
  apiServer_->waitUntilReady([&] { return api.get("/readyz") && api.get("/api/v1/namespaces/default"); });
}

void ControlPlane::startControllers() {
  controllers_ = startComponent({"kube-controller-manager", "--kubeconfig=" + getKubeconfigPath("controllers"),
                                 "--controllers=" + absl::StrJoin(kControllers, ","), "--leader-elect=false",
                                 "--kube-api-qps=5000", "--kube-api-burst=5000"});
}

std::unique_ptr<Process> ControlPlane::startComponent(Command command) const {
  const int port = allocatePort();
  appendFlags(command, getServingFlags(port));
  auto process = std::make_unique<Process>(command, Redirects{getLogPath(command.front())});
  kube::HttpClient client("https://" + formatLoopbackAddress(port),
                          {.tls = {.caPem = readText(tempDirectory_.getPath("serving.crt"))}});
  process->waitUntilReady([&] {
    // Not every component and version has /readyz.
    const auto reply = client.get("/readyz");
    return reply && (reply->status == 200 || (reply->status == 404 && isHealthy(client, "/healthz")));
  });
  return process;
}

std::string ControlPlane::getUrl() const { return "https://" + formatLoopbackAddress(apiPort_); }

std::string ControlPlane::getKubeconfigPath(const std::string& user) const {
  return tempDirectory_.getPath(user + ".kubeconfig");
}

std::string ControlPlane::writeKubeconfig(const std::string& name, const json& user, const json& cluster) const {
  json server = {{"server", getUrl()}, {"certificate-authority", tempDirectory_.getPath("serving.crt")}};
  server.merge_patch(cluster);
  const auto makeNamedList = [](const char* kind, const json& entry) {
    return json::array({{{"name", "sandbox"}, {kind, entry}}});
  };
  const json config = {{"apiVersion", "v1"},
                       {"kind", "Config"},
                       {"current-context", "sandbox"},
                       {"clusters", makeNamedList("cluster", server)},
                       {"users", makeNamedList("user", user)},
                       {"contexts", makeNamedList("context", {{"cluster", "sandbox"}, {"user", "sandbox"}})}};
  return tempDirectory_.write(name + ".kubeconfig", config.dump(2));
}

std::shared_ptr<kube::Connection> ControlPlane::connect(const std::string& user) const {
  return getOrThrow(kube::connect({.kubeconfig = getKubeconfigPath(user), .userAgent = "sandbox-" + user}), "sandbox");
}

void ControlPlane::trustClient(const std::string& certificatePem) const {
  tempDirectory_.write("clients.crt", readText(tempDirectory_.getPath("clients.crt")) + certificatePem);
}

CommandResult ControlPlane::runKubectl(Command args, std::string_view input) const {
  args.insert(args.begin(),
              {"kubectl", "--kubeconfig=" + getKubeconfigPath(), "--cache-dir=" + tempDirectory_.getPath("kubectl")});
  return run(args, input);
}

}  // namespace allot::sandbox
