#include "controller/write_loop.h"

#include <spdlog/spdlog.h>

#include "kube/client/pause.h"

namespace allot::controller {
namespace {

constexpr Duration kFailureBackoff = absl::Seconds(1);
// Bounded, so that a large list does not delay the writes for new changes.
constexpr size_t kMaxQueuedKeysPerPoll = 200;

}  // namespace

WriteLoop::WriteLoop(const SharedEngine& engine, kube::Api& api, Telemetry& telemetry, Options options)
    : engine_(engine),
      api_(api),
      telemetry_(telemetry),
      options_(std::move(options)),
      thread_([this](const std::stop_token& stop) { runLoop(stop); }) {}

void WriteLoop::enqueueKey(std::string key) {
  const std::scoped_lock lock(mutex_);
  queuedKeys_.insert(std::move(key));
}

void WriteLoop::runLoop(const std::stop_token& stop) {
  for (bool failed = false; pause(stop, std::exchange(failed, false) ? kFailureBackoff : options_.pollInterval);) {
    if (!engine_.isActive()) continue;
    std::vector<std::string> keys = options_.listChangedKeys();
    {
      const std::scoped_lock lock(mutex_);
      for (const std::string& key : keys) queuedKeys_.erase(key);
      for (size_t i = 0; i < kMaxQueuedKeysPerPoll && !queuedKeys_.empty(); ++i) {
        keys.push_back(std::move(queuedKeys_.extract(queuedKeys_.begin()).value()));
      }
    }
    for (std::string& key : keys) {
      const Patch patch = options_.makePatch(key);
      if (patch.body.empty()) continue;
      if (!sendPatch(patch)) {
        failed = true;
        enqueueKey(std::move(key));
      }
      if (!pause(stop, options_.writeInterval)) return;
    }
  }
}

bool WriteLoop::sendPatch(const Patch& patch) {
  const kube::ApiResult written = api_.patch(patch.path, patch.kind, patch.body);
  telemetry_.recordApiWrite(options_.kind, written.has_value());
  if (written && patch.onSuccess) patch.onSuccess(*written);
  if (written || written.error().status == 404) return true;
  spdlog::warn("cannot write {}: {:?}", patch.path, written.error().message);
  return false;
}

}  // namespace allot::controller
