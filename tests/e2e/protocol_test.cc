#include <csignal>
#include <future>

#include "fixtures.h"

namespace allot::sandbox {
namespace {

const Manifest kPolicy = parseManifest(R"(
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: no-binding}
    spec:
      matchConstraints:
        resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]
      validations: [{expression: "object.metadata.name != 'refused'"}])");
const Manifest kPolicyBinding = parseManifest(R"(
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: no-binding}
    spec: {policyName: no-binding, validationActions: [Deny]})");

// Makes the API server reject bindings of the pod "refused", which must exist.
void denyBinding(Cluster& cluster) {
  cluster.create(kPolicy);
  cluster.create(kPolicyBinding);
  ASSERT_MATCHES_WITHIN_TIMEOUT(
      getErrorMessage(cluster.getApi().post(cluster.getPath(makePod("refused")) + "/binding?dryRun=All",
                                            R"({"metadata": {"name": "refused"}, "target": {"name": "a"}})")),
      HasSubstr("no-binding"));
}

void allowBinding(Cluster& cluster) {
  cluster.remove(kPolicyBinding);
  cluster.remove(kPolicy);
}

// Calls the extender as kube-scheduler would, for pods that no running scheduler handles.
class ExtenderHandlers : public ClusterTest {
 protected:
  void SetUp() override {
    create(makeNode("a"), makeNode("b"), makeGpuNode("gpu"), makeNodeLabel("gpu", "pool=gpu"),
           makeOpenQueue("team", "[{labels: default, max: {cpu: 1}}]"));
    startAllot({.webhook = false});
  }

  json createPendingPod(const Manifest& manifest) { return cluster.create(manifest.withSpec("schedulerName: nobody")); }
  json createQueuedPod(const std::string& name) { return createPendingPod(makePod(name).withQueue("team")); }

  kube::HttpResponse post(const std::string& verb, const std::string& body) {
    return kube::HttpClient(allot.getExtenderUrl()).post("/" + verb, body).value();
  }
  json call(const std::string& verb, const json& body) { return json::parse(post(verb, body.dump()).body); }
  json filter(const json& object) {
    return call("filter", {{"Pod", object}, {"Nodes", nullptr}, {"NodeNames", {"a", "b", "gpu"}}});
  }
  std::string bind(const json& object, const json& target) {
    const json& metadata = object["metadata"];
    return call("bind", {{"PodName", metadata["name"]},
                         {"PodNamespace", "default"},
                         {"PodUID", metadata["uid"]},
                         {"Node", target}})["Error"];
  }
};

