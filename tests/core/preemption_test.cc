#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "reservation_cluster.h"

namespace allot {
namespace {

using testing::HasSubstr;
using testing::Not;

class Preemption : public testing::Test, protected ReservationCluster {
 protected:
  void addGpuQueue(const std::string& name, int guaranteedGpus, const std::string& parent = "",
                   const std::function<void(QueueSpec&)>& edit = {}) {
    QueueSpec spec{
        .name = name, .parent = parent, .capacity = {makeCapacity("default", absl::StrCat("gpu=", guaranteedGpus))}};
    if (edit) edit(spec);
    setQueue(spec);
  }

  // A borrower without a guarantee fills one node, under a budget that allows no eviction.
  Job launchProtectedBorrower(int podCount) {
    addNode("n", "cpu=64,gpu=8");
    addGpuQueue("owner", 8);
    addGpuQueue("guest", 0);
    const Job borrower =
        launch({.namespaceName = "guest", .request = absl::StrCat("gpu=", 8 / podCount), .count = podCount});
    setDisruptionBudget(borrower, 0);
    return borrower;
  }

  // Queues b and c each use twice their guarantee on a node of their own. A budget protects b's one pod.
  Job launchTwoBorrowers() {
    addNodes("n", 2, "cpu=64,gpu=8");
    addGpuQueue("a", 8);
    addGpuQueue("b", 4);
    addGpuQueue("c", 4);
    setDisruptionBudget(launch({.namespaceName = "b", .request = "gpu=8"}), 0);
    return launch({.namespaceName = "c", .request = "gpu=1", .count = 8});
  }

  static PodKeys makeGangKeys(int size) { return {.gang = "owner", .gangSize = absl::StrCat(size)}; }
};

TEST_F(Preemption, LargePodPreemptsSiblingThenOtherDepartment) {
  addNodes("n", 2, "cpu=64,gpu=8");
  addGpuQueue("west", 8);
  addGpuQueue("west-idle", 8, "west");
  addGpuQueue("west-busy", 0, "west");
  addGpuQueue("east", 8);
  const Job sibling = launch({.namespaceName = "west-busy", .request = "gpu=1", .count = 4});
  const Job east = launch({.namespaceName = "east", .request = "gpu=1", .count = 12});

  const Job large = launch({.namespaceName = "west-idle", .request = "gpu=8"});
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(large), 1);
  EXPECT_EQ(countRunning(sibling), 0);
  EXPECT_EQ(countRunning(east), 8);
}

TEST_F(Preemption, GangDoesNotExceedGuaranteeOfItsBranch) {
  addNodes("n", 2, "cpu=64,gpu=8");
  addGpuQueue("west", 10);
  addGpuQueue("west-idle", 4, "west");
  addGpuQueue("west-busy", 6, "west");
  addGpuQueue("east", 6);
  const Job sibling = launch({.namespaceName = "west-busy", .request = "gpu=2", .count = 4});
  launch({.namespaceName = "east", .request = "gpu=8"});

  const Job gang = launch({.namespaceName = "west-idle", .request = "gpu=1", .count = 4, .keys = makeGangKeys(4)});
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(gang), 4);
  EXPECT_EQ(countEvicted(sibling), 1) << "west may take only 2 GPUs from east";
}

TEST_F(Preemption, GangDoesNotPreemptSiblingUsingParentGuarantee) {
  addNode("n", "cpu=6");
  addNode("small", "cpu=1");
  setQueue({.name = "top", .capacity = {makeCapacity("default", "cpu=7")}});
  for (const char* name : {"a", "b"}) setQueue({.name = name, .parent = "top"});
  const Job first = launch({.namespaceName = "a", .request = "cpu=2", .count = 2, .keys = makeGangKeys(2)});
  const Job second = launch({.namespaceName = "b", .request = "cpu=1", .count = 4, .keys = makeGangKeys(4)});
  runFor(Minutes(1));
  EXPECT_EQ(countEvicted(first), 0);
  EXPECT_EQ(countRunning(second), 0);
}

TEST_F(Preemption, PodsOfOneJobShareBudgetDelayAcrossRestart) {
  const Job borrower = launchProtectedBorrower(8);
  const Job owner = launch({.namespaceName = "owner", .request = "gpu=1", .count = 8});
  EXPECT_THAT(getWaitingReason(owner), HasSubstr("PodDisruptionBudget protects them until 2027-01-15T08:15:00Z"));
  runFor(Minutes(10));
  restart();
  runFor(Minutes(4));
  EXPECT_EQ(countEvicted(borrower), 0);
  runFor(Seconds(80));
  EXPECT_EQ(countRunning(owner), 8);
  EXPECT_EQ(std::ranges::count_if(events, [](const std::string& it) { return it.contains("It will be preempted"); }),
            8);
}

