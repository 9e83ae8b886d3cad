// Reservations that are recreated from `kubectl get -o yaml`, and the annotations on reserved nodes.

#include <absl/time/clock.h>

#include "fixtures.h"

namespace allot::sandbox {
namespace {

class ReservationBackup : public ClusterTest {
 protected:
  static constexpr const char* kAnnotation = "allot.dev/judgement";

  ReservationBackup() {
    create(makeNode("n"), makeNode("private", "cpu=8", "pool=private"), makeNodeLabel("private", "pool=private"),
           makeTeamQueue(), makeOpenQueue("other"));
    startAllot();
  }

  static Manifest makeTeamQueue() { return makeOpenQueue("team", "[{labels: default, guaranteed: {cpu: 8}}]"); }
  static Manifest makeTeamReservation(const std::string& name, int cpu, std::string_view duration,
                                      std::string_view extraFields = "{}") {
    return parseManifest(absl::StrCat("{apiVersion: allot.dev/v1alpha1, kind: Reservation, metadata: {name: ", name,
                                      ", namespace: default}, spec: {queue: team, stages: [{pod: {cpu: ", cpu,
                                      "}, duration: ", duration, "}]}}"))
        .withSpec(extraFields);
  }

  json getStatus(const Manifest& manifest) { return cluster.get(manifest).value("status", json::object()); }
  std::string getPhase(const Manifest& manifest) { return getStatus(manifest).value("phase", ""); }
  // Waits for the admission result and its backup annotation, and returns the backup.
  json createAndAwaitBackup(const Manifest& manifest) {
    create(manifest);
    const auto getBackup = [&] {
      return cluster.get(manifest)["metadata"].value("annotations", json::object()).value(kAnnotation, "");
    };
    EXPECT_TRUE(waitUntil([&] { return !getBackup().empty(); })) << manifest.getName();
    return json::parse(getBackup());
  }
  std::string exportAndDeleteReservations() {
    std::string exported = controlPlane.runKubectl({"get", "reservations", "-o", "yaml"}).out;
    EXPECT_EQ(controlPlane.runKubectl({"delete", "reservations", "--all"}).exitCode, 0);
    return exported;
  }
};

TEST_F(ReservationBackup, CompletedReservationStaysCompletedAndEvictsNothing) {
  const Manifest done = makeTeamReservation("done", 8, "1s");
  createAndAwaitBackup(done);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getPhase(done), "Completed");
  const json allocations = getStatus(done)["allocations"];
  create(makePod("borrower", "cpu=8").withQueue("other"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 1);

  ASSERT_EQ(controlPlane.runKubectl({"create", "-f", "-"}, exportAndDeleteReservations()).err, "");
  ASSERT_MATCHES_WITHIN_TIMEOUT(getPhase(done), testing::Ne(""));
  EXPECT_EQ(getPhase(done), "Completed");
  EXPECT_EQ(getStatus(done)["allocations"], allocations);
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 0);

  // A copy under another name is a new request.
  Manifest copy = done.withName("copy");
  copy.value["metadata"]["annotations"] = cluster.get(done)["metadata"]["annotations"];
  create(copy);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getStatus(copy).value("allocations", allocations), testing::Ne(allocations));
}

TEST_F(ReservationBackup, RestorePreservesAllocationsAndRejections) {
  // kubectl restores them in the order of their names, which is the reverse of this one.
  const std::string deadline =
      absl::FormatTime("deadline: '%Y-%m-%dT%H:%M:%SZ'", absl::Now() + absl::Minutes(90), absl::UTCTimeZone());
  const std::vector<Manifest> reservations{
      makeTeamReservation("e-active", 7, "1h"), makeTeamReservation("d-next", 7, "1h"),
      makeTeamReservation("c-repeating", 1, "1h", "repeat: {cron: '0 3 * * *', window: 4h}"),
      makeTeamReservation("b-last", 7, "1h"), makeTeamReservation("a-rejected", 7, "1h", deadline)};
  for (const Manifest& manifest : reservations) createAndAwaitBackup(manifest);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getPhase(reservations.front()), "Active");
  const auto getAdmissionResults = [&] {
    json results;
    for (const Manifest& manifest : reservations) {
      results.push_back(
          {cluster.getCondition(manifest, "Accepted").value("reason", ""), getStatus(manifest)["allocations"]});
    }
    return results;
  };
  const json expected = getAdmissionResults();
  ASSERT_EQ(getPhase(reservations.back()), "Rejected");
  const std::string exported = exportAndDeleteReservations();

  // The queue is restored last, and Allot restarts in between.
  cluster.remove(makeTeamQueue());
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.fetch("/v1/headroom?queue=team").status, 404);
  ASSERT_EQ(controlPlane.runKubectl({"apply", "-f", "-"}, exported).err, "");
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(reservations.front(), "Accepted").value("reason", ""), "NotSetUp");
  allot.restart();
  create(makeTeamQueue());
  ASSERT_MATCHES_WITHIN_TIMEOUT(getAdmissionResults(), expected);
}

