#include "controller/reservation_writer.h"

#include "kube/objects/encode.h"

namespace allot::controller {

ReservationWriter::ReservationWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry)
    : engine_(engine),
      api_(api),
      telemetry_(telemetry),
      loop_(engine, api, telemetry,
            {.kind = "status",
             .pollInterval = absl::Milliseconds(50),
             .listChangedKeys =
                 [this] { return engine_.runQuery([](Engine& it) { return it.takeChangedReservations(); }); },
             .makePatch = [this](const std::string& key) { return makePatch(key); }}) {}

void ReservationWriter::onUpdate(const std::string& key, kube::StoredReservation stored) {
  const std::scoped_lock lock(mutex_);
  kube::StoredReservation& entry = stored_[key];
  // The response to a write can be newer than the watch event.
  if (entry.uid == stored.uid && entry.resourceVersion > stored.resourceVersion) return;
  entry = std::move(stored);
  loop_.enqueueKey(key);
}

void ReservationWriter::onDelete(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  stored_.erase(key);
}

WriteLoop::Patch ReservationWriter::makePatch(const std::string& key) {
  const auto report = engine_.runQuery([&](Engine& engine) { return engine.getReservationReport(key); });
  kube::StoredReservation stored;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = stored_.find(key); found != stored_.end()) stored = found->second;
  }
  if (!report || report->uid != stored.uid) return {};
  kube::ReservationUpdate update = kube::encodeReservationUpdate(*report, stored, absl::Now());
  const std::string path = kube::makeReservationPath(report->namespaceName, report->name);
  if (update.patch.empty()) {
    return {path, kube::PatchKind::Merge, std::move(stored.backupPatch),
            [this, key](const std::string& response) { cacheResponse(key, response); }};
  }
  const auto onSuccess =
      [this, key, events = std::move(update.events),
       eventsPath = kube::makeEventsPath({.namespaceName = report->namespaceName})](const std::string& response) {
        cacheResponse(key, response);
        for (const std::string& event : events)
          telemetry_.recordApiWrite("event", api_.post(eventsPath, event).has_value());
      };
  return {path + "/status", kube::PatchKind::Json, std::move(update.patch), onSuccess};
}

void ReservationWriter::cacheResponse(const std::string& key, const std::string& response) {
  const Result<kube::Field> object = kube::Field::parse(response);
  if (!object) return;
  kube::StoredReservation latest = kube::decodeStoredReservation(*object);
  const std::scoped_lock lock(mutex_);
  const auto found = stored_.find(key);
  if (found != stored_.end() && found->second.resourceVersion < latest.resourceVersion)
    found->second = std::move(latest);
}

}  // namespace allot::controller
