// Planning without pods. The cases with 100 cores use the numbers of Hadoop YARN's reservation system tests.

#include "core/reservations/calendar.h"
#include "core/reservations/cron.h"
#include "reservation_cluster.h"

namespace allot {
namespace {

using absl::Hours;
using testing::ElementsAre;
using testing::HasSubstr;
using enum Mode;
using enum Prefer;

StageSpec makeCpuStage(int each, int64_t count, int64_t gang, int64_t seconds, std::string labels = "") {
  return makeStage(absl::StrCat("cpu=", each), count, gang, Seconds(seconds), std::move(labels));
}

class ReservationPlanning : public testing::Test, protected ReservationCluster {
 protected:
  ReservationPlanning() {
    addNodes("n", 10, "cpu=10");
    setQueue(team);
  }

  void reserveLoad(int amount, int64_t from, int64_t until) {
    ASSERT_FALSE(reserve(makeSpec(from, until, {makeCpuStage(1, amount, amount, until - from)}), "", "other")
                     .admission.rejection);
  }
  void limitNamespaces(std::string_view max, std::string_view average, Duration over) {
    team.reservations = {*Percent::parse(max), *Percent::parse(average), over};
    setQueue(team);
  }
  // Returns the allocations that `spec` would get, and leaves the plan unchanged.
  std::string tryReserve(ReservationSpec spec) {
    const std::string result = formatReservedCores(reserve(std::move(spec), "trial"));
    cancelReservation("trial");
    return result;
  }
  void markNodesNotReady(int count) {
    for (int i = 0; i < count; ++i) editNode(absl::StrCat("n", i), [](NodeInfo& node) { node.ready = false; });
    runFor(Seconds(2));
  }
  void addPartition(const std::string& label, int count, const Labels& extraLabels = {}) {
    addLabel(label);
    Labels nodeLabels = extraLabels;
    nodeLabels.add(label, "yes");
    addNodes(label, count, "cpu=8", nodeLabels);
  }

  QueueSpec team{.name = "team", .allowedNamespaces = {"*"}, .capacity = {makeCapacity("*", "all=100%")}};
};

TEST_F(ReservationPlanning, UsesPreferredEndOfWindow) {
  reserveLoad(10, 0, 7);
  reserveLoad(10, 2, 5);
  reserveLoad(5, 5, 12);
  EXPECT_EQ(tryReserve(makeSpec(5, 20, {makeCpuStage(2, 10, 5, 10)})), "20@5-15");
  EXPECT_EQ(tryReserve(makeSpec(5, 20, {makeCpuStage(2, 10, 5, 10)}, All, Late)), "20@10-20");
}

TEST_F(ReservationPlanning, GangsThatDoNotFitTogetherRunSequentially) {
  for (const Prefer prefer : {Early, Late}) {
    EXPECT_EQ(tryReserve(makeSpec(100, 120, {makeCpuStage(1, 200, 10, 10)}, All, prefer)), "100@100-120");
  }
}

TEST_F(ReservationPlanning, NamespaceLimitShiftsStartTime) {
  limitNamespaces("40%", "40%", Seconds(100));
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(5, 100, {makeCpuStage(2, 20, 20, 10)}))), "40@5-15");
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(5, 100, {makeCpuStage(2, 20, 20, 10)}))), "40@15-25");
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(5, 100, {makeCpuStage(2, 20, 20, 10)}, All, Late))), "40@90-100");
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(5, 100, {makeCpuStage(2, 20, 20, 10)}, All, Late))), "40@80-90");
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(5, 100, {makeCpuStage(2, 45, 45, 10)}))), "OverNamespaceLimit");
}

