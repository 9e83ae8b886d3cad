// Capacity sharing: lending, fair ordering, backfill reservations and preemption.

#include "fake_cluster.h"

namespace allot {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class Sharing : public FakeClusterTest {
 protected:
  void setGuarantee(const std::string& name, std::string_view guaranteed, const std::string& parent = "") {
    setQueue({.name = name, .parent = parent, .capacity = {makeCapacity("*", guaranteed)}});
  }
  // Protects the queue's pods from preemption.
  void protectQueue(const std::string& name) {
    queues.at(name).minRuntime = absl::Hours(24);
    setQueue(queues.at(name));
  }
  // Advances the clock first, so that each job is younger than the previous one.
  Job launchPods(const std::string& namespaceName, int count, const std::string& labels = "") {
    runFor(Seconds(3));
    return launch({.namespaceName = namespaceName, .count = count, .keys = {.labels = labels}});
  }
};

class Lending : public Sharing {
 protected:
  Lending() { addLabel("x", false); }
  void resizeNodeX(int cpus) {
    addNode("x", "cpu=" + std::to_string(cpus), {{"x", "yes"}});
    runUntilIdle();
  }
};

TEST_F(Lending, PodBorrowsOnlyWhenItsOwnPartitionIsFull) {
  addNode("plain", "cpu=10");
  resizeNodeX(10);
  setQueue({.name = "q"});
  const Job job = launchPods("q", 7);
  EXPECT_EQ(countRunning(job, "plain"), 7);
  const Job more = launchPods("q", 50);
  EXPECT_EQ(countRunning(more, "plain"), 3);
  EXPECT_EQ(countRunning(more, "x"), 10);
  EXPECT_EQ(getQueueAmounts("q", "x").borrowed, Amount::fromUnits(10));
  restart();
  EXPECT_EQ(getQueueAmounts("q", "x").borrowed, Amount::fromUnits(10));
  erase(more);
  EXPECT_FALSE(getQueueReport("q").partitions.contains("x"));
}

TEST_F(Lending, ExcludesExclusivePartitionsAndQueuesThatOptOut) {
  addLabel("y");
  addNode("y", "cpu=4", {{"y", "yes"}, {"x", "yes"}});
  setGuarantee("q", "");
  const Job job = launchPods("q", 1);
  EXPECT_EQ(countRunning(job), 0);
  setQueue({.name = "proud", .borrowIdlePartitions = false});
  resizeNodeX(4);
  EXPECT_THAT(listNodes(job), ElementsAre("x"));
  EXPECT_EQ(countRunning(launchPods("proud", 1)), 0);
  EXPECT_EQ(countRunning(launchPods("q", 1, "y && !x")), 0);
}

TEST_F(Lending, MaxAppliesToBorrowers) {
  resizeNodeX(10);
  setQueue({.name = "q", .capacity = {makeCapacity("x", "all=50%", "all=50%")}});
  EXPECT_EQ(countRunning(launchPods("q", 10)), 5);
}

TEST_F(Lending, RequestersPrecedeOlderAndHigherPriorityBorrowers) {
  setGuarantee("q", "");
  const Job borrower = launch({.namespaceName = "q", .count = 8, .priority = 1});
  const Job requester = launchPods("q", 8, "x");
  resizeNodeX(8);
  EXPECT_EQ(countRunning(requester), 8);
  EXPECT_EQ(countRunning(borrower), 0);
}

TEST_F(Lending, OrderIsRequestersThenBorrowersWithAccessThenOthers) {
  setGuarantee("a", "all=30%");
  setGuarantee("b", "all=70%");
  for (const char* name : {"c", "d"}) setQueue({.name = name});
  const Job c = launchPods("c", 2);
  const Job d = launchPods("d", 2);
  const std::array a{launchPods("a", 1), launchPods("a", 1, "x")};
  const std::array b{launchPods("b", 2), launchPods("b", 1, "x")};
  std::string order;
  onStart = [&](const Pod& pod, const NodeInfo&, const BindingSpec&) { order += pod.info.podClass.namespaceName; };
  for (int cpus = 1; cpus < 10; ++cpus) resizeNodeX(cpus);
  EXPECT_EQ(order, "babbacdcd");
  EXPECT_THAT((std::array{countRunning(a[0]), countRunning(b[0]), countRunning(c), countRunning(d)}),
              ElementsAre(1, 2, 2, 2));
}

using FairOrdering = Sharing;

TEST_F(FairOrdering, QueueFurthestBelowGuaranteeIsFirst) {
  setGuarantee("top", "all=75%");
  setGuarantee("a", "all=25%", "top");
  setGuarantee("b", "all=75%", "top");
  setGuarantee("c", "all=25%");
  const std::array jobs{launchPods("c", 20), launchPods("a", 20), launchPods("b", 20)};
  addNode("n", "cpu=16");
  runFor(Minutes(1));
  EXPECT_THAT((std::array{countRunning(jobs[0]), countRunning(jobs[1]), countRunning(jobs[2])}), ElementsAre(4, 3, 9));
  EXPECT_EQ(evictions, 0);
}

TEST_F(FairOrdering, AllGuaranteesAreMetBeforeAnyIsExceeded) {
  for (const char* label : {"x", "y"}) {
    addLabel(label);
    addNode(label, "cpu=0", {{label, "yes"}});
  }
  for (const char* name : {"a", "b", "c"}) setGuarantee(name, "cpu=30%");
  const std::array jobs{launchPods("a", 100, "x"), launchPods("b", 100, "y"), launchPods("c", 60, "x || y")};
  for (const char* label : {"x", "y"}) addNode(label, "cpu=100", {{label, "yes"}});
  runFor(Minutes(1));
  EXPECT_THAT((std::array{countRunning(jobs[0]), countRunning(jobs[1]), countRunning(jobs[2])}),
              ElementsAre(70, 70, 60));
  EXPECT_EQ(evictions, 0);
}

TEST_F(FairOrdering, CapacityBeyondGuaranteesIsSharedEvenly) {
  setGuarantee("a", "cpu=4");
  setGuarantee("b", "");
  const Job a = launchPods("a", 20);
  const Job b = launchPods("b", 20);
  addNode("n", "cpu=10");
  runUntilIdle();
  EXPECT_EQ(countRunning(a), 7);
  EXPECT_EQ(countRunning(b), 3);
}

TEST_F(FairOrdering, QueueOrdersByNamespaceUsageThenPriorityThenAge) {
  setGuarantee("q", "");
  setNamespace("second", "q");
  const Job old = launchPods("q", 2);
  const Job young = launchPods("q", 2);
  const Job urgent = launch({.namespaceName = "q", .priority = 1});
  const Job other = launchPods("second", 4);
  addNode("n", "cpu=6");
  runUntilIdle();
  EXPECT_THAT((std::array{countRunning(urgent), countRunning(old), countRunning(young), countRunning(other)}),
              ElementsAre(1, 2, 0, 3));
}

TEST_F(FairOrdering, UnconstrainedPodAvoidsContendedPartitions) {
  for (const char* label : {"x", "y", "z"}) {
    addLabel(label);
    addNode(label, "cpu=10", {{label, "yes"}});
  }
  setGuarantee("q", "");
  launchPods("q", 1, "z");
  const Job constrained = launchPods("q", 6, "x || y");
  EXPECT_EQ(countRunning(launchPods("q", 9, "*"), "z"), 9);
  EXPECT_EQ(countRunning(constrained), 6);
}

TEST_F(FairOrdering, PendingPodsInOnePartitionDoNotBlockOthers) {
  addLabel("x");
  addNode("x", "cpu=1", {{"x", "yes"}});
  addNode("n", "cpu=1");
  setGuarantee("q", "");
  launchPods("q", 3, "x");
  EXPECT_EQ(countRunning(launchPods("q", 1)), 1);
}

class LargePods : public Sharing {
 protected:
  // Small pods that end one a second, with a backlog behind them.
  Job startStream(const std::string& namespaceName) {
    for (int i = 0; i < 8; ++i) {
      launch({.namespaceName = namespaceName, .request = "gpu=1", .runDuration = Seconds(8)});
      runFor(Seconds(1) - Milliseconds(1));
    }
    const Job large = launch({.namespaceName = "q", .request = "gpu=8"});
    launch({.namespaceName = namespaceName, .request = "gpu=1", .count = 30, .runDuration = Seconds(8)});
    return large;
  }
};

TEST_F(LargePods, AreNotStarvedByStreamOfSmallPods) {
  addNode("n", "gpu=8");
  setGuarantee("q", "all=100%");
  const Job large = startStream("q");
  runFor(Seconds(9));
  EXPECT_EQ(countRunning(large), 1);
  EXPECT_EQ(evictions, 0);
}

TEST_F(LargePods, AreNotStarvedUnderMax) {
  addNodes("n", 4, "gpu=8");
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "gpu=8")}});
  const Job large = startStream("q");
  runFor(Seconds(9));
  EXPECT_EQ(countRunning(large), 1);
}

