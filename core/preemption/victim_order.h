#pragma once

// Which of the pods that may be evicted go first. victim_policy.h says which may.

#include <compare>

#include "core/pending/scheduling_unit.h"

namespace allot {

// Why a pod may be evicted, in the order in which such pods go. The last two go only for a Reservation.
enum class VictimClass : uint8_t {
  BorrowsWithoutAccess,
  Borrows,
  OverGuarantee,
  OverImpliedShare,  // it is inside its guarantee of devices, but uses cpu or memory that comes with other devices
  LowerPriority,
  Expiring,  // its own Reservation ends by the start
  Movable,   // it is inside its guarantee, so it must fit elsewhere
};

// The lesser is evicted first.
struct VictimRank {
  bool bound = true;  // else it is only assumed, and is requeued without an eviction
  VictimClass victimClass{};
  bool preemptedLast = false;
  int32_t priority = 0;

  auto operator<=>(const VictimRank&) const = default;
};

// The negated overuse ratio of each queue on a path, from the top down. The lesser is further over its guarantee.
using OveruseRatios = absl::InlinedVector<double, 3>;

OveruseRatios getOveruseRatios(const TentativeState& state, QueueId queue, PartitionId partition,
                               const Resources& preemptorRequest);

// Pods that a disruption budget protects go last, and among them, those that were given notice first.
struct PdbRank {
  bool protectedByPdb = false;
  Time preemptionNoticeTime = kInfinitePast;

  auto operator<=>(const PdbRank&) const = default;
};

// Orders the candidates on one node, or under one limit. The lesser is evicted first.
struct VictimSortKey {
  PdbRank pdbRank;
  VictimRank rank;
  double contribution = 0;  // to the shortfall; negated if large pods go first
  OveruseRatios overuse;
  Duration age;
  uint64_t invertedSerial = 0;

  std::partial_ordering operator<=>(const VictimSortKey&) const = default;
};

// From 0 to 1: how much of `shortfall` the eviction frees, per pod that it costs.
double getContribution(const Pod& victim, const Resources& shortfall);

// Orders plans. The lesser wins.
struct PreemptionCost {
  size_t pdbViolationCount = 0;
  std::optional<VictimRank> maxRank;  // unset without victims
  size_t evictionCount = 0;
  OveruseRatios overuse{0};
  Duration minAge;

  std::partial_ordering operator<=>(const PreemptionCost&) const = default;
};

}  // namespace allot