TEST_F(ReservationPlanning, OrderedStagesSkipFullIntervalUnlessGapsAreForbidden) {
  const std::vector stages{makeCpuStage(2, 10, 1, 10), makeCpuStage(1, 10, 10, 20), makeCpuStage(2, 10, 1, 10),
                           makeCpuStage(1, 10, 10, 20)};
  for (const Prefer prefer : {Early, Late}) {
    EXPECT_EQ(tryReserve(makeSpec(0, 60, stages, OrderNoGap, prefer)), "20@0-10 10@10-30 20@30-40 10@40-60");
  }
  reserveLoad(100, 30, 32);
  EXPECT_EQ(tryReserve(makeSpec(0, 70, stages, Order)), "20@0-10 10@10-30 20@32-42 10@42-62");
  EXPECT_EQ(tryReserve(makeSpec(0, 70, stages, Order, Late)), "20@0-10 10@10-30 20@40-50 10@50-70");
  EXPECT_EQ(tryReserve(makeSpec(0, 70, stages, OrderNoGap)), "OverGuarantee");
  EXPECT_EQ(tryReserve(makeSpec(0, 99, stages, OrderNoGap)), "20@32-42 10@42-62 20@62-72 10@72-92");
}

TEST_F(ReservationPlanning, LowCostBalancesLoad) {
  reserveLoad(70, 10, 11);
  reserveLoad(80, 11, 12);
  reserveLoad(60, 12, 13);
  EXPECT_EQ(tryReserve(makeSpec(10, 13, {makeCpuStage(1, 80, 10, 1)}, All, LowCost)), "20@10-12 40@12-13");
}

TEST_F(ReservationPlanning, EachModeHandlesBusyInterval) {
  reserveLoad(90, 11, 14);
  const auto stage = [](int seconds) { return makeCpuStage(1, 20, 20, seconds); };
  EXPECT_EQ(tryReserve(makeSpec(10, 15, {stage(1), stage(1)}, All, LowCost)), "20@10-11 20@14-15");
  EXPECT_EQ(tryReserve(makeSpec(10, 15, {stage(1), stage(2)}, All, LowCost)), "OverGuarantee");
  EXPECT_EQ(tryReserve(makeSpec(10, 15, {stage(1), stage(2)}, Any, LowCost)), "20@14-15");
  EXPECT_EQ(tryReserve(makeSpec(10, 15, {stage(3), stage(2)}, Any, LowCost)), "OverGuarantee");
  EXPECT_EQ(tryReserve(makeSpec(10, 15, {stage(2), stage(1)}, Order, LowCost)), "OverGuarantee");
  EXPECT_EQ(tryReserve(makeSpec(10, 15, {stage(1), stage(1)}, OrderNoGap, LowCost)), "OverGuarantee");
  // YARN rejects this one, although it fits.
  EXPECT_EQ(tryReserve(makeSpec(10, 13, {stage(1), makeCpuStage(1, 10, 10, 1)}, OrderNoGap, LowCost)),
            "20@10-11 10@11-12");
}

TEST_F(ReservationPlanning, LaterReservationDoesNotMoveEarlierOne) {
  reserveLoad(90, 11, 14);
  const std::vector stages{makeCpuStage(1, 20, 20, 2), makeCpuStage(1, 20, 20, 2)};
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(7, 16, stages, Order), "first")), "20@7-11");
  EXPECT_EQ(tryReserve(makeSpec(14, 16, {makeCpuStage(1, 100, 100, 2)})), "100@14-16");
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(7, 16, stages, Order, Late), "first")), "20@9-11 20@14-16");
  EXPECT_EQ(tryReserve(makeSpec(14, 16, {makeCpuStage(1, 100, 100, 2)})), "OverGuarantee");
}