TEST_F(Preemption, DeferredVictimStillCountsAgainstQueueGuarantee) {
  const Job unprotected = launchTwoBorrowers();
  ASSERT_THAT(getWaitingReason(launch({.namespaceName = "a", .request = "gpu=8"})), HasSubstr("PodDisruptionBudget"));
  const Job more = launch({.namespaceName = "b", .request = "gpu=1", .count = 4});
  runFor(Minutes(1));
  EXPECT_EQ(countEvicted(unprotected), 0);
  EXPECT_EQ(countRunning(more), 0);
}

TEST_F(Preemption, UnprotectedVictimIsPreferredToRemainderOfDeferredVictim) {
  const Job unprotected = launchTwoBorrowers();
  ASSERT_THAT(getWaitingReason(launch({.namespaceName = "a", .request = "gpu=6"})), HasSubstr("PodDisruptionBudget"));
  const Job small = launch({.namespaceName = "a", .request = "gpu=2"});
  runFor(Minutes(1));
  EXPECT_EQ(countEvicted(unprotected), 2);
  EXPECT_EQ(countRunning(small), 1);
}

TEST_F(Preemption, GangUnderNoticeReplacesMemberWithoutExtendingDelay) {
  addNodes("n", 2, "cpu=64,gpu=8");
  addGpuQueue("owner", 8);
  addGpuQueue("guest", 0);
  const Job gang = launch({.namespaceName = "guest", .request = "gpu=3", .count = 4, .keys = makeGangKeys(4)});
  setDisruptionBudget(gang, 0);
  const Job owner = launch({.namespaceName = "owner", .request = "gpu=8"});
  addNode("spare", "cpu=64,gpu=3");
  runFor(Minutes(10));
  erase(*listPods(gang).front());
  addPod(gang);
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(gang), 4);
  runFor(Minutes(5));
  EXPECT_EQ(countRunning(owner), 1);
  EXPECT_EQ(countRunning(gang), 0);
}

TEST_F(Preemption, DeferredPreemptorYieldsIdleDevicesToHigherPriority) {
  addNode("n", "cpu=64,gpu=8");
  addGpuQueue("a", 4);
  addGpuQueue("b", 4);
  setDisruptionBudget(launch({.namespaceName = "b", .request = "gpu=1", .count = 6}), 0);
  ASSERT_THAT(getWaitingReason(launch({.namespaceName = "a", .request = "gpu=4"})), HasSubstr("PodDisruptionBudget"));
  const Job urgent = launch({.namespaceName = "a", .request = "gpu=1", .priority = 100});
  runFor(Seconds(5));
  EXPECT_EQ(countRunning(urgent), 1);
}

TEST_F(Preemption, SucceededMembersDoNotMakeRunningMembersSurplus) {
  addNode("n", "cpu=64,gpu=8");
  addGpuQueue("owner", 8);
  addGpuQueue("guest", 0);
  const Job gang = launch({.namespaceName = "guest", .request = "gpu=2", .count = 8, .keys = makeGangKeys(4)});
  finish(gang, 4);
  runFor(Minutes(1));
  ASSERT_EQ(countRunning(gang), 4);
  launch({.namespaceName = "owner", .request = "gpu=2"});
  runFor(Minutes(1));
  EXPECT_EQ(countEvicted(gang), 4);
}

TEST_F(Preemption, ChargeDoesNotFollowNamespaceToParentQueue) {
  addNode("n", "cpu=64,gpu=8");
  addGpuQueue("parent", 8);
  addGpuQueue("a", 0, "parent");
  addGpuQueue("b", 8, "parent");
  launch({.namespaceName = "a", .request = "gpu=8"});
  setNamespace("a", "parent");
  const Job owner = launch({.namespaceName = "b", .request = "gpu=8"});
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(owner), 1);
}

TEST_F(Preemption, LoweredMaxRuntimeShortensDeadlineOfPendingPods) {
  addGpuQueue("team", 0, "", [](QueueSpec& spec) { spec.maxRuntime = Minutes(240); });
  const Job job = launch({.namespaceName = "team", .request = "gpu=1", .count = 12});
  runFor(Minutes(1));
  addGpuQueue("team", 0, "", [](QueueSpec& spec) { spec.maxRuntime = Minutes(60); });
  addNodes("n", 2, "cpu=64,gpu=8");
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(job), 12);
  for (const Pod* pod : listPods(job))
    EXPECT_EQ(pod->info.podClass.maxLifetime - pod->info.podClass.gracePeriod, Minutes(60));
}

