// Only the API server and other replicas may call the webhook port.

#include <absl/strings/str_replace.h>

#include "fixtures.h"
#include "kube/client/certificate.h"

namespace allot::sandbox {
namespace {

class WebhookAccess : public ClusterTest {
 protected:
  WebhookAccess() { create(makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 4}}]")); }

  // Posts the review of a pod that takes the whole max, and returns the HTTP status.
  int postReview(const std::string& path, bool dryRun = true) {
    const json review{
        {"request", {{"uid", "1"}, {"dryRun", dryRun}, {"object", makePod("p", "cpu=4").withQueue("team").value}}}};
    return kube::HttpClient(allot.getWebhookUrl(), {.tls = {.insecure = true}})
        .post(path, review.dump())
        .value()
        .status;
  }
  int getCpuHeadroom() { return allot.getHeadroom({{"queue", "team"}})["total"]["cpu"]; }
  bool admitsPods() { return cluster.tryCreate(makePod("probe").withQueue("team"), true).has_value(); }

  json listRegistrations() {
    json all = cluster.list("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations");
    for (json& item : all) item["kind"] = "ValidatingWebhookConfiguration";
    for (json item : cluster.list("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations")) {
      item["kind"] = "MutatingWebhookConfiguration";
      all.push_back(item);
    }
    for (json& item : all) item["apiVersion"] = "admissionregistration.k8s.io/v1";
    return all;
  }
  void editRegistrations(const std::function<void(json&)>& edit) {
    for (json& item : listRegistrations()) {
      edit(item);
      getOrThrow(cluster.getApi().put(cluster.getPath({item}), item.dump()), "cannot edit the registration");
    }
  }
};

TEST_F(WebhookAccess, ReviewWithoutTokenIsRejectedAndAssumesNoPod) {
  startAllot();
  const std::string wrongToken = "/token-" + std::string(32, '0');
  for (const std::string& path :
       {std::string("/admit"), std::string("/resize"), std::string("//admit"), std::string("/leader/admit"),
        wrongToken + "/admit", wrongToken + "/leader/admit", allot.getWebhookPath("/leader/admit")}) {
    EXPECT_EQ(postReview(path, false), 403) << path;
  }
  kube::HttpClient client(allot.getWebhookUrl(), {.tls = {.insecure = true}});
  for (const std::string& path : {std::string("/leader/"), allot.getWebhookPath("/leader/")}) {
    EXPECT_EQ(client.get(path).value().status, 403) << path;
  }
  EXPECT_EQ(getCpuHeadroom(), 4);

  EXPECT_EQ(postReview(allot.getWebhookPath("/admit"), false), 200);
  EXPECT_EQ(getCpuHeadroom(), 0);
}

TEST_F(WebhookAccess, SeedSurvivesRestartWithNewCertificate) {
  const AllotOptions options{.kubeconfig = controlPlane.getKubeconfigPath()};
  const auto getSeed = [&] { return listRegistrations()[0]["metadata"]["annotations"].at("allot.dev/webhook-seed"); };
  startAllot(options);
  const json seed = getSeed();
  allot.restart();
  EXPECT_EQ(getSeed(), seed);
}

TEST_F(WebhookAccess, NewSeedRevokesToken) {
  startAllot();
  const std::string path = allot.getWebhookPath("/admit");
  ASSERT_EQ(controlPlane
                .runKubectl({"annotate", "--overwrite", "validatingwebhookconfiguration", "allot",
                             "allot.dev/webhook-seed=new"})
                .err,
            "");
  ASSERT_MATCHES_WITHIN_TIMEOUT(postReview(path), 403);
  EXPECT_TRUE(admitsPods());
}

TEST_F(WebhookAccess, TokenExpiresWithoutFailedCall) {
  startAllot({.flags = {"--webhook-cert-validity", "8s"}});
  const std::string path = allot.getWebhookPath("/admit");
  ASSERT_EQ(postReview(path), 200);
  ASSERT_TRUE(waitUntil([&] { return !admitsPods() || postReview(path) == 403; }, 60s));
  EXPECT_EQ(postReview(path), 403) << "a call of the API server failed";

  // This is why tokens expire.
  allot.kill();
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makePod("p").withQueue("team"))), HasSubstr("/token-"));
}

