// Request resolution, queue limits, reports and pod admission.

#include "fake_cluster.h"

namespace allot {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

Amount makeUnits(int count) { return Amount::fromUnits(count); }

class RequestResolution : public FakeClusterTest {
 protected:
  RequestResolution() {
    addLabel("gpu");
    addLabel("ip");
    addNode("plain", "cpu=8");
    addNode("gpu", "cpu=8,gpu=8", {{"gpu", "yes"}, {"model", "a100"}});
    addNode("ip", "cpu=8", {{"ip", "yes"}});
    addNode("both", "cpu=8,gpu=8", {{"gpu", "yes"}, {"ip", "yes"}});
    setQueue({.name = "q", .capacity = {makeCapacity("*")}});
  }
  std::string getNodeOrReason(Workload workload) {
    workload.namespaceName = "q";
    const Job job = launch(std::move(workload));
    const std::string node = countRunning(job) == 1 ? listNodes(job)[0] : getWaitingReason(job);
    erase(job);
    return node;
  }
};

TEST_F(RequestResolution, ExpressionSelectsPartitionWithFewestLabels) {
  EXPECT_EQ(getNodeOrReason({}), "plain");
  EXPECT_EQ(getNodeOrReason({.keys = {.labels = "*"}}), "plain");
  EXPECT_EQ(getNodeOrReason({.keys = {.labels = "gpu"}}), "gpu");
  EXPECT_EQ(getNodeOrReason({.keys = {.labels = "ip && !gpu"}}), "ip");
  EXPECT_EQ(getNodeOrReason({.keys = {.labels = "gpu && ip"}}), "both");
  EXPECT_EQ(lastBinding.partition, "gpu+ip");
}

TEST_F(RequestResolution, FindsNodeOutsideKubeSchedulerSample) {
  addNodes("many", 400, "cpu=8");
  webhook = false;
  for (int i = 0; i < 4; ++i) EXPECT_EQ(getNodeOrReason({.keys = {.labels = "ip && !gpu"}}), "ip");
}

TEST_F(RequestResolution, DeviceOrSelectorNeedsNoExpression) {
  EXPECT_EQ(getNodeOrReason({.request = "gpu=1"}), "gpu");
  EXPECT_EQ(getNodeOrReason(
                {.edit = [](PodInfo& pod) { pod.podClass.constraints.nodeSelector = makeSelector("model", "a100"); }}),
            "gpu");
}

TEST_F(RequestResolution, PodSizeAndNodeOutagesDoNotWidenFallback) {
  addNode("large", "cpu=64", {{"ip", "yes"}});
  EXPECT_THAT(getNodeOrReason({.request = "cpu=32"}), StartsWith("NoNodeFits"));
  editNode("plain", [](NodeInfo& node) { node.ready = false; });
  EXPECT_THAT(getNodeOrReason({}), StartsWith("NoNodeFits"));
}

TEST_F(RequestResolution, SelectorAppliesOnceSomeNodeFailsIt) {
  for (const char* name : {"plain", "ip", "both"}) removeNode(name);
  const Job job = launch({.namespaceName = "q", .edit = [](PodInfo& pod) {
                            pod.podClass.constraints.nodeSelector = makeSelector("model", "a100");
                          }});
  EXPECT_THAT(getWaitingReason(job), StartsWith("NoNodes"));
  addNode("other", "cpu=8,gpu=8", {{"gpu", "yes"}, {"model", "t4"}});
  runUntilIdle();
  EXPECT_THAT(listNodes(job), ElementsAre("gpu"));
}

TEST_F(RequestResolution, PodExpressionOverridesQueueDefault) {
  setQueue({.name = "q",
            .capacity = {makeCapacity("default", "cpu=1"), makeCapacity("gpu && !ip", "all=100%")},
            .defaultLabels = "gpu"});
  const Job unmarked = launch({.namespaceName = "q", .count = 7});
  const Job marked = launch({.namespaceName = "q", .keys = {.labels = "default"}});
  EXPECT_EQ(countRunning(unmarked, "gpu"), 7);
  EXPECT_EQ(countRunning(marked, "plain"), 1);
}

TEST_F(RequestResolution, PrefersPartitionWithinGuarantee) {
  setQueue({.name = "q", .capacity = {makeCapacity("gpu && ip", "all=50%"), makeCapacity("*")}});
  EXPECT_EQ(getNodeOrReason({.keys = {.labels = "gpu"}}), "both");
}

TEST_F(RequestResolution, PrefersLeastContendedPartition) {
  launch({.namespaceName = "q", .request = "cpu=4", .keys = {.labels = "gpu && !ip"}});
  EXPECT_EQ(getNodeOrReason({.keys = {.labels = "(gpu || ip) && !(gpu && ip)"}}), "ip");
}

TEST_F(RequestResolution, AccessRequiresEntryInEveryAncestor) {
  setQueue({.name = "top", .capacity = {makeCapacity("ip")}});
  setQueue({.name = "q", .parent = "top", .capacity = {makeCapacity("*")}});
  EXPECT_EQ(getNodeOrReason({.request = "gpu=1"}), "both");
  EXPECT_THAT(getNodeOrReason({.keys = {.labels = "gpu && !ip"}}), StartsWith("NoAccess"));
}

TEST_F(RequestResolution, InvalidPodWaitsWithReasonWithoutWebhook) {
  webhook = false;
  setQueue({.name = "other"});
  EXPECT_THAT(getNodeOrReason({.keys = {.labels = "gup"}}), HasSubstr("did you mean \"gpu\""));
  EXPECT_THAT(getNodeOrReason({.keys = {.locality = "n1"}}), StartsWith("InvalidPod"));
  EXPECT_THAT(getNodeOrReason({.keys = {.queue = "lost"}}), StartsWith("UnknownQueue"));
  EXPECT_THAT(getNodeOrReason({.keys = {.queue = "other"}}), StartsWith("ForbiddenQueue"));
}

TEST_F(RequestResolution, PodsWithoutQueueAvoidExclusivePartitions) {
  setNamespace("loose", "");
  const Job job = launch({.namespaceName = "loose", .request = "cpu=4", .count = 3});
  EXPECT_THAT(listNodes(job), ElementsAre("plain", "plain"));
}

using Queues = FakeClusterTest;

TEST_F(Queues, InvalidQueueAffectsOnlyItsPendingPods) {
  addNode("n", "cpu=8");
  for (const char* name : {"a", "fine"}) setQueue({.name = name});
  const Job early = launch({.namespaceName = "a"});
  setQueue({.name = "a", .parent = "b"});
  setQueue({.name = "b", .parent = "a"});
  setQueue({.name = "self", .parent = "self"});
  setQueue({.name = "orphan", .parent = "fien"});
  setQueue({.name = "typo", .capacity = {makeCapacity("gpu")}});
  setQueue({.name = "below", .parent = "typo"});
  EXPECT_THAT(getQueueReport("a").errorMessage, HasSubstr("cycle"));
  EXPECT_THAT(getQueueReport("self").errorMessage, HasSubstr("cycle"));
  EXPECT_THAT(getQueueReport("orphan").errorMessage, HasSubstr("did you mean \"fine\""));
  EXPECT_THAT(getQueueReport("typo").errorMessage, HasSubstr("capacity[0].labels"));
  EXPECT_THAT(getQueueReport("below").errorMessage, HasSubstr("parent typo"));

  const Job late = launch({.namespaceName = "a"});
  EXPECT_THAT(getWaitingReason(late), StartsWith("QueueNotReady"));
  EXPECT_EQ(countRunning(launch({.namespaceName = "fine"})), 1);
  EXPECT_EQ(countRunning(early), 1);
  removeQueue("b");
  setQueue({.name = "a"});
  runUntilIdle();
  EXPECT_EQ(countRunning(late), 1);
}

TEST_F(Queues, PercentagesMultiplyDownTheTreeAndFollowCapacity) {
  addNode("n0", "cpu=100,memory=1000");
  setQueue({.name = "top", .capacity = {makeCapacity("default", "all=50%", "all=80%")}});
  setQueue({.name = "q", .parent = "top", .capacity = {makeCapacity("default", "all=20%,memory=100%", "cpu=50%")}});
  EXPECT_EQ(getQueueAmounts("q", "default").guaranteed, makeUnits(10));
  EXPECT_EQ(getQueueAmounts("q", "default").max, makeUnits(40));
  EXPECT_EQ(getQueueAmounts("q", "default", "memory").guaranteed, makeUnits(500));
  EXPECT_EQ(getQueueAmounts("q", "default", "memory").max, makeUnits(800));

  const Job job = launch({.namespaceName = "q", .request = "cpu=20", .count = 5});
  EXPECT_EQ(countRunning(job), 2);
  addNode("n1", "cpu=100");
  runUntilIdle();
  EXPECT_EQ(countRunning(job), 4);
}

TEST_F(Queues, AbsoluteAmountIsOneTotalOverItsPartitions) {
  addLabel("gpu");
  addLabel("ip");
  addNodes("gpu", 3, "gpu=8", {{"gpu", "yes"}});
  addNode("both", "gpu=8", {{"gpu", "yes"}, {"ip", "yes"}});
  setQueue({.name = "q", .capacity = {makeCapacity("gpu", "gpu=16", "gpu=16")}});
  EXPECT_EQ(getQueueAmounts("q", "gpu", kGpu).guaranteed, makeUnits(12));
  EXPECT_EQ(getQueueAmounts("q", "gpu+ip", kGpu).guaranteed, makeUnits(4));
  EXPECT_EQ(getQueueAmounts("q", "total", kGpu).max, makeUnits(16));

  EXPECT_EQ(countRunning(launch({.namespaceName = "q", .request = "gpu=8", .keys = {.labels = "gpu && ip"}})), 1);
  const Job job = launch({.namespaceName = "q", .request = "gpu=8", .count = 3});
  EXPECT_EQ(countRunning(job), 1);
  EXPECT_THAT(getWaitingReason(job), StartsWith("QueueAtMax"));
}

TEST_F(Queues, FirstMatchingGuaranteeAndEveryMatchingMaxApply) {
  addLabel("x");
  addNode("x", "cpu=100", {{"x", "yes"}});
  setQueue(
      {.name = "q", .capacity = {makeCapacity("x", "all=10%", "all=50%"), makeCapacity("*", "all=90%", "cpu=30")}});
  EXPECT_EQ(getQueueAmounts("q", "x").guaranteed, makeUnits(10));
  EXPECT_EQ(getQueueAmounts("q", "x").max, makeUnits(30));
}

TEST_F(Queues, OvercommittedGuaranteesShrinkProportionally) {
  addNode("n", "cpu=60");
  addLabel("none");
  setQueue({.name = "a", .capacity = {makeCapacity("default", "cpu=60"), makeCapacity("none")}});
  setQueue({.name = "b", .capacity = {makeCapacity("default", "cpu=50%")}});
  EXPECT_EQ(getQueueAmounts("a", "default").guaranteed, makeUnits(40));
  EXPECT_EQ(getQueueAmounts("b", "default").guaranteed, makeUnits(20));
  EXPECT_THAT(getQueueReport("a").warnings, ElementsAre(HasSubstr("matches no node"), HasSubstr("shrunk")));
}

TEST_F(Queues, SmallShareIsNotRoundedToZero) {
  addNode("n", "cpu=48");
  setQueue({.name = "q", .capacity = {makeCapacity("default", "all=1%")}});
  EXPECT_EQ(getQueueAmounts("q", "default").guaranteed, Amount::fromThousandths(480));
}

TEST_F(Queues, CordonShrinksGuaranteesButDoesNotBlockReplacement) {
  addNodes("n", 2, "cpu=4");
  setQueue({.name = "q", .capacity = {makeCapacity("default", "all=50%", "all=50%")}});
  const Job job = launch({.namespaceName = "q", .request = "cpu=4", .count = 2});
  editNode(listNodes(job).at(0), [](NodeInfo& node) { node.cordoned = true; });
  EXPECT_EQ(getQueueAmounts("q", "default").guaranteed, makeUnits(2));
  EXPECT_THAT(getWaitingReason(job), StartsWith("QueueAtMax"));
  finish(job);
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(Queues, PodsWithoutQueueReduceCapacity) {
  addNode("n", "cpu=10");
  setNamespace("system", "");
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "all=50%")}});
  const Job daemon = launch({.namespaceName = "system", .request = "cpu=4", .boundTo = "n"});
  const Job job = launch({.namespaceName = "q", .count = 6});
  EXPECT_EQ(countRunning(job), 3);
  erase(daemon);
  EXPECT_EQ(countRunning(job), 5);
}

