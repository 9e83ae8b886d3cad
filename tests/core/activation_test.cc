#include <random>

#include "accounting_audit.h"
#include "core/engine/engine_state.h"
#include "reservation_cluster.h"

namespace allot {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// Four nodes of 8 GPUs. Queues team and other are each guaranteed two of them.
class Activation : public testing::Test, protected ReservationCluster {
 protected:
  Activation() {
    addNodes("n", 4, "cpu=64,gpu=8");
    setQueue({.name = "team", .capacity = {makeCapacity("default", "gpu=16")}});
    setQueue({.name = "other", .capacity = {makeCapacity("default", "gpu=16")}});
  }

  ReservationSpec makeNodeReservation(int count, int64_t from = 0, int64_t seconds = 3600) {
    return makeSpec(from, from + seconds, {makeStage("gpu=8", count, count, Seconds(seconds))});
  }
  Job launchPods(const std::string& namespaceName, int count, std::string request = "gpu=1",
                 const std::string& reservation = "", Duration lifetime = absl::InfiniteDuration()) {
    return launch({.namespaceName = namespaceName,
                   .request = std::move(request),
                   .count = count,
                   .keys = {.reservation = reservation},
                   .edit = [lifetime](PodInfo& pod) {
                     pod.podClass.gracePeriod = kGrace;
                     pod.podClass.maxLifetime = lifetime;
                   }});
  }
  ActiveReservationReport getActiveReport() { return engine->summarizeReservations().active.at(0); }
  Headroom queryHeadroom(const std::string& when, const std::string& length) {
    return engine->getHeadroom({.queue = "other", .fits = "nvidia.com/gpu=8", .at = when, .length = length}).value();
  }
};

TEST_F(Activation, FreesCapacityAtStartTimeWithFewestAndLatestEvictions) {
  const Job small = launchPods("other", 24);
  const Job large = launchPods("other", 1, "gpu=8");
  reserve(makeNodeReservation(2), "r");
  const Job reserved = launchPods("team", 2, "gpu=8", "r");
  EXPECT_THAT(getWaitingReason(reserved), StartsWith("ReservationNotOpen: reservation r opens at"));

  runUntil(getTimeAt(-13));
  EXPECT_EQ(evictions, 0);
  EXPECT_EQ(engine->listReservedNodes().size(), 2);
  runUntil(getTimeAt(0) - Milliseconds(1));
  EXPECT_EQ(countRunning(reserved), 0);
  runUntil(getTimeAt(0));
  EXPECT_EQ(countRunning(reserved), 2);
  runFor(Minutes(30));
  EXPECT_EQ(countEvicted(large), 1);
  EXPECT_EQ(countEvicted(small), 8);
  EXPECT_EQ(getStatus("r").phase, ReservationPhase::Active);
  EXPECT_EQ(getActiveReport().lateness, Duration());
  EXPECT_EQ(getActiveReport().delivered[kGpu], Amount::fromUnits(16));
  EXPECT_EQ(getActiveReport().used[kGpu], Amount::fromUnits(16));
}

TEST_F(Activation, FailedGangPlanDoesNotTriggerReservationReview) {
  reserve(makeNodeReservation(1), "r");
  runUntil(getTimeAt(0));
  const Job gang = launch({.namespaceName = "team",
                           .request = "gpu=8",
                           .count = 2,
                           .keys = {.gang = "g", .gangSize = "2", .reservation = "r"}});
  runFor(Seconds(3));
  const Time nextReview = engine->getNextTimer();
  addNode("wakes-the-gang", "cpu=1");
  runFor(Milliseconds(1));
  EXPECT_EQ(countRunning(gang), 0);
  EXPECT_EQ(engine->getNextTimer(), nextReview);
}

TEST_F(Activation, FailedPlanForGangWithoutQueueDoesNotTriggerReplanning) {
  setNamespace("plain", "");
  const Job gang =
      launch({.namespaceName = "plain", .request = "gpu=8", .count = 5, .keys = {.gang = "g", .gangSize = "5"}});
  const Capacities& capacities = engine->getState().cluster.nodes.getCapacities();
  const uint64_t version = capacities.getVersion();
  setQueue({.name = "activates-the-gang"});
  EXPECT_THAT(getWaitingReason(gang), StartsWith("NoNodeFits"));
  EXPECT_EQ(capacities.getVersion(), version);
}

TEST_F(Activation, BackfillDoesNotConsumeUnreservedCapacity) {
  for (const char* name : {"n1", "n2", "n3"}) removeNode(name);
  reserve(makeSpec(0, 3600, {makeStage("gpu=4", 1, 1, Seconds(3600))}), "r");
  runUntil(getTimeAt(-600));
  const Job inTime = launchPods("other", 1, "gpu=4", "", Seconds(600));
  const Job unbounded = launchPods("other", 5);
  EXPECT_EQ(countRunning(inTime), 1);
  EXPECT_EQ(countRunning(unbounded), 4);
  const Job reserved = launchPods("team", 1, "gpu=4", "r");
  runUntil(getTimeAt(0));
  EXPECT_EQ(countRunning(reserved), 1);
  EXPECT_EQ(evictions, 0);
}

TEST_F(Activation, AtRiskReservationMovesAfterAnotherEnds) {
  addLabel("x");
  addNode("x", "cpu=64,gpu=8", {{"x", "yes"}});
  setQueue({.name = "team", .capacity = {makeCapacity("default", "gpu=16"), makeCapacity("x", "gpu=8")}});
  reserve(makeNodeReservation(2, 0, 100), "short");
  reserve(makeSpec(0, 3600, {makeStage("gpu=8", 1, 1, Seconds(3600), "*")}), "long");
  runUntil(getTimeAt(10));
  removeNode("x");
  runUntil(getTimeAt(90));
  EXPECT_TRUE(getStatus("long").risk);
  runUntil(getTimeAt(105));
  EXPECT_FALSE(getStatus("long").risk);
  EXPECT_EQ(getStatus("long").admission.accepted->allocations.at(0).partition, "default");
}

TEST_F(Activation, LongPodsAvoidReservedNodesAndShortPodsBackfill) {
  reserve(makeNodeReservation(2), "r");
  runUntil(getTimeAt(-600));
  const Job unbounded = launchPods("other", 20);
  const Job tooLong = launchPods("other", 1, "gpu=2", "", Seconds(601));
  const Job inTime = launchPods("other", 2, "gpu=8", "", Seconds(600));
  EXPECT_EQ(countRunning(unbounded), 16);
  EXPECT_EQ(countRunning(tooLong), 0);
  EXPECT_EQ(listNodes(inTime), engine->listReservedNodes());
  const Job reserved = launchPods("team", 2, "gpu=8", "r");
  runUntil(getTimeAt(0));
  EXPECT_EQ(countRunning(reserved), 2);
  EXPECT_EQ(evictions, 0);
}

TEST_F(Activation, PodWithinGuaranteeIsEvictedOnlyIfItFitsElsewhere) {
  const auto oneOnEachNode = [&](bool pinned) {
    for (int i = 0; i < 4; ++i) {
      const std::string name = absl::StrCat("n", i);
      launch({.namespaceName = "other",
              .request = "gpu=1",
              .keys = {.locality = "node=" + name, .relax = pinned ? "never" : "any=0s"}});
    }
  };
  oneOnEachNode(true);
  reserve(makeNodeReservation(2), "r");
  runUntil(getTimeAt(-60));
  EXPECT_EQ(getStatus("r").risk.value().reason, "Blocked");
  for (int i = 0; i < 4; ++i) erase(static_cast<Job>(i));

  cancelReservation("r");
  oneOnEachNode(false);
  oneOnEachNode(false);
  reserve(makeNodeReservation(2), "r");
  const Job reserved = launchPods("team", 2, "gpu=8", "r");
  runUntil(getTimeAt(0));
  EXPECT_EQ(countRunning(reserved), 2);
  EXPECT_EQ(evictions, 4);
  EXPECT_EQ(getQueueAmounts("other", "default", kGpu).used, Amount::fromUnits(8));
}

TEST_F(Activation, DisruptionBudgetBlocksEvictionAndReportsRiskInAdvance) {
  const Job protectedJob = launchPods("other", 32);
  setDisruptionBudget(protectedJob, 0);
  reserve(makeNodeReservation(1), "r");
  const Job reserved = launchPods("team", 1, "gpu=8", "r");
  runUntil(getTimeAt(-1700));
  EXPECT_THAT(getStatus("r").risk.value().message, HasSubstr("disruption budget"));
  const ReservationReport atRisk = getStatus("r");
  restartWithReservations();
  EXPECT_EQ(getStatus("r"), atRisk);
  runUntil(getTimeAt(20));
  EXPECT_EQ(evictions, 0);
  EXPECT_EQ(getActiveReport().delivered[kGpu], Amount());

  removeDisruptionBudget(protectedJob);
  runFor(Seconds(30));
  EXPECT_EQ(countRunning(reserved), 1);
  EXPECT_EQ(evictions, 8);
  EXPECT_FALSE(getStatus("r").risk);
  EXPECT_GE(getActiveReport().lateness, Seconds(30));
}

TEST_F(Activation, PodsWithLongGracePeriodAreAvoidedOrReportedAsRisk) {
  setQueue({.name = "team", .capacity = {makeCapacity("default", "gpu=32")}});
  setQueue({.name = "other", .capacity = {makeCapacity("default")}, .maxReclaimDelay = absl::Hours(1)});
  const Job quick = launchPods("other", 8);
  const Job slow = launch({.namespaceName = "other", .request = "gpu=8", .count = 3, .edit = [](PodInfo& pod) {
                             pod.podClass.gracePeriod = Minutes(45);
                           }});
  reserve(makeNodeReservation(1), "r");
  runUntil(getTimeAt(-60));
  EXPECT_FALSE(getStatus("r").risk);
  runUntil(getTimeAt(0));
  EXPECT_EQ(std::pair(countEvicted(quick), countEvicted(slow)), std::pair(8, 0));

  reserve(makeNodeReservation(1, 60), "late");
  EXPECT_EQ(countEvicted(slow), 1);
  EXPECT_EQ(getStatus("late").risk.value_or(PlanningFailure()).reason, "Late");
  runUntil(getTimeAt(30));  // The pod has terminated before its deadline.
  EXPECT_FALSE(getStatus("late").risk);
}

TEST_F(Activation, PodExceedingGracePeriodIsReportedAsRisk) {
  const Job stuck = launchPods("other", 4, "gpu=8");
  reserve(makeNodeReservation(1), "r");
  runUntil(getTimeAt(-5));
  for (Pod* pod : listPods(stuck)) {
    if (pod->info.deletionDeadline) pod->endsAt = getTimeAt(10);
  }
  runUntil(getTimeAt(5));
  EXPECT_EQ(getStatus("r").risk.value_or(PlanningFailure()).reason, "Late");
  runUntil(getTimeAt(15));
  EXPECT_FALSE(getStatus("r").risk);
}

TEST_F(Activation, PodUsingNoReservedResourceIsPreemptible) {
  setQueue({.name = "other", .capacity = {makeCapacity("default", "cpu=256")}});
  reserve(makeNodeReservation(1), "r");
  const Job cpuOnly = launchPods("team", 4, "cpu=64", "r");
  EXPECT_THAT(getWaitingReason(cpuOnly), StartsWith("ReservationNotOpen"));
  runUntil(getTimeAt(1));
  EXPECT_EQ(countRunning(cpuOnly), 4);
  const Job owner = launchPods("other", 3, "cpu=64");
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(owner), 3);
  EXPECT_EQ(countEvicted(cpuOnly), 3);
}