TEST_F(Preemption, EditRemovingAccessOfBusyDescendantReturnsWarning) {
  addLabel("fast");
  addNode("n", "cpu=64,gpu=8", {{"fast", "yes"}});
  setQueue({.name = "parent", .capacity = {makeCapacity("fast")}});
  setQueue({.name = "team", .parent = "parent", .capacity = {makeCapacity("fast")}});
  const QueueSpec edited{.name = "parent"};
  EXPECT_EQ(engine->validate(edited).warning, "");
  launch({.namespaceName = "team", .request = "gpu=1"});
  EXPECT_THAT(engine->validate(edited).warning, HasSubstr("queue team has pods and loses access to partition fast"));
}

TEST_F(Preemption, NoticeIsWithdrawnWhenPreemptorIsDeleted) {
  const Job borrower = launchProtectedBorrower(1);
  const Job first = launch({.namespaceName = "owner", .request = "gpu=8"});
  runFor(Minutes(10));
  ASSERT_TRUE(listPods(borrower)[0]->info.preemptionNoticeTime);
  erase(first);
  runFor(Minutes(10));
  EXPECT_FALSE(listPods(borrower)[0]->info.preemptionNoticeTime);

  launch({.namespaceName = "owner", .request = "gpu=8"});
  runFor(Minutes(14));
  EXPECT_EQ(countEvicted(borrower), 0);
}

TEST_F(Preemption, DeferredEvictionFollowsRelaxedBudgetOrShorterDelay) {
  const Job borrower = launchProtectedBorrower(2);
  const Job owner = launch({.namespaceName = "owner", .request = "gpu=4", .count = 2});
  runFor(Minutes(2));
  setDisruptionBudget(borrower, 1);
  runFor(Seconds(20));
  EXPECT_EQ(countRunning(owner), 1);
  addGpuQueue("guest", 0, "", [](QueueSpec& spec) { spec.maxReclaimDelay = Minutes(1); });
  runFor(Seconds(20));
  EXPECT_EQ(countRunning(owner), 2);
}

TEST_F(Preemption, DeferredEvictionIsCancelledWhenOtherCapacityIsFreed) {
  const Job borrower = launchProtectedBorrower(1);
  const Job owner = launch({.namespaceName = "owner", .request = "gpu=8"});
  runFor(Minutes(5));
  addNode("new", "cpu=64,gpu=8");
  runFor(Minutes(30));
  EXPECT_EQ(countRunning(owner), 1);
  EXPECT_EQ(countEvicted(borrower), 0);
}

TEST_F(Preemption, PriorityWithinQueueDoesNotOverrideBudget) {
  const Job borrower = launchProtectedBorrower(1);
  launch({.namespaceName = "guest", .request = "gpu=8", .priority = 10});
  runFor(Minutes(60));
  EXPECT_EQ(countEvicted(borrower), 0);
}

TEST_F(Preemption, LongGracePeriodOfTerminatingBorrowerIsShortened) {
  addNode("n", "cpu=64,gpu=8");
  addGpuQueue("owner", 8);
  addGpuQueue("guest", 0);
  const Job borrower = launch({.namespaceName = "guest",
                               .request = "gpu=8",
                               .edit = [](PodInfo& pod) { pod.podClass.gracePeriod = absl::Hours(9000); },
                               .usesFullGracePeriod = true});
  terminate(*listPods(borrower)[0]);
  runFor(Minutes(5));
  const Job owner = launch({.namespaceName = "owner", .request = "gpu=8"});
  runFor(Minutes(9));
  EXPECT_EQ(countRunning(owner), 0);
  runFor(Minutes(2));
  EXPECT_EQ(countRunning(owner), 1);
}

TEST_F(Preemption, WholeGangIsEvictedWhenSurplusIsInsufficient) {
  addNode("n", "cpu=64,gpu=8");
  addGpuQueue("owner", 8);
  addGpuQueue("guest", 0);
  const Job gang = launch({.namespaceName = "guest", .request = "gpu=1", .count = 8, .keys = makeGangKeys(3)});
  runFor(Seconds(5));
  const Job owner = launch({.namespaceName = "owner", .request = "gpu=6"});
  runFor(Minutes(2));
  EXPECT_EQ(countRunning(owner), 1);
  EXPECT_EQ(countRunning(gang), 0);
}

TEST_F(Preemption, ImpliedShareIsPreemptedOnlyForPodWithinItsOwnShare) {
  addNodes("n", 4, "cpu=64,gpu=8");
  addGpuQueue("hog", 4);
  addGpuQueue("other", 28);
  const Job cpuHeavy = launch({.namespaceName = "hog", .request = "cpu=64,gpu=1", .count = 4});
  const Job preemptor = launch({.namespaceName = "other", .request = "cpu=64,gpu=1", .count = 4});
  runFor(Minutes(5));
  EXPECT_EQ(countRunning(preemptor), 3) << "28 of 32 GPUs imply 224 cpu";
  EXPECT_EQ(countEvicted(cpuHeavy), 3);
}

