// Strategies, locality and gangs.

#include "accounting_audit.h"
#include "fake_cluster.h"

namespace allot {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// Racks r0 and r1 share a zone. Node hXY is the Yth of rack X.
class Racks : public FakeClusterTest {
 protected:
  Racks() {
    for (const std::string rack : {"0", "1", "2"}) {
      addNodes("h" + rack, 2, "cpu=4,gpu=4", {{kRack, "r" + rack}, {kZone, rack == "2" ? "far" : "near"}});
    }
    setQueue({.name = "q"});
    setNamespace("system", "");
  }
  Job fillNode(const std::string& node) {
    return launch({.namespaceName = "system", .request = "cpu=4", .boundTo = node});
  }
};

using Strategies = Racks;

TEST_F(Racks, GangOfInterchangeablePodsNeedsAboutOneFilterCallPerPod) {
  addNodes("n", 300, "cpu=4");
  const Job gang =
      launch({.namespaceName = "q", .count = 200, .keys = {.gang = "g", .gangSize = "200"}, .edit = [](PodInfo& pod) {
                pod.podClass.interchangeable = true;
              }});
  EXPECT_EQ(countRunning(gang), 200);
  EXPECT_LT(filterCalls, 220);
}

TEST_F(Strategies, ExampleStrategyRegistersFromSingleFile) {
  for (const std::string node : {"h00", "h01", "h10", "h11", "h20"}) {
    launch({.namespaceName = "system", .request = "cpu=100m", .count = 2, .boundTo = node});
  }
  launch({.namespaceName = "system", .request = "cpu=3", .boundTo = "h21"});
  EXPECT_THAT(listNodes(launch({.namespaceName = "q", .keys = {.placement = "fewest-pods"}})), ElementsAre("h21"));
}

TEST_F(Strategies, DevicePodsPackAndOtherPodsSpreadByDefault) {
  const auto countNodesUsed = [&](const std::string& request, const std::string& placement) {
    const Job job = launch({.namespaceName = "q", .request = request, .count = 4, .keys = {.placement = placement}});
    const std::vector<std::string> used = listNodes(job);
    erase(job);
    return std::set(used.begin(), used.end()).size();
  };
  EXPECT_EQ(countNodesUsed("gpu=1", ""), 1);
  EXPECT_EQ(countNodesUsed("gpu=1", "spread"), 4);
  EXPECT_EQ(countNodesUsed("cpu=1", ""), 4);
  EXPECT_EQ(countNodesUsed("cpu=1", "pack"), 1);
}

TEST_F(Strategies, PackingDoesNotDependOnNodeSample) {
  addNodes("many", 300, "cpu=4,gpu=4");
  const std::vector<std::string> used = listNodes(launch({.namespaceName = "q", .request = "gpu=1", .count = 8}));
  EXPECT_EQ(used.size(), 8);
  EXPECT_EQ(std::set(used.begin(), used.end()).size(), 2);
}

TEST_F(Strategies, PodWithPreferencesPassesFilterOnEveryAllowedNode) {
  schedulerStalled = true;
  launch({.namespaceName = "system", .request = "cpu=2", .boundTo = "h01"});
  const Job job = launch({.namespaceName = "q", .keys = {.avoid = "rack=r1"}, .edit = [](PodInfo& pod) {
                            pod.podClass.preferences = Preferences::Own;
                          }});
  const PodInfo& pod = listPods(job)[0]->info;
  const std::array<std::string_view, 4> offered{"h00", "h01", "h10", "h20"};
  EXPECT_THAT(engine->filter(pod, offered).accepted, ElementsAre(0, 1, 3));
  const std::vector<int> scores = engine->prioritize(pod.uid, offered);
  EXPECT_GT(scores[0], scores[1]);
  EXPECT_TRUE(engine->beginBind(pod.uid, "h20"));
  EXPECT_EQ(getAssignedNodes(*engine)[pod.uid], "h20?");
}

TEST_F(Strategies, TaintsAndHostPortsAreRespected) {
  editNode("h00", [](NodeInfo& node) { node.taints = {{"special", "", "NoSchedule"}}; });
  const Job job =
      launch({.namespaceName = "q", .count = 6, .edit = [](PodInfo& pod) { pod.podClass.onePerNode = true; }});
  EXPECT_THAT(listNodes(job), ElementsAre("h01", "h10", "h11", "h20", "h21"));
  EXPECT_THAT(getWaitingReason(job), StartsWith("NoRoom"));
}

using Locality = Racks;

TEST_F(Locality, EachLevelIsAllowedAfterItsDelay) {
  const Job job = launch({.namespaceName = "q",
                          .request = "cpu=4",
                          .count = 6,
                          .keys = {.locality = "node=h00", .relax = "rack=10s,zone=20s,any=1m"}});
  for (const auto& [seconds, before, level] : {std::tuple{10, 1, "rack"}, {10, 2, "zone"}, {40, 4, "any"}}) {
    runFor(Seconds(seconds) - Milliseconds(1));
    EXPECT_EQ(countRunning(job), before);
    runFor(Milliseconds(1));
    EXPECT_EQ(lastBinding.localityLevel, level);
  }
  EXPECT_EQ(countRunning(job), 6);
  EXPECT_EQ(lastBinding.localityWaited, Minutes(1));
}

TEST_F(Locality, NarrowestAllowedLevelIsPreferred) {
  launch({.namespaceName = "system", .request = "cpu=3", .boundTo = "h11"});
  fillNode("h10");
  EXPECT_THAT(listNodes(launch({.namespaceName = "q", .keys = {.locality = "node=h10", .relax = "rack=0s,any=0s"}})),
              ElementsAre("h11"));
}

TEST_F(Locality, WaitingForQuotaDoesNotAdvanceRelaxation) {
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "cpu=1")}});
  fillNode("h00");
  const Job first = launch({.namespaceName = "q"});
  const Job job = launch({.namespaceName = "q", .keys = {.locality = "node=h00", .relax = "any=10s"}});
  runFor(Minutes(1));
  finish(first);
  runFor(Seconds(8));
  EXPECT_THAT(getWaitingReason(job), StartsWith("Locality"));
  runFor(Seconds(1));
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(Locality, RelaxationPausesWhileQuotaIsExhausted) {
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "cpu=1")}});
  fillNode("h00");
  const Job job = launch({.namespaceName = "q", .keys = {.locality = "node=h00", .relax = "any=10s"}});
  const Job other = launch({.namespaceName = "q"});
  runFor(Minutes(1));
  finish(other);
  runFor(Seconds(8));
  EXPECT_EQ(countRunning(job), 0);
  runFor(Seconds(2));
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(Locality, RelaxationLimitAndAvoidAreNeverViolated) {
  fillNode("h00");
  const Job blocker = fillNode("h10");
  const auto getNodesWith = [&](const std::string& relax, const std::string& avoid) {
    const Job job =
        launch({.namespaceName = "q", .keys = {.locality = "node=h00,h10", .relax = relax, .avoid = avoid}});
    runFor(Minutes(5));
    const std::vector<std::string> reached = listNodes(job);
    erase(job);
    return reached;
  };
  EXPECT_THAT(getNodesWith("never", ""), IsEmpty());
  EXPECT_THAT(getNodesWith("rack=1s", "node=h01,h11"), IsEmpty());
  EXPECT_THAT(getNodesWith("rack=1s", "node=h01;rack=r1"), IsEmpty());
  EXPECT_THAT(getNodesWith("rack=1s", "rack=r0"), ElementsAre("h11"));
  erase(blocker);
  EXPECT_THAT(getNodesWith("never", "rack=r1"), IsEmpty());
  EXPECT_THAT(getNodesWith("never", ""), ElementsAre("h10"));
}