TEST_F(Activation, HeadroomExcludesSiblingReservationsUnderSharedMax) {
  setQueue({.name = "parent", .capacity = {makeCapacity("default", "gpu=24", "gpu=24")}});
  setQueue({.name = "team", .parent = "parent", .capacity = {makeCapacity("default", "gpu=16")}});
  setQueue({.name = "other", .parent = "parent", .capacity = {makeCapacity("default")}});
  launchPods("team", 1, "gpu=8", "", Minutes(10));
  reserve(makeNodeReservation(2, 0, 100), "first");
  reserve(makeNodeReservation(2, 100, 100), "second");
  EXPECT_EQ(queryHeadroom("20m", "").fits, 3);
  EXPECT_EQ(queryHeadroom("20m", "1h").fits, 1);
  runUntil(getTimeAt(-60));
  EXPECT_EQ(queryHeadroom("", "").fits, 1);
  for (const char* queue : {"other", "team"})
    EXPECT_EQ(getQueueAmounts(queue, "default", kGpu).headroom, Amount::fromUnits(8));
  EXPECT_EQ(countRunning(launchPods("other", 2, "gpu=8")), 1);
}

TEST_F(Activation, MinRuntimeIsEvaluatedAtEvictionTime) {
  setQueue({.name = "other", .capacity = {makeCapacity("default")}, .minRuntime = Minutes(50)});
  launchPods("other", 32);
  reserve(makeNodeReservation(1), "late");
  reserve(makeNodeReservation(1, -1200, 60), "early");
  runUntil(getTimeAt(-1500));
  EXPECT_TRUE(getStatus("early").risk);
  EXPECT_FALSE(getStatus("late").risk);
}

