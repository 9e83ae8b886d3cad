// Victim selection for a single preemptor.

#include "fake_cluster.h"

namespace allot {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

class VictimSelection : public FakeClusterTest {
 protected:
  VictimSelection() {
    addNodes("n", 2, "gpu=8");
    setQueue({.name = "owner", .capacity = {makeCapacity("*", "gpu=8")}});
    setQueue({.name = "guest"});
  }
  Job launchBorrowers(const std::string& node, const std::string& request, int count, int32_t priority = 0) {
    return launch({.namespaceName = "guest",
                   .request = request,
                   .count = count,
                   .keys = {.locality = "node=" + node, .relax = "never"},
                   .priority = priority});
  }
  Job launchPreemptor(const std::string& request = "gpu=8", const PodKeys& keys = {}) {
    const Job job = launch({.namespaceName = "owner", .request = request, .keys = keys});
    runFor(kGrace);
    return job;
  }
};

TEST_F(VictimSelection, EvictsFewestPodsAndReservesFreedCapacity) {
  launchBorrowers("n0", "gpu=1", 8);
  const Job few = launchBorrowers("n1", "gpu=4", 2);
  EXPECT_THAT(listNodes(launchPreemptor()), ElementsAre("n1"));
  runFor(Minutes(10));
  EXPECT_EQ(countEvicted(few), 2);
  EXPECT_EQ(evictions, 2);
}

TEST_F(VictimSelection, EvictsLowestPriority) {
  const Job low = launchBorrowers("n0", "gpu=4", 2, -1);
  launchBorrowers("n1", "gpu=8", 1);
  launchPreemptor();
  EXPECT_EQ(countEvicted(low), 2);
  EXPECT_EQ(evictions, 2);
}

TEST_F(VictimSelection, RevokesAssumptionsBeforeEvicting) {
  for (const PodKeys& keys : {PodKeys(), PodKeys{.gang = "g", .gangSize = "4"}}) {
    const Job bound = launchBorrowers("n0", "gpu=8", 1);
    schedulerStalled = true;
    const Job assumed = launch({.namespaceName = "guest", .request = "gpu=2", .count = 4, .keys = keys});
    const Job owner = launch({.namespaceName = "owner", .request = "gpu=8"});
    schedulerStalled = false;
    runFor(Minutes(1));
    EXPECT_THAT(listNodes(owner), ElementsAre("n1"));
    EXPECT_EQ(evictions, 0);
    for (const Job job : {assumed, owner, bound}) erase(job);
  }
}

TEST_F(VictimSelection, LargeGangSelectsCheapestVictimsOnEveryNode) {
  addNodes("m", 48, "gpu=8");
  setQueue({.name = "owner", .capacity = {makeCapacity("*", "gpu=400")}});
  std::vector<Job> cheap;
  for (const auto& [name, node] : nodes) {
    launchBorrowers(name, "gpu=4", 1, 1);
    cheap.push_back(launchBorrowers(name, "gpu=4", 1, 0));
  }
  const Job gang =
      launch({.namespaceName = "owner", .request = "gpu=4", .count = 50, .keys = {.gang = "g", .gangSize = "50"}});
  runFor(kGrace + Seconds(1));
  EXPECT_EQ(countRunning(gang), 50);
  EXPECT_EQ(evictions, 50);
  for (const Job job : cheap) EXPECT_EQ(countEvicted(job), 1);
}

TEST_F(VictimSelection, EvictsNothingIfPreemptorCannotFit) {
  setNamespace("system", "");
  for (const char* node : {"n0", "n1"}) {
    launch({.namespaceName = "system", .request = "gpu=1", .boundTo = node});
    launchBorrowers(node, "gpu=1", 7);
  }
  EXPECT_THAT(getWaitingReason(launchPreemptor()), StartsWith("NoNodeFits"));
  EXPECT_EQ(evictions, 0);
}

TEST_F(VictimSelection, DoesNotEvictPodsWithinGuarantee) {
  setQueue({.name = "guest", .capacity = {makeCapacity("*", "gpu=8")}});
  launchBorrowers("n0", "gpu=1", 5);
  launchBorrowers("n1", "gpu=1", 5);
  EXPECT_THAT(getWaitingReason(launchPreemptor()), StartsWith("NoRoom"));
  EXPECT_EQ(evictions, 0);
}

TEST_F(VictimSelection, RespectsBudgetsAndRetriesWhenTheyChange) {
  const Job first = launchBorrowers("n0", "gpu=4", 2);
  const Job second = launchBorrowers("n1", "gpu=2", 4);
  setDisruptionBudget(first, 1);
  setDisruptionBudget(second, 0);
  const Job job = launchPreemptor();
  EXPECT_EQ(evictions, 0);
  setDisruptionBudget(second, 4);
  runFor(kGrace + Seconds(2));
  EXPECT_THAT(listNodes(job), ElementsAre("n1"));
}

TEST_F(VictimSelection, SelectsAnotherVictimAfterRejectedEviction) {
  const Job rejecting = launchBorrowers("n0", "gpu=8", 1);
  launchBorrowers("n1", "gpu=4", 2);
  rejectsEviction = [&](const Pod& pod) { return pod.job == rejecting; };
  EXPECT_THAT(listNodes(launchPreemptor()), ElementsAre("n1"));
}

TEST_F(VictimSelection, WaitsForMinRuntime) {
  setQueue({.name = "guest", .minRuntime = Minutes(1)});
  launch({.namespaceName = "guest", .request = "gpu=8", .count = 2});
  const Job job = launchPreemptor();
  runFor(Seconds(49));
  EXPECT_EQ(evictions, 0);
  runFor(Seconds(1) + kGrace);
  EXPECT_EQ(countRunning(job), 1);
}

TEST_F(VictimSelection, EvictsNoMoreWhileVictimsTerminateAcrossRestart) {
  launch({.namespaceName = "guest", .request = "gpu=8", .count = 2});
  const Job job = launch({.namespaceName = "owner", .request = "gpu=8"});
  runFor(Seconds(3));
  restart();
  runFor(kGrace);
  EXPECT_EQ(countRunning(job), 1);
  EXPECT_EQ(evictions, 1);
}

TEST_F(VictimSelection, ReplacesVictimThatNeverTerminates) {
  const Job borrower = launch({.namespaceName = "guest", .request = "gpu=8", .count = 2});
  const Job job = launch({.namespaceName = "owner", .request = "gpu=8"});
  for (Pod* pod : listPods(borrower)) pod->endsAt = kInfiniteFuture;
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(job), 1);
  EXPECT_EQ(evictions, 2);
}