TEST_F(ReservationPlanning, InstantAndAverageLimitsApplyPerNamespace) {
  limitNamespaces("70%", "25%", Hours(24));
  const auto makeSingleGangSpec = [&](int percent, Duration duration) {
    return makeSpec(0, ceilToSeconds(duration), {makeStage("cpu=1", percent, percent, duration)});
  };
  EXPECT_EQ(tryReserve(makeSingleGangSpec(20, Hours(1))), "20@0-3600");
  EXPECT_EQ(tryReserve(makeSingleGangSpec(69, Hours(1))), "69@0-3600");
  EXPECT_EQ(tryReserve(makeSingleGangSpec(71, Hours(1))), "OverNamespaceLimit");
  EXPECT_EQ(tryReserve(makeSingleGangSpec(50, Hours(12))), "50@0-43200");
  EXPECT_EQ(tryReserve(makeSingleGangSpec(50, Hours(12) + Milliseconds(100))), "OverNamespaceLimit");

  for (const char* name : {"a", "b"})
    EXPECT_EQ(formatReservedCores(reserve(makeSingleGangSpec(30, Hours(1)), name)), "30@0-3600");
  EXPECT_EQ(tryReserve(makeSingleGangSpec(30, Hours(1))), "OverNamespaceLimit");
  for (const char* name : {"a", "b"}) cancelReservation(name);

  EXPECT_EQ(formatReservedCores(reserve(makeSingleGangSpec(50, Hours(6) + Milliseconds(1)), "a")), "50@0-21601");
  EXPECT_EQ(tryReserve(makeSingleGangSpec(50, Hours(6) + Milliseconds(1))), "OverNamespaceLimit");
  // Without overlap, only the average limit applies: the two may total at most twelve hours in any day.
  EXPECT_EQ(tryReserve(makeSpec(0, 200'000, {makeCpuStage(1, 50, 50, 21'601)})), "50@64801-86402");
  cancelReservation("a");

  for (const char* namespaceName : {"a", "b", "c", "d"})
    EXPECT_EQ(formatReservedCores(reserve(makeSingleGangSpec(25, Hours(1)), "", namespaceName)), "25@0-3600");
  EXPECT_EQ(formatReservedCores(reserve(makeSingleGangSpec(25, Hours(1)), "", "e")), "OverGuarantee");
}

TEST_F(ReservationPlanning, CapacityLossMarksNewestAtRiskUntilCapacityReturns) {
  for (int i = 1; i <= 7; ++i) {
    reserve(i <= 5 ? makeSpec(0, 5, {makeCpuStage(1, 20, 20, 5)}) : makeSpec(10, 15, {makeCpuStage(1, 50, 50, 5)}),
            absl::StrCat(i));
  }
  const auto listAtRisk = [&] {
    std::string names;
    for (int i = 1; i <= 7; ++i) names += getStatus(absl::StrCat(i)).risk ? absl::StrCat(i) : "";
    return names;
  };
  markNodesNotReady(3);
  EXPECT_EQ(listAtRisk(), "457");
  EXPECT_EQ(formatReservedCores(getStatus("5")), "20@0-5");
  restartWithReservations();
  EXPECT_EQ(listAtRisk(), "457");
  EXPECT_EQ(tryReserve(makeSpec(10, 15, {makeCpuStage(1, 1, 1, 5)})), "OverGuarantee");

  for (const char* name : {"n0", "n1", "n2"}) editNode(name, [](NodeInfo& node) { node.ready = true; });
  runFor(Seconds(2));
  EXPECT_EQ(listAtRisk(), "");
}

TEST_F(ReservationPlanning, CapacityLossMovesReservationWithinWindow) {
  reserve(makeSpec(0, 20, {makeCpuStage(1, 50, 50, 10)}), "old");
  reserve(makeSpec(0, 20, {makeCpuStage(1, 50, 50, 10)}), "new");
  markNodesNotReady(1);
  EXPECT_EQ(formatReservedCores(getStatus("old")), "50@0-10");
  EXPECT_EQ(formatReservedCores(getStatus("new")), "50@10-20");
  EXPECT_FALSE(getStatus("new").risk);
}