TEST_F(Activation, ReservationCountsAgainstQueueGuaranteeAndMax) {
  setQueue({.name = "team", .capacity = {makeCapacity("default", "gpu=16", "gpu=24")}});
  const Job ordinary = launchPods("team", 24);
  reserve(makeNodeReservation(2), "r");
  const Job reserved = launchPods("team", 2, "gpu=8", "r");
  runUntil(getTimeAt(0));
  EXPECT_EQ(countRunning(reserved), 2);
  EXPECT_EQ(countRunning(ordinary), 8);

  // The guarantee is used up, so the other queue can preempt the ordinary pods, and only those.
  const Job competitor = launchPods("other", 32);
  runFor(Minutes(1));
  EXPECT_EQ(countRunning(competitor), 16);
  EXPECT_EQ(countRunning(ordinary), 0);
  EXPECT_EQ(countEvicted(reserved), 0);
}

TEST_F(Activation, UnusedCapacityIsLentUntilReservedPodsArrive) {
  reserve(makeNodeReservation(2), "r");
  runUntil(getTimeAt(0));
  const Job borrower = launchPods("other", 32);
  runUntil(getTimeAt(599));
  EXPECT_EQ(countRunning(borrower), 16);
  runUntil(getTimeAt(601));
  EXPECT_EQ(countRunning(borrower), 32);
  restartWithReservations();
  runFor(Minutes(1));
  EXPECT_EQ(evictions, 0);

  const Job reserved = launchPods("team", 2, "gpu=8", "r");
  runFor(kGrace + Seconds(1));
  EXPECT_EQ(countRunning(reserved), 2);
  EXPECT_EQ(evictions, 16);
}