TEST_F(LargePods, AreNotStarvedUnderMaxByPodsWithinSameGuarantee) {
  addNodes("n", 4, "gpu=8");
  setQueue({.name = "q", .capacity = {makeCapacity("default", "gpu=8", "gpu=8")}});
  const Job large = startStream("q");
  runFor(Seconds(9));
  EXPECT_EQ(countRunning(large), 1);
}

TEST_F(LargePods, DoNotBlockSiblingGuarantee) {
  addNodes("n", 4, "gpu=8");
  setQueue({.name = "top", .capacity = {makeCapacity("default", "gpu=8", "gpu=8")}});
  setGuarantee("q", "gpu=4", "top");
  setGuarantee("sibling", "gpu=4", "top");
  const Job first = launch({.namespaceName = "sibling", .request = "gpu=1", .count = 2});
  launch({.namespaceName = "q", .request = "gpu=8"});
  finish(first);
  const Job later = launch({.namespaceName = "sibling", .request = "gpu=1", .count = 3});
  runFor(Seconds(1));
  EXPECT_EQ(countRunning(later), 3);
}

TEST_F(LargePods, DoNotBlockOthersWhenInfeasible) {
  addNodes("n", 2, "gpu=1");
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "gpu=2")}});
  const Job large = launch({.namespaceName = "q", .request = "gpu=2"});
  const Job small = launch({.namespaceName = "q", .request = "gpu=1", .count = 4});
  finish(small, 2);
  EXPECT_EQ(countRunning(small), 2);
  EXPECT_THAT(getWaitingReason(large), StartsWith("NoNodeFits"));
  addNode("larger", "gpu=2");
  finish(small, 2);
  EXPECT_EQ(countRunning(large), 1);
}

