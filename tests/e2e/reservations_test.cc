#include <absl/time/clock.h>

#include "fixtures.h"

namespace allot::sandbox {
namespace {

using testing::Contains;

std::string formatTimestamp(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}
absl::Time getTimeAfterSeconds(int seconds) {
  return absl::FromUnixSeconds(absl::ToUnixSeconds(absl::Now()) + seconds);
}

Manifest makeReservation(const std::string& name, std::string_view spec) {
  return parseManifest(absl::StrCat("{apiVersion: allot.dev/v1alpha1, kind: Reservation, metadata: {name: ", name,
                                    ", namespace: default}, spec: ", spec, "}"));
}

// Whole GPU nodes for an hour, in a window of `hours`.
Manifest makeNodeReservation(const std::string& name, int count, absl::Time start, int hours = 1) {
  return makeReservation(
      name, absl::StrCat("{queue: team, earliest: '", formatTimestamp(start), "', deadline: '",
                         formatTimestamp(start + absl::Hours(hours)),
                         "', stages: [{labels: gpu, pod: {nvidia.com/gpu: 8}, count: ", count, ", duration: 1h}]}"));
}

class Reservations : public ClusterTest {
 protected:
  // Four nodes in two partitions.
  Reservations() {
    create(makeGpuNode("plain"), makeGpuNode("fast", "pool=gpu,net=fast").replicate(3),
           makeNodeLabel("gpu", "pool=gpu"), makeNodeLabel("fast", "net=fast"));
  }

  void createQueues(int team, int other) {
    const auto makeCapacity = [](int gpus) {
      return absl::StrCat("[{labels: gpu, guaranteed: {nvidia.com/gpu: ", gpus, "}}]");
    };
    create(makeOpenQueue("team", makeCapacity(team)), makeOpenQueue("other", makeCapacity(other)));
  }
  json getStatus(const Manifest& manifest) { return cluster.get(manifest).value("status", json::object()); }
  std::string getPhase(const Manifest& manifest) { return getStatus(manifest).value("phase", ""); }
  std::string getConditionStatus(const Manifest& manifest, std::string_view type) {
    return cluster.getCondition(manifest, type).value("status", "");
  }
  // By name, of those that have one.
  std::map<std::string, json> getStatuses() {
    std::map<std::string, json> all;
    for (const json& item : cluster.list("/apis/allot.dev/v1alpha1/reservations")) {
      if (item.contains("status")) all[Manifest{item}.getName()] = item["status"];
    }
    return all;
  }
  std::set<std::string> getProtectedNodes() {
    std::set<std::string> names;
    for (const json& item : cluster.list("/api/v1/nodes")) {
      if (item["metadata"].value("annotations", json::object()).contains("karpenter.sh/do-not-disrupt")) {
        names.insert(Manifest{item}.getName());
      }
    }
    return names;
  }
};

TEST_F(Reservations, NodesOfFullClusterAreFreeAtStartTime) {
  createQueues(16, 16);
  startAllot();
  const Manifest filler =
      makeGpuPod("filler").withQueue("other").withSpec("{terminationGracePeriodSeconds: 2}").stopAfter("2s");
  const Manifest brief = filler.withName("brief")
                             .withLabelExpression("gpu && !fast")
                             .runFor("15s")
                             .withSpec("{activeDeadlineSeconds: 17}");
  create(brief);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("brief"), 1);
  const absl::Time start = getTimeAfterSeconds(21);
  const Clock::time_point startTime = Clock::now() + absl::ToChronoNanoseconds(start - absl::Now());
  create(makeDeployment(filler, 31));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 32);