TEST_F(Activation, AtEndReleasesOrEvictsPods) {
  ReservationSpec evicting = makeNodeReservation(1, 0, 100);
  evicting.atEnd = AtEnd::Evict;
  reserve(evicting, "evicts");
  reserve(makeNodeReservation(1, 0, 100), "releases");
  const Job evictedAtEnd = launchPods("team", 1, "gpu=8", "evicts");
  const Job releasedAtEnd = launchPods("team", 2, "gpu=8", "releases");
  runUntil(getTimeAt(98));
  EXPECT_THAT(getWaitingReason(releasedAtEnd), StartsWith("ReservationFull"));
  EXPECT_EQ(countRunning(evictedAtEnd), 1);
  runUntil(getTimeAt(120));
  EXPECT_EQ(countEvicted(evictedAtEnd), 1);
  EXPECT_THAT(getWaitingReason(evictedAtEnd), StartsWith("ReservationEnded"));
  EXPECT_EQ(countRunning(releasedAtEnd), 2);
  EXPECT_EQ(getStatus("releases").phase, ReservationPhase::Completed);
  EXPECT_THAT(engine->listReservedNodes(), ElementsAre());
}

TEST_F(Activation, EvictionAtEndWaitsForDisruptionBudget) {
  ReservationSpec evicting = makeNodeReservation(1, 0, 100);
  evicting.atEnd = AtEnd::Evict;
  reserve(evicting, "r");
  const Job job = launchPods("team", 1, "gpu=8", "r");
  setDisruptionBudget(job, 0);
  runUntil(getTimeAt(200));
  EXPECT_EQ(countRunning(job), 1);
  EXPECT_EQ(engine->getNextTimer(), kInfiniteFuture);
  setDisruptionBudget(job, 1);
  runFor(Seconds(1));
  EXPECT_EQ(countEvicted(job), 1);
}

