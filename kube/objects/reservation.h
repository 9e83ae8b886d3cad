#pragma once

// Encoding of a Reservation, whose status is the durable record of its allocations.

#include <vector>

#include "core/api/reservation.h"
#include "kube/objects/status.h"

namespace allot::kube {

// Loads the time zone that the spec names.
ReservationInfo decodeReservation(Field object);

std::string makeReservationPath(std::string_view namespaceName, std::string_view name);

// The stored fields of a Reservation that determine which writes and Events are needed.
struct StoredReservation {
  std::string uid;
  uint64_t resourceVersion = 0;
  StoredStatus status;
  std::string phase;
  int64_t observedGeneration = 0;
  std::map<std::string, size_t> occurrenceDigests;  // of the allocations, by occurrence
  // A merge patch that copies the admission result into an annotation, which survives a restore from `kubectl get -o
  // yaml` while the status does not. Empty if the annotation is current.
  std::string backupPatch;
};
StoredReservation decodeStoredReservation(Field object);

struct ReservationUpdate {
  std::string patch;                // a JSON patch for the status subresource; empty if it would change nothing
  std::vector<std::string> events;  // Event bodies that describe the change
};
ReservationUpdate encodeReservationUpdate(const ReservationReport& report, const StoredReservation& stored, Time now);

}  // namespace allot::kube