TEST_F(ExtenderHandlers, MalformedBodyReturns400) {
  const std::string nested(100'000, '[');
  for (const char* verb : {"filter", "prioritize", "bind", "preempt"}) {
    for (const std::string& body : {std::string(), std::string("{"), std::string("[]"), std::string("{}"), nested,
                                    std::string(R"({"Pod": 7, "NodeNames": [1], "PodName": "../x"})")}) {
      EXPECT_EQ(post(verb, body).status, 400) << verb << " " << body.substr(0, 50);
    }
  }
  EXPECT_EQ(filter(createQueuedPod("p"))["NodeNames"].size(), 1);
}

TEST_F(ExtenderHandlers, NodeListRequestReturnsNodeList) {
  const json nodes{{"items", {cluster.get(makeNode("gpu")), cluster.get(makeNode("b"))}}};
  const json request{{"Pod", createQueuedPod("p")}, {"Nodes", nodes}, {"NodeNames", nullptr}};
  EXPECT_EQ(call("filter", request)["Nodes"]["items"], json::array({nodes["items"][1]}));
  EXPECT_EQ(call("prioritize", request)[1], (json{{"Host", "b"}, {"Score", 10}}));
}

TEST_F(ExtenderHandlers, OnlyOneConcurrentBindGetsRemainingQuota) {
  std::vector<json> objects;
  objects.reserve(16);
  for (int i = 0; i < 16; ++i) objects.push_back(createQueuedPod(absl::StrCat("p", i)));
  std::vector<std::future<std::string>> errors;
  errors.reserve(objects.size());
  for (const json& object : objects) {
    errors.push_back(std::async(std::launch::async, [&] {
      filter(object);
      return bind(object, "a");  // Even if filter rejected the pod.
    }));
  }
  EXPECT_EQ(std::ranges::count_if(errors, [](auto& error) { return error.get().empty(); }), 1);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 1);
}

TEST_F(ExtenderHandlers, RejectionMarksEveryNodeUnresolvableWithSameMessage) {
  filter(createQueuedPod("first"));
  const json reply = filter(createQueuedPod("second"));
  EXPECT_TRUE(reply["NodeNames"].empty());
  const std::string text = "QueueAtMax: queue team has too little left of its max of 1 cpu in partition default";
  EXPECT_EQ(reply["FailedAndUnresolvableNodes"], (json{{"a", text}, {"b", text}, {"gpu", text}}));
}

TEST_F(ExtenderHandlers, AssumptionIsReplacedOnRefilterAndEndsOnDeletionOrExpiry) {
  const json first = createQueuedPod("first");
  const json second = createQueuedPod("second");
  EXPECT_EQ(filter(first)["NodeNames"], filter(first)["NodeNames"]);
  EXPECT_EQ(allot.getHeadroom({{"queue", "team"}})["total"]["cpu"], 0);
  cluster.remove(makePod("first"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(filter(second)["NodeNames"].size(), 1);
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getHeadroom({{"queue", "team"}})["total"]["cpu"].get<int>(), 1);
}

TEST_F(ExtenderHandlers, RejectedBindingReleasesResources) {
  const json gated = createPendingPod(makePod("refused").withQueue("team"));
  const json target = filter(gated)["NodeNames"][0];
  ASSERT_NO_FATAL_FAILURE(denyBinding(cluster));
  EXPECT_THAT(bind(gated, target), HasSubstr("no-binding"));
  EXPECT_EQ(filter(createQueuedPod("next"))["NodeNames"].size(), 1);
  allowBinding(cluster);
}

TEST_F(ExtenderHandlers, SlowBindStaysChargedDoesNotBlockFilterAndIsIdempotent) {
  const json slow = createQueuedPod("slow");
  const json next = createQueuedPod("next");
  const json target = filter(slow)["NodeNames"][0];
  controlPlane.getApiServer().signal(SIGSTOP);
  std::vector<std::future<std::string>> binds(100);
  for (auto& error : binds) error = std::async(std::launch::async, [&] { return bind(slow, target); });
  // Longer than an assumption takes to expire.
  EXPECT_TRUE(remainsTrue([&] { return filter(next)["NodeNames"].empty(); }, 5s));
  controlPlane.getApiServer().signal(SIGCONT);
  for (auto& error : binds) EXPECT_EQ(error.get(), "");
  EXPECT_EQ(bind(slow, target), "");
  EXPECT_NE(bind(slow, "gpu"), "");
}

TEST_F(ExtenderHandlers, BindRevalidatesAfterRestart) {
  const json first = createQueuedPod("first");
  const json second = createQueuedPod("second");
  const json target = filter(first)["NodeNames"][0];
  allot.restart();
  EXPECT_NE(bind(first, "gpu"), "");
  EXPECT_EQ(bind(first, target), "");
  EXPECT_THAT(bind(second, target), HasSubstr("QueueAtMax"));
}

TEST_F(ExtenderHandlers, RequestsFailUntilStateIsLoaded) {
  const json pendingPod = createQueuedPod("p");
  controlPlane.getApiServer().signal(SIGSTOP);
  allot.launch({.webhook = false});
  EXPECT_TRUE(waitUntil([&] { return allot.fetch("/healthz").status == 200; }));
  EXPECT_EQ(allot.fetch("/readyz").status, 503);
  EXPECT_EQ(allot.fetch("/v1/headroom?queue=team").status, 503);
  EXPECT_THAT(filter(pendingPod).value("Error", ""), HasSubstr("still loading"));
  EXPECT_THAT(bind(pendingPod, "a"), HasSubstr("still loading"));
  controlPlane.getApiServer().signal(SIGCONT);
  ASSERT_MATCHES_WITHIN_TIMEOUT(filter(pendingPod)["NodeNames"].size(), 1);
}

TEST_F(ExtenderHandlers, PreemptRejectsQueuedPreemptorsAndVictims) {
  const json foreign = cluster.create(makePod("foreign").onNode("a"))["metadata"]["uid"];
  const json charged = cluster.create(makePod("charged").withQueue("team").onNode("b"))["metadata"]["uid"];
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_queue_bypassed_pods"), 1);
  const auto makeVictims = [](const json& uid) { return json{{"Pods", {{{"UID", uid}}}}, {"NumPDBViolations", 0}}; };
  const json candidates{{"a", makeVictims(foreign)}, {"b", makeVictims(charged)}, {"gpu", {{"Pods", nullptr}}}};
  const auto callPreempt = [&](const json& preemptor) {
    return call("preempt", {{"Pod", preemptor}, {"NodeNameToMetaVictims", candidates}})["NodeNameToMetaVictims"];
  };
  EXPECT_EQ(callPreempt(createQueuedPod("queued")), json::object());
  EXPECT_EQ(callPreempt(createPendingPod(makePod("free"))), (json{{"a", makeVictims(foreign)}}));
}

using Extender = ClusterTest;

TEST_F(Extender, WorksWithoutNodeCacheCapable) {
  create(makeNode("n").replicate(3), makeGpuNode("gpu"), makeNodeLabel("gpu", "pool=gpu"),
         makeOpenQueue("team", "[{labels: gpu, max: {cpu: 2}}]"));
  startAllot();
  getScheduler().stop();
  json config = allot.getSchedulerConfig();
  config["extenders"][0]["nodeCacheCapable"] = false;
  const Scheduler wholeNodes(controlPlane, config);
  create(makePod("gpu").withQueue("team").withLabelExpression("gpu").replicate(3),
         makeDeployment(makePod("web").withQueue("team"), 3));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("gpu") == 2 && pods.countBound("web") == 3 &&
                             countPodsWithReason(pods, "QueueAtMax") == 1);
  EXPECT_EQ(countPodsByNode(pods, "web").size(), 3);
}

TEST_F(Extender, PodRejectedByKubeSchedulerDoesNotBlockOthers) {
  create(makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 1}}]"));
  startAllot();
  create(makePod("stuck").withQueue("team").withSpec(
             "volumes: [{name: data, persistentVolumeClaim: {claimName: missing}}]"),
         makePod("next").withQueue("team"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["next"].isBound() &&
                             pods["stuck"].getWaitingReason().starts_with("SchedulerRejects"));
}