TEST_F(ReservationBackup, RecurringReservationKeepsActiveOccurrence) {
  const absl::Time opened = absl::FromUnixSeconds((absl::ToUnixSeconds(absl::Now()) / 60 - 10) * 60);
  const Manifest daily = makeTeamReservation(
      "daily", 8, "1h", absl::FormatTime("repeat: {cron: '%M %H * * *', window: 1h}", opened, absl::UTCTimeZone()));
  json backup = createAndAwaitBackup(daily);
  ASSERT_EQ(getPhase(daily), "Accepted");

  // What the backup would contain, had the reservation been created before today's window opened.
  const int64_t start = absl::ToUnixSeconds(opened);
  backup["allocations"].push_back({"main", "default", 1, start, start + 3600, start});
  cluster.remove(daily);
  create(daily.withAnnotation(kAnnotation, backup.dump()));
  ASSERT_MATCHES_WITHIN_TIMEOUT(getPhase(daily), "Active");
  EXPECT_EQ(getStatus(daily)["allocations"].size(), backup["allocations"].size());
}

TEST_F(ReservationBackup, ForgedAnnotationGrantsNothingBeyondSpec) {
  const Manifest taken = makeTeamReservation("taken", 8, "1h");
  const json takenRow = createAndAwaitBackup(taken)["allocations"][0];
  const Manifest forged = makeTeamReservation("forged", 8, "1h");
  const json genuine = createAndAwaitBackup(forged);
  const json expected = getStatus(forged)["allocations"];

  // A row is [stage, partition, count, start, end, occurrence].
  const json& row = genuine["allocations"][0];
  const auto changeRow = [&](const std::map<size_t, json>& changes) {
    json changed = row;
    for (const auto& [index, value] : changes) changed[index] = value;
    return json::array({changed});
  };
  const int64_t start = row[3];
  const int64_t end = row[4];
  constexpr int64_t kYear = int64_t{365} * 24 * 3600;
  for (const json& rows :
       {json::array({takenRow}), changeRow({{1, "private"}}), changeRow({{2, 2}}), changeRow({{4, end + 3600}}),
        changeRow({{3, start + kYear}, {4, end + kYear}}), changeRow({{0, "unknown"}}), changeRow({{3, INT64_MIN}}),
        changeRow({{2, "text"}}), json::array({row, changeRow({{3, end}, {4, end + 3600}})[0]})}) {
    cluster.remove(forged);
    create(forged.withAnnotation(kAnnotation, json{{"subject", genuine["subject"]}, {"allocations", rows}}.dump()));
    ASSERT_MATCHES_WITHIN_TIMEOUT(getPhase(forged), testing::Ne(""));
    EXPECT_EQ(getStatus(forged)["allocations"], expected) << rows;
  }
}

TEST_F(ReservationBackup, ReservedNodeIsProtectedEvenIfItsAnnotationWasFalse) {
  const json original{{"karpenter.sh/do-not-disrupt", "false"}};
  cluster.patch(makeNode("n"), json{{"metadata", {{"annotations", original}}}}.dump());
  const auto getAnnotations = [&] { return cluster.get(makeNode("n"))["metadata"]["annotations"]; };
  const Manifest reservation = makeTeamReservation("r", 8, "1h");
  create(reservation);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getAnnotations()["karpenter.sh/do-not-disrupt"].get<std::string>(), "true");
  EXPECT_EQ(getAnnotations()["cluster-autoscaler.kubernetes.io/scale-down-disabled"], "true");
  cluster.remove(reservation);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getAnnotations().dump(), original.dump());
}

}  // namespace
}  // namespace allot::sandbox
