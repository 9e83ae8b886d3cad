#pragma once

// The spec, status and reports of a Reservation.

#include <optional>
#include <string>
#include <vector>

#include "core/base/time.h"
#include "core/resources/resources.h"

namespace allot {

// The plan counts in whole seconds of Unix time.
using WholeSeconds = int64_t;

inline WholeSeconds ceilToSecond(Time time) {
  return absl::ToUnixSeconds(time + absl::Seconds(1) - absl::Nanoseconds(1));
}
inline WholeSeconds ceilToSeconds(Duration duration) {
  return absl::ToInt64Seconds(absl::Ceil(duration, absl::Seconds(1)));
}
inline std::string formatSecond(WholeSeconds second) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(second), absl::UTCTimeZone());
}

// From `start` until just before `end`.
struct Span {
  static constexpr WholeSeconds kInfinite = INT64_MAX / 4;

  WholeSeconds start = 0;
  WholeSeconds end = 0;

  [[nodiscard]] WholeSeconds getLength() const { return end - start; }
  [[nodiscard]] bool contains(WholeSeconds second) const { return start <= second && second < end; }
  [[nodiscard]] WholeSeconds getOverlap(Span other) const {
    return std::max<WholeSeconds>(0, std::min(end, other.end) - std::max(start, other.start));
  }
  auto operator<=>(const Span&) const = default;
};

struct StageSpec {
  std::string name;
  std::string labels;
  NamedResources pod;
  int64_t count = 1;
  int64_t gangSize = 0;  // 0 for all of `count`
  Duration duration;

  [[nodiscard]] int64_t getGangSize() const { return gangSize > 0 ? gangSize : count; }
  bool operator==(const StageSpec&) const = default;
};

struct Repeat {
  std::string cron;
  absl::TimeZone zone;
  Duration window;

  bool operator==(const Repeat&) const = default;
};

enum class Mode { All, Any, Order, OrderNoGap };
enum class Prefer { Early, Late, LowCost };
enum class AtEnd { Release, Evict };

struct ReservationSpec {
  static constexpr size_t kMaxStages = 16;
  static constexpr int64_t kMaxCount = 10'000;
  // Both keep a status well inside the size of an API object.
  static constexpr size_t kMaxOccurrences = 1000;
  static constexpr size_t kMaxAllocations = 2000;

  std::string queue;
  std::optional<Time> earliest;
  std::optional<Time> deadline;
  std::optional<Repeat> repeat;
  Mode mode = Mode::All;
  Prefer prefer = Prefer::Early;
  AtEnd atEnd = AtEnd::Release;
  std::vector<StageSpec> stages;
  std::string errorMessage;  // why the object could not be read

  bool operator==(const ReservationSpec&) const = default;
};

// A number of pods in one partition during one span.
struct Allocation {
  std::string stage;
  Span span;
  std::string partition;
  NamedResources pod;
  int64_t count = 0;
  WholeSeconds occurrence = 0;  // with `repeat`: when its window opens

  bool operator==(const Allocation&) const = default;
};

// An accepted plan. It has its own copy of the spec, since it outlives a rejected edit.
struct Acceptance {
  ReservationSpec spec;
  Time acceptanceTime;
  std::vector<Allocation> allocations;

  bool operator==(const Acceptance&) const = default;
};

// A reason code, and a message that names the cause.
struct PlanningFailure {
  std::string reason;
  std::string message;
  std::optional<WholeSeconds> earliestFit;

  bool operator==(const PlanningFailure&) const = default;
};

// The durable part of a Reservation's status.
struct AdmissionResult {
  int64_t generation = 0;  // of the spec that admission last evaluated
  std::optional<Acceptance> accepted;
  std::optional<PlanningFailure> rejection;

  bool operator==(const AdmissionResult&) const = default;
};

// The admission result of an object that was since recreated from a backup. A tenant can write it, so it grants nothing
// that the spec could not request.
struct AdmissionBackup {
  std::vector<Allocation> allocations;  // without `pod`
  std::optional<PlanningFailure> rejection;
};

struct ReservationInfo {
  std::string uid;
  std::string namespaceName;
  std::string name;
  int64_t generation = 1;
  Time created;
  ReservationSpec spec;
  AdmissionResult admission;
  AdmissionBackup backup;
};

struct ReservationSettings {
  Duration horizon = absl::Hours(35 * 24);
  Duration leadTime = absl::Minutes(30);  // how long before a start its nodes are selected
  Duration lendAfter = absl::Minutes(10);
  Duration throttlePerStep = absl::Microseconds(50);  // throttles a namespace after an expensive admission
};

enum class ReservationPhase { Accepted, Rejected, Active, Completed };

inline std::string_view toString(ReservationPhase phase) {
  switch (phase) {
    case ReservationPhase::Rejected:
      return "Rejected";
    case ReservationPhase::Active:
      return "Active";
    case ReservationPhase::Completed:
      return "Completed";
    case ReservationPhase::Accepted:
      break;
  }
  return "Accepted";
}

struct ReservationReport {
  std::string uid;
  std::string namespaceName;
  std::string name;
  ReservationPhase phase{};
  AdmissionResult admission;
  std::optional<PlanningFailure> risk;

  bool operator==(const ReservationReport&) const = default;
};

// One reservation in one partition, while its window is open.
struct ActiveReservationReport {
  std::string namespaceName;
  std::string name;
  std::string queue;
  std::string partition;
  NamedResources reserved;
  NamedResources delivered;  // in use by its pods, or free and reserved for them
  NamedResources used;
  Duration lateness;  // from the start until all of it was free
};

struct ReservationSummary {
  std::vector<std::pair<ReservationPhase, int64_t>> phases;
  int64_t atRisk = 0;
  std::vector<ActiveReservationReport> active;
};

inline std::string makeReservationKey(std::string_view namespaceName, std::string_view name) {
  return std::string(namespaceName).append("/").append(name);
}

}  // namespace allot