TEST_F(VictimSelection, EvictsWholeGang) {
  const Job gang =
      launch({.namespaceName = "guest", .request = "gpu=4", .count = 4, .keys = {.gang = "g", .gangSize = "4"}});
  EXPECT_EQ(countRunning(launchPreemptor("gpu=1")), 1);
  EXPECT_EQ(countEvicted(gang), 4);
  EXPECT_EQ(countRunning(gang), 0);
}

TEST_F(VictimSelection, BacksOffForPodThatKubeSchedulerRejects) {
  launch({.namespaceName = "guest", .request = "gpu=8", .count = 2});
  schedulerRejects = [](const Pod& pod, const NodeInfo&) { return pod.info.podClass.namespaceName == "owner"; };
  launchPreemptor();
  runFor(Minutes(30));
  EXPECT_LE(evictions, 6);
}

TEST_F(VictimSelection, RelaxesLocalityWhenOnlyWiderLevelHasVictims) {
  setNamespace("system", "");
  launch({.namespaceName = "system", .request = "gpu=8", .boundTo = "n0"});
  launchBorrowers("n1", "gpu=8", 1);
  const Job job = launchPreemptor("gpu=8", {.locality = "node=n0", .relax = "any=30s"});
  EXPECT_EQ(evictions, 0);
  runFor(Seconds(30));
  EXPECT_THAT(listNodes(job), ElementsAre("n1"));
}

TEST_F(VictimSelection, EvictsForLocalityOnlyIfItIsStrict) {
  launchBorrowers("n0", "gpu=8", 1);
  const Job soft = launchPreemptor("gpu=4", {.locality = "node=n0"});
  EXPECT_THAT(listNodes(soft), ElementsAre("n1"));
  EXPECT_EQ(evictions, 0);
  EXPECT_THAT(listNodes(launchPreemptor("gpu=4", {.locality = "node=n0", .relax = "never"})), ElementsAre("n0"));
}

using GangVictims = FakeClusterTest;

TEST_F(GangVictims, GangIsNotPreemptedWhileAMemberIsInAnObservedQueue) {
  addNodes("n", 2, "cpu=4");
  setQueue({.name = "owner", .capacity = {makeCapacity("default", "cpu=8")}});
  setQueue({.name = "open"});
  setQueue({.name = "observed", .allowedNamespaces = {"open"}, .state = QueueState::Observe});
  for (const auto& [queue, node] : {std::pair{"open", "n0"}, {"observed", "n1"}}) {
    launch({.namespaceName = "open",
            .request = "cpu=4",
            .keys = {.queue = queue, .gang = "g", .gangSize = "2"},
            .boundTo = node});
  }
  launch({.namespaceName = "owner", .request = "cpu=4"});
  runFor(Minutes(1));
  EXPECT_EQ(evictions, 0);
}

}  // namespace
}  // namespace allot