TEST_F(Preemption, UnreservedCpuOfReservationDoesNotStrandDevices) {
  addNodes("n", 4, "cpu=64,gpu=8");
  addGpuQueue("hog", 4);
  addGpuQueue("other", 28);
  setReservation("hog", "r", {.queue = "hog", .stages = {makeStage("gpu=1", 4, 4, absl::Hours(5), "")}});
  runFor(Seconds(5));
  const Job cpuHeavy =
      launch({.namespaceName = "hog", .request = "cpu=64,gpu=1", .count = 4, .keys = {.reservation = "r"}});
  runFor(Seconds(5));
  ASSERT_EQ(countRunning(cpuHeavy), 4);

  const Job other = launch({.namespaceName = "other", .request = "cpu=8,gpu=1"});
  runFor(Minutes(5));
  EXPECT_EQ(countRunning(other), 1);
  EXPECT_EQ(countEvicted(cpuHeavy), 1);
}

TEST_F(Preemption, QueueRemovedWithoutFinalizerDrainsUnderItsAncestor) {
  addNode("n", "cpu=64,gpu=8");
  setQueue({.name = "department", .capacity = {makeCapacity("default", "", "gpu=4")}});
  setQueue({.name = "old", .parent = "department"});
  setQueue({.name = "new", .parent = "department"});
  const Job old = launch({.namespaceName = "old", .request = "gpu=1", .count = 4});
  engine->removeQueue("old");
  queues.erase("old");

  const Job later = launch({.namespaceName = "new", .request = "gpu=1", .count = 4});
  EXPECT_EQ(countRunning(later), 0);
  EXPECT_EQ(getQueueReport("old").state, "Draining");
  finish(old, 4);
  EXPECT_EQ(countRunning(later), 4);
  EXPECT_THAT(engine->listQueueNames(), Not(testing::Contains("old")));
}

TEST_F(Preemption, PodOfNamespaceWithMissingQueueIsNotEvicted) {
  addNode("n", "cpu=64,gpu=8");
  addGpuQueue("owner", 8);
  setNamespace("early", "not-yet");
  const Job early = launch({.namespaceName = "early", .request = "gpu=8", .boundTo = "n"});
  launch({.namespaceName = "owner", .request = "gpu=8"});
  runFor(Minutes(1));
  EXPECT_EQ(countEvicted(early), 0);
}

TEST_F(Preemption, ReclaimableAmountFollowsHierarchy) {
  addNode("n", "cpu=64,gpu=8");
  addGpuQueue("product", 4);
  addGpuQueue("serve", 3, "product");
  addGpuQueue("ci", 1, "product");
  addGpuQueue("research", 4);
  launch({.namespaceName = "research", .request = "gpu=1", .count = 8});
  EXPECT_EQ(getQueueAmounts("serve", "default", kGpu).reclaimable, Amount::fromUnits(4));
  EXPECT_EQ(getQueueAmounts("research", "default", kGpu).preemptible, Amount::fromUnits(4));
  EXPECT_EQ(engine->getHeadroom({.queue = "serve", .fits = "nvidia.com/gpu=1"})->fitsAfterPreemption, 4);

  launch({.namespaceName = "serve", .request = "gpu=1", .count = 4});
  runFor(Minutes(1));
  EXPECT_EQ(getQueueAmounts("ci", "default", kGpu).reclaimable, Amount::fromUnits(1));
  EXPECT_EQ(getQueueAmounts("research", "default", kGpu).reclaimable, Amount());
  EXPECT_EQ(engine->getHeadroom({.queue = "ci", .fits = "nvidia.com/gpu=1"})->fitsAfterPreemption, 1);
}

TEST_F(Preemption, ReplacementPrecedesOtherNamespacesOfItsQueue) {
  addNodes("n", 2, "cpu=64,gpu=8");
  addGpuQueue("team", 16);
  setNamespace("colleague", "team");
  const Job gang = launch({.namespaceName = "team", .request = "gpu=8", .count = 2, .keys = makeGangKeys(2)});
  runFor(Seconds(5));
  launch({.namespaceName = "colleague", .request = "gpu=8"});
  const std::string drained = listPods(gang)[0]->info.nodeName;
  editNode(drained, [](NodeInfo& node) { node.cordoned = true; });
  erase(*listPods(gang)[0]);
  addPod(gang);
  runFor(Minutes(5));
  restart();
  editNode(drained, [](NodeInfo& node) { node.cordoned = false; });
  runFor(Seconds(5));
  EXPECT_EQ(countRunning(gang), 2);
}

}  // namespace
}  // namespace allot