TEST_F(LargePods, AllowBackfillByPodsThatEndInTime) {
  addNode("n", "gpu=8");
  setGuarantee("q", "");
  const auto launchWithLifetime = [&](int seconds) {
    return launch({.namespaceName = "q", .request = "gpu=2", .edit = [=](PodInfo& pod) {
                     pod.podClass.maxLifetime = Seconds(seconds);
                   }});
  };
  launchWithLifetime(100);
  const Job large = launch({.namespaceName = "q", .request = "gpu=8"});
  EXPECT_EQ(countRunning(launchWithLifetime(200)), 0);
  EXPECT_EQ(countRunning(launchWithLifetime(50)), 1);
  EXPECT_EQ(engine->getPartitionReports().at(0).reserved[kGpu], Amount::fromUnits(4));
  runFor(Seconds(100));
  EXPECT_EQ(countRunning(large), 1);
}

TEST_F(LargePods, ReleaseBackfillReservationWhenQueueReachesMax) {
  addNode("n", "gpu=8");
  addNode("m", "gpu=2");
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "gpu=8")}});
  setGuarantee("other", "");
  const Job early = launch({.namespaceName = "other", .request = "gpu=3", .count = 2});
  launch({.namespaceName = "q", .request = "gpu=8"});
  finish(early);
  const Job small = launch({.namespaceName = "other", .request = "gpu=3"});
  EXPECT_EQ(countRunning(small), 0);
  launch({.namespaceName = "q", .request = "gpu=2"});
  runFor(Seconds(2));
  EXPECT_EQ(countRunning(small), 1);
}

using QuotaPreemption = Sharing;

TEST_F(QuotaPreemption, PreemptsQueueFurthestOverGuarantee) {
  addNode("n", "cpu=100");
  setGuarantee("a", "all=40%");
  setGuarantee("b", "all=40%");
  setGuarantee("c", "all=20%");
  const Job c = launchPods("c", 40);
  const Job b = launchPods("b", 60);
  runFor(Minutes(1));
  EXPECT_EQ(evictions, 0);
  const Job a = launchPods("a", 10);
  EXPECT_THAT(getWaitingReason(a), StartsWith("Reclaiming"));
  runFor(kGrace);
  EXPECT_THAT((std::array{countRunning(a), countEvicted(b), countEvicted(c)}), ElementsAre(10, 0, 10));
  EXPECT_THAT(events, Contains(HasSubstr("Evicted for a pod of queue a")));
}

