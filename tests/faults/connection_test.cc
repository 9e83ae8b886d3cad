// Certificates that are renewed, proxies, and the system's TLS settings.

#include <absl/strings/escaping.h>
#include <openssl/crypto.h>

#include "fixtures.h"
#include "kube/client/certificate.h"
#include "sandbox/ports.h"
#include "socket.h"

namespace allot::sandbox {
namespace {

kube::KeyPair makeKeyPair(const std::string& name) { return kube::makeSelfSignedCertificate({name}, 1h).value(); }

TEST(ClusterCa, IsReloadedWhenTheApiServerChangesIt) {
  ControlPlane controlPlane({.controllers = false, .kubelets = false});
  Cluster cluster(controlPlane.connect());
  cluster.installCrds("crds");
  AllotServer allot(controlPlane);
  allot.start({.webhook = false});

  controlPlane.stopApiServer();
  const kube::KeyPair renewed = makeKeyPair("127.0.0.1");
  controlPlane.getTempDirectory().write("serving.crt", renewed.certificatePem);
  controlPlane.getTempDirectory().write("serving.key", renewed.keyPem);
  controlPlane.startApiServer();
  cluster.create(makeQueue("later"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(makeQueue("later"), "Ready").value("status", ""), "True")
      << readLastLines(allot.getLogPath());
}

using Connections = ClusterTest;

TEST_F(Connections, ExtenderCertificatesAreReloaded) {
  const TempDirectory& files = controlPlane.getTempDirectory();
  const auto writeFiles = [&](const kube::KeyPair& server, const kube::KeyPair& client) {
    return Command{"--extender-cert",      files.write("extender.crt", server.certificatePem),
                   "--extender-key",       files.write("extender.key", server.keyPem),
                   "--extender-client-ca", files.write("extender-ca.crt", client.certificatePem)};
  };
  AllotServer secured(controlPlane);
  const auto canCall = [&](const kube::KeyPair& server, const kube::KeyPair& client) {
    const std::string url = "https" + secured.getExtenderUrl().substr(std::strlen("http"));
    return kube::HttpClient(url, {.tls = {server.certificatePem, "", client.certificatePem, client.keyPem}})
        .post("/bind", "{}")
        .has_value();
  };
  const kube::KeyPair oldServer = makeKeyPair("127.0.0.1");
  const kube::KeyPair oldClient = makeKeyPair("kube-scheduler");
  secured.start(
      {.webhook = false, .flags = writeFiles(oldServer, oldClient), .kubeconfig = controlPlane.getKubeconfigPath()});
  ASSERT_TRUE(canCall(oldServer, oldClient));

  const kube::KeyPair newServer = makeKeyPair("127.0.0.1");
  const kube::KeyPair newClient = makeKeyPair("kube-scheduler");
  writeFiles(newServer, newClient);
  ASSERT_TRUE_WITHIN_TIMEOUT(canCall(newServer, newClient));
  EXPECT_FALSE(canCall(newServer, oldClient));

  writeFiles(newServer, {});
  ASSERT_MATCHES_WITHIN_TIMEOUT(readText(secured.getLogPath()), HasSubstr("holds no PEM certificate"));
  EXPECT_TRUE(canCall(newServer, newClient));
  EXPECT_FALSE(canCall(newServer, {}));
  secured.stop();
}

// An HTTP proxy on loopback that tunnels each CONNECT to the API server, whatever its target, one at a time.
class TunnelProxy {
 public:
  explicit TunnelProxy(const ControlPlane& controlPlane)
      : upstreamUrl_("http" + controlPlane.getUrl().substr(std::strlen("https"))) {
    const sockaddr_in address = makeLoopbackAddress(port_);
    if (::bind(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        ::listen(descriptor_, 8) != 0) {
      throw Error("cannot listen on " + formatLoopbackAddress(port_));
    }
    thread_ = std::jthread([this] {
      for (int accepted = 0; (accepted = ::accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;)
        serveClient(accepted);
    });
  }
  ~TunnelProxy() { listener_.shutdown(); }

  [[nodiscard]] std::string getUrl(std::string_view password) const {
    return absl::StrCat("http://user:", kube::urlEscape(password), "@", formatLoopbackAddress(port_));
  }

  static constexpr std::string_view kPassword = "p@ss word";

 private:
  void serveClient(int descriptor) {
    Socket client(descriptor);
    const std::string head = client.receive();
    if (!head.starts_with("CONNECT api.invalid:443 ") ||
        !head.contains(absl::Base64Escape(absl::StrCat("user:", kPassword)))) {
      client.send("HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n");
      return;
    }
    Socket server(upstreamUrl_);
    client.send("HTTP/1.1 200 OK\r\n\r\n");
    const auto copyBytes = [](Socket& source, Socket& destination) {
      for (std::string bytes; !(bytes = source.receive()).empty();) destination.send(bytes);
      destination.shutdown();
    };
    const std::jthread replies([&] { copyBytes(server, client); });
    copyBytes(client, server);
  }

  const std::string upstreamUrl_;
  const int port_ = allocatePort();
  const int descriptor_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  Socket listener_{descriptor_};
  std::jthread thread_;
};

json readAdminUser(const ControlPlane& controlPlane) {
  return json::parse(readText(controlPlane.getKubeconfigPath()))["users"][0]["user"];
}

TEST_F(Connections, GoThroughTheProxyOfTheKubeconfigOrTheEnvironment) {
  create(makeQueue("behind-proxy"));
  const TunnelProxy proxy(controlPlane);
  // Only the proxy can reach this name.
  const auto listQueues = [&](const std::string& proxyUrl, const std::string& variable) {
    const json server{{"server", "https://api.invalid"}, {"tls-server-name", "localhost"}, {"proxy-url", proxyUrl}};
    return run({"env", "-i", "HTTPS_PROXY=" + variable, getProgramPath("allot"), "queues", "--kubeconfig",
                controlPlane.writeKubeconfig("tunnel", readAdminUser(controlPlane), server)});
  };
  EXPECT_THAT(listQueues(proxy.getUrl(TunnelProxy::kPassword), proxy.getUrl("wrong")).out, HasSubstr("behind-proxy"));
  EXPECT_THAT(listQueues("", proxy.getUrl(TunnelProxy::kPassword)).out, HasSubstr("behind-proxy"));
  EXPECT_THAT(listQueues(proxy.getUrl("wrong"), "").err,
              testing::AllOf(HasSubstr("through the proxy"), HasSubstr("407"), testing::Not(HasSubstr("wrong"))));
}

TEST_F(Connections, UseTheSystemsTlsSettingsAndRootsAndNotTheBuilds) {
  if (run({"unshare", "-Urm", "true"}).exitCode != 0) GTEST_SKIP() << "this machine has no user namespaces";
  create(makeQueue("trusted"));
  const TempDirectory& files = controlPlane.getTempDirectory();
  const std::string kubeconfig =
      controlPlane.writeKubeconfig("no-ca", readAdminUser(controlPlane), {{"certificate-authority", nullptr}});
  const std::string root = readText(files.getPath("serving.crt"));
  const std::string obsoleteSettings =
      "openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = tls\n[tls]\nMaxProtocol = TLSv1\n";
  // In a mount namespace, with scratch directories in place of /etc/ssl and the library's compiled-in directory.
  const auto listQueues = [&](const std::string& systemRoot, const std::string& systemSettings,
                              const std::string& buildRoot, const std::string& buildSettings) {
    files.write("system/certs/ca-certificates.crt", systemRoot);
    files.write("system/openssl.cnf", systemSettings);
    files.write("build/cert.pem", buildRoot);
    files.write("build/openssl.cnf", buildSettings);
    return run({"unshare", "-Urm", "sh", "-ec",
                R"(mount --bind "$1" /etc/ssl; mount --bind "$2" "$3"; exec env -i "$4" queues --kubeconfig "$5")",
                "sh", files.getPath("system"), files.getPath("build"), OPENSSL_info(OPENSSL_INFO_CONFIG_DIR),
                getProgramPath("allot"), kubeconfig});
  };
  const CommandResult output = listQueues(root, "", "", obsoleteSettings);
  EXPECT_THAT(output.out, HasSubstr("trusted")) << output.err;
  EXPECT_THAT(listQueues("", "", root, "").err, HasSubstr("is not trusted"));
  EXPECT_THAT(listQueues(root, obsoleteSettings, root, "").err, HasSubstr("handshake"));
  // As on Red Hat's systems, whose OpenSSL has options of its own.
  const std::string patchedSettings =
      "config_diagnostics = 1\nopenssl_conf = init\n[init]\nalg_section = evp\n[evp]\nrh-allow-sha1-signatures = yes\n";
  EXPECT_THAT(listQueues(root, patchedSettings, "", "").out, HasSubstr("trusted"));
}

TEST(WildcardAddress, AcceptsIpv6AndIpv4) {
  if (run({"unshare", "-Urn", "sh", "-c", "ip link set lo up && ip -6 address show lo | grep -q ::1"}).exitCode != 0) {
    GTEST_SKIP() << "this machine has no user namespaces, no `ip` or no IPv6";
  }
  const TempDirectory files;
  const std::string kubeconfig =
      files.write("kubeconfig", R"({current-context: c, contexts: [{name: c, context: {cluster: k}}],
                                     clusters: [{name: k, cluster: {server: 'https://[::1]:1'}}]})");
  // The network namespace has only loopback.
  Process allot({"unshare", "-Urn", "sh", "-ec", R"(ip link set lo up; exec "$0" serve --kubeconfig "$1")",
                 getProgramPath("allot"), kubeconfig},
                {files.getPath("allot.log")});
  allot.waitUntilReady([&] { return !readText(files.getPath("allot.log")).empty(); });
  for (const char* address : {"::1", "127.0.0.1"}) {
    const Command scrape{"nsenter",
                         "--user",
                         "--net",
                         "--preserve-credentials",
                         absl::StrCat("--target=", allot.getPid()),
                         "bash",
                         "-ec",
                         R"(exec 3<>"/dev/tcp/$0/8080"; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3)",
                         address};
    ASSERT_MATCHES_WITHIN_TIMEOUT(run(scrape).out,
                                  testing::AllOf(HasSubstr("allot_leader 0"), testing::Not(HasSubstr("redacted"))));
  }
}

}  // namespace
}  // namespace allot::sandbox
