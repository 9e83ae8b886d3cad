// The protocol with kube-scheduler, restarts and accounting.

#include "accounting_audit.h"
#include "fake_cluster.h"

namespace allot {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class Assumptions : public FakeClusterTest {
 protected:
  Assumptions() {
    addNodes("n", 2, "cpu=16");
    setMax("cpu=1");
  }
  void setMax(std::string_view max) { setQueue({.name = "q", .capacity = {makeCapacity("default", "", max)}}); }
  void failOnce(BindFault fault) {
    bindFault = [fault](const Pod&) mutable { return std::exchange(fault, BindFault::None); };
  }
  // Creates a pod for which the test makes kube-scheduler's calls itself.
  PodInfo createManualPod() {
    schedulerStalled = true;
    webhook = false;
    return listPods(launch({.namespaceName = "q"})).at(0)->info;
  }
  std::string callFilter(const PodInfo& pod) {
    const FilterResponse response = engine->filter(pod, kNodes);
    return response.accepted.empty() ? response.rejection : std::string(kNodes.at(response.accepted[0]));
  }

  static constexpr std::array<std::string_view, 2> kNodes{"n0", "n1"};
};

TEST_F(Assumptions, BurstFillsMaxExactlyAcrossRestart) {
  setMax("cpu=10");
  for (const bool gates : {true, false}) {
    webhook = gates;
    const Job job = launch({.namespaceName = "q", .count = 40});
    EXPECT_EQ(countRunning(job), 10);
    restart();
    runFor(Seconds(10));
    EXPECT_EQ(countRunning(job), 10);
    finish(job);
    EXPECT_EQ(countRunning(job), 10);
    erase(job);
  }
}

TEST_F(Assumptions, RaisingMaxRequeuesRejectedPod) {
  webhook = false;
  const Job job = launch({.namespaceName = "q", .count = 2});
  runFor(Minutes(1));
  setMax("cpu=2");
  runUntilIdle();
  EXPECT_EQ(countRunning(job), 2);
}

TEST_F(Assumptions, FilterChecksAndChargesAtomically) {
  const PodInfo first = createManualPod();
  const PodInfo second = createManualPod();
  EXPECT_THAT(callFilter(first), StartsWith("n"));
  EXPECT_THAT(callFilter(first), StartsWith("n"));
  EXPECT_EQ(getAssignedNodes(*engine).size(), 1);
  EXPECT_THAT(callFilter(second), StartsWith("QueueAtMax"));
  EXPECT_THAT(callFilter(second), Not(HasSubstr("n0")));
  EXPECT_FALSE(engine->beginBind(second.uid, "n0"));
}

TEST_F(Assumptions, BindRevalidatesQuota) {
  const PodInfo pod = createManualPod();
  const std::string node = callFilter(pod);
  setMax("cpu=0");
  EXPECT_THAT(engine->beginBind(pod.uid, node).error_or(""), StartsWith("ExceedsMax"));
  EXPECT_THAT(getAssignedNodes(*engine), IsEmpty());
}

TEST_F(Assumptions, NoDecisionBeforeInitialSync) {
  setNamespace("loose", "");
  Engine early(Topology::parse(Topology::kDefault).value());
  early.setNode(nodes["n0"]);
  early.setNamespace({"loose", ""});
  PodInfo pod = makePodInfo({.namespaceName = "loose"});
  pod.uid = "pod";
  early.setPod(pod);
  EXPECT_THAT(early.filter(pod, kNodes).accepted, IsEmpty());
  EXPECT_FALSE(early.beginBind(pod.uid, "n0"));
  early.decide();
  EXPECT_FALSE(early.takeUrgentWrite());
  early.start();
  EXPECT_THAT(early.filter(pod, kNodes).accepted, ElementsAre(0));
}

TEST_F(Assumptions, RejectedBindReleasesResourcesToNextPod) {
  const Job rejected = submit({.namespaceName = "q"});
  const Job next = submit({.namespaceName = "q"});
  bindFault = [&](const Pod& pod) { return pod.job == rejected ? BindFault::Rejected : BindFault::None; };
  runUntilIdle();
  EXPECT_EQ(countRunning(next), 1);
  bindFault = {};
  finish(next);
  EXPECT_EQ(countRunning(rejected), 1);
}

TEST_F(Assumptions, DeletingPodRemovesAssumption) {
  callFilter(createManualPod());
  erase(pods.begin()->second);
  runUntilIdle();
  EXPECT_THAT(getAssignedNodes(*engine), IsEmpty());
}

TEST_F(Assumptions, FilterForDeletedPodRetainsNoState) {
  launch({.namespaceName = "q"});
  const PodInfo waiting = createManualPod();
  runFor(Seconds(1));
  const PodInfo explained = pods.at(waiting.uid).info;
  erase(pods.at(waiting.uid));
  runUntilIdle();
  EXPECT_THAT(callFilter(explained), StartsWith("QueueAtMax"));
  runFor(Minutes(1));
  EXPECT_EQ(getQueueReport("q").waiting, 0);
}

TEST_F(Assumptions, BindWithoutResponseStaysCharged) {
  for (const BindFault fault : {BindFault::LostReply, BindFault::Late}) {
    failOnce(fault);
    schedulerRejects = [](const Pod& pod, const NodeInfo&) { return !pod.bindingNode.empty(); };
    const Job job = launch({.namespaceName = "q", .count = 2});
    runFor(Minutes(3));
    EXPECT_EQ(countRunning(job), 1);
    EXPECT_TRUE(listPods(job)[0]->occupiesNode());
    erase(job);
  }
}

TEST_F(Assumptions, LostBindIsRetriedOnSameNode) {
  failOnce(BindFault::LostRequest);
  std::vector<std::string> started;
  onStart = [&](const Pod&, const NodeInfo& node, const BindingSpec&) { started.push_back(node.name); };
  const Job job = launch({.namespaceName = "q"});
  EXPECT_THAT(started, Each(listNodes(job).at(0)));
  EXPECT_TRUE(engine->beginBind(listPods(job)[0]->info.uid, started.at(0))->alreadyBound);
}

TEST_F(Assumptions, BindIsNotRetriedAboveLoweredMax) {
  const PodInfo pod = createManualPod();
  const std::string node = callFilter(pod);
  ASSERT_TRUE(engine->beginBind(pod.uid, node));
  engine->finishBind(pod.uid, Outcome::Unknown);
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "cpu=0")}});
  EXPECT_FALSE(engine->beginBind(pod.uid, node));
  EXPECT_EQ(getAssignedNodes(*engine).size(), 1) << "the first binding may still be applied";
}

