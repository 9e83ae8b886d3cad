#pragma once

#include <list>

#include "controller/drain_writer.h"
#include "controller/node_writer.h"
#include "controller/reservation_writer.h"
#include "controller/status_writer.h"
#include "kube/client/connection.h"
#include "service/shared_engine.h"

namespace allot::controller {

// Lists and watches the API server into the engine, and starts the engine when every initial list is complete.
class Watches {
 public:
  // A follower has no writers for reservations, and does not watch them.
  Watches(const std::shared_ptr<kube::Connection>& connection, SharedEngine& engine, StatusWriter& statusWriter,
          ReservationWriter* reservationWriter = nullptr, NodeWriter* nodeWriter = nullptr,
          DrainWriter* drainWriter = nullptr);
  ~Watches();

 private:
  class Informer;
  std::atomic<size_t> unsyncedCount_;
  std::list<Informer> informers_;
};

}  // namespace allot::controller
