#include "controller/watches.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "kube/client/http.h"
#include "kube/client/watcher.h"
#include "kube/objects/decode.h"
#include "kube/objects/names.h"

namespace allot::controller {
namespace {

using kube::Field;
using EngineUpdate = std::move_only_function<void(Engine&)>;
using ObjectKey = std::pair<std::string, std::string>;  // namespace and name

// Small enough that applying a batch does not noticeably delay a filter call.
constexpr size_t kMaxBatchSize = 100;

struct WatchedKind {
  std::string path;
  std::function<EngineUpdate(Field)> set;
  // Null for pods. They are keyed by UID, and the engine removes stale ones itself, since filter calls also add pods.
  std::function<void(Engine&, const ObjectKey&)> remove;
};

// Decodes on the watcher's thread, outside the lock.
template <class Info, class Argument>
std::function<EngineUpdate(Field)> makeSetHandler(Info (*decode)(Field), void (Engine::*set)(Argument)) {
  return [=](Field object) -> EngineUpdate {
    return [set, info = decode(object)](Engine& engine) mutable { (engine.*set)(std::move(info)); };
  };
}

auto makeRemoveHandler(void (Engine::*remove)(std::string_view)) {
  return [=](Engine& engine, const ObjectKey& key) { (engine.*remove)(key.second); };
}

// For Allot's custom resources. The stored status is cached after the engine has received the spec.
WatchedKind attachStatusWriter(const WatchedKind& kind, StatusWriter& statusWriter) {
  return {kind.path,
          [kind, &statusWriter](Field object) -> EngineUpdate {
            return [&statusWriter, set = kind.set(object),
                    path = absl::StrCat(kind.path, "/", object["metadata"]["name"].asStringView()),
                    stored = kube::decodeStatus(object)](Engine& engine) mutable {
              set(engine);
              statusWriter.onUpdate(path, std::move(stored));
            };
          },
          [kind, &statusWriter](Engine& engine, const ObjectKey& key) {
            kind.remove(engine, key);
            statusWriter.onDelete(absl::StrCat(kind.path, "/", key.second));
          }};
}

WatchedKind attachNodeWriter(const WatchedKind& kind, NodeWriter& writer) {
  return {kind.path,
          [&writer, set = kind.set](Field object) {
            writer.onUpdate(object["metadata"]["name"].asString(), kube::decodeScaleDownProtection(object));
            return set(object);
          },
          [kind, &writer](Engine& engine, const ObjectKey& key) {
            kind.remove(engine, key);
            writer.onDelete(key.second);
          }};
}

WatchedKind attachDrainWriter(const WatchedKind& kind, DrainWriter* writer) {
  if (writer == nullptr) return kind;
  return {kind.path,
          [writer, set = kind.set](Field object) {
            writer->onUpdate(object);
            return set(object);
          },
          [kind, writer](Engine& engine, const ObjectKey& key) {
            kind.remove(engine, key);
            writer->onDelete(key.second);
          }};
}

WatchedKind makeReservationKind(ReservationWriter& writer) {
  return {std::string(kube::kReservationsPath),
          [&writer](Field object) -> EngineUpdate {
            return [&writer, info = kube::decodeReservation(object),
                    stored = kube::decodeStoredReservation(object)](Engine& engine) mutable {
              writer.onUpdate(makeReservationKey(info.namespaceName, info.name), std::move(stored));
              engine.setReservation(std::move(info));
            };
          },
          [&writer](Engine& engine, const ObjectKey& key) {
            engine.removeReservation(key.first, key.second);
            writer.onDelete(makeReservationKey(key.first, key.second));
          }};
}

std::vector<WatchedKind> makeWatchedKinds(StatusWriter& statusWriter, ReservationWriter* reservationWriter,
                                          NodeWriter* nodeWriter, DrainWriter* drainWriter) {
  const WatchedKind nodeKind{"/api/v1/nodes", makeSetHandler(kube::decodeNode, &Engine::setNode),
                             makeRemoveHandler(&Engine::removeNode)};
  std::vector<WatchedKind> kinds{
      // Succeeded pods are included, because they count toward their gang.
      {"/api/v1/pods?fieldSelector=status.phase%21%3DFailed", makeSetHandler(kube::decodePod, &Engine::setPod)},
      nodeWriter != nullptr ? attachNodeWriter(nodeKind, *nodeWriter) : nodeKind,
      {"/api/v1/namespaces", makeSetHandler(kube::decodeNamespace, &Engine::setNamespace),
       makeRemoveHandler(&Engine::removeNamespace)},
      {"/apis/policy/v1/poddisruptionbudgets",
       makeSetHandler(kube::decodeDisruptionBudget, &Engine::setDisruptionBudget),
       [](Engine& engine, const ObjectKey& key) { engine.removeDisruptionBudget(key.first, key.second); }},
      attachStatusWriter(
          {std::string(kube::kNodeLabelsPath), makeSetHandler(kube::decodeNodeLabel, &Engine::setNodeLabel),
           makeRemoveHandler(&Engine::removeNodeLabel)},
          statusWriter),
      attachStatusWriter(
          attachDrainWriter({std::string(kube::kQueuesPath), makeSetHandler(kube::decodeQueue, &Engine::setQueue),
                             makeRemoveHandler(&Engine::removeQueue)},
                            drainWriter),
          statusWriter),
  };
  if (reservationWriter != nullptr) kinds.push_back(makeReservationKind(*reservationWriter));
  return kinds;
}

}  // namespace

class Watches::Informer {
 public:
  Informer(const std::shared_ptr<kube::Connection>& connection, WatchedKind kind, SharedEngine& engine,
           std::atomic<size_t>& unsyncedCount)
      : kind_(std::move(kind)),
        engine_(engine),
        unsyncedCount_(unsyncedCount),
        // All kinds may be listed concurrently, and only pods are numerous enough to justify the memory of large pages.
        watcher_(connection, kind_.remove ? kube::withQuery(kind_.path, "limit=100") : kind_.path,
                 {[this] { beginListing(); }, [this](bool deleted, Field object) { handleEvent(deleted, object); },
                  [this] { flushBatch(); }, [this] { endListing(); },
                  [this](std::string_view version) { setListResourceVersion(version); }}) {}

