#include <fstream>

#include "fixtures.h"
#include "kube/client/certificate.h"

namespace allot::sandbox {
namespace {

class Admission : public ClusterTest {
 protected:
  void SetUp() override {
    create(makeNode("n"), makeGpuNode("gpu"), makeNodeLabel("gpu", "pool=gpu"), makeNamespace("team", "team"),
           makeQueue("other"), makeQueue("team", "{capacity: [{labels: default, max: {cpu: 2}}, {labels: gpu}]}"));
  }

  static Manifest makePlainPod(const std::string& name) {
    return makePod(name).inNamespace("team").withSpec("schedulerName: null");
  }

  // The policy takes effect through a separate watch.
  void startWithPolicy() {
    startAllot();
    ASSERT_MATCHES_WITHIN_TIMEOUT(
        getErrorMessage(cluster.tryCreate(makePod("p").withAnnotation("allot.dev/charged-queue", "other"), true)),
        HasSubstr("only Allot sets"));
  }

  kube::ApiResult resize(const std::string& name, std::string_view cpu) {
    return cluster.getApi().patch(
        cluster.getPath(makePlainPod(name)) + "/resize", kube::PatchKind::Json,
        absl::StrCat(R"([{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": ")", cpu,
                     "\"}]"));
  }
};

TEST_F(Admission, GatesOnlyPodsThatMustWaitAndReportsReason) {
  startAllot();
  create(makePlainPod("a"), makePlainPod("b"), makePlainPod("c"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countReady() == 2 && pods.count() == 3);
  EXPECT_EQ(pods["a"].schedulerName, "allot");
  EXPECT_FALSE(pods["a"].wasGated || pods["b"].wasGated);
  EXPECT_THAT(pods["c"].gates, testing::ElementsAre("allot.dev/queue"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.listEvents(makePlainPod("c")),
                                testing::ElementsAre(pods["c"].getWaitingReason()));
  EXPECT_THAT(pods["c"].getWaitingReason(), StartsWith("QueueAtMax: queue team"));
  EXPECT_EQ(pods["c"].changes, 0);

  cluster.completePod(makePlainPod("a"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["c"].isBound());
  EXPECT_FALSE(pods["c"].annotations.contains("allot.dev/waiting"));
  EXPECT_EQ(allot.getMetric("allot_api_writes_total", {{"kind", "release"}}), 1);
  EXPECT_EQ(allot.getMetric("allot_api_writes_total", {{"kind", "wake"}}), std::nullopt);
}

TEST_F(Admission, TreatsCopyOfFinishedPodAsNewPod) {
  startAllot();
  create(makePlainPod("copy").withPatch(
      "{metadata: {deletionTimestamp: '2027-01-01T00:00:00Z'}, status: {phase: Succeeded}}"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["copy"].ready);
}

TEST_F(Admission, RejectsInvalidLabelsAndAnnotationsWithCause) {
  startAllot();
  const Manifest base = makePlainPod("p");
  const Manifest local = base.withAnnotation("allot.dev/locality", "rack=r1");
  for (const auto& [manifest, cause] :
       {std::pair{base.withLabelExpression("gpus"), R"(did you mean "gpu")"},
        {base.withLabelExpression("gpu & spot"), "expected && or ||"},
        {base.withQueue("other"), "does not admit namespace team"},
        {base.withAnnotation("allot.dev/lables", "gpu"), R"(did you mean "allot.dev/labels")"},
        {base.withLabel("allot.dev/labels", "gpu"), "is an annotation, not a label"},
        {base.withAnnotation("allot.dev/placement", "tight"), "not one of"},
        {base.withAnnotation("allot.dev/relax", "never"), "needs allot.dev/locality"},
        {local.withAnnotation("allot.dev/relax", "rack=1s"), "not wider than rack"},
        {local.withAnnotation("allot.dev/avoid", "rack=r1"), "rules out every place"},
        {base.withLabel("allot.dev/gang", "g"), "needs the annotation allot.dev/gang-size"},
        {withGang(base, "owner", 2), "needs a pod that has a controller"},
        {base.onNode("n"), "nodeName would bypass"}}) {
    EXPECT_THAT(getErrorMessage(cluster.tryCreate(manifest)), HasSubstr(cause));
  }
}

TEST_F(Admission, ConvertsExpressionToAffinityAndKeepsOtherGates) {
  startAllot();
  const Manifest gated =
      makePlainPod("p").withLabelExpression("gpu").withSpec("schedulingGates: [{name: example.com/hold}]");
  const json spec = cluster.create(gated)["spec"];
  EXPECT_EQ(spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"],
            yamlToJson("nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [gpu]}]}]"));
  ASSERT_REMAINS_TRUE(pods.countBound() == 0);
  cluster.patch(gated, "spec: {schedulingGates: [{name: allot.dev/queue}]}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["p"].node, "gpu");
}

TEST_F(Admission, EditsAndForgedAnnotationsCannotBypassAccounting) {
  startWithPolicy();
  create(
      makePlainPod("a").withAnnotation("allot.dev/charged-queue", "other").withAnnotation("allot.dev/borrowed", "true"),
      makePlainPod("b"), makePlainPod("c"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 2);
  EXPECT_EQ(pods["a"].getAnnotation("allot.dev/charged-queue"), "team");
  EXPECT_EQ(pods["a"].getAnnotation("allot.dev/borrowed"), "false");
  for (const char* edit : {"annotations: {allot.dev/charged-queue: null}", "annotations: {allot.dev/borrowed: 'true'}",
                           "annotations: {allot.dev/reclaim: last}", "labels: {allot.dev/queue: other}"}) {
    EXPECT_THAT(getErrorMessage(cluster.tryPatch(makePlainPod("a"), absl::StrCat("metadata: {", edit, "}"))),
                HasSubstr("denied"))
        << edit;
  }
  EXPECT_TRUE(cluster.tryPatch(makePlainPod("a"), "metadata: {labels: {app: x}, annotations: {note: y}}"));
  create(makeOpenQueue("watched", "[]", "state: Observe"));
  const Manifest observed = makePod("p").withQueue("watched").withAnnotation("allot.dev/charged-queue", "team");
  ASSERT_MATCHES_WITHIN_TIMEOUT(getErrorMessage(cluster.tryCreate(observed, true)), HasSubstr("only Allot sets"));

  cluster.patch(makePlainPod("c"), "spec: {schedulingGates: null}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["c"].unschedulableMessage, HasSubstr("QueueAtMax"));
}

TEST_F(Admission, TenantCannotForgeDaemonSetOrNodeOwner) {
  startWithPolicy();
  ASSERT_EQ(controlPlane.runKubectl({"-n", "team", "create", "role", "pods", "--verb=*", "--resource=pods"}).exitCode,
            0);
  ASSERT_EQ(
      controlPlane.runKubectl({"-n", "team", "create", "rolebinding", "pods", "--role=pods", "--user=tenant"}).exitCode,
      0);
  const auto makeOwnerPatch = [](std::string_view kind) {
    return absl::StrCat("metadata: {ownerReferences: [{apiVersion: v1, kind: ", kind,
                        ", name: x, uid: x, controller: true}]}");
  };
  const Manifest mirror = makePlainPod("p")
                              .withAnnotation("kubernetes.io/config.mirror", "x")
                              .onNode("n")
                              .withPatch(makeOwnerPatch("Node"));
  for (const Manifest& forged : {makePlainPod("p").withPatch(makeOwnerPatch("DaemonSet")), mirror}) {
    ASSERT_MATCHES_WITHIN_TIMEOUT(
        controlPlane.runKubectl({"--as=tenant", "create", "-f", "-"}, forged.value.dump()).err,
        HasSubstr("cannot pose"));
  }
  create(makePlainPod("own"));
  EXPECT_THAT(controlPlane
                  .runKubectl({"--as=tenant", "-n", "team", "patch", "pod", "own", "--type=merge", "-p",
                               yamlToJson(makeOwnerPatch("Node")).dump()})
                  .err,
              HasSubstr("cannot pose"));
  EXPECT_EQ(controlPlane
                .runKubectl({"--as=tenant", "--as-group=system:nodes", "--as-group=system:authenticated", "create",
                             "--dry-run=server", "-f", "-"},
                            mirror.value.dump())
                .err,
            "");
}

TEST_F(Admission, MirrorAnnotationInAJobTemplateExemptsNothing) {
  startAllot();
  const Manifest forged =
      makeJob(makePlainPod("forged").withAnnotation("kubernetes.io/config.mirror", "x").onNode("n"), 6, 6);
  create(forged);
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.listEvents(forged), testing::Contains(HasSubstr("nodeName would bypass")));
  EXPECT_EQ(pods.count(), 0);
}

TEST_F(Admission, DaemonSetInAQueueIsChargedAndWaitsAtTheMax) {
  create(makeGpuNode("more").replicate(3));
  cluster.patch(makeQueue("team"), "spec: {maxRuntime: 1h, capacity: [{labels: gpu, max: {nvidia.com/gpu: 4}}]}");
  startAllot();
  const Manifest member = makeGpuPod("agent", 2).withSpec("{schedulerName: null, nodeSelector: {pool: gpu}}");
  const auto makeDaemonSet = [](const Manifest& pod) {
    return makeDeployment(pod, 1).withPatch("{kind: DaemonSet, spec: {replicas: null}}");
  };
  create(makeDaemonSet(member.inNamespace("team")));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countReady() == 2 && countPodsWithReason(pods, "QueueAtMax") == 2);
  EXPECT_EQ(countPodsByNode(pods).size(), 2);
  EXPECT_FALSE(cluster.get(makePlainPod(getFirstBoundPodName(pods)))["spec"].contains("activeDeadlineSeconds"));

  // One without a queue does not depend on Allot.
  allot.kill();
  create(makeDaemonSet(member.withName("system")));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.count("system"), 4);
  EXPECT_EQ(pods.getPeakBoundCount("agent"), 2);
}

TEST_F(Admission, ResizeCannotExceedMax) {
  startAllot();
  create(makePlainPod("a"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 1);
  if (resize("a", "1").error_or(kube::ApiError()).status == 404) GTEST_SKIP() << "this Kubernetes cannot resize pods";
  EXPECT_THAT(getErrorMessage(resize("a", "3")), HasSubstr("would pass the max for cpu of queue team"));
  EXPECT_TRUE(resize("a", "2"));
  create(makePlainPod("b"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["b"].getWaitingReason().starts_with("QueueAtMax"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_queue_used", {{"queue", "team"}, {"resource", "cpu"}}), 2);
}

TEST_F(Admission, ResizeAfterInfeasibleResizeCannotExceedMax) {
  startAllot();
  create(makePlainPod("a"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 1);
  if (resize("a", "2").error_or(kube::ApiError()).status == 404) GTEST_SKIP() << "this Kubernetes cannot resize pods";
  cluster.patch(makePlainPod("a"), R"(
    status:
      conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}]
      containerStatuses:
      - {name: main, image: x, imageID: x, ready: true, restartCount: 0, state: {running: {}}, resources: {requests: {cpu: 1}}})",
                "status");
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_queue_used", {{"queue", "team"}, {"resource", "cpu"}}), 1);
  EXPECT_THAT(getErrorMessage(resize("a", "6")), HasSubstr("would pass the max for cpu of queue team"));
}

TEST_F(Admission, FailsClosedOnlyForPodsThatOptedIn) {
  startAllot();
  allot.kill();
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makePlainPod("p"))), HasSubstr("failed calling webhook"));
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makePod("p").withQueue("team"))), HasSubstr("failed calling webhook"));
  EXPECT_TRUE(cluster.tryCreate(makePod("p"), true));
  EXPECT_TRUE(cluster.tryCreate(makePod("p").inNamespace("kube-system").withQueue("team"), true));
}

TEST_F(Admission, RenewsItsCertificateWithoutAFailedCall) {
  startAllot({.flags = {"--webhook-cert-validity", "8s"}});
  ASSERT_TRUE_WITHIN_TIMEOUT(!cluster.tryCreate(makePlainPod("p"), true) ||
                             readLastLines(allot.getLogPath()).contains("new certificate"));
  ASSERT_REMAINS_TRUE(cluster.tryCreate(makePlainPod("p"), true));
  EXPECT_THAT(readLastLines(allot.getLogPath()), HasSubstr("new certificate"));
}

TEST_F(Admission, UsesASuppliedCertificate) {
  const kube::KeyPair pair = kube::makeSelfSignedCertificate({"127.0.0.1"}, 1h).value();
  const std::string certificate = controlPlane.getTempDirectory().getPath("webhook.crt");
  const std::string key = controlPlane.getTempDirectory().getPath("webhook.key");
  std::ofstream(certificate) << pair.certificatePem;
  std::ofstream(key) << pair.keyPem;
  startAllot({.flags = {"--webhook-cert", certificate, "--webhook-key", key}});
  EXPECT_EQ(cluster.create(makePlainPod("p"))["spec"]["schedulerName"], "allot");
  kube::HttpClient client(allot.getWebhookUrl(), {.tls = {.caPem = pair.certificatePem}});
  EXPECT_EQ(client.post(allot.getWebhookPath("/admit"), "{}").value().status, 400);
}

TEST_F(Admission, UngatesPodsWithinQuotaForAutoscalers) {
  create(makeNodeLabel("h100", "pool=h100"), makeOpenQueue("new", "[{labels: h100, max: {nvidia.com/gpu: 3}}]"));
  startAllot();
  create(makeGpuPod("p").withQueue("new").withLabelExpression("h100").replicate(6));
  const auto countUnschedulable = [&] {
    return pods.countPending(
        [](const PodState& pod) { return pod.gates.empty() && !pod.unschedulableMessage.empty(); });
  };
  ASSERT_MATCHES_WITHIN_TIMEOUT(countUnschedulable(), 3);
  ASSERT_REMAINS_TRUE(countUnschedulable() == 3);
  create(makeGpuNode("h100", "pool=h100"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound() == 3 && countPodsWithReason(pods, "QueueAtMax") == 3);
}

}  // namespace
}  // namespace allot::sandbox
