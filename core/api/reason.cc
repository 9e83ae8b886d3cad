#include "core/api/reason.h"

namespace allot {

std::string_view toString(ReasonCode code) {
  switch (code) {
    case ReasonCode::InvalidPod:
      return "InvalidPod";
    case ReasonCode::UnknownQueue:
      return "UnknownQueue";
    case ReasonCode::ForbiddenQueue:
      return "ForbiddenQueue";
    case ReasonCode::QueueNotReady:
      return "QueueNotReady";
    case ReasonCode::QueueClosed:
      return "QueueClosed";
    case ReasonCode::NoAccess:
      return "NoAccess";
    case ReasonCode::NoNodes:
      return "NoNodes";
    case ReasonCode::NoNodeFits:
      return "NoNodeFits";
    case ReasonCode::ExceedsMax:
      return "ExceedsMax";
    case ReasonCode::QueueAtMax:
      return "QueueAtMax";
    case ReasonCode::NamespaceAtMax:
      return "NamespaceAtMax";
    case ReasonCode::BehindInLine:
      return "BehindInLine";
    case ReasonCode::NoRoom:
      return "NoRoom";
    case ReasonCode::Locality:
      return "Locality";
    case ReasonCode::Reclaiming:
      return "Reclaiming";
    case ReasonCode::GangIncomplete:
      return "GangIncomplete";
    case ReasonCode::GangStarting:
      return "GangStarting";
    case ReasonCode::SchedulerRejects:
      return "SchedulerRejects";
    case ReasonCode::UnknownReservation:
      return "UnknownReservation";
    case ReasonCode::ReservationRejected:
      return "ReservationRejected";
    case ReasonCode::ReservationNotOpen:
      return "ReservationNotOpen";
    case ReasonCode::ReservationFull:
      return "ReservationFull";
    case ReasonCode::ReservationEnded:
      return "ReservationEnded";
  }
  return {};
}

}  // namespace allot
