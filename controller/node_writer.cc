#include "controller/node_writer.h"

namespace allot::controller {

NodeWriter::NodeWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry)
    : engine_(engine),
      loop_(engine, api, telemetry,
            {.kind = "node",
             .pollInterval = absl::Seconds(1),
             .writeInterval = absl::Milliseconds(10),
             .listChangedKeys = [this] { return listChangedNodes(); },
             .makePatch = [this](const std::string& name) { return makePatch(name); }}) {}

void NodeWriter::onUpdate(const std::string& name, kube::ScaleDownProtection stored) {
  const std::scoped_lock lock(mutex_);
  if (stored.hasMarker || reservedNodes_.contains(name)) loop_.enqueueKey(name);
  stored_[name] = std::move(stored);
}

void NodeWriter::onDelete(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  stored_.erase(name);
}

std::vector<std::string> NodeWriter::listChangedNodes() {
  if (const uint64_t updateCount = engine_.getUpdateCount();
      std::exchange(lastUpdateCount_, updateCount) == updateCount)
    return {};
  const std::vector<std::string> names = engine_.runQuery([](Engine& engine) { return engine.listReservedNodes(); });
  const std::scoped_lock lock(mutex_);
  auto before = std::exchange(reservedNodes_, {names.begin(), names.end()});
  std::vector<std::string> changed;
  for (const std::string& name : names) {
    if (before.erase(name) == 0) changed.push_back(name);
  }
  changed.insert(changed.end(), before.begin(), before.end());
  return changed;
}

WriteLoop::Patch NodeWriter::makePatch(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto stored = stored_.find(name);
  if (stored == stored_.end()) return {};
  return {.path = "/api/v1/nodes/" + name,
          .body = kube::encodeScaleDownProtection(stored->second, reservedNodes_.contains(name))};
}

}  // namespace allot::controller