TEST_F(ReservationPlanning, InfeasibleReservationDoesNotBlockOthers) {
  addNode("large", "cpu=20");
  reserve(makeSpec(0, 10, {makeCpuStage(20, 1, 1, 10)}), "stranded");
  reserve(makeSpec(0, 10, {makeCpuStage(1, 30, 30, 10)}), "small");
  removeNode("large");
  runFor(Seconds(2));
  EXPECT_TRUE(getStatus("stranded").risk);
  EXPECT_FALSE(getStatus("small").risk);
  EXPECT_EQ(tryReserve(makeSpec(0, 10, {makeCpuStage(1, 50, 50, 10)})), "50@0-10");
  EXPECT_EQ(tryReserve(makeSpec(0, 10, {makeCpuStage(1, 51, 51, 10)})), "OverGuarantee");
}

TEST_F(ReservationPlanning, ShrunkenMaxMarksReservationAtRisk) {
  addPartition("x", 2);
  editNode("x1", [](NodeInfo& node) { node.cordoned = true; });
  setQueue({.name = "team", .capacity = {makeCapacity("*", "all=100%", "all=50%")}});
  reserve(makeSpec(0, 10, {makeCpuStage(8, 1, 1, 10, "x")}), "r");
  runFor(Seconds(2));
  removeNode("x1");
  runFor(Seconds(2));
  EXPECT_EQ(getStatus("r").risk.value_or(PlanningFailure()).reason, "OverMax");
}

TEST_F(ReservationPlanning, LargePlanIsRevalidatedInBatchesBeforeNewAdmission) {
  constexpr int kReservationCount = 100;
  for (int i = 0; i < kReservationCount; ++i) reserve(makeSpec(0, 20, {makeCpuStage(1, 1, 1, 10)}), absl::StrCat(i));
  runFor(Seconds(2));
  editNode("n0", [](NodeInfo& node) { node.ready = false; });
  engine->decide();
  EXPECT_EQ(formatReservedCores(engine->getReservationReport("team/99").value()), "1@0-10");
  EXPECT_EQ(tryReserve(makeSpec(10, 20, {makeCpuStage(1, 81, 81, 10)})), "OverGuarantee");
  for (int i = 0; i < kReservationCount; ++i)
    EXPECT_EQ(formatReservedCores(getStatus(absl::StrCat(i))), i < 90 ? "1@0-10" : "1@10-20") << i;
}

TEST_F(ReservationPlanning, PrefersPartitionsWithFewestLabelsAndKeepsTimeWhenMoved) {
  addPartition("x", 2);
  addPartition("y", 2, {{"x", "yes"}});
  EXPECT_EQ(formatPartitionCounts(reserve(makeSpec(0, 99, {makeCpuStage(8, 3, 3, 10, "x")}), "r")), "x=2 x+y=1");
  removeNode("x0");
  runFor(Seconds(2));
  EXPECT_EQ(formatPartitionCounts(getStatus("r")), "x=1 x+y=2");
  EXPECT_EQ(formatReservedCores(getStatus("r")), "24@0-10");
}

TEST_F(ReservationPlanning, PodsMustPackOntoIndividualNodes) {
  addPartition("x", 2);
  EXPECT_EQ(tryReserve(makeSpec(0, 10, {makeCpuStage(9, 1, 1, 10, "x")})), "NoRoom");
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(0, 10, {makeCpuStage(5, 2, 2, 10, "x")}))), "10@0-10");
  EXPECT_EQ(tryReserve(makeSpec(0, 10, {makeCpuStage(4, 1, 1, 10, "x")})), "NoRoom");
  EXPECT_EQ(tryReserve(makeSpec(0, 10, {makeCpuStage(3, 2, 2, 10, "x")})), "6@0-10");
}