 private:
  void beginListing() {
    unseenKeys_ = knownKeys_;
    if (!kind_.remove) batch_.emplace_back(&Engine::beginPodListing);
    flushBatch();
  }

  void setListResourceVersion(std::string_view version) {
    if (!absl::SimpleAtoi(version, &listResourceVersion_)) listResourceVersion_ = UINT64_MAX;
  }

  void handleEvent(bool deleted, Field object) {
    const Field metadata = object["metadata"];
    if (kind_.remove) {
      ObjectKey key{metadata["namespace"].asString(), metadata["name"].asString()};
      unseenKeys_.erase(key);
      deleted ? removeObject(key) : void(knownKeys_.insert(std::move(key)));
    } else if (deleted) {
      batch_.emplace_back([uid = metadata["uid"].asString()](Engine& engine) { engine.removePod(uid); });
    }
    if (!deleted) batch_.push_back(kind_.set(object));
    if (batch_.size() >= kMaxBatchSize) flushBatch();
  }

  void removeObject(const ObjectKey& key) {
    knownKeys_.erase(key);
    batch_.emplace_back([this, key](Engine& engine) { kind_.remove(engine, key); });
  }

  void endListing() {
    for (const ObjectKey& key : std::exchange(unseenKeys_, {})) removeObject(key);
    if (!kind_.remove)
      batch_.emplace_back([version = listResourceVersion_](Engine& engine) { engine.endPodListing(version); });
    flushBatch();
    if (std::exchange(synced_, true) || --unsyncedCount_ > 0) return;
    engine_.runUpdate([](Engine& engine) { engine.start(); });
    spdlog::info("the cluster's state is loaded");
  }

  void flushBatch() {
    if (batch_.empty()) return;
    engine_.runUpdate([&](Engine& engine) {
      for (EngineUpdate& update : batch_) update(engine);
    });
    batch_.clear();
  }

  WatchedKind kind_;
  SharedEngine& engine_;
  std::atomic<size_t>& unsyncedCount_;
  bool synced_ = false;
  uint64_t listResourceVersion_ = 0;
  absl::flat_hash_set<ObjectKey> knownKeys_;
  absl::flat_hash_set<ObjectKey> unseenKeys_;  // not yet seen in the current list
  std::vector<EngineUpdate> batch_;
  kube::Watcher watcher_;  // Last, so that its thread runs only while the other members exist.
};

Watches::Watches(const std::shared_ptr<kube::Connection>& connection, SharedEngine& engine, StatusWriter& statusWriter,
                 ReservationWriter* reservationWriter, NodeWriter* nodeWriter, DrainWriter* drainWriter) {
  std::vector<WatchedKind> kinds = makeWatchedKinds(statusWriter, reservationWriter, nodeWriter, drainWriter);
  unsyncedCount_ = kinds.size();
  for (WatchedKind& kind : kinds) informers_.emplace_back(connection, std::move(kind), engine, unsyncedCount_);
}

Watches::~Watches() = default;

}  // namespace allot::controller
