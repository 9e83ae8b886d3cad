// Beyond loopback, the metrics port shows tenants' names only to a token with RBAC permissions.

#include "fixtures.h"
#include "proxy.h"

namespace allot::sandbox {
namespace {

class MetricsAccess : public ClusterTest {
 protected:
  MetricsAccess() {
    create(makeNode("n"), makeNamespace("tenant-namespace", "tenant-queue"),
           makeQueue("tenant-queue", "capacity: [{labels: default, guaranteed: {cpu: 4}}]"),
           parseManifest(R"({apiVersion: allot.dev/v1alpha1, kind: Reservation,
                      metadata: {name: tenant-reservation, namespace: tenant-namespace},
                      spec: {queue: tenant-queue, stages: [{pod: {cpu: 1}, duration: 1h}]}})"));
  }

  void TearDown() override {
    controlPlane.runKubectl({"delete", "clusterrolebinding", "metrics-reader"});
    ClusterTest::TearDown();
  }

  std::string createToken(const std::string& account, bool mayRead) {
    const auto runKubectl = [&](const Command& arguments) {
      const CommandResult output = controlPlane.runKubectl(arguments);
      EXPECT_EQ(output.exitCode, 0) << output.err;
      return output.out.substr(0, output.out.find('\n'));
    };
    cluster.apply(
        parseManifest("{apiVersion: v1, kind: ServiceAccount}").withName(account).inNamespace("tenant-namespace"));
    if (mayRead) {
      runKubectl({"create", "clusterrolebinding", "metrics-reader", "--clusterrole=allot-metrics-reader",
                  "--serviceaccount=tenant-namespace:" + account});
    }
    return runKubectl({"create", "token", account, "-n", "tenant-namespace"});
  }

  // The whole reply to a GET from 127.0.0.6, which Allot treats like another pod's address.
  std::string fetchRemotely(const std::string& path, const std::string& token = "") {
    const int descriptor = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    Socket socket(descriptor);
    const sockaddr_in source{AF_INET, 0, {htonl(INADDR_LOOPBACK + 5)}};
    const std::string url = allot.getMetricsUrl();
    const sockaddr_in destination = makeLoopbackAddress(std::stoi(url.substr(url.rfind(':') + 1)));
    if (::bind(descriptor, reinterpret_cast<const sockaddr*>(&source), sizeof source) != 0 ||
        ::connect(descriptor, reinterpret_cast<const sockaddr*>(&destination), sizeof destination) != 0) {
      throw Error("cannot connect to " + url);
    }
    socket.send(absl::StrCat("GET ", path, " HTTP/1.1\r\nConnection: close\r\nX-Forwarded-For: 127.0.0.1\r\n",
                             token.empty() ? "" : "Authorization: Bearer " + token + "\r\n", "\r\n"));
    std::string reply;
    for (std::string chunk; !(chunk = socket.receive()).empty();) reply += chunk;
    return reply;
  }

  static constexpr const char* kHeadroomPath = "/v1/headroom?queue=tenant-queue";
};

TEST_F(MetricsAccess, TenantsNamesNeedLoopbackOrTheReaderRole) {
  using testing::AllOf;
  using testing::Not;
  const std::string reader = createToken("reader", true);
  const std::string other = createToken("other", false);
  startAllot();
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.fetch("/metrics").body, HasSubstr("tenant-reservation"));

  EXPECT_THAT(fetchRemotely("/metrics"),
              AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("\nallot_leader 1"), HasSubstr("\nallot_metrics_redacted 1"),
                    HasSubstr("allot_requests_total{"), Not(HasSubstr("tenant-"))));
  for (const char* path : {"/", kHeadroomPath}) EXPECT_THAT(fetchRemotely(path), StartsWith("HTTP/1.1 401")) << path;
  for (const char* path : {"/healthz", "/readyz"}) EXPECT_THAT(fetchRemotely(path), StartsWith("HTTP/1.1 200")) << path;
  for (const char* path : {"/metrics", "/", kHeadroomPath}) {
    EXPECT_THAT(fetchRemotely(path, "invalid"), StartsWith("HTTP/1.1 401")) << path;
    EXPECT_THAT(fetchRemotely(path, other), AllOf(StartsWith("HTTP/1.1 403"), Not(HasSubstr("tenant-queue")))) << path;
    EXPECT_THAT(fetchRemotely(path, reader), StartsWith("HTTP/1.1 200")) << path;
    EXPECT_EQ(allot.fetch(path).status, 200) << path;
  }
  EXPECT_THAT(fetchRemotely("/metrics", reader), HasSubstr("tenant-reservation"));
}

TEST_F(MetricsAccess, ReviewsAreCachedRateLimitedAndFailClosed) {
  const std::string reader = createToken("reader", true);
  Proxy proxy(controlPlane);
  startAllot({.webhook = false, .kubeconfig = proxy.getKubeconfigPath()});
  ASSERT_THAT(fetchRemotely("/metrics", reader), StartsWith("HTTP/1.1 200"));

  proxy.setFaultRule([](const kube::HttpRequest& request) {
    return request.path.ends_with("reviews") ? Fault::ServerError : Fault::None;
  });
  EXPECT_THAT(fetchRemotely(kHeadroomPath, reader), StartsWith("HTTP/1.1 503"));
  int tokenCount = 0;
  ASSERT_MATCHES_WITHIN_TIMEOUT(fetchRemotely("/metrics", absl::StrCat("invalid-", ++tokenCount)),
                                StartsWith("HTTP/1.1 429"));
  const int reviewCount = proxy.getInjectedCount(Fault::ServerError);
  EXPECT_THAT(fetchRemotely("/metrics", reader), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(proxy.getInjectedCount(Fault::ServerError), reviewCount);
  allot.stop();
}

}  // namespace
}  // namespace allot::sandbox
