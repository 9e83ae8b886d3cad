#pragma once

#include <string>
#include <string_view>

namespace allot {

// Why a pod waits. docs/waiting.md says what to do about each.
enum class ReasonCode {
  InvalidPod,
  UnknownQueue,
  ForbiddenQueue,
  QueueNotReady,
  QueueClosed,
  NoAccess,
  NoNodes,
  NoNodeFits,
  ExceedsMax,
  QueueAtMax,
  NamespaceAtMax,
  BehindInLine,
  NoRoom,
  Locality,
  Reclaiming,
  GangIncomplete,
  GangStarting,
  SchedulerRejects,
  UnknownReservation,
  ReservationRejected,
  ReservationNotOpen,
  ReservationFull,
  ReservationEnded,
};

std::string_view toString(ReasonCode code);

// `detail` contains no value that changes while the cause persists, since each change costs a write per pod.
struct Reason {
  ReasonCode code{};
  std::string detail;

  [[nodiscard]] std::string format() const { return std::string(toString(code)) + ": " + detail; }
  bool operator==(const Reason&) const = default;
};

}  // namespace allot
