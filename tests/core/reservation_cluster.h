#pragma once

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "fake_cluster.h"

namespace allot {

inline StageSpec makeStage(std::string_view pod, int64_t count, int64_t gang, Duration duration,
                           std::string labels = "") {
  return {"", std::move(labels), parseAmounts(pod), count, gang, duration};
}

// A FakeCluster with Reservations. Times are seconds from `origin`, which is one hour after the initial time.
class ReservationCluster : public FakeCluster {
 public:
  [[nodiscard]] Time getTimeAt(int64_t second) const { return origin + Seconds(second); }
  void runUntil(Time time) { runFor(time - now); }

  [[nodiscard]] ReservationSpec makeSpec(int64_t from, int64_t until, std::vector<StageSpec> stages,
                                         Mode mode = Mode::All, Prefer prefer = Prefer::Early) const {
    return {.queue = "team",
            .earliest = getTimeAt(from),
            .deadline = getTimeAt(until),
            .mode = mode,
            .prefer = prefer,
            .stages = std::move(stages)};
  }

  // Creates or edits.
  void setReservation(const std::string& namespaceName, const std::string& name, ReservationSpec spec) {
    for (size_t i = 0; i < spec.stages.size(); ++i) {
      if (spec.stages[i].name.empty()) spec.stages[i].name = absl::StrCat("s", i);
    }
    const auto [entry, added] = reservations.try_emplace(makeReservationKey(namespaceName, name));
    ReservationInfo& info = entry->second;
    if (added) info = {absl::StrCat(++uids_), namespaceName, name, 0, now};
    ++info.generation;
    info.spec = std::move(spec);
    sendEvent(Kind::Reservation, [this, info] { engine->setReservation(info); });
  }
  void removeReservation(const std::string& namespaceName, const std::string& name) {
    sendEvent(Kind::Reservation, [this, namespaceName, name] { engine->removeReservation(namespaceName, name); });
    reservations.erase(makeReservationKey(namespaceName, name));
  }
  void storeStatus(ReservationInfo& info) {
    const auto report = engine->getReservationReport(makeReservationKey(info.namespaceName, info.name));
    if (!report || report->uid != info.uid) return;
    info.admission = report->admission;
    sendEvent(Kind::Reservation, [this, info] { engine->setReservation(info); });
  }
  void listReservations(std::vector<std::function<void()>>& lists) {
    for (const auto& [key, info] : reservations) lists.emplace_back([&] { engine->setReservation(info); });
  }

  // Creates or edits a reservation, and returns its status. An empty `name` is replaced by a generated one.
  ReservationReport reserve(ReservationSpec spec, std::string name = "", const std::string& namespaceName = "team") {
    if (name.empty()) name = absl::StrCat("r", ++uids_);
    setReservation(namespaceName, name, std::move(spec));
    return getStatus(name, namespaceName);
  }
  void cancelReservation(const std::string& name) {
    removeReservation("team", name);
    runUntilIdle();
  }
  ReservationReport getStatus(const std::string& name, const std::string& namespaceName = "team") {
    runUntilIdle();
    return engine->getReservationReport(makeReservationKey(namespaceName, name)).value();
  }
  // Stores every status first.
  void restartWithReservations() {
    for (auto& [key, info] : reservations) storeStatus(info);
    restart([&](auto& lists) { listReservations(lists); });
    runUntilIdle();
  }

  // The reserved cores over time, such as "20@5-15 10@15-20", or the rejection reason.
  [[nodiscard]] std::string formatReservedCores(const ReservationReport& report) const {
    if (report.admission.rejection) return report.admission.rejection->reason;
    std::map<WholeSeconds, int64_t> changes;
    for (const Allocation& it : report.admission.accepted->allocations) {
      const int64_t cores = (it.pod["cpu"] * it.count).countFitting(Amount::fromUnits(1));
      changes[it.span.start - absl::ToUnixSeconds(origin)] += cores;
      changes[it.span.end - absl::ToUnixSeconds(origin)] -= cores;
    }
    std::erase_if(changes, [](const auto& change) { return change.second == 0; });
    std::vector<std::string> steps;
    int64_t cores = 0;
    for (auto change = changes.begin(); change != changes.end(); ++change) {
      cores += change->second;
      if (cores > 0) steps.push_back(absl::StrCat(cores, "@", change->first, "-", std::next(change)->first));
    }
    return absl::StrJoin(steps, " ");
  }
  // Such as "a=2 b=1".
  static std::string formatPartitionCounts(const ReservationReport& report) {
    std::map<std::string, int64_t> counts;
    for (const Allocation& it : report.admission.accepted.value().allocations) counts[it.partition] += it.count;
    return absl::StrJoin(counts, " ", absl::PairFormatter("="));
  }

  const Time origin = now + absl::Hours(1);
  std::map<std::string, ReservationInfo> reservations;

 private:
  int uids_ = 0;
};

}  // namespace allot