TEST_F(Locality, StrictLocalityFindsNodeInLargeClusterAndWaitsForMissingNode) {
  addNodes("many", 400, "cpu=4");
  clearsNominations = true;
  EXPECT_THAT(listNodes(launch({.namespaceName = "q", .keys = {.locality = "node=many399", .relax = "never"}})),
              ElementsAre("many399"));
  const Job job = launch({.namespaceName = "q", .keys = {.locality = "node=later", .relax = "never"}});
  runFor(Minutes(1));
  addNode("later", "cpu=4");
  runUntilIdle();
  EXPECT_THAT(listNodes(job), ElementsAre("later"));
}

class Gangs : public Racks {
 protected:
  static Workload makeGang(const std::string& name, int count, int size, const std::string& within = "",
                           const std::string& relax = "") {
    return {.namespaceName = "q",
            .request = "cpu=4",
            .count = count,
            .keys = {.relax = relax, .gang = name, .gangSize = std::to_string(size), .gangWithin = within}};
  }
  // Binds all of a new gang of three but its last pod, which then stays unschedulable.
  Job bindPartly() {
    const Job job = submit(makeGang("g", 3, 3));
    const std::string last = listPods(job).back()->info.uid;
    bindFault = [this, last](const Pod& pod) {
      if (pod.info.uid != last) return BindFault::None;
      schedulerRejects = [last](const Pod& other, const NodeInfo&) { return other.info.uid == last; };
      return BindFault::Rejected;
    };
    runFor(Seconds(2));
    return job;
  }
};

