#include "fixtures.h"

namespace allot::sandbox {
namespace {

class QueueMax : public WebhookModeTest {};
INSTANTIATE_TEST_SUITE_P(, QueueMax, testing::Bool(), getWebhookModeName);
using Accounting = ClusterTest;

TEST_P(QueueMax, IsEnforcedAcrossBurstEditAndRestart) {
  const Manifest team = makeOpenQueue("team", "[{labels: default, max: {cpu: 10}}]");
  create(makeNode("n", "cpu=64").replicate(4), team);
  start();
  create(makePod("p").withQueue("team").replicate(200));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "QueueAtMax"), 190);
  EXPECT_EQ(pods.countBound(), 10);

  cluster.completePod(makePod(getFirstBoundPodName(pods)));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countPending() == 189 && pods.countBound() == 10);
  allot.restart();
  ASSERT_REMAINS_TRUE(pods.countBound() == 10);
  cluster.completePod(makePod(getFirstBoundPodName(pods)));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countPending() == 188 && pods.countBound() == 10);
  EXPECT_EQ(pods.getPeakBoundCount(), 10);

  cluster.patch(team, "spec: {capacity: [{labels: default, max: {cpu: 12}}]}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 12);
  cluster.patch(team, "spec: {capacity: [{labels: default, max: {cpu: 2}}]}");
  ASSERT_REMAINS_TRUE(pods.countBound() == 12);
  EXPECT_EQ(pods.getPeakBoundCount(), 12);
}

TEST_P(QueueMax, CountsPerNamespace) {
  create(makeNode("n", "cpu=64"), makeNamespace("a", "team"), makeNamespace("b", "team"),
         makeQueue("team", "{maxPerNamespace: 50%, capacity: [{labels: default, max: {cpu: 6}}]}"));
  start();
  create(makePod("a").inNamespace("a").replicate(5), makePod("b").inNamespace("b").replicate(2));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("a") == 3 && pods.countBound("b") == 2 &&
                             countPodsWithReason(pods, "NamespaceAtMax") == 2);
}

TEST_P(QueueMax, ClosedQueueAdmitsNoPodUntilOpened) {
  const Manifest team = makeOpenQueue("team", "[]", "state: Closed");
  create(makeNode("n"), team);
  start();
  create(makePod("p").withQueue("team"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["p"].getWaitingReason().starts_with("QueueClosed"));
  cluster.patch(team, "spec: {state: Open}");
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["p"].isBound());
  EXPECT_EQ(pods["p"].getWaitingReason(), "");
  EXPECT_EQ(pods["p"].getAnnotation("allot.dev/charged-queue"), "team");
}

TEST_P(QueueMax, ObserveStateOnlyRecordsUsage) {
  create(makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 1}}]", "state: Observe"));
  start();
  create(makePod("p").withQueue("team").withSpec("schedulerName: default-scheduler").replicate(3));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 3);
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_queue_used", {{"queue", "team"}, {"resource", "cpu"}}), 3);
  EXPECT_EQ(pods["p-0"].schedulerName, "default-scheduler");
  EXPECT_TRUE(pods["p-0"].annotations.empty());
}

TEST_F(Accounting, CountsPodsThatBypassAllotAndNotFinishedOnes) {
  create(makeNode("n", "cpu=64"), makeOpenQueue("team", "[{labels: default, max: {cpu: 4}}]"),
         makePod("preset", "cpu=3").withQueue("team").onNode("n"),
         makePod("done", "cpu=4").withQueue("team").onNode("n").runFor("1ms"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countSucceeded(), 1);
  startAllot({.webhook = false});
  create(makePod("p").withQueue("team").replicate(2));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("p-") == 1 && countPodsWithReason(pods, "QueueAtMax") == 1);
  EXPECT_EQ(allot.getMetric("allot_queue_bypassed_pods", {{"queue", "team"}}), 1);
}

TEST_F(Accounting, CountsInitContainersSidecarsAndHugeRequests) {
  create(makeNode("n", "cpu=64"), makeOpenQueue("team", "[{labels: default, max: {cpu: 10}}]"));
  startAllot();
  create(makePod("p").withQueue("team").withSpec(R"(
    initContainers:
    - {name: proxy, image: x, restartPolicy: Always, resources: {requests: {cpu: 2}}}
    - {name: fetch, image: x, resources: {requests: {cpu: 5}}})"),
         makePod("huge", "cpu=1E").withQueue("team"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["p"].isBound() && pods["huge"].getWaitingReason().starts_with("NoNodeFits"));
  EXPECT_EQ(allot.getHeadroom({{"queue", "team"}})["total"]["cpu"], 3);
}

TEST_F(Accounting, CountsTerminatingPodUntilDeleted) {
  create(makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 1}}]"));
  startAllot();
  create(makePod("old").withQueue("team").stopAfter("1s"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["old"].ready);
  create(makePod("new").withQueue("team"));
  cluster.remove(makePod("old"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["new"].isBound());
  EXPECT_EQ(pods.getPeakBoundCount(), 1);
}

TEST_F(Accounting, GuaranteeExcludesUnusableNodesAndMaxIncludesCordonedNodes) {
  create(makeNode("n", "cpu=4").replicate(3),
         makeOpenQueue("team", "[{labels: default, guaranteed: {cpu: 50%}, max: {cpu: 50%}}]"));
  startAllot();
  const auto getQueueMetric = [&](const std::string& name) {
    return allot.getMetric("allot_queue_" + name, {{"resource", "cpu"}});
  };
  cluster.patch(makeNode("n-0"), "spec: {unschedulable: true}");
  ASSERT_TRUE_WITHIN_TIMEOUT(getQueueMetric("guaranteed") == 4 && getQueueMetric("max") == 6);
  cluster.setReady(makeNode("n-1"), false);
  ASSERT_TRUE_WITHIN_TIMEOUT(getQueueMetric("guaranteed") == 2 && getQueueMetric("max") == 4);
  create(makePod("p").withQueue("team").replicate(4));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsByNode(pods), testing::ElementsAre(testing::Pair("n-2", 4)));
}

TEST_F(Accounting, CountsPodSlotsOfUnmanagedPods) {
  create(makeNode("n", "cpu=64,pods=3"), makeOpenQueue("team"), makePod("agent", "cpu=100m").onNode("n"));
  startAllot();
  EXPECT_EQ(allot.getHeadroom({{"queue", "team"}, {"fits", "cpu=1"}})["fits"], 2);
  create(makePod("p").withQueue("team").replicate(3));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("p-") == 2 && countPodsWithReason(pods, "NoRoom") == 1);
}

}  // namespace
}  // namespace allot::sandbox