TEST_F(Queues, UsageFollowsNodeRelabellingAndQueueReparenting) {
  addNode("n", "cpu=8", {{"x", "yes"}});
  setQueue({.name = "q"});
  launch({.namespaceName = "q", .request = "cpu=3"});
  addLabel("x");
  setQueue({.name = "top"});
  setQueue({.name = "q", .parent = "top"});
  EXPECT_EQ(getQueueAmounts("top", "x").used, makeUnits(3));
}

TEST_F(Queues, MaxPerNamespaceLimitsEachNamespace) {
  addNode("n", "cpu=100");
  setQueue({.name = "q",
            .allowedNamespaces = {"ci-*"},
            .capacity = {makeCapacity("default", "", "cpu=10")},
            .maxPerNamespace = Percent::parse("40%").value()});
  for (const char* name : {"ci-1", "ci-2"}) setNamespace(name, "");
  const Job first = launch({.namespaceName = "q", .count = 6});
  EXPECT_EQ(countRunning(first), 4);
  EXPECT_THAT(getWaitingReason(first), StartsWith("NamespaceAtMax"));
  EXPECT_EQ(countRunning(launch({.namespaceName = "ci-1", .count = 6, .keys = {.queue = "q"}})), 4);
  EXPECT_EQ(countRunning(launch({.namespaceName = "ci-2", .count = 6, .keys = {.queue = "q"}})), 2);
}