TEST_F(Activation, PodsWaitForMissingOrRejectedReservationAndCannotUseUnreservedDevices) {
  const Job job = launchPods("team", 1, "gpu=8", "r");
  EXPECT_THAT(getWaitingReason(job), StartsWith("UnknownReservation"));
  reserve(makeNodeReservation(3), "r");
  EXPECT_THAT(getWaitingReason(job), StartsWith("ReservationRejected"));
  setQueue({.name = "team", .capacity = {makeCapacity("default", "all=50%")}});
  reserve(makeSpec(-3600, 0, {makeStage("cpu=8", 1, 1, Minutes(10))}), "r");
  runFor(Seconds(1));
  EXPECT_THAT(getWaitingReason(job), StartsWith("ReservationFull"));
  reserve(makeSpec(-3600, 0, {makeStage("gpu=8", 1, 1, Minutes(10))}), "r");
  EXPECT_EQ(countRunning(job), 1);
  cancelReservation("r");
  EXPECT_EQ(countRunning(job), 1);
  EXPECT_THAT(engine->listReservedNodes(), ElementsAre());
}

TEST_F(Activation, SmallerPodsShareSlotThatStaysReservedBetweenThem) {
  launchPods("other", 32);
  reserve(makeNodeReservation(1), "r");
  const Job reserved = launchPods("team", 10, "gpu=1", "r");
  runUntil(getTimeAt(0));
  EXPECT_EQ(countRunning(reserved), 8);
  finish(reserved, 8);
  runFor(Seconds(30));
  EXPECT_EQ(countRunning(reserved), 2);
  EXPECT_EQ(countRunning(launchPods("team", 6, "gpu=1", "r")), 6);
  EXPECT_EQ(evictions, 8);
}

TEST_F(Activation, ConsecutiveReservationsTransferNodesAtStartTime) {
  launchPods("other", 16);
  reserve(makeNodeReservation(2, 0, 100), "first");
  reserve(makeNodeReservation(2, 100, 100), "second");
  const Job first = launchPods("team", 2, "gpu=8", "first");
  const Job second = launchPods("team", 2, "gpu=8", "second");
  runUntil(getTimeAt(87));
  EXPECT_EQ(countRunning(first), 2);
  runUntil(getTimeAt(100));
  EXPECT_EQ(countRunning(second), 2);
  EXPECT_EQ(evictions, 2);
}

