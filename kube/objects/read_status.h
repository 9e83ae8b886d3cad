#pragma once

// Decodes the status that Allot wrote, for the CLI.

#include "core/api/reports.h"
#include "core/api/reservation.h"
#include "kube/objects/field.h"

namespace allot::kube {

// `total` stays empty, because a status keeps only a summary of it.
QueueReport readQueueStatus(Field queue);
ReservationReport readReservationStatus(Field reservation);

}  // namespace allot::kube