TEST_F(Queues, ParentMaxLimitsSumOfChildren) {
  addNode("n", "memory=24Gi");
  setQueue({.name = "a", .capacity = {makeCapacity("default", "all=50%", "all=50%")}});
  for (const char* name : {"a1", "a2"}) {
    setQueue({.name = name,
              .parent = "a",
              .capacity = {makeCapacity("default", "all=50%", "all=100%")},
              .minRuntime = Minutes(9)});
  }
  launch({.namespaceName = "a1", .request = "memory=1Gi"});
  launch({.namespaceName = "a1", .request = "memory=4Gi", .count = 2});
  launch({.namespaceName = "a2", .request = "memory=2Gi"});
  const Job job = launch({.namespaceName = "a2", .request = "memory=2Gi", .count = 2});
  EXPECT_THAT(getWaitingReason(job), StartsWith("QueueAtMax: queue a "));
  EXPECT_EQ(countRunning(job), 0);
  EXPECT_EQ(engine->getHeadroom({.queue = "a2"})->total["memory"], Amount::parse("1Gi"));
}

TEST_F(Queues, LoweringMaxEvictsNothing) {
  addNode("n", "cpu=8");
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "cpu=4")}});
  const Job job = launch({.namespaceName = "q", .count = 6});
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "cpu=2")}});
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(job), 4);
  finish(job, 3);
  EXPECT_EQ(countRunning(job), 2);
}