  const Manifest reservation = makeNodeReservation("run", 2, start);
  create(reservation, withGang(makeGpuPod("train", 8), "train", 2)
                          .withQueue("team")
                          .withLabel("allot.dev/reservation", "run")
                          .replicate(2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(getPhase(reservation), "Accepted");
  const json allocations = getStatus(reservation)["allocations"];
  ASSERT_EQ(allocations.size(), 2);
  EXPECT_NE(allocations[0]["partition"], allocations[1]["partition"]);
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "ReservationNotOpen"), 2);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getProtectedNodes().size(), 2);

  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("train"), 2);
  for (const PodState& train : pods.list("train")) {
    EXPECT_GE(*train.boundAt, startTime);
    EXPECT_THAT(getProtectedNodes(), Contains(train.node));
    std::cout << "bound " << absl::FromChrono(*train.boundAt - startTime) << " after the start\n";
  }
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 15);
  EXPECT_EQ(pods["brief"].phase, "Succeeded");
  EXPECT_EQ(pods["brief"].node, "plain");
  for (const char* metricName : {"booked", "delivered", "used"}) {
    EXPECT_EQ(allot.getMetric(absl::StrCat("allot_reservation_", metricName), {{"resource", "nvidia.com/gpu"}}), 16)
        << metricName;
  }
  EXPECT_TRUE(allot.getMetric("allot_reservation_lateness_seconds", {{"reservation", "run"}}));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.listEvents(reservation), Contains(StartsWith("Active")));

  cluster.remove(reservation);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getProtectedNodes().size(), 0);
  EXPECT_EQ(pods.countBound("train"), 2);
}

TEST_F(Reservations, ConcurrentReservationsNeverOvercommitAndSurviveRestart) {
  createQueues(32, 0);
  startAllot();
  const absl::Time start = getTimeAfterSeconds(7200);
  create(makeNodeReservation("r", 1, start, 5).replicate(50));
  ASSERT_MATCHES_WITHIN_TIMEOUT(getStatuses().size(), 50);
  const std::map<std::string, json> before = getStatuses();
  std::map<std::string, int> byHour;
  for (const auto& [name, it] : before) {
    if (it["phase"] == "Accepted") {
      ++byHour[it["allocations"][0]["start"]];
    } else {
      EXPECT_EQ(it["earliestFit"], formatTimestamp(start + absl::Hours(5))) << it;
    }
  }
  EXPECT_EQ(byHour.size(), 5);
  EXPECT_THAT(byHour, testing::Each(testing::Pair(testing::_, 4)));
  const auto countFittingAt = [&](absl::Time at) {
    return allot.getHeadroom(
        {{"queue", "other"}, {"fits", "nvidia.com/gpu=8"}, {"at", formatTimestamp(at)}, {"for", "1h"}})["fits"];
  };
  EXPECT_EQ(countFittingAt(start - absl::Hours(1)), 4);
  EXPECT_EQ(countFittingAt(start - absl::Minutes(59)), 0);

  // Its name puts it ahead of the stored ones in the listing.
  const Manifest added = makeNodeReservation("a-newcomer", 1, start, 5);
  allot.kill();
  create(added);
  allot.restart();
  ASSERT_MATCHES_WITHIN_TIMEOUT(getPhase(added), "Rejected");
  cluster.remove(added);
  ASSERT_REMAINS_TRUE(getStatuses() == before);
}

TEST_F(Reservations, NodeFailureMovesReservationOrMarksItAtRisk) {
  createQueues(32, 0);
  startAllot();
  const absl::Time start = getTimeAfterSeconds(7200);
  const Manifest fixed = makeNodeReservation("fixed", 3, start);
  const Manifest flexible = makeNodeReservation("flexible", 1, start, 2);
  for (const Manifest& manifest : {fixed, flexible}) {
    create(manifest);
    ASSERT_MATCHES_WITHIN_TIMEOUT(getStatus(manifest).value("start", ""), formatTimestamp(start));
  }
  cluster.setReady(makeNode("fast-0"), false);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getStatus(flexible).value("start", ""), formatTimestamp(start + absl::Hours(1)));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.listEvents(flexible), Contains(StartsWith("Moved")));
  EXPECT_EQ(getConditionStatus(fixed, "AtRisk"), "False");

  cluster.setReady(makeNode("fast-1"), false);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getConditionStatus(fixed, "AtRisk"), "True");
  EXPECT_THAT(cluster.getCondition(fixed, "AtRisk").value("message", ""), HasSubstr("nvidia.com/gpu"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_reservations_at_risk"), 1);
  cluster.setReady(makeNode("fast-1"), true);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getConditionStatus(fixed, "AtRisk"), "False");
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.listEvents(fixed), Contains(StartsWith("Recovered")));
}