TEST_F(ReservationPlanning, AbsoluteGuaranteeSpansPartitionsAndMaxApplies) {
  addPartition("x", 2);
  addPartition("y", 2);
  setQueue({.name = "team", .capacity = {makeCapacity("x || y", "cpu=24"), makeCapacity("x", "", "cpu=8")}});
  EXPECT_EQ(tryReserve(makeSpec(0, 10, {makeCpuStage(8, 4, 4, 10, "*")})), "OverGuarantee");
  EXPECT_EQ(tryReserve(makeSpec(0, 10, {makeCpuStage(8, 2, 2, 10, "x")})), "OverMax");
  EXPECT_EQ(tryReserve(makeSpec(0, 10, {makeCpuStage(1, 1, 1, 10)})), "OverGuarantee");
  EXPECT_EQ(formatPartitionCounts(reserve(makeSpec(0, 10, {makeCpuStage(8, 3, 3, 10, "*")}))), "x=1 y=2");
}

TEST_F(ReservationPlanning, RejectionNamesLimitingConstraintAndEarliestFit) {
  reserveLoad(90, 0, 30);
  const PlanningFailure rejection = reserve(makeSpec(5, 20, {makeCpuStage(2, 10, 10, 10)})).admission.rejection.value();
  EXPECT_EQ(rejection.message,
            "stage s0 needs 10 pods at once and has room for 5: too little cpu is left of the guarantee of queue team "
            "in partition default at " +
                formatSecond(absl::ToUnixSeconds(getTimeAt(5))));
  EXPECT_EQ(rejection.earliestFit, absl::ToUnixSeconds(getTimeAt(30)));
  EXPECT_EQ(reserve(makeSpec(0, 99, {makeCpuStage(1, 101, 101, 1)})).admission.rejection->earliestFit, std::nullopt);
  EXPECT_EQ(tryReserve(makeSpec(40, 45, {makeCpuStage(1, 1, 1, 10)})), "WindowTooShort");
  EXPECT_EQ(tryReserve(makeSpec(40, 99, {makeCpuStage(1, 3, 2, 10)})), "Invalid");
}

TEST_F(ReservationPlanning, AdmissionIsRetriedWhenMissingLabelIsCreated) {
  EXPECT_THAT(reserve(makeSpec(0, 10, {makeCpuStage(8, 1, 1, 10, "x")}), "r").admission.rejection->message,
              HasSubstr("\"x\""));
  addPartition("x", 1);
  EXPECT_EQ(formatReservedCores(getStatus("r")), "8@0-10");
}

TEST_F(ReservationPlanning, ParentQueueMustEnableReservationsAndSharesPlanWithChildren) {
  setQueue({.name = "child", .parent = "team", .capacity = {makeCapacity("*", "all=50%")}});
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(0, 10, {makeCpuStage(1, 80, 80, 10)}), "r")), "NotSetUp");
  limitNamespaces("100%", "100%", Hours(24));
  EXPECT_EQ(formatReservedCores(getStatus("r")), "80@0-10");
  ReservationSpec below = makeSpec(0, 99, {makeCpuStage(1, 30, 30, 10)});
  below.queue = "child";
  EXPECT_EQ(formatReservedCores(reserve(below, "", "child")), "30@10-20");
  runUntil(getTimeAt(1));
  EXPECT_EQ(getQueueAmounts("child", "default").guaranteed, Amount::fromUnits(10));
}

TEST_F(ReservationPlanning, RejectedEditKeepsAcceptedPlanAcrossRestart) {
  reserve(makeSpec(0, 10, {makeCpuStage(1, 60, 60, 10)}), "r");
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(0, 10, {makeCpuStage(1, 90, 90, 10)}), "r")), "90@0-10");
  const ReservationReport rejected = reserve(makeSpec(0, 10, {makeCpuStage(1, 101, 101, 10)}), "r");
  EXPECT_EQ(rejected.phase, ReservationPhase::Accepted);
  EXPECT_TRUE(rejected.admission.rejection);
  restartWithReservations();
  EXPECT_EQ(getStatus("r"), rejected);
  EXPECT_EQ(tryReserve(makeSpec(0, 10, {makeCpuStage(1, 11, 11, 10)})), "OverGuarantee");
}

