// Objects that earlier releases stored, read at the time at which they were stored.

#include <gmock/gmock.h>

#include "kube/objects/kind_loaders.h"
#include "kube/objects/read_status.h"
#include "kube/objects/reservation.h"
#include "sandbox/manifest.h"

namespace allot::kube {
namespace {

TEST(StoredObjects, ReproduceStatusWrittenByEarlierRelease) {
  const Time storedAt = absl::FromCivil(absl::CivilSecond(2027, 1, 6, 23, 27, 5), absl::UTCTimeZone());
  const std::vector<sandbox::Manifest> stored = sandbox::readManifests("tests/fixtures/v1alpha1-4f37b8e.yaml");
  Engine engine(Topology::parse(Topology::kDefault).value());
  engine.setTime(storedAt);
  std::set<std::string_view> seenKinds;
  for (const KindLoader& loader : getKindLoaders()) {
    for (const sandbox::Manifest& object : stored) {
      if (object.value["kind"] != loader.kind) continue;
      seenKinds.insert(loader.kind);
      loader.load(engine, Field::parse(object.value.dump()).value());
    }
  }
  ASSERT_EQ(seenKinds.size(), getKindLoaders().size());
  engine.start();
  do engine.runTimers();
  while (engine.getNextTimer() <= storedAt);

  for (const sandbox::Manifest& object : stored) {
    SCOPED_TRACE(object.getName());
    const Field field = Field::parse(object.value.dump()).value();
    if (object.value["kind"] == "Queue") {
      const QueueReport expected = readQueueStatus(field);
      const QueueReport actual = engine.getQueueReport(object.getName(), engine.summarizeQueues()).value();
      EXPECT_EQ(std::tie(actual.state, actual.errorMessage, actual.running, actual.waiting),
                std::tie(expected.state, expected.errorMessage, expected.running, expected.waiting));
      for (const auto& [partition, rows] : expected.partitions) {
        for (const QueueAmounts& row : rows) {
          const QueueAmounts& actualRow =
              *std::ranges::find(actual.partitions.at(partition), row.resource, &QueueAmounts::resource);
          EXPECT_EQ(std::tie(actualRow.used, actualRow.borrowed, actualRow.pending, actualRow.max),
                    std::tie(row.used, row.borrowed, row.pending, row.max))
              << partition << " " << row.resource;
        }
      }
    } else if (object.value["kind"] == "Reservation") {
      const ReservationReport report =
          engine
              .getReservationReport(makeReservationKey(field["metadata"]["namespace"].asStringView(), object.getName()))
              .value();
      EXPECT_EQ(encodeReservationUpdate(report, decodeStoredReservation(field), storedAt).patch, "");
    } else if (object.value["kind"] == "Pod") {
      const PodReport report = engine.getPodReport(field["metadata"]["uid"].asStringView()).value();
      const Field annotations = field["metadata"]["annotations"];
      EXPECT_EQ(
          report.reason ? report.reason->format() : report.queue,
          annotations[field["spec"]["nodeName"] ? "allot.dev/charged-queue" : "allot.dev/waiting"].asStringView());
    }
  }
  EXPECT_FALSE(engine.takeEviction());
}

}  // namespace
}  // namespace allot::kube