TEST_F(Extender, PartialGangIsEvictedAfterFailedBind) {
  create(makeNode("n"), makeOpenQueue("team"));
  startAllot();
  const auto makeGangPod = [](const std::string& name) { return withGang(makePod(name).withQueue("team"), "g", 3); };
  create(makeGangPod("refused"));
  ASSERT_NO_FATAL_FAILURE(denyBinding(cluster));
  create(makeGangPod("good").replicate(2));
  EXPECT_TRUE(waitUntil([&] { return pods.countEvicted("good") == 2; }, 100s));
  EXPECT_EQ(pods.getPeakBoundCount("refused"), 0);
  allowBinding(cluster);
}

TEST_F(Extender, RespectsConstraintsEvaluatedOnlyByKubeScheduler) {
  create(makeNode("n").replicate(3), makeOpenQueue("team"),
         makePod("anchor", "cpu=6").withLabel("app", "db").onNode("n-2"));
  startAllot();
  create(makePod("p").withQueue("team").withSpec(R"(
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}})"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["p"].node, "n-2");
}

TEST(Serve, ReportsInvalidFlag) {
  for (const auto& [flag, value, cause] : {std::tuple{"--extender-listen", "0.0.0.0:8888", "beyond loopback"},
                                           {"--metrics-listen", "8080", "not an address"},
                                           {"--topology", "rack", "name=value"},
                                           {"--kubeconfig", "missing.yaml", "missing.yaml"}}) {
    const CommandResult output = run({getProgramPath("allot"), "serve", flag, value});
    EXPECT_EQ(output.exitCode, 1) << flag;
    EXPECT_THAT(output.err, HasSubstr(cause)) << flag;
  }
}

}  // namespace
}  // namespace allot::sandbox