TEST_F(ReservationPlanning, LongerDurationExtendsActiveReservation) {
  reserve(makeSpec(0, 999, {makeCpuStage(1, 60, 60, 100)}), "r");
  runUntil(getTimeAt(50));
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(0, 999, {makeCpuStage(1, 60, 60, 200)}), "r")), "60@0-200");
}

TEST_F(ReservationPlanning, EditAllocatesNothingNewInThePast) {
  reserve(makeSpec(0, 999, {makeCpuStage(1, 60, 60, 100)}), "r");
  runUntil(getTimeAt(50));
  EXPECT_EQ(
      formatReservedCores(reserve(makeSpec(0, 999, {makeCpuStage(1, 60, 60, 100), makeCpuStage(1, 10, 10, 20)}), "r")),
      "60@0-50 70@50-70 60@70-100");
  EXPECT_EQ(
      formatReservedCores(reserve(makeSpec(0, 999, {makeCpuStage(1, 60, 10, 100), makeCpuStage(1, 30, 10, 20)}), "r")),
      "60@0-50 90@50-70 60@70-100");
  // A gang that runs may grow.
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(0, 999, {makeCpuStage(1, 80, 80, 100)}), "r")), "80@0-100");
  EXPECT_EQ(formatReservedCores(reserve(makeSpec(0, 999, {makeCpuStage(1, 90, 10, 100)}), "r")),
            "80@0-50 90@50-100 10@100-150");
}

TEST_F(ReservationPlanning, OneOffCannotTakeFutureOccurrenceAsHorizonAdvances) {
  ReservationSpec nightly{
      .queue = "team", .repeat = Repeat{"0 20 * * *", {}, Hours(1)}, .stages = {makeCpuStage(10, 10, 10, 3600)}};
  EXPECT_EQ(reserve(nightly, "nightly").admission.accepted->allocations.size(), 35);
  advanceClock(Hours(72));
  const Time last = absl::FromCivil(absl::ToCivilDay(now, {}) + 34, {}) + Hours(20);
  const int64_t from = absl::ToInt64Seconds(last - origin);
  EXPECT_EQ(tryReserve(makeSpec(from, from + 3600, {makeCpuStage(1, 1, 1, 60)})), "OverGuarantee");
  const std::vector<Allocation> upcoming = getStatus("nightly").admission.accepted->allocations;
  EXPECT_EQ(upcoming.size(), 35);
  EXPECT_EQ(upcoming.back().span.start, absl::ToUnixSeconds(last));
  restartWithReservations();
  EXPECT_EQ(getStatus("nightly").admission.accepted->allocations, upcoming);

  nightly.repeat->cron = "* * * * *";
  EXPECT_EQ(tryReserve(nightly), "Invalid");
}

std::vector<std::string> listBerlinOccurrences(std::string_view cron, absl::CivilDay from, int days) {
  absl::TimeZone berlin;
  EXPECT_TRUE(absl::LoadTimeZone("Europe/Berlin", &berlin));
  const Span span{absl::ToUnixSeconds(absl::FromCivil(from, berlin)),
                  absl::ToUnixSeconds(absl::FromCivil(from + days, berlin))};
  std::vector<std::string> times;
  for (const WholeSeconds at : Cron::parse(cron)->listOccurrences(berlin, span, 99))
    times.push_back(formatSecond(at).substr(5, 11));
  return times;
}