TEST_F(Assumptions, InFlightBindStaysChargedRegardlessOfOtherAttempts) {
  const PodInfo pod = createManualPod();
  const std::string node = callFilter(pod);
  ASSERT_TRUE(engine->beginBind(pod.uid, node));
  ASSERT_TRUE(engine->beginBind(pod.uid, node));
  engine->finishBind(pod.uid, Outcome::Rejected);
  EXPECT_EQ(getAssignedNodes(*engine).size(), 1);

  engine->finishBind(pod.uid, Outcome::Unknown);
  runFor(Seconds(60));
  ASSERT_TRUE(engine->beginBind(pod.uid, node));
  runFor(Seconds(30));
  EXPECT_EQ(getAssignedNodes(*engine).size(), 1);
  engine->finishBind(pod.uid, Outcome::Rejected);
  EXPECT_THAT(getAssignedNodes(*engine), IsEmpty());
}

TEST_F(Assumptions, PodRejectedByKubeSchedulerDoesNotBlockOthers) {
  const Job stuck = submit({.namespaceName = "q"});
  const Job next = submit({.namespaceName = "q"});
  schedulerRejects = [&](const Pod& pod, const NodeInfo&) { return pod.job == stuck; };
  runFor(Seconds(5));
  EXPECT_EQ(countRunning(next), 1);
  EXPECT_THAT(getWaitingReason(stuck), StartsWith("SchedulerRejects"));
  schedulerRejects = {};
  finish(next);
  EXPECT_EQ(countRunning(stuck), 1);
}

