#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "core/api/reason.h"
#include "core/base/pointer_map.h"
#include "core/base/time.h"
#include "core/resources/resources.h"

namespace allot {

struct PodClass;

// Evictions for a reservation precede its start by the grace period plus this, for the API server and the kubelet.
inline constexpr Duration kEvictionMargin = absl::Seconds(2);

// What a Reservation means to scheduling at present. Activations writes it, and the rules for pods read it.
struct ActiveReservation {
  struct Window {
    Resources amount;
    Time end = kInfinitePast;

    bool operator==(const Window&) const = default;
  };

  // With no rejection and no open window, its pods are ordinary pods.
  struct Terms {
    QueueId queue{};
    std::optional<Reason> rejection;
    absl::btree_map<PartitionId, Window> openWindows;
    bool evictsAtEnd = false;

    bool operator==(const Terms&) const = default;
  };

  [[nodiscard]] const Window* findOpenWindow(PartitionId partition) const;
  // kInfinitePast if no window is open in the partition.
  [[nodiscard]] Time getWindowEnd(PartitionId partition) const;
  [[nodiscard]] const Resources& getUsage(PartitionId partition) const;
  // Whether the open window has enough for `request` in addition to `used`. Only reserved resources are compared, and
  // never pod slots: several small pods may share the resources of one reserved pod.
  [[nodiscard]] bool canFit(PartitionId partition, const Resources& request, const Resources& used) const;
  // Whether the open window has each device of the class, and is large enough for one pod.
  [[nodiscard]] bool suitsClass(PartitionId partition, const PodClass& podClass, const ResourceNames& names) const;
  // Whether the class requests any resource of the open window. Nothing would bound the number of pods that do not.
  [[nodiscard]] bool isConsumedBy(PartitionId partition, const PodClass& podClass) const;

  std::string key;
  std::string namespaceName;
  std::optional<Terms> terms;  // unset while there is no such Reservation
  NodeSet nodes;               // allocated to the open windows
  bool overcommitted = false;  // the plan cannot meet it, so its nodes go to reservations that it can
  absl::flat_hash_map<PartitionId, Resources> usage;
  std::vector<PodClass*> podClasses;
};

class ActiveReservations {
 public:
  // The pod classes must have been copied.
  void copyFrom(const ActiveReservations& source, PointerMap& pointers);

  ActiveReservation& intern(std::string_view namespaceName, std::string_view name);
  void eraseIfUnused(const ActiveReservation& reservation);

  // A reservation is dirty when its pods have changed since it was last reconciled.
  void markDirty(const ActiveReservation& reservation) { dirtyKeys_.insert(reservation.key); }
  void markClean(const ActiveReservation& reservation) { dirtyKeys_.erase(reservation.key); }
  absl::btree_set<std::string> takeDirtyKeys() { return std::exchange(dirtyKeys_, {}); }

 private:
  absl::node_hash_map<std::string, ActiveReservation> byKey_;
  absl::btree_set<std::string> dirtyKeys_;
};

}  // namespace allot
