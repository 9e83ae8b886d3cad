#include "command_line.h"

namespace allot::sandbox {
namespace {

class QueueLifecycle : public ClusterTest {
 protected:
  // The validating webhook takes effect through a separate watch.
  void startWithValidation() {
    startAllot();
    ASSERT_TRUE_WITHIN_TIMEOUT(!cluster.tryCreate(makeQueue("probe", "defaultLabels: '&&'"), true));
  }

  static Manifest makeTeamPod(const std::string& name) {
    return makeGpuPod(name).inNamespace("team").withSpec("schedulerName: null");
  }

  json getStatus(const std::string& name) { return cluster.get(makeQueue(name)).value("status", json::object()); }

  void waitUntilProtected(const std::string& name) {
    ASSERT_TRUE_WITHIN_TIMEOUT(cluster.get(makeQueue(name))["metadata"].contains("finalizers"));
  }

  std::string runQueuesCommand() { return runAllot({"queues", "--kubeconfig", controlPlane.getKubeconfigPath()}).out; }
};

TEST_F(QueueLifecycle, ReorganisingADepartmentMovesTheChargeAndKeepsItsMax) {
  create(makeGpuNode("n"), makeNamespace("team", "old"), makeQueue("old", "parent: department"),
         makeQueue("department",
                   "capacity: [{labels: default, guaranteed: {nvidia.com/gpu: 4}, max: {nvidia.com/gpu: 4}}]"));
  startWithValidation();
  create(makeTeamPod("first").replicate(4));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 4);

  create(makeQueue("new", "{parent: department, capacity: [{labels: default, guaranteed: {nvidia.com/gpu: 4}}]}"));
  cluster.patch(makeNamespace("team"), "metadata: {labels: {allot.dev/queue: new}}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(getStatus("new").value("running", 0), 4);
  create(makeTeamPod("between"));
  cluster.remove(makeQueue("old"));
  create(makeTeamPod("second").replicate(3));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "QueueAtMax"), 4);
  ASSERT_TRUE_WITHIN_TIMEOUT(!cluster.exists(makeQueue("old")));
  ASSERT_MATCHES_WITHIN_TIMEOUT(
      pods.count([](const PodState& pod) { return pod.getAnnotation("allot.dev/charged-queue") == "new"; }), 4);

  allot.restart();
  ASSERT_REMAINS_TRUE(pods.getPeakBoundCount() == 4 && pods.countEvicted() == 0);
  EXPECT_THAT(runQueuesCommand(), testing::ContainsRegex("department +Open +4 +4"));
}

TEST_F(QueueLifecycle, DeletedQueueDrainsUnderItsAncestorAcrossARestart) {
  create(makeGpuNode("n"), makeQueue("department", "capacity: [{labels: default, max: {nvidia.com/gpu: 4}}]"),
         makeOpenQueue("old", "[]", "parent: department"), makeOpenQueue("new", "[]", "parent: department"));
  startWithValidation();
  create(makeGpuPod("old", 4).withQueue("old"));
  waitUntilProtected("old");
  EXPECT_THAT(controlPlane.runKubectl({"delete", "queue", "old", "--wait=false"}).err,
              HasSubstr("drains until the last one ends"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(runQueuesCommand(), testing::ContainsRegex("old +Draining +1"));

  allot.restart();
  create(makeGpuPod("new").withQueue("new"), makeGpuPod("late").withQueue("old"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["new"].getWaitingReason(), StartsWith("QueueAtMax: queue department"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["late"].getWaitingReason(), "QueueClosed: queue old is being deleted");
  cluster.completePod(makePod("old"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["new"].isBound() && !cluster.exists(makeQueue("old")));
}

TEST_F(QueueLifecycle, DeletedQueueGuaranteesNothing) {
  create(makeGpuNode("n"), makeGpuQueue("deleted", 8));
  startAllot();
  create(makeGpuPod("deleted", 4).withQueue("deleted").replicate(2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 2);
  cluster.remove(makeQueue("deleted"));
  create(makeOpenQueue("owner", "[{labels: default, guaranteed: {all: 100%}}]"),
         makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound() && !cluster.exists(makeQueue("deleted")));
}

TEST_F(QueueLifecycle, ChangesThatWouldStopAWorkingQueueAreRejected) {
  create(makeGpuNode("n", "model=h100"), makeNodeLabel("h100", "model=h100"),
         makeQueue("department", "capacity: [{labels: h100}]"),
         makeOpenQueue("team", "[{labels: h100}]", "parent: department"));
  startWithValidation();
  create(makeGpuPod("before").withQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 1);

  for (const auto& [patch, cause] : {std::pair{"capacity: [{labels: h1000}]", R"(did you mean "h100")"},
                                     {"capacity: [{labels: 'h100 &&'}]", "capacity[0].labels"},
                                     {"defaultLabels: a100", "defaultLabels: there is no NodeLabel"},
                                     {"parent: nowhere", R"(there is no queue "nowhere")"},
                                     {"parent: team", "cycle"},
                                     {"defaultRuntime: 2h, maxRuntime: 1h", "longer than maxRuntime"}}) {
    EXPECT_THAT(getErrorMessage(cluster.tryPatch(makeQueue("department"), absl::StrCat("spec: {", patch, "}"))),
                HasSubstr(cause));
  }
  EXPECT_THAT(controlPlane.runKubectl({"delete", "nodelabel", "h100"}).err,
              HasSubstr("queue department, which references NodeLabel h100"));
  EXPECT_THAT(controlPlane.runKubectl({"delete", "queue", "department"}).err, HasSubstr("its child queue team"));
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makeQueue("child", "parent: team"))), HasSubstr("it has pods"));
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makeQueue("malformed", "capacity: [{labels: '(h100'}]"))),
              HasSubstr("capacity[0].labels"));
  create(makeGpuPod("after").withQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 2);
}

