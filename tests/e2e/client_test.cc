#include <semaphore>
#include <set>

#include "harness.h"
#include "kube/client/certificate.h"
#include "kube/client/watcher.h"

namespace allot::sandbox {
namespace {

using testing::ElementsAre;

// The user that the API server takes the caller for, or the error.
std::string getUsername(kube::Api& api) {
  const auto reply = api.post("/apis/authentication.k8s.io/v1/selfsubjectreviews",
                              R"({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})");
  return reply ? json::parse(*reply).at("/status/userInfo/username"_json_pointer).get<std::string>()
               : reply.error().message;
}

class Client : public ClusterTest {
 protected:
  kube::Api makeApi(const json& user, const json& server = json::object()) {
    return kube::Api(kube::connect({.kubeconfig = controlPlane.writeKubeconfig("test", user, server)}).value());
  }

  std::string getToken(const std::string& user) {
    return json::parse(readText(controlPlane.getKubeconfigPath(user))).at("/users/0/user/token"_json_pointer);
  }

  std::string getUsernameWithServer(const json& server) {
    auto api = makeApi({{"token", getToken("admin")}}, server);
    return getUsername(api);
  }
};

TEST_F(Client, WritesPatchesAndReportsStatusMessages) {
  kube::Api& api = cluster.getApi();
  const std::string path = "/api/v1/nodes/n";
  ASSERT_TRUE(
      api.patch(path, kube::PatchKind::Apply, R"({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}})"));
  ASSERT_TRUE(api.patch(path, kube::PatchKind::Merge, R"({"metadata": {"labels": {"a": "1"}}})"));
  const std::string stale =
      api.patch(path, kube::PatchKind::Strategic, R"({"metadata": {"labels": {"b": "2"}}})").value();
  ASSERT_TRUE(api.patch(path, kube::PatchKind::Json, R"([{"op": "remove", "path": "/metadata/labels/a"}])"));
  EXPECT_EQ(json::parse(api.get(path).value())["metadata"]["labels"], yamlToJson("b: '2'"));
  EXPECT_EQ(api.put(path, stale).error().status, 409);
  EXPECT_EQ(api.remove(path, R"({"preconditions": {"uid": "other"}})").error().status, 409);
  ASSERT_TRUE(api.remove(path));
  EXPECT_EQ(api.get(path).error().message, "nodes \"n\" not found");
}

TEST_F(Client, RereadsARotatedTokenFile) {
  auto api = makeApi({{"tokenFile", controlPlane.getTempDirectory().write("token", "expired\n")}});
  EXPECT_EQ(getUsername(api), "Unauthorized");
  controlPlane.getTempDirectory().write("token", getToken("kubelet") + "\n");
  EXPECT_EQ(getUsername(api), "kubelet");
}

TEST_F(Client, RereadsARotatedClientCertificate) {
  const auto issueCertificate = [&](const std::string& user) {
    const auto pair = kube::makeSelfSignedCertificate({user}, 1h).value();
    controlPlane.getTempDirectory().write("client.key", pair.keyPem);
    controlPlane.getTempDirectory().write("client.crt", pair.certificatePem);
    return pair.certificatePem;
  };
  issueCertificate("stranger");
  auto api = makeApi({{"client-certificate", "client.crt"}, {"client-key", "client.key"}});
  EXPECT_EQ(getUsername(api), "Unauthorized");
  controlPlane.trustClient(issueCertificate("alice"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(getUsername(api), "alice");
}

TEST_F(Client, RerunsExecPluginOnlyWhenTokenIsRejectedOrExpires) {
  const auto writeCredential = [&](const std::string& token, const char* expiry) {
    const json status = {{"token", token}, {"expirationTimestamp", expiry}};
    const json credential = {
        {"apiVersion", "client.authentication.k8s.io/v1"}, {"kind", "ExecCredential"}, {"status", status}};
    return controlPlane.getTempDirectory().write("credential", credential.dump());
  };
  json exec = yamlToJson(R"(
    apiVersion: client.authentication.k8s.io/v1
    command: sh
    args: [-c, 'echo "$KUBERNETES_EXEC_INFO" > "$FILE.info"; cat "$FILE"']
    provideClusterInfo: true)");
  const std::string file = writeCredential("revoked", "2200-01-01T00:00:00Z");
  exec["env"].push_back({{"name", "FILE"}, {"value", file}});
  auto api = makeApi({{"exec", exec}});
  EXPECT_THAT(readText(file + ".info"), HasSubstr(controlPlane.getUrl()));

  writeCredential(getToken("kubelet"), "2000-01-01T00:00:00Z");
  EXPECT_EQ(getUsername(api), "kubelet");
  writeCredential(getToken("admin"), "2200-01-01T00:00:00Z");
  EXPECT_EQ(getUsername(api), "admin");
  writeCredential(getToken("kubelet"), "2200-01-01T00:00:00Z");
  EXPECT_EQ(getUsername(api), "admin");
}

TEST_F(Client, VerifiesTheServer) {
  const auto other = kube::makeSelfSignedCertificate({"127.0.0.1"}, 1h).value();
  EXPECT_THAT(getUsernameWithServer({{"certificate-authority",
                                      controlPlane.getTempDirectory().write("other.crt", other.certificatePem)}}),
              HasSubstr("is not trusted"));
  EXPECT_THAT(getUsernameWithServer({{"certificate-authority", nullptr}}), HasSubstr("is not trusted"));
  EXPECT_THAT(getUsernameWithServer({{"tls-server-name", "other.invalid"}}),
              HasSubstr("is not trusted for other.invalid"));
  EXPECT_THAT(getUsernameWithServer({{"tls-server-name", "127.0.0.2"}}), HasSubstr("is not trusted for 127.0.0.2"));
  EXPECT_EQ(getUsernameWithServer({{"tls-server-name", "kubernetes.default.svc"}}), "admin");
  EXPECT_EQ(getUsernameWithServer({{"certificate-authority", nullptr}, {"insecure-skip-tls-verify", true}}), "admin");
}

TEST_F(Client, DistinguishesDisruptionBudgetFromThrottling) {
  create(makeNode("n"), makePod("p").withLabel("app", "p").onNode("n"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["p"].ready);
  create(parseManifest(R"({apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b},
                    spec: {minAvailable: 1, selector: {matchLabels: {app: p}}}})"));
  const auto start = Clock::now();
  EXPECT_TRUE(cluster.evict(makePod("p")).error().isBlockedByPdb());
  EXPECT_LT(Clock::now() - start, 5s);
}

// The names in a collection, as a Watcher's user would keep them.
class NameCache {
 public:
  kube::Handlers makeHandlers() {
    return {.listStarted = [this] { names_.clear(); },
            .object =
                [this](bool deleted, simdjson::dom::element object) {
                  const std::string name(object["metadata"]["name"].get_string().value());
                  names_.insert(name);
                  if (deleted) names_.erase(name);
                },
            .flush =
                [this] {
                  const std::scoped_lock lock(mutex_);
                  flushed_ = names_;
                  ++flushCount;
                },
            .listFinished = [this] { ++listCount; }};
  }

  std::set<std::string> getNames() {
    const std::scoped_lock lock(mutex_);
    return flushed_;
  }

  std::atomic<int> flushCount = 0;
  std::atomic<int> listCount = 0;

 private:
  std::mutex mutex_;
  std::set<std::string> names_;
  std::set<std::string> flushed_;
};

TEST_F(Client, ListsInPagesThenWatches) {
  create(makeNode("n", "cpu=1", "pool=a").replicate(5), makeNode("other"));
  NameCache cache;
  const kube::Watcher watcher(controlPlane.connect(),
                              "/api/v1/nodes?limit=2&labelSelector=" + kube::urlEscape("pool in (a)"),
                              cache.makeHandlers());
  ASSERT_TRUE_WITHIN_TIMEOUT(cache.listCount == 1);
  EXPECT_EQ(cache.flushCount, 3);
  create(makeNode("large", "cpu=1", "pool=a").withAnnotation("filler", std::string(200'000, 'x')));
  cluster.remove(makeNode("n-0"));
  cluster.patch(makeNode("n-1"), "metadata: {labels: {pool: b}}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(cache.getNames(), ElementsAre("large", "n-2", "n-3", "n-4"));
  EXPECT_EQ(cache.listCount, 1);
}

// On a control plane of its own, because the shared one's controllers would be slow to recover.
TEST(ClientAcrossARestart, RelistsWhenResourceVersionExpires) {
  ControlPlane controlPlane({.controllers = false, .kubelets = false});
  Cluster cluster(controlPlane.connect());
  cluster.createAll(makeNode("n").replicate(2));
  NameCache cache;
  std::binary_semaphore restarted(0);
  auto handlers = cache.makeHandlers();
  handlers.listFinished = [&] {
    if (++cache.listCount == 1) std::ignore = restarted.try_acquire_for(2min);
  };
  const kube::Watcher watcher(controlPlane.connect(), "/api/v1/nodes", handlers);
  ASSERT_TRUE_WITHIN_TIMEOUT(cache.listCount == 1);
  cluster.remove(makeNode("n-0"));
  controlPlane.stopApiServer();
  controlPlane.startApiServer();
  cluster.create(makeNode("late"));  // Over a pooled connection that the restart broke.
  restarted.release();
  ASSERT_MATCHES_WITHIN_TIMEOUT(cache.getNames(), ElementsAre("late", "n-1"));
  ASSERT_TRUE_WITHIN_TIMEOUT(cache.listCount == 2);
}

}  // namespace
}  // namespace allot::sandbox