TEST_F(Gangs, NoMemberBindsUntilAllFit) {
  for (const bool gates : {true, false}) {
    webhook = gates;
    const Job job = launch(makeGang("g", 2, 3));
    EXPECT_THAT(getWaitingReason(job), StartsWith("GangIncomplete"));
    EXPECT_THAT(getAssignedNodes(*engine), IsEmpty());
    addPod(job);
    runUntilIdle();
    EXPECT_EQ(countRunning(job), 3);
    erase(job);
  }
}

TEST_F(Gangs, InterleavedGangsRunSequentially) {
  const std::array jobs{submit(makeGang("a", 0, 4)), submit(makeGang("owner", 0, 4))};
  for (int i = 0; i < 8; ++i) {
    addPod(jobs.at(static_cast<size_t>(i % 2)));
    runUntilIdle();
  }
  EXPECT_THAT((std::array{countRunning(jobs[0]), countRunning(jobs[1])}), ElementsAre(4, 0));
  finish(jobs[0], 4);
  EXPECT_EQ(countRunning(jobs[1]), 4);
}

TEST_F(Gangs, OwnerGangGroupsPodsByController) {
  const Job first = launch(makeGang("owner", 1, 2));
  const Job second = launch(makeGang("owner", 2, 2));
  EXPECT_EQ(countRunning(first), 0);
  EXPECT_EQ(countRunning(second), 2);
}

TEST_F(Gangs, MembersMayDifferInPodClassButNotInGangSize) {
  Workload head = makeGang("g", 4, 9);
  head.request = "cpu=1";
  const Job small = launch(head);
  const Job large = launch(makeGang("g", 5, 9));
  EXPECT_EQ(countRunning(small) + countRunning(large), 9);
  erase(large);
  launch(makeGang("h", 1, 2));
  EXPECT_THAT(getWaitingReason(launch(makeGang("h", 1, 3))), HasSubstr("differ"));
}

TEST_F(Gangs, SurplusMembersStartAsCapacityAllows) { EXPECT_EQ(countRunning(launch(makeGang("g", 8, 2))), 6); }

TEST_F(Gangs, InfeasibleGangDoesNotBlockOthers) {
  EXPECT_THAT(getWaitingReason(launch(makeGang("wide", 7, 7))), StartsWith("NoNodeFits"));
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "cpu=8")}});
  EXPECT_THAT(getWaitingReason(launch(makeGang("greedy", 3, 3))), StartsWith("ExceedsMax"));
  EXPECT_EQ(countRunning(launch({.namespaceName = "q", .count = 8})), 8);
}