TEST_F(Activation, SmallPodSlotsArePackedToKeepWholeNodesFree) {
  setQueue({.name = "team", .capacity = {makeCapacity("default", "gpu=32")}});
  setQueue({.name = "other", .capacity = {makeCapacity("default")}});
  launch({.namespaceName = "other", .request = "gpu=1", .count = 24, .keys = {.placement = "spread"}});
  reserve(makeSpec(-2400, 3600, {makeStage("gpu=1", 8, 8, Seconds(6000))}), "small");
  reserve(makeNodeReservation(3), "large");
  const Job small = launchPods("team", 8, "gpu=1", "small");
  const Job large = launchPods("team", 3, "gpu=8", "large");
  runUntil(getTimeAt(30));
  EXPECT_EQ(countRunning(small), 8);
  EXPECT_EQ(countRunning(large), 3);
}

TEST_F(Activation, SurvivesRestartAndLossOfSelectedNode) {
  setQueue({.name = "other", .capacity = {makeCapacity("default")}});
  launchPods("other", 32);
  reserve(makeNodeReservation(2), "r");
  const Job reserved = launchPods("team", 2, "gpu=8", "r");
  runUntil(getTimeAt(-100));
  editNode(engine->listReservedNodes().at(0), [](NodeInfo& node) { node.cordoned = true; });
  runUntil(getTimeAt(-5));
  restartWithReservations();
  runUntil(getTimeAt(0));
  EXPECT_EQ(countRunning(reserved), 2);
  restartWithReservations();
  const Job surplus = launchPods("team", 1, "gpu=8", "r");
  EXPECT_THAT(getWaitingReason(surplus), StartsWith("ReservationFull"));
  EXPECT_EQ(evictions, 16);
}

TEST_F(Activation, WholeGangStartsInEachOccurrence) {
  reserve({.queue = "team",
           .repeat = Repeat{"0 * * * *", {}, Minutes(10)},
           .atEnd = AtEnd::Evict,
           .stages = {makeStage("gpu=8", 2, 2, Minutes(10))}},
          "hourly");
  const Job gang = launch({.namespaceName = "team",
                           .request = "gpu=8",
                           .count = 2,
                           .keys = {.gang = "g", .gangSize = "2", .reservation = "hourly"}});
  runUntil(getTimeAt(-1));
  EXPECT_EQ(countEvicted(gang), 2);
  EXPECT_EQ(countRunning(gang), 0);
  runUntil(getTimeAt(1));
  EXPECT_EQ(countRunning(gang), 2);
}

TEST_F(Activation, EveryNodeOfLargePartitionCanBeReserved) {
  addNodes("more", 116, "cpu=64,gpu=8");
  setQueue({.name = "team", .capacity = {makeCapacity("default", "all=100%")}});
  setQueue({.name = "other", .capacity = {makeCapacity("default")}});
  const Job small = launchPods("other", 120, "gpu=8");
  reserve(makeNodeReservation(120, -3570), "r");
  const Job reserved = launchPods("team", 120, "gpu=8", "r");
  runUntil(getTimeAt(-3570));
  EXPECT_EQ(countRunning(reserved), 120);
  EXPECT_EQ(countEvicted(small), 120);
}

TEST_F(Activation, HeadroomAccountsForFutureReservations) {
  launchPods("other", 1, "gpu=8", "", Minutes(10));
  reserve(makeNodeReservation(2), "r");
  EXPECT_EQ(queryHeadroom("", "").fits, 3);
  EXPECT_EQ(queryHeadroom("20m", "40m").fits, 4);
  EXPECT_EQ(queryHeadroom("20m", "41m").fits, 2);
  EXPECT_EQ(queryHeadroom("", "2h").total[kGpu], Amount::fromUnits(8));
  EXPECT_EQ(queryHeadroom(formatSecond(absl::ToUnixSeconds(getTimeAt(3600))), "").total[kGpu], Amount::fromUnits(32));
  EXPECT_THAT(engine->getHeadroom({.queue = "other", .at = "soon"}).error().message, StartsWith("at: "));
  runUntil(getTimeAt(-60));
  EXPECT_EQ(queryHeadroom("", "").fits, 2);
  EXPECT_EQ(engine->getPartitionReports().at(0).reserved[kGpu], Amount::fromUnits(16));
}