TEST_F(QuotaPreemption, StopsAtPreemptorGuarantee) {
  addNode("n", "cpu=100");
  setGuarantee("a", "all=10%");
  setGuarantee("b", "all=40%");
  setGuarantee("c", "all=20%");
  setGuarantee("d", "all=30%");
  const std::array jobs{launchPods("a", 30), launchPods("b", 60), launchPods("c", 10)};
  launchPods("a", 20);
  launchPods("b", 5);
  const Job c = launchPods("c", 20);
  runFor(Minutes(2));
  EXPECT_THAT((std::array{countRunning(c), countEvicted(jobs[0]), evictions}), ElementsAre(10, 10, 10));
}

TEST_F(QuotaPreemption, HasNoDeadZone) {
  addNode("n", "cpu=100");
  setGuarantee("a", "all=40%");
  setGuarantee("b", "all=40%");
  setGuarantee("c", "all=20%");
  const std::array jobs{launchPods("a", 36), launchPods("b", 43), launchPods("c", 21)};
  launchPods("a", 10);
  runFor(Minutes(2));
  EXPECT_THAT((std::array{countEvicted(jobs[0]), countEvicted(jobs[1]), countEvicted(jobs[2])}), ElementsAre(0, 3, 1));
}

TEST_F(QuotaPreemption, EqualizesOveruseExceptForProtectedQueues) {
  addNode("n", "cpu=100");
  setGuarantee("a", "all=55%");
  setGuarantee("b", "all=25%");
  setGuarantee("c", "all=20%");
  const Job b = launchPods("b", 54);
  const Job c = launchPods("c", 46);
  const Job first = launchPods("a", 10);
  runFor(Minutes(1));
  EXPECT_THAT((std::array{countEvicted(b), countEvicted(c)}), ElementsAre(4, 6));
  protectQueue("b");
  launchPods("a", 10);
  runFor(Minutes(1));
  EXPECT_THAT((std::array{countRunning(first), countEvicted(b), countEvicted(c)}), ElementsAre(10, 4, 16));
}

TEST_F(QuotaPreemption, PrefersVictimsUnderParentOverGuarantee) {
  addNode("n", "cpu=200");
  for (const char* name : {"a", "d"}) setGuarantee(name, "all=50%");
  for (const char* name : {"b", "c"}) setGuarantee(name, "all=50%", "a");
  setGuarantee("e", "all=10%", "d");
  setGuarantee("f", "all=90%", "d");
  const std::array jobs{launchPods("b", 60), launchPods("c", 50), launchPods("e", 90)};
  const Job first = launchPods("f", 10);
  runFor(Minutes(1));
  EXPECT_THAT((std::array{countRunning(first), countEvicted(jobs[0]), evictions}), ElementsAre(10, 10, 10));

  erase(first);
  protectQueue("b");
  launchPods("f", 10);
  runFor(Minutes(1));
  EXPECT_THAT((std::array{countEvicted(jobs[2]), evictions}), ElementsAre(10, 20));
}

TEST_F(QuotaPreemption, DoesNotRebalanceQueuesThatHaveTheirGuarantees) {
  addNode("n", "cpu=100");
  setGuarantee("a", "all=80%");
  setGuarantee("b", "all=10%");
  setGuarantee("c", "all=10%");
  launchPods("c", 10);
  launchPods("b", 95);
  launchPods("c", 5);
  runFor(Minutes(2));
  EXPECT_EQ(evictions, 0);
}

TEST_F(QuotaPreemption, PreemptsBorrowersFirstRegardlessOfAge) {
  addLabel("x", false);
  addNode("x", "cpu=100", {{"x", "yes"}});
  setGuarantee("a", "all=50%");
  setGuarantee("b", "all=50%");
  setQueue({.name = "outsider"});
  const std::array jobs{launchPods("outsider", 1), launchPods("a", 20), launchPods("a", 79, "x")};
  launchPods("b", 1, "x");
  EXPECT_THAT((std::array{countEvicted(jobs[0]), evictions}), ElementsAre(1, 1));
  launchPods("b", 99, "x");
  runFor(Minutes(2));
  EXPECT_THAT((std::array{countEvicted(jobs[1]), countEvicted(jobs[2]), evictions}), ElementsAre(20, 29, 50));
}