TEST_F(Gangs, BackfillReservationCoversWholeGang) {
  for (int i = 0; i < 6; ++i) launch({.namespaceName = "q", .request = "cpu=4", .runDuration = Seconds(1 + i)});
  const Job job = launch(makeGang("g", 4, 4));
  launch({.namespaceName = "q", .request = "cpu=4", .count = 20, .runDuration = Seconds(6)});
  runFor(Seconds(6));
  EXPECT_EQ(countRunning(job), 4);
}

TEST_F(Gangs, PreemptionForGangIsAllOrNothing) {
  launch({.namespaceName = "q", .request = "cpu=4", .count = 6});
  setQueue({.name = "owner", .capacity = {makeCapacity("default", "cpu=8")}});
  Workload preemptor = makeGang("beyond", 3, 3);
  preemptor.namespaceName = "owner";
  const Job beyond = launch(preemptor);
  runFor(Minutes(1));
  EXPECT_EQ(evictions, 0);
  erase(beyond);
  preemptor = makeGang("inside", 2, 2, "rack");
  preemptor.namespaceName = "owner";
  const Job inside = launch(preemptor);
  runFor(kGrace);
  ASSERT_EQ(countRunning(inside), 2);
  EXPECT_THAT(listNodes(inside), Each(StartsWith(listNodes(inside)[0].substr(0, 2))));
  EXPECT_EQ(evictions, 2);
}

TEST_F(Gangs, GangWithinIsStrictUnlessRelaxed) {
  for (const char* node : {"h00", "h10", "h20"}) fillNode(node);
  const Job hard = launch(makeGang("hard", 2, 2, "rack"));
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(hard), 0);
  erase(hard);
  const Job soft = launch(makeGang("soft", 2, 2, "rack", "zone=30s"));
  runFor(Seconds(28));
  EXPECT_THAT(getWaitingReason(soft), StartsWith("Locality"));
  runFor(Seconds(1));
  EXPECT_THAT(listNodes(soft), ElementsAre("h01", "h11"));
}

TEST_F(Gangs, ReplacementStartsAloneInSameRack) {
  fillNode("h00");
  fillNode("h20");
  const Job job = launch(makeGang("g", 2, 2, "rack"));
  EXPECT_THAT(listNodes(job), ElementsAre("h10", "h11"));
  finish(*listPods(job)[0], PodPhase::Failed);
  addPod(job);
  runFor(Minutes(5));
  EXPECT_THAT(listNodes(job), ElementsAre("h10", "h11"));
}

TEST_F(Gangs, SucceededMembersCountAfterRestart) {
  const Job job = launch(makeGang("g", 3, 3));
  finish(job, 2);
  finish(*listPods(job)[2], PodPhase::Failed);
  restart();
  addPod(job);
  runUntilIdle();
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(Gangs, ReplacementDoesNotStartAfterOtherMembersTerminate) {
  const Job job = launch(makeGang("g", 3, 3));
  schedulerStalled = true;
  erase(*listPods(job)[0]);
  addPod(job);
  runUntilIdle();
  terminate(*listPods(job)[0]);
  terminate(*listPods(job)[1]);
  schedulerStalled = false;
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(job), 0);
}

TEST_F(Gangs, MemberDoesNotPreemptItsOwnGang) {
  launch(makeGang("g", 6, 6));
  Workload urgent = makeGang("g", 1, 6);
  urgent.priority = 1;
  launch(urgent);
  runFor(Minutes(1));
  EXPECT_EQ(evictions, 0);
}