TEST_F(Reservations, RecurringExampleKeepsAllocationsAfterRejectedEdit) {
  create(makeNamespace("vision", "vision"),
         makeQueue("vision", "{capacity: [{labels: gpu, guaranteed: {all: 100%}}], reservations: {maxPercent: 75.5}}"));
  startAllot({.flags = {"--reservation-horizon=168h"}});
  const std::vector<Manifest> example = readManifests("examples/reservations/nightly.yaml");
  const Manifest& nightly = example.front();
  create(example);
  ASSERT_TRUE_WITHIN_TIMEOUT(getConditionStatus(nightly, "Accepted") == "True");
  const json accepted = getStatus(nightly);
  EXPECT_EQ(accepted["allocations"].size(), 5);

  cluster.patch(nightly, "{spec: {stages: [{labels: gpu, pod: {nvidia.com/gpu: 8}, count: 4, duration: 4h}]}}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(nightly, "Accepted").value("reason", ""), "OverNamespaceLimit");
  const json rejected = getStatus(nightly);
  EXPECT_EQ(rejected["allocations"], accepted["allocations"]);
  allot.restart();
  ASSERT_REMAINS_TRUE(getStatus(nightly) == rejected);
  cluster.patch(nightly, "{spec: {repeat: {timeZone: Europe/Atlantis}}}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(nightly, "Accepted").value("message", ""),
                                HasSubstr("Europe/Atlantis"));
}

TEST_F(Reservations, ModesPreferencesAndTheAverageLimitDecideTheStart) {
  create(makeOpenQueue("team", "[{labels: gpu, guaranteed: {all: 100%}}]",
                       "reservations: {averagePercent: 50, averageOver: 10h}"));
  startAllot();
  const absl::Time origin = getTimeAfterSeconds(3600);
  // The hours from the origin at which its stages start. Stage i reserves `nodes` nodes for `hours[i]` hours.
  const auto getStageStartHours = [&](const std::string& name, int from, std::string_view fields,
                                      const std::vector<int>& hours, int nodes = 1) {
    std::string stages;
    for (size_t i = 0; i < hours.size(); ++i) {
      absl::StrAppend(&stages, i == 0 ? "" : ", ", "{name: s", i,
                      ", labels: gpu && fast, pod: {nvidia.com/gpu: 8}, count: ", nodes, ", duration: ", hours[i],
                      "h}");
    }
    const Manifest it =
        makeReservation(name, absl::StrCat("{queue: team, earliest: '", formatTimestamp(origin + absl::Hours(from)),
                                           "', deadline: '", formatTimestamp(origin + absl::Hours(from + 10)), "', ",
                                           fields, ", stages: [", stages, "]}"));
    create(it);
    EXPECT_TRUE(waitUntil([&] { return !getPhase(it).empty(); }));
    std::set<int> found;
    for (const json& allocation : getStatus(it).value("allocations", json::array())) {
      for (int hour = from; hour < from + 10; ++hour) {
        if (allocation["start"] == formatTimestamp(origin + absl::Hours(hour))) found.insert(hour);
      }
    }
    return found;
  };
  using testing::ElementsAre;
  EXPECT_THAT(getStageStartHours("all", 0, "mode: All", {1, 2}), ElementsAre(0));
  EXPECT_THAT(getStageStartHours("late", 0, "prefer: Late", {1}), ElementsAre(9));
  EXPECT_THAT(getStageStartHours("low-cost", 0, "prefer: LowCost", {1}),
              ElementsAre(8));  // the latest hour with nothing reserved
  EXPECT_THAT(getStageStartHours("order", 60, "mode: Order", {1, 2}), ElementsAre(60, 61));
  EXPECT_THAT(getStageStartHours("no-gap", 90, "mode: OrderNoGap, prefer: Late", {1, 2}), ElementsAre(97, 98));
  EXPECT_THAT(getStageStartHours("any", 120, "mode: Any, prefer: Late", {1, 2}), ElementsAre(129));
  EXPECT_THAT(getStageStartHours("average", 150, "mode: All", {5}, 3), ElementsAre(150));
  EXPECT_THAT(getStageStartHours("above-average", 180, "mode: All", {6}, 3), testing::IsEmpty());
}

TEST_F(Reservations, AtEndEvictsOrReleasesPods) {
  createQueues(32, 0);
  startAllot();
  const std::map<std::string, std::string> endActions{{"evicting", "Evict"}, {"releasing", "Release"}};
  for (const auto& [name, endAction] : endActions)
    create(makeGpuPod(name, 8).withQueue("team").withLabel("allot.dev/reservation", name));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "UnknownReservation"), 2);
  for (const auto& [name, endAction] : endActions) {
    create(makeReservation(
        name, absl::StrCat("{queue: team, atEnd: ", endAction,
                           ", stages: [{labels: gpu, pod: {nvidia.com/gpu: 8}, count: 1, duration: 6s}]}")));
  }
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 2);
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["evicting"].evicted && getPhase(makeReservation("releasing", "{}")) == "Completed");
  ASSERT_REMAINS_TRUE(pods["releasing"].isBound() && !pods["releasing"].evicted);
}