TEST_F(Queues, ClosedParentStartsNoNewPods) {
  addNode("n", "cpu=8");
  setQueue({.name = "top", .state = QueueState::Closed});
  setQueue({.name = "q", .parent = "top"});
  const Job job = launch({.namespaceName = "q"});
  EXPECT_THAT(getWaitingReason(job), StartsWith("QueueClosed"));
  setQueue({.name = "top"});
  runUntilIdle();
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(Queues, ObserveStateCountsUsageWithoutEnforcing) {
  addNode("n", "cpu=4");
  QueueSpec spec{.name = "q", .capacity = {makeCapacity("default", "", "cpu=1")}};
  setQueue(spec);
  setQueue({.name = "owner", .capacity = {makeCapacity("default", "all=100%")}});
  const Job job = launch({.namespaceName = "q", .count = 3});
  spec.state = QueueState::Observe;
  setQueue(spec);
  runFor(Seconds(1));
  EXPECT_EQ(countRunning(job), 3);
  const int before = writes;
  EXPECT_EQ(countRunning(launch({.namespaceName = "q"})), 1);
  EXPECT_EQ(writes, before);
  EXPECT_EQ(getQueueAmounts("q", "default").used, makeUnits(4));
  EXPECT_THAT(getWaitingReason(launch({.namespaceName = "owner"})), StartsWith("NoRoom"));
}

TEST_F(Queues, ReportsReflectCurrentState) {
  addNode("n", "cpu=10");
  setQueue({.name = "a", .capacity = {makeCapacity("default", "cpu=4")}});
  setQueue({.name = "b", .capacity = {makeCapacity("default", "cpu=6")}});
  const Job job = launch({.namespaceName = "a", .request = "cpu=3", .count = 4});
  EXPECT_EQ(getQueueAmounts("a", "default").pending, makeUnits(3));
  EXPECT_EQ(getQueueAmounts("b", "default").headroom, makeUnits(1));
  EXPECT_EQ(getQueueAmounts("b", "default").reclaimable, makeUnits(5));
  EXPECT_EQ(std::pair(getQueueReport("a").running, getQueueReport("a").waiting), std::pair(int64_t{3}, int64_t{1}));
  erase(job);
  EXPECT_EQ(getQueueAmounts("a", "default").used, Amount());
  removeQueue("a");
  EXPECT_THAT(engine->summarizeQueues().names, ElementsAre("b"));
}

using HeadroomQueries = FakeClusterTest;

TEST_F(HeadroomQueries, FitsAccountsForFragmentationAndLocality) {
  for (const char* name : {"n0", "n1"}) addNode(name, "cpu=8,gpu=8");
  setQueue({.name = "q"});
  launch({.namespaceName = "q", .request = "gpu=4", .count = 2, .keys = {.placement = "spread"}});
  EXPECT_EQ(engine->getHeadroom({.queue = "q"})->total[kGpu], makeUnits(8));
  EXPECT_EQ(engine->getHeadroom({.queue = "q", .fits = "nvidia.com/gpu=8"})->fits, 0);
  EXPECT_EQ(engine->getHeadroom({.queue = "q", .fits = "nvidia.com/gpu=2"})->fits, 4);
  EXPECT_EQ(engine->getHeadroom({.queue = "q", .fits = "cpu=1", .locality = "node=n0"})->fits, 8);
  EXPECT_EQ(engine->getHeadroom({.queue = "q", .avoid = "node=n0"})->total["cpu"], makeUnits(8));
}

TEST_F(HeadroomQueries, TotalRespectsLimitSharedByPartitions) {
  addLabel("x");
  addNode("plain", "cpu=8");
  addNode("x", "cpu=8", {{"x", "yes"}});
  setQueue(
      {.name = "q", .capacity = {makeCapacity("*", "", "cpu=10")}, .maxPerNamespace = Percent::parse("50%").value()});
  runUntilIdle();
  Headroom headroom = engine->getHeadroom({.queue = "q", .labels = "*", .fits = "cpu=3"}).value();
  EXPECT_EQ(headroom.partitions["default"]["cpu"], makeUnits(8));
  EXPECT_EQ(headroom.partitions["x"]["cpu"], makeUnits(8));
  EXPECT_EQ(headroom.total["cpu"], makeUnits(10));
  EXPECT_EQ(headroom.fits, 3);
  EXPECT_EQ(engine->getHeadroom({.queue = "q", .labels = "*", .namespaceName = "q"})->total["cpu"], makeUnits(5));
}

TEST_F(HeadroomQueries, InvalidQueryReturnsCause) {
  setQueue({.name = "vision"});
  runUntilIdle();
  EXPECT_TRUE(engine->getHeadroom({.queue = "visoin"}).error().notFound);
  EXPECT_THAT(engine->getHeadroom({.queue = "vision", .labels = "gpu"}).error().message, HasSubstr("no NodeLabel"));
  EXPECT_THAT(engine->getHeadroom({.queue = "vision", .fits = "cpus=1"}).error().message, HasSubstr("\"cpus\""));
  EXPECT_THAT(engine->getHeadroom({.queue = "vision", .avoid = "n1"}).error().message, HasSubstr("avoid"));
}

class PodAdmission : public FakeClusterTest {
 protected:
  PodAdmission() {
    addLabel("x");
    addNode("n", "cpu=8");
    setQueue({.name = "q", .capacity = {makeCapacity("*", "", "cpu=4")}});
  }
  PodInfo makeResizedPod(Job job, std::string_view request) {
    PodInfo info = listPods(job).at(0)->info;
    info.podClass.request = parseAmounts(request) + parseAmounts("pods=1");
    return info;
  }
};

TEST_F(PodAdmission, GatesOnlyPodsThatMustWait) {
  const Job job = submit({.namespaceName = "q", .count = 6});
  EXPECT_EQ(countGated(job), 2);
  runUntilIdle();
  EXPECT_EQ(countRunning(job), 4);
  EXPECT_EQ(writes, 0);
  runFor(Minutes(1));
  finish(job, 2);
  EXPECT_EQ(countRunning(job), 4);
  EXPECT_EQ(countGated(job), 0);
  EXPECT_EQ(writes, 2);
}

TEST_F(PodAdmission, RejectsInvalidPods) {
  setQueue({.name = "other"});
  submit({.namespaceName = "q", .keys = {.labels = "y"}});
  submit({.namespaceName = "q", .keys = {.queue = "other"}});
  submit({.namespaceName = "q", .keys = {.gang = "g"}});
  submit({.namespaceName = "q", .edit = [](PodInfo& pod) { pod.nodeName = "n"; }});
  EXPECT_THAT(admissionRejections, ElementsAre(HasSubstr("no NodeLabel"), StartsWith("ForbiddenQueue"),
                                               HasSubstr("gang-size"), HasSubstr("spec.nodeName")));
}

TEST_F(PodAdmission, GatesPodWhoseQueueDoesNotExistYet) {
  setNamespace("early", "later");
  const Job job = launch({.namespaceName = "early"});
  EXPECT_EQ(countGated(job), 1);
  setQueue({.name = "later"});
  runUntilIdle();
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(PodAdmission, MatchesAssumedPodAfterAddingAffinity) {
  addNode("x", "cpu=4", {{"x", "yes"}});
  const Job job = launch({.namespaceName = "q", .count = 4, .keys = {.labels = "x"}});
  EXPECT_THAT(listPods(job)[0]->info.podClass.constraints.affinity, Contains(makeSelector("x", "yes")));
  EXPECT_EQ(countRunning(job), 4);
  EXPECT_EQ(writes, 0);
}

TEST_F(PodAdmission, AssumptionExpiresAndDryRunAssumesNothing) {
  EXPECT_FALSE(engine->admit(makePodInfo({.namespaceName = "q", .request = "cpu=4"}), true).gate);
  EXPECT_FALSE(engine->admit(makePodInfo({.namespaceName = "q", .request = "cpu=4"}), false).gate);
  const Job job = launch({.namespaceName = "q"});
  EXPECT_EQ(countRunning(job), 0);
  runFor(Seconds(5));
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(PodAdmission, ResizesCannotExceedMaxAloneOrTogether) {
  const Job first = launch({.namespaceName = "q"});
  const Job second = launch({.namespaceName = "q"});
  EXPECT_THAT(engine->admitResize(makeResizedPod(first, "cpu=4"), false).error_or(""),
              HasSubstr("max for cpu of queue q"));
  EXPECT_TRUE(engine->admitResize(makeResizedPod(second, "cpu=3"), true));
  EXPECT_TRUE(engine->admitResize(makeResizedPod(first, "cpu=3"), false));
  EXPECT_TRUE(engine->admitResize(makeResizedPod(first, "cpu=3"), false));
  EXPECT_FALSE(engine->admitResize(makeResizedPod(second, "cpu=2"), false));

  Pod& pod = *listPods(first)[0];
  pod.info = makeResizedPod(first, "cpu=3");
  publish(pod);
  runFor(Seconds(1));
  EXPECT_EQ(getQueueAmounts("q", "default").used, makeUnits(4));
}

TEST_F(PodAdmission, UnappliedResizeReleasesItsQuota) {
  const Job job = launch({.namespaceName = "q"});
  EXPECT_TRUE(engine->admitResize(makeResizedPod(job, "cpu=4"), false));
  EXPECT_EQ(getQueueReport("q").running, 1);
  runFor(Minutes(1));
  EXPECT_EQ(getQueueAmounts("q", "default").used, makeUnits(1));
  EXPECT_TRUE(engine->admitResize(makeResizedPod(job, "cpu=4"), false));
  erase(job);
  EXPECT_EQ(getQueueAmounts("q", "default").used, Amount());
}

}  // namespace
}  // namespace allot
