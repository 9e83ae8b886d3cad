#pragma once

#include "core/activation/active_allocation.h"
#include "core/activation/membership.h"

namespace allot {

// Delivers accepted reservations: allocates their nodes, frees those in time, and admits their pods.
//
// One reconcile() derives all of that afresh for one reservation, so a restart needs nothing but the allocations.
class Activations {
 public:
  Activations(Cluster& cluster, UnschedulableIndex& unschedulable, Preemptions& preemptions, Evictions& evictions,
              PodTracker& tracker, AdvanceReservations& reservations)
      : cluster_(cluster),
        unschedulable_(unschedulable),
        preemptions_(preemptions),
        evictions_(evictions),
        reservations_(reservations),
        membership_(cluster, unschedulable, evictions, tracker) {}

  // The cluster must have been copied.
  void copyFrom(const Activations& source, const PointerMap& pointers);

  // Does whatever is due. It costs next to nothing when that is nothing.
  void advance();
  [[nodiscard]] Time getNextTimer() const;
  // After a change to disruption budgets or queues, which may have protected pods past the end of their window.
  void onProtectionChanged();

  // The keys of the reservations whose report may have changed since the last call.
  std::vector<std::string> takeChangedKeys();
  [[nodiscard]] auto listKeys() const { return std::views::keys(activations_); }
  // Nothing for one that is deleted, or yet to be evaluated.
  [[nodiscard]] std::optional<ReservationReport> getReport(std::string_view key) const;
  [[nodiscard]] ReservationSummary summarize() const;

 private:
  struct Activation {
    std::string key;
    uint64_t serial = 0;
    Time timer = kInfiniteFuture;
    ActiveReservation* active = nullptr;
    ReservationOwner owner;
    std::vector<ActiveAllocation> allocations;  // by span

    std::optional<Resources> usage;   // at the last reconcile()
    Time lastUsedAt = kInfinitePast;  // when its pods last came, went or waited
    Time blockedSince = kInfiniteFuture;
    std::optional<PlanningFailure> blockage;

    ReservationPhase phase{};
    std::optional<PlanningFailure> risk;
    size_t allocationCount = 0;
  };

  // In activations.cc. Each step of reconcile() that returns a time is due again then.
  void applyReservationChanges();
  void applyNodeChanges();
  void reconcileSoon(Activation& activation);
  void reconcile(Activation& activation);
  void erase(Activation& activation);
  Time updateAllocations(Activation& activation, const AdvanceReservation& reservation);
  Time updateLending(Activation& activation);
  Time allocateAndEvict(Activation& activation, const AdvanceReservation& reservation);
  Time evictWhenDue(const Activation& activation, std::span<ActiveAllocation> allocations, const PodGroup& victims);
  Time updateLateness(Activation& activation);
  void updateStatus(Activation& activation, const AdvanceReservation& reservation);

  // In accounting.cc.
  void reserveNodes(const Activation& activation, const ActiveAllocation& allocation);
  void reserveQuota(const Activation& activation);
  void deductFromGuarantee(Activation& activation);
  void releaseCapacity(const Activation& activation);
  void projectGuarantees(WholeSeconds time, Guarantees& guarantees) const;
  void activateAffectedUnits(const Activation& activation, const std::vector<ActiveAllocation>& formerAllocations);
  [[nodiscard]] int64_t countDeliveredSlots(const Activation& activation, const ActiveAllocation& allocation) const;

  Cluster& cluster_;
  UnschedulableIndex& unschedulable_;
  Preemptions& preemptions_;
  Evictions& evictions_;
  AdvanceReservations& reservations_;
  ReservationMembership membership_;

  absl::node_hash_map<std::string, Activation> activations_;
  absl::btree_set<Activation*, BySerial> withAllocations_;
  absl::btree_set<Activation*, BySerial> withExpiredPods_;
  Timers<Activation> timers_;
  absl::btree_set<std::string> changedKeys_;
  uint64_t layoutVersion_ = 0;
  bool recovering_ = true;
};

}  // namespace allot