TEST_F(ReservationPlanning, ExpensiveSpecIsRejectedAndThrottlesOnlyItsNamespace) {
  // The search for each occurrence must skip all earlier ones.
  ReservationSpec expensive{.queue = "team",
                            .repeat = Repeat{"@hourly", absl::UTCTimeZone(), Hours(80'000)},
                            .stages = {makeCpuStage(10, 6, 6, 3600), makeCpuStage(9, 6, 6, 3600)}};
  const std::optional<PlanningFailure> rejection = reserve(expensive).admission.rejection;
  ASSERT_TRUE(rejection);
  EXPECT_THAT(rejection->message, HasSubstr("no place was found in 50000 tries"));

  setReservation("team", "next", makeSpec(0, 10, {makeCpuStage(1, 1, 1, 10)}));
  reserveLoad(1, 0, 10);
  EXPECT_FALSE(engine->getReservationReport("team/next"));
  runFor(Seconds(3));
  EXPECT_EQ(formatReservedCores(getStatus("next")), "1@0-10");
}

TEST(Calendar, ReusesIdOfUnusedPodSize) {
  const auto size = [](int cpu) { return Resources{{kCpu, Amount::fromUnits(cpu)}}; };
  Calendar calendar;
  const PodSizeId reserved = calendar.intern(size(1));
  const PodSizeId unused = calendar.intern(size(2));
  calendar.add({}, {kDefaultPartition, {0, 10}, reserved, 1});
  calendar.releaseUnusedSizes();
  EXPECT_EQ(calendar.intern(size(3)), unused);
  EXPECT_EQ(calendar.intern(size(1)), reserved);
  EXPECT_EQ(calendar[calendar.intern(size(2))], size(2));
  EXPECT_EQ(calendar[unused], size(3));
}

TEST(Cron, FollowsDaylightSavingTransitions) {
  const absl::CivilDay spring(2027, 3, 27);
  const absl::CivilDay autumn(2027, 10, 30);
  EXPECT_THAT(listBerlinOccurrences("0 20 * * *", spring, 2), ElementsAre("03-27T19:00", "03-28T18:00"));
  EXPECT_THAT(listBerlinOccurrences("30 2 * * *", spring, 3), ElementsAre("03-27T01:30", "03-28T01:00", "03-29T00:30"));
  EXPECT_THAT(listBerlinOccurrences("0,30 2,3 * * sun", spring, 2), ElementsAre("03-28T01:00", "03-28T01:30"));
  EXPECT_THAT(listBerlinOccurrences("30 2 * * *", autumn, 3), ElementsAre("10-30T00:30", "10-31T00:30", "11-01T01:30"));
}

TEST(Cron, ParsesCrontabFields) {
  const absl::CivilDay monday(2027, 1, 4);
  EXPECT_THAT(listBerlinOccurrences("0 1-13/12 * JAN fri-sun", monday, 5), ElementsAre("01-08T00:00", "01-08T12:00"));
  EXPECT_THAT(listBerlinOccurrences("0 1 5 * 7", monday, 7), ElementsAre("01-05T00:00", "01-10T00:00"));
  EXPECT_THAT(listBerlinOccurrences("@weekly", monday, 7), ElementsAre("01-09T23:00"));
  for (const char* invalid : {"", "* * * *", "60 * * * *", "5-1 * * * *", "*/0 * * * *", "1, * * * *", "* * 0 * *"}) {
    EXPECT_FALSE(Cron::parse(invalid)) << invalid;
  }
}

TEST_F(ReservationPlanning, DetectsConflictCausedByDaylightSavingTransition) {
  advanceClock(absl::FromCivil(absl::CivilDay(2027, 3, 10), {}) - now);
  ReservationSpec daily{
      .queue = "team", .repeat = Repeat{"0 18 * * *", {}, Hours(1)}, .stages = {makeCpuStage(10, 10, 10, 3600)}};
  ASSERT_FALSE(reserve(daily).admission.rejection);
  daily.repeat->cron = "0 20 * * *";
  ASSERT_TRUE(absl::LoadTimeZone("Europe/Berlin", &daily.repeat->zone));
  EXPECT_THAT(reserve(daily).admission.rejection.value().message, HasSubstr("2027-03-28T18:00:00Z"));
}

}  // namespace
}  // namespace allot