TEST_F(QuotaPreemption, PreemptsYoungestFirstAndDriversLast) {
  for (const auto& [guarantee, drivers, oldest] : {std::tuple{"cpu=80", 0, 4}, std::tuple{"cpu=97", 2, 19}}) {
    addNode("n", "cpu=100");
    setGuarantee("a", "");
    setGuarantee("b", guarantee);
    std::vector<Job> jobs;
    for (int i = 0; i < 5; ++i) {
      jobs.push_back(launch({.namespaceName = "a", .keys = {.reclaim = "last"}}));
      jobs.push_back(launchPods("a", 19));
    }
    jobs.push_back(launchPods("b", 100));
    runFor(Minutes(1));
    EXPECT_EQ(countEvicted(jobs[1]), oldest);
    for (const size_t i : {3U, 5U, 7U, 9U}) EXPECT_EQ(countEvicted(jobs[i]), 19);
    EXPECT_EQ(countEvicted(jobs[0]) + countEvicted(jobs[2]) + countEvicted(jobs[4]), 0);
    EXPECT_EQ(countEvicted(jobs[6]) + countEvicted(jobs[8]), drivers);
    for (const Job job : jobs) {
      for (Pod* pod : listPods(job)) erase(*pod);
    }
  }
}

TEST_F(QuotaPreemption, PriorityPreemptsOnlyWithinQueue) {
  addNode("n", "cpu=8");
  setQueue({.name = "q", .capacity = {makeCapacity("default", "", "cpu=2")}});
  setGuarantee("other", "");
  const Job low = launchPods("q", 2);
  const Job other = launchPods("other", 6);
  const Job nonPreempting =
      launch({.namespaceName = "q", .priority = 9, .edit = [](PodInfo& pod) { pod.podClass.mayPreempt = false; }});
  runFor(Minutes(1));
  EXPECT_EQ(evictions, 0);
  const Job high = launch({.namespaceName = "q", .count = 3, .priority = 5});
  runFor(Minutes(1));
  EXPECT_THAT((std::array{countRunning(high), countRunning(nonPreempting), countEvicted(low), countEvicted(other)}),
              ElementsAre(2, 0, 2, 0));
}

TEST_F(Lending, BorrowerIsNotPreemptedByLowerPriorityInItsQueue) {
  resizeNodeX(2);
  setQueue({.name = "q", .capacity = {makeCapacity("x", "all=100%")}});
  const Job borrowers = launch({.namespaceName = "q", .count = 2, .priority = 1});
  const Job requester = launch({.namespaceName = "q", .keys = {.labels = "x"}});
  runFor(Minutes(1));
  EXPECT_THAT((std::array{countRunning(borrowers, "x"), countRunning(requester), evictions}), ElementsAre(2, 0, 0));
  const Job peer = launch({.namespaceName = "q", .keys = {.labels = "x"}, .priority = 1});
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(peer), 1);
}

TEST_F(QuotaPreemption, RejectedEvictionDoesNotRefundExhaustedBudget) {
  addNode("n", "cpu=1");
  setGuarantee("owner", "all=100%");
  setGuarantee("other", "");
  const Job protectedJob = launchPods("other", 1);
  setDisruptionBudget(protectedJob, 1);
  submit({.namespaceName = "owner"});
  ASSERT_TRUE(deliverEvent());
  engine->decide();
  ASSERT_TRUE(collectRequests());
  setDisruptionBudget(protectedJob, 0);
  runFor(Minutes(1));
  const int before = writes;
  runFor(Minutes(10));
  EXPECT_EQ(writes, before);
}

TEST_F(QuotaPreemption, FreesQuotaUnderParentMax) {
  addNodes("n", 4, "cpu=8");
  setQueue({.name = "top", .capacity = {makeCapacity("default", "cpu=8", "cpu=8")}});
  for (const char* name : {"a", "b"}) setGuarantee(name, "all=50%", "top");
  const Job a = launchPods("a", 10);
  const Job b = launchPods("b", 10);
  runFor(Minutes(5));
  EXPECT_THAT((std::array{countRunning(a), countRunning(b), evictions}), ElementsAre(4, 4, 4));
}

TEST_F(QuotaPreemption, ConvergesUnderSteadyMixedSizeDemand) {
  addNodes("n", 3, "cpu=8,memory=8");
  for (const char* name : {"a", "b", "c"}) setGuarantee(name, "all=33%");
  launch({.namespaceName = "a", .request = "cpu=3,memory=1", .count = 12});
  const Job b = launch({.namespaceName = "b", .request = "cpu=1,memory=5", .count = 12});
  const Job c = launch({.namespaceName = "c", .request = "cpu=2,memory=2", .count = 12});
  runFor(Minutes(2));
  const int settled = evictions;
  runFor(Minutes(30));
  EXPECT_EQ(evictions, settled);
  EXPECT_GE(countRunning(b), 1);
  EXPECT_GE(countRunning(c), 3);
}

}  // namespace
}  // namespace allot
