#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include <array>
#include <list>
#include <variant>

#include "core/base/pointer_map.h"
#include "core/queues/limits.h"

namespace allot {

struct ActiveReservation;
class Nodes;
struct Pod;
struct SchedulingUnit;

// Capacity that no running pod uses, but that is held for someone. canUseReservedCapacity() says who else may use it.
struct CapacityReservation {
  enum class Kind : uint8_t {
    // A pending pod owns these, and is accounted on its node and in its queue as if it ran.
    Provisional,  // admitted, and yet to appear
    Assumed,
    Preemption,
    // Checks subtract these from what is available.
    Backfill,  // for a large pod or gang, which smaller pods would otherwise starve
    Advance,   // for a Reservation
  };
  static constexpr size_t kKindCount = 5;

  using Owner = std::variant<const Pod*, const SchedulingUnit*, const ActiveReservation*>;

  Kind kind{};
  Owner owner;
  QueueId queue{};
  PartitionId partition{};
  std::optional<NodeId> node;  // without one, it reserves only quota
  Resources amount;
  Time start = kInfinitePast;  // pods that are certain to end by then may use it
  Time end = kInfiniteFuture;
  bool open = false;  // Advance: the reservation's pods may start

  // What a reservation without a node applies to.
  std::vector<QueueId> queuePath;  // Advance: `amount` under the limits of each of these
  std::optional<Limit> limit;      // Backfill: all that remains of this limit

  [[nodiscard]] bool isAdvance() const { return kind == Kind::Advance; }
  [[nodiscard]] bool isOwnedBy(Owner candidate) const { return owner == candidate; }
  template <class T>
  [[nodiscard]] const T& getOwner() const {
    return *std::get<const T*>(owner);
  }
};

// All reserved capacity, indexed by owner, kind, node (in Node::reservations) and queue.
class CapacityReservations {
 public:
  // The Advance reservations of quota under one queue.
  struct QueueIndex {
    std::vector<const CapacityReservation*> reservations;
    absl::flat_hash_map<PartitionId, Resources> upperBound;  // as if all were open at once, and unused
  };

  explicit CapacityReservations(Nodes& nodes) : nodes_(nodes) {}

  // Every owner must have been copied.
  void copyFrom(const CapacityReservations& source, PointerMap& pointers);

  // The result stays valid until it is removed.
  CapacityReservation& add(CapacityReservation reservation);
  void removeIf(CapacityReservation::Owner owner, absl::FunctionRef<bool(const CapacityReservation&)> predicate);
  void removeAll(CapacityReservation::Owner owner) {
    removeIf(owner, [](const CapacityReservation&) { return true; });
  }

  [[nodiscard]] bool isEmpty() const { return byOwner_.empty(); }
  [[nodiscard]] const std::list<CapacityReservation>& listByOwner(CapacityReservation::Owner owner) const;
  // In no particular order.
  [[nodiscard]] const absl::flat_hash_set<const CapacityReservation*>& listByKind(
      CapacityReservation::Kind kind) const {
    return byKind_[std::to_underlying(kind)];
  }
  [[nodiscard]] const QueueIndex* findByQueue(QueueId queue) const;

 private:
  void updateIndexes(const CapacityReservation& reservation, bool present);

  Nodes& nodes_;
  absl::node_hash_map<CapacityReservation::Owner, std::list<CapacityReservation>> byOwner_;
  std::array<absl::flat_hash_set<const CapacityReservation*>, CapacityReservation::kKindCount> byKind_;
  absl::flat_hash_map<QueueId, QueueIndex> byQueue_;
};

}  // namespace allot