TEST_F(Gangs, MemberRejectedByKubeSchedulerBlocksOnlyItsGang) {
  const Job job = submit(makeGang("g", 6, 6));
  const std::string faulty = listPods(job)[2]->info.uid;
  schedulerRejects = [&](const Pod& pod, const NodeInfo&) { return pod.info.uid == faulty; };
  runUntilIdle();
  const Job other = launch({.namespaceName = "q", .request = "cpu=4", .count = 6});
  runFor(Seconds(5));
  EXPECT_EQ(countRunning(job), 0);
  EXPECT_EQ(countRunning(other), 6);
  schedulerRejects = {};
  finish(other, 6);
  EXPECT_EQ(countRunning(job), 6);
}

TEST_F(Gangs, SurplusMemberReplacesRejectedMember) {
  const Job job = submit(makeGang("g", 4, 3));
  const std::string faulty = listPods(job)[0]->info.uid;
  schedulerRejects = [&](const Pod& pod, const NodeInfo&) { return pod.info.uid == faulty; };
  runFor(Seconds(6));
  EXPECT_EQ(countRunning(job), 3);
}

TEST_F(Gangs, PartiallyBoundGangIsEvictedEntirely) {
  const Job job = bindPartly();
  EXPECT_EQ(countRunning(job), 2);
  runFor(Seconds(50));
  EXPECT_EQ(evictions, 0);
  runFor(Seconds(20));
  EXPECT_EQ(evictions, 2);
  EXPECT_EQ(countRunning(job), 0);
}

TEST_F(Gangs, PartialGangWaitsForDisruptionBudgetWithoutPolling) {
  const Job job = bindPartly();
  setDisruptionBudget(job, 0);
  runFor(Minutes(5));
  const int timers = timerRuns;
  runFor(Minutes(2));
  EXPECT_EQ(timerRuns, timers);
  setDisruptionBudget(job, 2);
  runFor(Seconds(2));
  EXPECT_EQ(evictions, 2);
}

TEST_F(Gangs, PartialGangIsNotEvictedInObserveState) {
  const Job job = bindPartly();
  setQueue({.name = "q", .state = QueueState::Observe});
  runFor(Minutes(5));
  EXPECT_EQ(evictions, 0);
  EXPECT_EQ(countRunning(job), 2);
}

TEST_F(Gangs, PartialGangIsNotEvictedWhileItsQueueIsInvalid) {
  const Job job = bindPartly();
  setQueue({.name = "q", .parent = "missing"});
  runFor(Minutes(5));
  EXPECT_EQ(evictions, 0);
  EXPECT_EQ(countRunning(job), 2);
}

TEST_F(Gangs, PartialGangIsEvictedAfterRestart) {
  const Job job = bindPartly();
  restart();
  runFor(Seconds(70));
  EXPECT_EQ(evictions, 2);
  EXPECT_EQ(countRunning(job), 0);
}

TEST_F(Gangs, RestartDuringBindingCompletesGangFirst) {
  const Job job = submit(makeGang("g", 6, 6));
  bindFault = [&](const Pod&) {
    schedulerStalled = true;
    return BindFault::None;
  };
  runUntilIdle();
  ASSERT_EQ(countRunning(job), 1);
  setQueue({.name = "other", .capacity = {makeCapacity("default", "all=100%")}, .minRuntime = Minutes(9)});
  setQueue({.name = "q", .minRuntime = Minutes(9)});
  submit({.namespaceName = "other", .request = "cpu=4", .count = 6});
  bindFault = {};
  schedulerStalled = false;
  restart();
  runFor(Seconds(2));
  EXPECT_EQ(countRunning(job), 6);
}

TEST_F(Gangs, CompleteGangIsNotEvictedAfterLosingMember) {
  const Job job = launch(makeGang("g", 6, 6));
  runFor(Seconds(5));
  const std::string node = listPods(job)[0]->info.nodeName;
  erase(*listPods(job)[0]);
  removeNode(node);
  addPod(job);
  runFor(Minutes(3));
  restart();
  runFor(Minutes(3));
  EXPECT_EQ(countRunning(job), 5);
}

}  // namespace
}  // namespace allot
