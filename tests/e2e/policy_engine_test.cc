// Another mutating webhook adds the queue label, as Kyverno or Gatekeeper would.

#include <absl/strings/escaping.h>

#include "fixtures.h"
#include "kube/client/certificate.h"
#include "sandbox/ports.h"
#include "service/http_server.h"

namespace allot::sandbox {
namespace {

class PolicyEngine : public ClusterTest {
 protected:
  void TearDown() override {
    if (configuration_) cluster.remove(*configuration_);
    EXPECT_TRUE(waitUntil([&] { return !isLabelAdded(); }));
    ClusterTest::TearDown();
  }

  // The configuration's name decides whether it runs before or after Allot's.
  void startEngine(const std::string& configurationName) {
    create(makeGpuNode("n"), makeOpenQueue("team", "[{labels: default, max: {nvidia.com/gpu: 2}}]"));
    startAllot();
    const kube::KeyPair pair = kube::makeSelfSignedCertificate({"127.0.0.1"}, 1h).value();
    const auto port = static_cast<uint16_t>(allocatePort());
    server_ = HttpServer::listen({.address = {"127.0.0.1", port},
                                  .maxBodyBytes = 1U << 20U,
                                  .tls = ServerIdentity{pair.certificatePem, pair.keyPem}},
                                 {{Route::Method::Post, "/label", addQueueLabel}})
                  .value();
    configuration_ =
        parseManifest(absl::StrCat(R"(
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      webhooks:
      - name: labels.example.com
        rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
        objectSelector: {matchLabels: {team: vision}}
        sideEffects: None
        admissionReviewVersions: [v1]
        clientConfig: {url: 'https://127.0.0.1:)",
                                   port, "/label', caBundle: ", absl::Base64Escape(pair.certificatePem), "}"))
            .withName(configurationName);
    create(*configuration_);
    ASSERT_TRUE_WITHIN_TIMEOUT(isLabelAdded());
  }

  const Manifest unlabelled = makeGpuPod("p").withLabel("team", "vision").withSpec("schedulerName: null");

 private:
  static Response addQueueLabel(const Request& request) {
    const std::string patch = R"([{"op": "add", "path": "/metadata/labels/allot.dev~1queue", "value": "team"}])";
    const json response{{"uid", json::parse(request.body)["request"]["uid"]},
                        {"allowed", true},
                        {"patchType", "JSONPatch"},
                        {"patch", absl::Base64Escape(patch)}};
    return {200,
            json{{"apiVersion", "admission.k8s.io/v1"}, {"kind", "AdmissionReview"}, {"response", response}}.dump()};
  }

  bool isLabelAdded() {
    const kube::ApiResult created = cluster.tryCreate(unlabelled.withName("probe").inNamespace("kube-system"), true);
    return !created || created->contains("allot.dev/queue");
  }

  std::unique_ptr<HttpServer> server_;
  std::optional<Manifest> configuration_;
};

TEST_F(PolicyEngine, PodsThatItLabelsAreQueued) {
  startEngine("kyverno-resource-mutating-webhook-cfg");
  create(unlabelled.replicate(6));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound() == 2 && countPodsWithReason(pods, "QueueAtMax") == 4);
  EXPECT_EQ(pods.getPeakBoundCount(), 2);
}

TEST_F(PolicyEngine, PodsThatItLabelsAfterAllotAreRejected) {
  startEngine("zzz-last");
  ASSERT_MATCHES_WITHIN_TIMEOUT(getErrorMessage(cluster.tryCreate(unlabelled, true)),
                                HasSubstr("would bypass its queue"));
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(unlabelled.withSpec("schedulerName: allot").onNode("n"))),
              HasSubstr("would bypass its queue"));

  cluster.patch(makeQueue("team"), "spec: {state: Observe}");
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.tryCreate(unlabelled));
}

}  // namespace
}  // namespace allot::sandbox
