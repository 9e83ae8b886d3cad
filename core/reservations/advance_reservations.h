#pragma once

#include <absl/container/btree_set.h>

#include "core/reservations/reservation_planner.h"

namespace allot {

struct AdvanceReservation {
  std::string key;
  ReservationInfo info;
  ReservationOwner owner;  // under which its allocations are in the calendar
  bool loaded = false;
  WholeSeconds plannedUntil = 0;                       // with `repeat`: every earlier occurrence has been planned
  std::map<WholeSeconds, PlanningFailure> shortfalls;  // by occurrence: those that are infeasible

  [[nodiscard]] const Acceptance* getAcceptance() const {
    return info.admission.accepted ? &*info.admission.accepted : nullptr;
  }
};

// All reservations and their combined plan. Accepts and rejects specs, and has no knowledge of pods.
class AdvanceReservations {
 public:
  explicit AdvanceReservations(Cluster& cluster) : cluster_(cluster), supply_(cluster, calendar) {}

  void copyFrom(const AdvanceReservations& source);

  // `info.admission` is used only for an unknown reservation. After that, this class is authoritative.
  void set(ReservationInfo info);
  void remove(const std::string& key);
  // After any change to queues, labels or namespaces.
  void onConfigChanged();

  // Runs the work that is due: loads stored allocations, plans occurrences that have entered the horizon, admits a
  // batch of new specs, and replans after a loss of capacity.
  void runDueWork(Time now);
  // When runDueWork() next has work. Cheap enough to call after every event.
  [[nodiscard]] Time getNextDueTime() const;
  // Removes the occurrences that have ended.
  void pruneEndedOccurrences(const std::string& key, Time now);

  [[nodiscard]] const AdvanceReservation* find(std::string_view key) const;
  // The keys of the reservations that were changed or removed since the last call.
  absl::btree_set<std::string> takeChangedKeys() { return std::exchange(changed_, {}); }
  [[nodiscard]] bool hasChanges() const { return !changed_.empty(); }
  Calendar::Entry toCalendarEntry(const Allocation& allocation);

  ReservationSettings settings;
  Calendar calendar;

 private:
  using Allocations = std::vector<Allocation>;
  struct OldestFirst {
    bool operator()(const AdvanceReservation* a, const AdvanceReservation* b) const {
      return std::tie(a->getAcceptance()->acceptanceTime, a->key) <
             std::tie(b->getAcceptance()->acceptanceTime, b->key);
    }
  };

  // A namespace is throttled after an expensive admission, so that it cannot keep the engine busy.
  struct Throttle {
    Time until;
    absl::btree_set<std::string> postponed;
  };

  // In advance_reservations.cc.
  void load(AdvanceReservation& reservation);
  void unload(AdvanceReservation& reservation);
  void updateCalendar(const ReservationOwner& owner, const Allocations& allocations, bool add);
  void applyConfigChange();

  // In admission.cc.
  void admitBatch(Time now);
  void admit(AdvanceReservation& reservation, WholeSeconds now, ReservationPlanner::StepCounter& stepCounter);
  std::expected<Allocations, PlanningFailure> planReservation(const AdvanceReservation& reservation,
                                                              const ReservationOwner& owner, WholeSeconds now,
                                                              ReservationPlanner::StepCounter& stepCounter);
  std::expected<Allocations, PlanningFailure> fitOccurrence(ReservationPlanner& planner, const ReservationSpec& spec,
                                                            Span window, Prefer prefer, WholeSeconds occurrence);
  [[nodiscard]] Span getWindow(const ReservationSpec& spec, WholeSeconds occurrence, WholeSeconds now) const;
  [[nodiscard]] WholeSeconds getHorizonEnd(WholeSeconds now) const { return now + ceilToSeconds(settings.horizon); }

  // Applies a backup that reserves nothing: a rejection, or allocations that have all ended. Returns false for any
  // other.
  bool restoreFinalResult(AdvanceReservation& reservation, WholeSeconds now);
  // Adds the backup's allocations for `occurrence` to the calendar. Returns nullopt unless they match the spec and fit.
  std::optional<Allocations> restoreOccurrence(const AdvanceReservation& reservation, const ReservationOwner& owner,
                                               const std::vector<ResolvedStage>& resolvedStages,
                                               WholeSeconds occurrence, WholeSeconds now,
                                               ReservationPlanner::StepCounter& stepCounter);
  // The same for the occurrences of a repeating spec that opened before `now` and have not ended.
  Allocations restoreOpenOccurrences(const AdvanceReservation& reservation, const ReservationOwner& owner,
                                     const std::vector<ResolvedStage>& resolvedStages, WholeSeconds now,
                                     ReservationPlanner::StepCounter& stepCounter);

  // In replanning.cc.
  void extendOccurrences(AdvanceReservation& reservation, WholeSeconds now);
  void replan(Time now);
  void findInfeasible(WholeSeconds now);
  std::optional<PlanningFailure> tryAddAllocations(const AdvanceReservation& reservation,
                                                   const Allocations& allocations, WholeSeconds now);
  std::optional<Allocations> moveToOtherPartitions(const AdvanceReservation& reservation,
                                                   const Allocations& allocations, WholeSeconds now);
  std::expected<Allocations, PlanningFailure> refitOccurrence(const AdvanceReservation& reservation,
                                                              WholeSeconds occurrence, WholeSeconds now, bool isNew,
                                                              ReservationPlanner::StepCounter& stepCounter);
  void replanOccurrence(AdvanceReservation& reservation, WholeSeconds occurrence, Allocations allocations,
                        WholeSeconds now, ReservationPlanner::StepCounter& stepCounter);

  Cluster& cluster_;
  Supply supply_;
  absl::node_hash_map<std::string, AdvanceReservation> reservations_;
  absl::btree_set<AdvanceReservation*, OldestFirst> accepted_;  // those that are loaded
  absl::btree_set<std::string> unloaded_;
  absl::btree_set<std::pair<Time, std::string>> pendingAdmission_;
  std::map<std::string, Throttle> throttledNamespaces_;
  absl::btree_set<std::string> changed_;

  Time lastAcceptanceTime_ = kInfinitePast;
  Time nextReviewTime_ = kInfiniteFuture;  // when an occurrence enters the horizon, or an end may clear a risk
  Time replanNotBefore_ = kInfinitePast;
  bool configChanged_ = false;
  bool replanAll_ = false;
  bool capacityFreed_ = false;
  uint64_t capacityVersion_ = 0;
  std::vector<std::string> unchecked_;       // keys that the current replanning round has not checked yet
  absl::btree_set<std::string> infeasible_;  // keys that failed this round's check, or have a shortfall
  int64_t checkCount_ = 0;                   // in this round
};

}  // namespace allot