TEST_F(Assumptions, AssumedPodMovesToNodeThatKubeSchedulerAccepts) {
  addNodes("m", 150, "cpu=16");
  for (const char* only : {"n1", "m77"}) {
    schedulerRejects = [&](const Pod&, const NodeInfo& node) { return node.name != only; };
    const Job job = launch({.namespaceName = "q"});
    EXPECT_THAT(listNodes(job), ElementsAre(only));
    erase(job);
  }
}

TEST_F(Assumptions, NominationClearedByKubeSchedulerIsNotRewritten) {
  addNode("tiny", "cpu=1");
  webhook = false;
  clearsNominations = true;
  const Job job = launch({.namespaceName = "q", .count = 2, .keys = {.avoid = "node=tiny"}});
  schedulerRejects = [](const Pod&, const NodeInfo& node) { return node.name != "tiny"; };
  finish(job);
  runFor(Seconds(10));
  EXPECT_LE(writes, 3);
}

TEST_F(Assumptions, NominationIsClearedWhenQueueEntersObserveState) {
  webhook = false;
  const Job job = launch({.namespaceName = "q", .count = 2});
  schedulerStalled = true;
  finish(job);
  const PodSchedulingStatus& signals = listPods(job).back()->info.schedulingStatus;
  ASSERT_NE(signals.nominatedNode, "");
  setQueue({.name = "q", .state = QueueState::Observe});
  runUntilIdle();
  EXPECT_EQ(signals.nominatedNode, "");
}

TEST_F(Assumptions, PreviouslyRejectedNodeIsAcceptedWhenOffered) {
  const PodInfo pod = createManualPod();
  ASSERT_THAT(engine->filter(pod, std::array{kNodes[1]}).accepted, ElementsAre(0));
  removeNode("n1");
  engine->decide();
  EXPECT_THAT(engine->filter(pod, std::array{kNodes[0]}).accepted, ElementsAre(0));
}

TEST_F(Assumptions, PendingPodCanBeEditedRepeatedly) {
  setMax("cpu=100");
  const Job large = launch({.namespaceName = "q", .request = "cpu=16", .count = 2});
  const Job waiting = launch({.namespaceName = "q"});
  Pod& pod = *listPods(waiting).at(0);
  for (const char* placement : {"pack", "", "pack", ""}) {
    pod.info.podClass.keys.placement = placement;
    publish(pod);
    EXPECT_THAT(getWaitingReason(waiting), StartsWith("NoRoom"));
  }
  finish(large);
  EXPECT_TRUE(pod.occupiesNode());
}

TEST_F(Assumptions, UnusedResourceNamesAreReleased) {
  const auto isKnown = [&](const std::string& name) {
    return engine->getHeadroom({.queue = "q", .fits = name + "=1"}).has_value();
  };
  addNode("special", "cpu=1,a.io/real=1");
  launch({.namespaceName = "q", .request = "a.io/waits=1"});
  for (int i = 0; i < 100; ++i) erase(launch({.namespaceName = "q", .request = absl::StrCat("a.io/r", i, "=1")}));
  ASSERT_TRUE(isKnown("a.io/r7"));
  for (int minutes = 0; minutes < 3; ++minutes) runFor(Minutes(1));
  EXPECT_THAT((std::array{isKnown("a.io/r7"), isKnown("a.io/real"), isKnown("a.io/waits")}),
              ElementsAre(false, true, true));
  addNode("later", "cpu=1,a.io/new=1");
  EXPECT_THAT(listNodes(launch({.namespaceName = "q", .request = "a.io/new=1"})), ElementsAre("later"));
}

TEST_F(Assumptions, AssumedPodMovesWhenNodeIsRemoved) {
  const PodInfo pod = createManualPod();
  const std::string node = callFilter(pod);
  removeNode(node);
  EXPECT_FALSE(engine->beginBind(pod.uid, node));
  schedulerStalled = false;
  runUntilIdle();
  EXPECT_TRUE(pods.at(pod.uid).occupiesNode());
}