TEST_F(WebhookAccess, ReplicasOfTheEarlierVersionGetAGracePeriod) {
  startAllot({.flags = {"--lease-duration", "2s"}});
  const std::string prefix = allot.getWebhookPath("");
  allot.stop();
  editRegistrations([&](json& item) {
    item["metadata"].erase("annotations");
    item = json::parse(absl::StrReplaceAll(item.dump(), {{prefix, ""}}));
  });

  allot.restart();
  EXPECT_EQ(allot.getWebhookPath("/admit"), "/admit");
  ASSERT_TRUE(waitUntil([&] { return !admitsPods() || postReview("/admit") == 403; }, 90s));
  EXPECT_EQ(postReview("/admit"), 403) << "a call of the API server failed";
  EXPECT_EQ(postReview(allot.getWebhookPath("/admit")), 200);
}

TEST_F(WebhookAccess, UserRegisteredWebhookReadsTokensFromFile) {
  const kube::KeyPair pair = kube::makeSelfSignedCertificate({"127.0.0.1"}, 1h).value();
  const TempDirectory& files = controlPlane.getTempDirectory();
  const Command certificateFlags{"--webhook-cert", files.write("own.crt", pair.certificatePem), "--webhook-key",
                                 files.write("own.key", pair.keyPem)};
  Command exposed{getProgramPath("allot"), "serve", "--kubeconfig=missing.yaml", "--webhook-listen=:9443"};
  exposed.insert(exposed.end(), certificateFlags.begin(), certificateFlags.end());
  EXPECT_THAT(run(exposed).err, HasSubstr("--webhook-token-file"));

  const std::string first(32, 'a');
  const std::string second(32, 'b');
  AllotOptions options{.webhook = false, .flags = certificateFlags, .kubeconfig = controlPlane.getKubeconfigPath()};
  options.flags.insert(options.flags.end(), {"--webhook-listen", allot.getWebhookUrl().substr(std::strlen("https://")),
                                             "--webhook-token-file", files.write("tokens", first + "\n")});
  startAllot(options);
  EXPECT_EQ(postReview("/admit"), 403);
  EXPECT_EQ(postReview("/" + first + "/admit"), 200);

  files.write("tokens", second + "\n");
  ASSERT_MATCHES_WITHIN_TIMEOUT(postReview("/" + second + "/admit"), 200);
  EXPECT_EQ(postReview("/" + first + "/admit"), 403);
}

TEST_F(WebhookAccess, SelectorsAddedByAksArePreserved) {
  startAllot();
  const auto addSelector = [&](const std::string& key, const std::string& value) {
    editRegistrations([&](json& item) {
      EXPECT_EQ(item["metadata"]["annotations"]["admissions.enforcer/disabled"], "true");
      for (json& webhook : item["webhooks"]) {
        webhook["namespaceSelector"]["matchExpressions"].push_back(
            {{"key", key}, {"operator", "NotIn"}, {"values", {value}}});
      }
    });
  };
  const std::string path = allot.getWebhookPath("/admit");
  addSelector("control-plane", "true");
  addSelector("kubernetes.azure.com/managedby", "aks");
  const json edited = listRegistrations();
  // Allot compares the registration every 5 s, and rewrites it on the hour for the next token.
  EXPECT_TRUE(remainsTrue([&] { return listRegistrations() == edited || allot.getWebhookPath("/admit") != path; }, 7s));

  addSelector("example.com/exempt", "true");
  ASSERT_MATCHES_WITHIN_TIMEOUT(listRegistrations().dump(), testing::Not(HasSubstr("example.com/exempt")));
}

}  // namespace
}  // namespace allot::sandbox