// Random pods, reservations and restarts on six nodes.
class BusyCluster : public ReservationCluster {
 public:
  explicit BusyCluster(unsigned seed) : random_(seed) {
    addLabel("x");
    addNodes("a", 3, "cpu=64,gpu=8");
    addNodes("x", 3, "cpu=64,gpu=8", {{"x", "yes"}});
    setQueue({.name = "team", .capacity = {makeCapacity("*", "gpu=32", pickBelow(2) == 0 ? "gpu=40" : "")}});
    setQueue({.name = "other", .capacity = {makeCapacity("*")}});
    webhook = pickBelow(2) == 0;
  }

  void runRandomStep() {
    const int choice = pickBelow(10);
    if (choice < 5) submitPods();
    if (choice >= 5 && choice < 9) reserveRandom();
    if (choice == 9) restartWithReservations();
    const Time until = now + Seconds(pickBelow(40));
    for (; !expectedStarts_.empty() && expectedStarts_.begin()->first <= until;
         expectedStarts_.erase(expectedStarts_.begin())) {
      const auto& [name, job, count] = expectedStarts_.begin()->second;
      runUntil(expectedStarts_.begin()->first - Milliseconds(1));
      const bool warned = getStatus(name).risk.has_value();
      runUntil(expectedStarts_.begin()->first);
      ASSERT_TRUE(warned || countRunning(job) == count) << name << '\n' << describeState(*engine);
      ++(countRunning(job) == count ? onTimeCount : late);
    }
    runUntil(until);
  }

  int onTimeCount = 0;
  int late = 0;

 private:
  int pickBelow(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }

  void submitPods() {
    const Duration lifetime = pickBelow(2) == 0 ? Seconds(20 + pickBelow(200)) : absl::InfiniteDuration();
    launch({.namespaceName = pickBelow(3) == 0 ? "team" : "other",
            .request = absl::StrCat("gpu=", 1 << pickBelow(4)),
            .count = 1 + pickBelow(4),
            .keys = {.labels = "*"},
            .priority = pickBelow(2),
            .runDuration = Seconds(30 + pickBelow(400)),
            .edit = [lifetime](PodInfo& pod) {
              pod.podClass.gracePeriod = kGrace;
              pod.podClass.maxLifetime = lifetime;
            }});
  }

  void reserveRandom() {
    const int64_t from = absl::ToInt64Seconds(now - origin) + 20 + pickBelow(100);
    const int count = 1 + pickBelow(3);
    const std::string request = absl::StrCat("gpu=", 2 << pickBelow(3));
    const Duration duration = Seconds(20 + pickBelow(100));
    const ReservationReport report =
        reserve(makeSpec(from, from + 200, {makeStage(request, count, count, duration, "*")}));
    if (!report.admission.accepted) return;
    const Job job = launch({.namespaceName = "team",
                            .request = request,
                            .count = count,
                            .keys = {.reservation = report.name},
                            .runDuration = duration + Seconds(pickBelow(40)),
                            .edit = [](PodInfo& pod) { pod.podClass.gracePeriod = kGrace; }});
    expectedStarts_.emplace(absl::FromUnixSeconds(report.admission.accepted->allocations[0].span.start),
                            std::tuple{report.name, job, count});
  }

  std::mt19937 random_;
  std::multimap<Time, std::tuple<std::string, Job, int>> expectedStarts_;
};

TEST(RandomActivation, ReservationStartsOnTimeOrIsReportedAtRiskInAdvance) {
  int onTimeCount = 0;
  int late = 0;
  for (unsigned seed = 0; seed < 12; ++seed) {
    BusyCluster cluster(seed);
    for (int i = 0; i < 40; ++i) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", i));
      ASSERT_NO_FATAL_FAILURE(cluster.runRandomStep());
    }
    onTimeCount += cluster.onTimeCount;
    late += cluster.late;
  }
  std::cout << onTimeCount << " reservations started on time, and " << late << " were at risk and late\n";
  EXPECT_GT(onTimeCount, 10 * late);
}

}  // namespace
}  // namespace allot