TEST_F(QueueLifecycle, FilesApplyInAnyOrderAndValidationFailsOpen) {
  create(makeOpenQueue("team"));
  startWithValidation();
  const CommandResult early = controlPlane.runKubectl(
      {"apply", "-f", "-"}, toListJson({makeQueue("child", "{parent: later, capacity: [{labels: a100}]}"),
                                        makeQueue("later"), makeNodeLabel("a100", "model=a100")}));
  EXPECT_EQ(early.exitCode, 0);
  EXPECT_THAT(early.err, HasSubstr("Warning: queue child starts no pod yet"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(makeQueue("child"), "Ready").value("status", ""), "True");

  // Allot's watch may not have delivered the first object yet.
  create(makeNodeLabel("h100", "model=h100"));
  EXPECT_TRUE(cluster.tryPatch(makeQueue("team"), "spec: {capacity: [{labels: h100}]}"));
  allot.kill();
  EXPECT_TRUE(cluster.tryPatch(makeQueue("team"), "spec: {capacity: [{labels: h1000}]}"));
  cluster.remove(makeQueue("team"));
  EXPECT_FALSE(cluster.exists(makeQueue("team")));
}

class LabelRemoval : public QueueLifecycle, public testing::WithParamInterface<bool> {};

TEST_P(LabelRemoval, ReleasesTheWaitingPods) {
  create(makeGpuNode("n"), makeNodeLabel("gpu", "pool=gpu"), makeNamespace("team", "team"),
         makeQueue("team", "capacity: [{labels: gpu, max: {nvidia.com/gpu: 2}}]"));
  startAllot();
  create(makeTeamPod("p").replicate(5));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound() == 2 && countPodsWithReason(pods, "QueueAtMax") == 3);

  const bool whileDown = GetParam();
  if (whileDown) allot.kill();
  cluster.patch(makeNamespace("team"), "metadata: {labels: {allot.dev/queue: null}}");
  if (whileDown) allot.restart();
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 5);
}

INSTANTIATE_TEST_SUITE_P(WhileDown, LabelRemoval, testing::Bool());

TEST_F(QueueLifecycle, TablesShowTheEffectiveStateAndObservedDemand) {
  create(makeGpuNode("n"), makeQueue("department", "state: Observe"),
         makeQueue("team", "{parent: department, state: Observe}"), makeNamespace("team", "team"));
  startAllot();
  cluster.patch(makeQueue("team"), "spec: {state: Open}");
  create(makeGpuPod("p", 8).inNamespace("team").withSpec("schedulerName: null").replicate(3));

  ASSERT_MATCHES_WITHIN_TIMEOUT(runQueuesCommand(), testing::ContainsRegex("team +Observe +1 +2"));
  EXPECT_THAT(controlPlane.runKubectl({"get", "aq", "team"}).out,
              testing::ContainsRegex("team +department +Observe +True +1 +2"));
  EXPECT_EQ(allot.getMetric("allot_queue_pending", {{"queue", "team"}, {"resource", "nvidia.com/gpu"}}), 16);
}

class PodLimits : public WebhookModeTest {};

TEST_P(PodLimits, ApplyAlongThePath) {
  create(makeNode("n"), makeQueue("department", "{maxPodPriority: 100, maxRuntime: 2h}"),
         makeOpenQueue("team", "[]", "parent: department, maxPodPriority: 500, defaultRuntime: 1h, maxRuntime: 3h"),
         makeOpenQueue("plain", "[]", "parent: department"));
  cluster.apply(
      parseManifest("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 101}"));
  start();
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.tryCreate(makePod("probe").withSpec("priorityClassName: high"), true));

  for (const auto& [manifest, expectedSeconds] :
       {std::pair{makePod("default").withQueue("team"), 3600},
        {makePod("max").withQueue("plain"), 7200},
        {makePod("own").withQueue("team").withSpec("activeDeadlineSeconds: 7200"), 7200}}) {
    create(manifest);
    ASSERT_TRUE_WITHIN_TIMEOUT(pods[manifest.getName()].isBound());
    EXPECT_EQ(cluster.get(manifest)["spec"]["activeDeadlineSeconds"], expectedSeconds);
  }
  for (const auto& [manifest, cause] :
       {std::pair{makePod("long").withQueue("team").withSpec("activeDeadlineSeconds: 7201"),
                  "exceeds the maxRuntime 2h"},
        {makePod("high").withQueue("team").withSpec("priorityClassName: high"), "exceeds the maxPodPriority 100"}}) {
    const kube::ApiResult created = cluster.tryCreate(manifest);
    EXPECT_NE(created.has_value(), GetParam());
    ASSERT_MATCHES_WITHIN_TIMEOUT(created ? pods[manifest.getName()].getWaitingReason() : getErrorMessage(created),
                                  HasSubstr(cause));
  }
}

INSTANTIATE_TEST_SUITE_P(Modes, PodLimits, testing::Bool(), getWebhookModeName);

}  // namespace
}  // namespace allot::sandbox
