#include "fixtures.h"

namespace allot::sandbox {
namespace {

using Lending = ClusterTest;
using Preemption = ClusterTest;
using SchedulingOrder = ClusterTest;

TEST_F(Lending, IdleCapacityIsLentAndPreemptedForItsOwner) {
  create(makeNode("plain", "cpu=2"), makeNode("public", "cpu=4", "net=public"),
         makeNode("private", "cpu=4", "net=private"), makeNodeLabel("public", "net=public", false),
         makeNodeLabel("private", "net=private"), makeOpenQueue("guest"),
         makeOpenQueue("owner", "[{labels: public, guaranteed: {all: 100%}}]"));
  startAllot();
  create(makeDeployment(makePod("guest").withQueue("guest").stopAfter("500ms"), 8));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 6);
  EXPECT_THAT(countPodsByNode(pods), testing::ElementsAre(testing::Pair("plain", 2), testing::Pair("public", 4)));
  EXPECT_EQ(allot.getMetric("allot_queue_borrowed", {{"queue", "guest"}, {"resource", "cpu"}}), 4);
  EXPECT_EQ(allot.getMetric("allot_queue_reclaimable", {{"queue", "owner"}, {"resource", "cpu"}}), 4);

  create(makeJob(makePod("owner", "cpu=3").withQueue("owner").withLabelExpression("public"), 1, 1));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("owner"), 1);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countPending("guest"), 5);
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 3 && pods.countBound("guest") == 3);
  const PodState victim = pods.list(&PodState::evicted).front();
  EXPECT_EQ(victim.getAnnotation("allot.dev/borrowed"), "true");
  EXPECT_THAT(cluster.list("/api/v1/events?fieldSelector=involvedObject.uid%3D" + victim.uid).dump(),
              HasSubstr("queue owner"));
  EXPECT_EQ(pods.count([](const PodState& pod) { return pod.name.starts_with("guest") && pod.boundAt; }), 6);
}

TEST_F(Lending, QueueCanDisableBorrowing) {
  const Manifest borrower = makeOpenQueue("guest", "[]", "borrowIdlePartitions: false");
  create(makeNode("plain", "cpu=1"), makeNode("public", "cpu=1", "net=public"),
         makeNodeLabel("public", "net=public", false), borrower);
  startAllot();
  create(makePod("p").withQueue("guest").replicate(2));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound() == 1 && countPodsWithReason(pods, "NoRoom") == 1);
  ASSERT_REMAINS_TRUE(pods.countBound() == 1);
  cluster.patch(borrower, "spec: {borrowIdlePartitions: true}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 2);
}

TEST_F(Preemption, DisruptionBudgetSelectsAnotherVictim) {
  const Manifest budget = parseManifest(R"(
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: guard, namespace: default}
    spec: {minAvailable: 1, selector: {matchLabels: {guarded: "yes"}}})");
  create(makeGpuNode("n").replicate(2), makeGpuQueue("owner", 8), makeGpuQueue("guest", 0), budget);
  startAllot();
  create(makeDeployment(makeGpuPod("old", 2).withQueue("guest").withAnnotation("allot.dev/placement", "pack"), 4));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 4);
  // Newer and fewer, so they are the preferred victims, but the budget allows only one eviction.
  create(makeDeployment(makeGpuPod("guarded", 4).withQueue("guest").withLabel("guarded", "yes"), 2));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countReady() == 6 && cluster.get(budget)["status"]["disruptionsAllowed"] == 1);
  ASSERT_EQ(countPodsByNode(pods, "guarded").size(), 1);

  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound());
  EXPECT_EQ(pods.countEvicted("guarded"), 0);
  EXPECT_EQ(pods.countEvicted("old"), 4);
}

TEST_F(Preemption, NothingIsEvictedForAPodThatWouldStillNotFit) {
  create(makeGpuNode("n").replicate(2), makeGpuQueue("owner", 8), makeGpuQueue("guest", 0),
         makeGpuPod("pinned-0").onNode("n-0"), makeGpuPod("pinned-1").onNode("n-1"));
  startAllot();
  create(makeDeployment(makeGpuPod("guest").withQueue("guest"), 14));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady("guest"), 14);
  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].getWaitingReason().starts_with("NoNodeFits"));
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 0);
}

TEST_F(Preemption, TerminatingVictimStaysChargedAndCausesNoFurtherEviction) {
  create(makeGpuNode("n").replicate(2), makeGpuQueue("owner", 8), makeGpuQueue("guest", 0));
  startAllot();
  create(makeDeployment(makeGpuPod("guest", 8).withQueue("guest").stopAfter("1h"), 2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 2);
  create(makeJob(makeGpuPod("owner", 8).withQueue("owner"), 1, 1));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countEvicted() == 1 && pods.countPending("guest") == 1);
  allot.restart();
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 1 && pods.countBound("owner") == 0);

  cluster.completePod(makePod(pods.list(&PodState::evicted).front().name));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("owner"), 1);
  EXPECT_EQ(pods.countEvicted(), 1);
}

