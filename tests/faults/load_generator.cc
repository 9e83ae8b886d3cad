#include "load_generator.h"

#include <absl/time/clock.h>

#include "fixtures.h"
#include "sandbox/fields.h"

namespace allot::sandbox {
namespace {

constexpr int kGuaranteedQueueMax = 4;
constexpr int kBestEffortQueueMax = 6;
constexpr int kParentMax = 8;
constexpr int kMaxUnfinishedPods = 20;
constexpr int kRoundsPerHour = 4;
// Reservations for one cpu each compete for the same hour.
constexpr int kReservableCpus = 2;
constexpr int kReservationsPerHour = kReservableCpus + 1;
constexpr int kMaxHours = 800;  // Inside the planning horizon.
constexpr auto kProgressTimeout = 120s;

Manifest makeHourlyReservation(int hour, int number, absl::Time first) {
  const auto at = [&](int offset) { return absl::FormatTime(first + absl::Hours(hour + offset), absl::UTCTimeZone()); };
  return makeReservation(absl::StrCat("hour-", hour, "-", number),
                         absl::StrCat("{queue: booked, earliest: '", at(0), "', deadline: '", at(1),
                                      "', stages: [{pod: {cpu: 1}, count: 1, duration: 1h}]}"));
}

}  // namespace

std::vector<Manifest> LoadGenerator::makeClusterObjects() {
  const auto makeCapacity = [](int guaranteed, int max) {
    return absl::StrCat("[{labels: default, guaranteed: {cpu: ", guaranteed, "}, max: {cpu: ", max, "}}]");
  };
  std::vector<Manifest> objects = makeNode("n", "cpu=4").replicate(4);
  objects.insert(objects.end(),
                 {makeQueue("parent", "capacity: " + makeCapacity(kParentMax, kParentMax)),
                  makeOpenQueue("firm", makeCapacity(kGuaranteedQueueMax, kGuaranteedQueueMax), "parent: parent"),
                  makeOpenQueue("spare", makeCapacity(0, kBestEffortQueueMax), "parent: parent"),
                  makeOpenQueue("booked", makeCapacity(kReservableCpus, kReservableCpus))});
  return objects;
}

LoadGenerator::LoadGenerator(const ControlPlane& controlPlane)
    : cluster_(controlPlane.connect()),
      podWatcher_(controlPlane.connect(), "/api/v1/pods",
                  {.listStarted =
                       [this] {
                         const std::scoped_lock lock(mutex_);
                         listing_ = true;
                         for (const auto& [name, pod] : std::exchange(pods_, {})) unlisted_.insert(name);
                       },
                   .object = std::bind_front(&LoadGenerator::observePod, this),
                   .listFinished =
                       [this] {
                         const std::scoped_lock lock(mutex_);
                         listing_ = false;
                         for (const std::string& name : std::exchange(unlisted_, {})) unfinishedPods_.erase(name);
                         checkLimits();
                       }}),
      reservationWatcher_(controlPlane.connect(), "/apis/allot.dev/v1alpha1/reservations",
                          {.object = [this](bool, simdjson::dom::element object) { observeReservation(object); }}),
      submitter_(std::bind_front(&LoadGenerator::submitLoad, this)) {}

void LoadGenerator::submitLoad(const std::stop_token& stop) {
  const absl::Time tomorrow = absl::FromUnixSeconds(absl::ToUnixSeconds(absl::Now())) + absl::Hours(24);
  for (int round = 0; !stop.stop_requested(); ++round) {
    if (!waitUntil([&] { return stop.stop_requested() || countUnfinishedPods() < kMaxUnfinishedPods; }, 1h)) return;
    const std::string number = std::to_string(round);
    const Manifest guaranteedPod = makePod("firm-" + number).withQueue("firm").runFor("100ms");
    for (const Manifest& manifest : (round % 2 == 0 ? withGang(guaranteedPod, number, 2) : guaranteedPod).replicate(2))
      createWithRetry(manifest);
    for (const Manifest& manifest : makePod("spare-" + number).withQueue("spare").runFor("300ms").replicate(2))
      createWithRetry(manifest);
    if (round % kRoundsPerHour != 0 || round / kRoundsPerHour >= kMaxHours) continue;
    for (int i = 0; i < kReservationsPerHour; ++i) createWithRetry(makeHourlyReservation(hourCount_, i, tomorrow));
    const std::scoped_lock lock(mutex_);
    ++hourCount_;
  }
}

// Retries as a controller would, since the webhook or the API server may be down.
void LoadGenerator::createWithRetry(const Manifest& manifest) {
  if (manifest.value["kind"] == "Pod") {
    const std::scoped_lock lock(mutex_);
    unfinishedPods_.insert(manifest.getName());
  }
  kube::ApiResult result;
  if (waitUntil([&] { return (result = cluster_.tryCreate(manifest)) || result.error().status == 409; },
                kProgressTimeout))
    return;
  const std::scoped_lock lock(mutex_);
  recordFailure(absl::StrCat("cannot create ", manifest.getName(), ": ", result.error().message));
}

void LoadGenerator::observePod(bool deleted, simdjson::dom::element object) {
  const std::string name = getString(object["metadata"]["name"]);
  const std::string phase = getString(object["status"]["phase"]);
  const std::string queue = getString(object["metadata"]["labels"]["allot.dev/queue"]);
  const bool ended = deleted || phase == "Succeeded" || phase == "Failed";
  const bool bound = !getString(object["spec"]["nodeName"]).empty();
  const std::scoped_lock lock(mutex_);
  unlisted_.erase(name);
  if (ended) {
    if (queue == "firm" && phase != "Succeeded") recordFailure(name + " was evicted inside its guarantee");
    unfinishedPods_.erase(name);
    pods_.erase(name);
    return;
  }
  if (bound && !pods_[name].bound) ++startedCount_;
  pods_[name] = {queue, bound};
  // A list returns pods in name order, not in event order.
  if (!listing_) checkLimits();
}

void LoadGenerator::checkLimits() {
  std::map<std::string, int> used;
  for (const auto& [name, pod] : pods_) used[pod.queue] += pod.bound ? 1 : 0;
  if (used["firm"] > kGuaranteedQueueMax || used["spare"] > kBestEffortQueueMax ||
      used["firm"] + used["spare"] > kParentMax)
    recordFailure(absl::StrCat("a max was exceeded: ", used["firm"], " pods of firm and ", used["spare"],
                               " of spare ran at once"));
}

void LoadGenerator::observeReservation(simdjson::dom::element reservation) {
  const std::string name = getString(reservation["metadata"]["name"]);
  const std::string phase = getString(reservation["status"]["phase"]);
  const std::string allocations = phase == "Accepted" ? simdjson::minify(reservation["status"]["allocations"]) : "";
  const std::scoped_lock lock(mutex_);
  if (allocations_.contains(name) && !allocations_[name].empty() && allocations_[name] != allocations)
    recordFailure(
        absl::StrCat("reservation ", name, " had ", allocations_[name], " and is now ", phase, " ", allocations));
  if (!phase.empty()) allocations_[name] = allocations;
}

void LoadGenerator::recordFailure(std::string failure) {
  if (failure_.empty()) failure_ = std::move(failure);
}

int LoadGenerator::countUnfinishedPods() {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(unfinishedPods_.size());
}

testing::AssertionResult LoadGenerator::waitForProgress() {
  const auto getStartedCount = [&] {
    const std::scoped_lock lock(mutex_);
    return startedCount_;
  };
  const int target = getStartedCount() + kParentMax;
  return testing::AssertionResult(waitUntil([&] { return getStartedCount() >= target; }, kProgressTimeout))
         << "pods no longer start";
}

testing::AssertionResult LoadGenerator::stopAndVerify() {
  submitter_ = {};
  const auto areAllReservationsDecided = [&] {
    const std::scoped_lock lock(mutex_);
    return std::ssize(allocations_) == int64_t{hourCount_} * kReservationsPerHour;
  };
  const bool finished =
      waitUntil([&] { return countUnfinishedPods() == 0 && areAllReservationsDecided(); }, kProgressTimeout);
  const std::scoped_lock lock(mutex_);
  if (!finished)
    recordFailure(unfinishedPods_.empty() ? "a reservation has no phase"
                                          : "a pod is stuck: " + *unfinishedPods_.begin());
  std::map<std::string, int> accepted;
  for (const auto& [name, allocations] : allocations_)
    accepted[name.substr(0, name.rfind('-'))] += allocations.empty() ? 0 : 1;
  for (const auto& [hour, count] : accepted) {
    if (count != kReservableCpus) recordFailure(absl::StrCat(count, " reservations were accepted for ", hour));
  }
  return testing::AssertionResult(failure_.empty()) << failure_;
}

}  // namespace allot::sandbox