TEST_F(Reservations, UnusedCapacityIsLentUntilOwnerPodsArrive) {
  createQueues(32, 0);
  startAllot({.flags = {"--reservation-lend-after=3s"}});
  const Manifest reservation = makeReservation(
      "run", "{queue: team, stages: [{labels: gpu, pod: {nvidia.com/gpu: 8}, count: 4, duration: 1h}]}");
  create(reservation);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getPhase(reservation), "Active");
  create(makeDeployment(makeGpuPod("guest", 8).withQueue("other"), 4));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady("guest"), 4);
  create(makeGpuPod("owner", 8).withQueue("team").withLabel("allot.dev/reservation", "run").replicate(4));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("owner"), 4);
  EXPECT_EQ(pods.countEvicted("guest"), 4);
}

TEST_F(Reservations, SchemaRejectsInconsistentFields) {
  const auto getSchemaError = [&](std::string_view fields, std::string_view stage = "") {
    const std::string spec =
        absl::StrCat("{queue: q, ", fields, " stages: [{pod: {cpu: 1}, duration: 1h, ", stage, "}]}");
    return getErrorMessage(cluster.tryCreate(makeReservation("r", spec), true));
  };
  EXPECT_EQ(getSchemaError(""), "it was accepted");
  EXPECT_THAT(getSchemaError("", "count: 3, gangSize: 2"), HasSubstr("multiple of gangSize"));
  EXPECT_THAT(getSchemaError("repeat: {cron: daily, window: 1h},"), HasSubstr("five fields"));
  EXPECT_THAT(getSchemaError("repeat: {cron: '@daily', window: 0s},"), HasSubstr("above zero"));
  EXPECT_THAT(getSchemaError("repeat: {cron: '@daily', window: 1h}, deadline: '2030-01-01T00:00:00Z',"),
              HasSubstr("takes the place"));
  EXPECT_THAT(getSchemaError("earliest: '2030-01-02T00:00:00Z', deadline: '2030-01-01T00:00:00Z',"),
              HasSubstr("after earliest"));
}

}  // namespace
}  // namespace allot::sandbox