TEST_F(Assumptions, PreemptorMovesWhenNodeChangesPartition) {
  setMax("");
  addLabel("x");
  addNode("x0", "cpu=1", {{"x", "yes"}});
  editNode("n0", [](NodeInfo& node) { node.labels.add("n0", "yes"); });
  editNode("n1", [](NodeInfo& node) { node.labels.add("n1", "yes"); });
  launch({.namespaceName = "q", .request = "cpu=16", .count = 2});
  const Job urgent = launch({.namespaceName = "q", .request = "cpu=16", .priority = 1});
  const std::string nominatedNode = getAssignedNodes(*engine).at(listPods(urgent)[0]->info.uid).substr(0, 2);
  setLabel({"x", makeSelector(nominatedNode, "yes"), true});
  runFor(Minutes(1));
  EXPECT_THAT(listNodes(urgent), ElementsAre(Not(nominatedNode)));
}

TEST_F(Assumptions, HeadroomExcludesBackfillReservationUnderMax) {
  setMax("cpu=4");
  const Job small = launch({.namespaceName = "q", .count = 4});
  const Job large = launch({.namespaceName = "q", .request = "cpu=4"});
  finish(small, 2);
  EXPECT_EQ(engine->getHeadroom({.queue = "q", .fits = "cpu=1"})->fits, 0);
  EXPECT_EQ(getQueueAmounts("q", "default").headroom, Amount());
  erase(large);
  EXPECT_EQ(getQueueAmounts("q", "default").headroom, Amount::fromUnits(2));
}

TEST_F(Assumptions, FinishedPodsAreNotChargedAfterRestart) {
  finish(launch({.namespaceName = "q"}));
  restart();
  EXPECT_EQ(countRunning(launch({.namespaceName = "q"})), 1);
}