TEST_F(Preemption, AssumedPodsArePreemptedWithoutEviction) {
  create(makeGpuNode("n").replicate(2), makeGpuQueue("owner", 8), makeGpuQueue("guest", 0));
  startAllot();
  create(makeGpuPod("running", 8).withQueue("guest"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 1);
  getScheduler().stop();
  create(makeGpuPod("held", 4).withQueue("guest").replicate(2), makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(
      allot.getMetric("allot_queue_used", {{"queue", "owner"}, {"resource", "nvidia.com/gpu"}}), 8);
  getScheduler().start();
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound() && countPodsWithReason(pods, "NoRoom", "held") == 2);
  EXPECT_EQ(pods.countEvicted(), 0);
}

TEST_F(Preemption, ConstantDemandConvergesToGuarantees) {
  create(makeGpuNode("n").replicate(2), makeGpuQueue("a", 8), makeGpuQueue("b", 6), makeGpuQueue("c", 2));
  startAllot();
  create(makeDeployment(makeGpuPod("a").withQueue("a"), 20));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady("a"), 16);
  create(makeDeployment(makeGpuPod("b", 2).withQueue("b"), 10), makeJob(makeGpuPod("c").withQueue("c"), 10, 10));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countReady("b") == 3 && pods.countReady("c") == 2 && pods.countBound("a") == 8);
  ASSERT_TRUE(remainsTrue([&] { return pods.countEvicted() == 8 && pods.countBound() == 13; }, 3s));
}

TEST_F(Preemption, RespectsMinRuntimeAndReclaimLast) {
  create(makeGpuNode("n"), makeGpuQueue("owner", 4), makeGpuQueue("guest", 0, "minRuntime: 3s"));
  startAllot();
  create(makeGpuPod("worker", 4).withQueue("guest"),
         makeGpuPod("driver", 4).withQueue("guest").withAnnotation("allot.dev/reclaim", "last"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 2);
  create(makeGpuPod("owner", 4).withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound());
  EXPECT_TRUE(pods["worker"].evicted);
  EXPECT_FALSE(pods["driver"].evicted);
}

TEST_F(Preemption, HigherPriorityPreemptsOnlyWithinItsQueue) {
  const Manifest urgent =
      parseManifest("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}");
  create(makeNode("n", "cpu=4"), makeOpenQueue("team", "[{labels: default, max: {cpu: 2}}]"), makeOpenQueue("other"));
  cluster.apply(urgent);
  startAllot();
  create(makePod("low").withQueue("team").replicate(2), makePod("other").withQueue("other").replicate(2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 4);
  const Manifest high = makePod("high").withQueue("team").withSpec("priorityClassName: urgent");
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.tryCreate(high, true));
  create(high.replicate(3));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("high") == 2 && countPodsWithReason(pods, "QueueAtMax", "high") == 1);
  EXPECT_EQ(pods.countEvicted("low"), 2);
  EXPECT_EQ(pods.countEvicted("other"), 0);
}

TEST_F(Preemption, PreemptionPolicyNeverEvictsNothing) {
  create(makeNode("n", "cpu=1"), makeOpenQueue("team"));
  cluster.apply(
      parseManifest("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 1000, "
                    "preemptionPolicy: Never}"));
  startAllot();
  create(makePod("low").withQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 1);
  ASSERT_TRUE_WITHIN_TIMEOUT(
      cluster.tryCreate(makePod("high").withQueue("team").withSpec("priorityClassName: polite")));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "NoRoom", "high"), 1);
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 0);
}

TEST_F(SchedulingOrder, ReleasedCapacityGoesToQueueAndNamespaceWithLowestShare) {
  create(makeGpuNode("n"), makeGpuQueue("a", 6), makeGpuQueue("b", 2), makeNamespace("x"), makeNamespace("y"),
         makeGpuPod("blocker", 8).onNode("n"));
  startAllot();
  create(makeGpuPod("b").withQueue("b").replicate(8), makeGpuPod("ax").withQueue("a").inNamespace("x").replicate(8),
         makeGpuPod("ay").withQueue("a").inNamespace("y").replicate(8));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countPending(), 24);
  cluster.completePod(makePod("blocker"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("b-") == 2 && pods.countBound("ax") == 3 && pods.countBound("ay") == 3);
  EXPECT_EQ(pods.countEvicted(), 0);
}

TEST_F(SchedulingOrder, LargePodIsNotStarvedBySmallPods) {
  create(makeGpuNode("n").replicate(2), makeOpenQueue("roomy"),
         makeOpenQueue("tight", "[{labels: default, max: {nvidia.com/gpu: 8}}]"));
  startAllot();
  for (const std::string name : {"tight", "roomy"}) {
    const Manifest stream = makeJob(makeGpuPod("small-" + name).withQueue(name).runFor("700ms"), 20, 100'000);
    create(makeGpuPod("never-" + name, 9).withQueue(name), stream);
    ASSERT_TRUE_WITHIN_TIMEOUT(pods.countSucceeded("small-" + name) > 8);
    create(makeGpuPod("large-" + name, 8).withQueue(name).runFor("1ms"));
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countSucceeded("large-" + name), 1);
    cluster.remove(stream);
  }
  EXPECT_EQ(pods.countEvicted(), 0);
}

TEST_F(SchedulingOrder, PodThatEndsInTimeMayUseBackfillReservation) {
  create(makeGpuNode("n"), makeOpenQueue("team"));
  startAllot();
  create(makeGpuPod("running", 4).withQueue("team").withSpec("activeDeadlineSeconds: 600"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["running"].ready);
  create(makeGpuPod("large", 8).withQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_queue_pods", {{"state", "waiting"}}), 1);
  create(makeGpuPod("endless").withQueue("team"),
         makeGpuPod("long").withQueue("team").withSpec("activeDeadlineSeconds: 900"),
         makeGpuPod("short").withQueue("team").withSpec("activeDeadlineSeconds: 60"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["short"].isBound() && countPodsWithReason(pods, "NoRoom") == 3);
  EXPECT_EQ(allot.getMetric("allot_partition_reserved", {{"resource", "nvidia.com/gpu"}}), 3);
  cluster.completePod(makePod("short"));
  cluster.completePod(makePod("running"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["large"].isBound());
}

}  // namespace
}  // namespace allot::sandbox
