#include "controller/drain_writer.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "kube/objects/decode.h"
#include "kube/objects/encode.h"
#include "kube/objects/names.h"

namespace allot::controller {
namespace {

// A queue that runs one short pod after another keeps its finalizer in between.
constexpr Duration kFinalizerIdleTimeout = absl::Seconds(10);

}  // namespace

DrainWriter::DrainWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry)
    : engine_(engine),
      loop_(engine, api, telemetry,
            {.kind = "finalizer",
             .pollInterval = absl::Milliseconds(100),
             .writeInterval = absl::Milliseconds(5),
             .listChangedKeys = [this] { return listOutdatedQueues(); },
             .makePatch = [this](const std::string& name) { return makePatch(name); }}) {}

bool DrainWriter::StoredQueue::hasFinalizer() const { return std::ranges::contains(finalizers, kube::kDrainFinalizer); }

void DrainWriter::onUpdate(kube::Field queue) {
  const std::scoped_lock lock(mutex_);
  StoredQueue& stored = stored_[queue["metadata"]["name"].asString()];
  stored.finalizers = kube::decodeFinalizers(queue);
  stored.terminating = static_cast<bool>(queue["metadata"]["deletionTimestamp"]);
}

void DrainWriter::onDelete(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  stored_.erase(name);
}

bool DrainWriter::needsFinalizer(const std::string& name, const StoredQueue& queue, Time now) const {
  // The API server rejects new finalizers on a terminating object.
  if (queue.terminating) return queue.hasFinalizer() && queuesInUse_.contains(name);
  return queuesInUse_.contains(name) || (queue.hasFinalizer() && now < queue.lastUsedAt + kFinalizerIdleTimeout);
}

std::vector<std::string> DrainWriter::listOutdatedQueues() {
  if (const uint64_t updateCount = engine_.getUpdateCount();
      std::exchange(lastUpdateCount_, updateCount) != updateCount) {
    const std::vector<std::string> names = engine_.runQuery([](Engine& engine) { return engine.listQueuesInUse(); });
    queuesInUse_ = {names.begin(), names.end()};
  }
  const Time now = absl::Now();
  std::vector<std::string> outdated;
  const std::scoped_lock lock(mutex_);
  for (auto& [name, queue] : stored_) {
    if (queuesInUse_.contains(name)) queue.lastUsedAt = now;
    if (needsFinalizer(name, queue, now) != queue.hasFinalizer()) outdated.push_back(name);
  }
  return outdated;
}

WriteLoop::Patch DrainWriter::makePatch(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto found = stored_.find(name);
  if (found == stored_.end()) return {};
  const StoredQueue& queue = found->second;
  const bool needed = needsFinalizer(name, queue, absl::Now());
  if (needed == queue.hasFinalizer()) return {};
  // Updates the cache, so that the patch is not repeated before the watch event arrives.
  const auto updateCache = [this, name, before = queue.finalizers, needed](const std::string&) {
    const std::scoped_lock lock(mutex_);
    const auto stored = stored_.find(name);
    if (stored == stored_.end() || stored->second.finalizers != before) return;
    std::erase(stored->second.finalizers, kube::kDrainFinalizer);
    if (needed) stored->second.finalizers.emplace_back(kube::kDrainFinalizer);
  };
  return {absl::StrCat(kube::kQueuesPath, "/", name), kube::PatchKind::Json,
          kube::encodeFinalizerPatch(queue.finalizers, kube::kDrainFinalizer, needed), updateCache};
}

}  // namespace allot::controller