TEST_F(Assumptions, RelistRemovesPodWhoseDeleteEventWasMissed) {
  const Job job = launch({.namespaceName = "q", .count = 2});
  watchStalled = true;
  erase(*listPods(job)[0]);
  runFor(Seconds(1));
  EXPECT_EQ(countRunning(job), 0);
  relist();
  watchStalled = false;
  runUntilIdle();
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(Assumptions, StaleEventForBoundPodIsIgnored) {
  const PodInfo pending = createManualPod();
  schedulerStalled = false;
  runUntilIdle();
  const auto before = getAssignedNodes(*engine);
  engine->setPod(pending);
  EXPECT_THAT(callFilter(pending), HasSubstr("no longer pending"));
  EXPECT_EQ(getAssignedNodes(*engine), before);
}

TEST_F(Assumptions, TerminatingPodIsChargedUntilDeleted) {
  const Job job = launch({.namespaceName = "q", .count = 2});
  terminate(*listPods(job)[0]);
  runFor(kGrace - Seconds(1));
  EXPECT_EQ(countRunning(job), 0);
  runFor(Seconds(1));
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(Assumptions, UnmanagedPodsConsumePodSlots) {
  setMax("");
  for (const char* name : {"n0", "n1"}) addNode(name, "cpu=16,pods=2");
  launch({.namespaceName = "q", .boundTo = "n0", .edit = [](PodInfo& pod) { pod.podClass.exempt = true; }});
  const Job job = launch({.namespaceName = "q", .count = 5});
  EXPECT_EQ(countRunning(job), 3);
  EXPECT_THAT(getWaitingReason(job), StartsWith("NoRoom"));
}

TEST_F(Assumptions, LargeRequestsDoNotOverflowMaxCheck) {
  addNode("huge", "memory=8Ei");
  setMax("memory=7Ei");
  EXPECT_EQ(countRunning(launch({.namespaceName = "q", .request = "memory=7Ei", .count = 3})), 1);
}

TEST_F(Assumptions, PodThatBypassesAllotIsCharged) {
  launch({.namespaceName = "q", .keys = {.queue = "elsewhere"}, .boundTo = "n0"});
  EXPECT_EQ(getQueueReport("q").bypassed, 1);
  EXPECT_THAT(getWaitingReason(launch({.namespaceName = "q"})), StartsWith("QueueAtMax"));
}

TEST_F(Assumptions, RelabellingRunningPodKeepsItsCharge) {
  setQueue({.name = "other", .allowedNamespaces = {"*"}});
  Pod& pod = *listPods(launch({.namespaceName = "q"}))[0];
  pod.info.podClass.keys.queue = "other";
  publish(pod);
  runUntilIdle();
  EXPECT_EQ(getQueueReport("q").running, 1);
  EXPECT_EQ(getQueueReport("other").running, 0);
}

TEST_F(Assumptions, KubeSchedulerPreemptionIsVetoedForQueuedPods) {
  setNamespace("loose", "");
  const std::array queued{listPods(launch({.namespaceName = "q"}))[0]->info.uid};
  const std::array unqueued{listPods(launch({.namespaceName = "loose"}))[0]->info.uid};
  EXPECT_FALSE(engine->mayPreempt(makePodInfo({.namespaceName = "q"}), "n0", unqueued));
  EXPECT_FALSE(engine->mayPreempt(makePodInfo({.namespaceName = "loose"}), "n0", queued));
  EXPECT_TRUE(engine->mayPreempt(makePodInfo({.namespaceName = "loose"}), "n0", unqueued));
  EXPECT_TRUE(engine->mayPreempt(makePodInfo({.namespaceName = "loose"}), "n0", {}));
}

TEST_F(Assumptions, IdleBacklogCausesNoWritesOrTimers) {
  webhook = false;
  launch({.namespaceName = "q", .count = 20});
  runFor(Seconds(10));
  EXPECT_EQ(writes, 19);
  EXPECT_EQ(events.size(), 19);
  EXPECT_EQ(engine->getNextTimer(), kInfiniteFuture);
  restart();
  runFor(Minutes(5));
  EXPECT_EQ(writes, 19);
  EXPECT_EQ(events.size(), 19);
}

class Autoscaling : public FakeClusterTest {
 protected:
  Autoscaling() {
    addLabel("gpu");
    addNode("n", "cpu=2");
  }
  int countUngated(const Workload& workload) {
    const Job job = launch(workload);
    runFor(Seconds(2));
    const int count = workload.count - countGated(job) - countRunning(job);
    erase(job);
    return count;
  }
};

TEST_F(Autoscaling, UngatesFirstPodsThatLackOnlyNodes) {
  setQueue({.name = "q"});
  EXPECT_EQ(countUngated({.namespaceName = "q", .count = 30}), 8);
  EXPECT_EQ(countUngated({.namespaceName = "q", .count = 30, .keys = {.gang = "g", .gangSize = "30"}}), 30);
  EXPECT_EQ(countUngated({.namespaceName = "q", .count = 29, .keys = {.gang = "g", .gangSize = "30"}}), 0);
}

TEST_F(Autoscaling, DoesNotUngatePodsOverQuota) {
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "cpu=5")}});
  EXPECT_EQ(countUngated({.namespaceName = "q", .count = 30}), 3);
  EXPECT_EQ(countUngated({.namespaceName = "q", .count = 6, .keys = {.gang = "g", .gangSize = "6"}}), 0);
}

TEST_F(Autoscaling, ScalesPoolFromZeroWithinAbsoluteMax) {
  setQueue({.name = "q", .capacity = {makeCapacity("gpu", "", "gpu=16")}});
  setQueue({.name = "outsider"});
  EXPECT_EQ(countUngated({.namespaceName = "q", .request = "gpu=8", .count = 5, .keys = {.labels = "gpu"}}), 2);
  EXPECT_EQ(countUngated({.namespaceName = "outsider", .request = "gpu=8", .keys = {.labels = "gpu"}}), 0);

  const Job job = launch({.namespaceName = "q", .request = "gpu=8", .count = 5});
  runFor(Seconds(2));
  EXPECT_EQ(countGated(job), 3);
  addNodes("gpu", 3, "gpu=8", {{"gpu", "yes"}});
  runUntilIdle();
  EXPECT_EQ(countRunning(job), 2);
}

}  // namespace
}  // namespace allot
