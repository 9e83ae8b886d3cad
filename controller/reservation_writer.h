#pragma once

#include "controller/write_loop.h"
#include "kube/objects/reservation.h"

namespace allot::controller {

// Writes each Reservation's status as soon as it changes, and records the change in Events. Thread-safe.
class ReservationWriter {
 public:
  ReservationWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry);

  // `key` is from makeReservationKey().
  void onUpdate(const std::string& key, kube::StoredReservation stored);
  void onDelete(const std::string& key);

 private:
  WriteLoop::Patch makePatch(const std::string& key);
  void cacheResponse(const std::string& key, const std::string& response);

  SharedEngine& engine_;
  kube::Api& api_;
  Telemetry& telemetry_;
  std::mutex mutex_;  // Guards stored_.
  std::map<std::string, kube::StoredReservation> stored_;
  WriteLoop loop_;
};

}  // namespace allot::controller
