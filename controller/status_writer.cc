#include "controller/status_writer.h"

#include <absl/strings/str_cat.h>

#include "kube/objects/names.h"

namespace allot::controller {
namespace {

// The interval for usage changes. After a spec change, the status is written immediately.
constexpr Duration kStatusInterval = absl::Seconds(2);
// During a burst, pod writes take priority at the API server. The threshold is about 70 pods per second.
constexpr Duration kStatusIntervalInBurst = absl::Seconds(10);
constexpr uint64_t kBurstUpdatesPerPoll = 25;

}  // namespace

StatusWriter::StatusWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry)
    : engine_(engine),
      loop_(engine, api, telemetry,
            {.kind = "status",
             .pollInterval = absl::Milliseconds(50),
             .writeInterval = absl::Milliseconds(20),
             .listChangedKeys = [this] { return listOutdatedPaths(); },
             .makePatch = [this](const std::string& path) { return makePatch(path); }}) {}

void StatusWriter::onUpdate(const std::string& path, kube::StoredStatus stored) {
  const std::scoped_lock lock(mutex_);
  kube::StoredStatus& entry = stored_[path];
  anySpecChanged_ |= entry.generation != stored.generation;
  entry = std::move(stored);
}

void StatusWriter::onDelete(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  stored_.erase(path);
}

std::vector<std::string> StatusWriter::listOutdatedPaths() {
  const Time startTime = absl::Now();
  if (!writtenAt_) writtenAt_ = startTime;
  // With very many queues, this limits reporting to 10% of a core.
  const Duration idleTime = absl::AbsDuration(startTime - *writtenAt_) - reportDuration_ * 9;
  const uint64_t updateCount = engine_.getUpdateCount();
  const Duration interval = updateCount - std::exchange(polledUpdateCount_, updateCount) > kBurstUpdatesPerPoll
                                ? kStatusIntervalInBurst
                                : kStatusInterval;
  // Copied before the reports, so that observedGeneration is never newer than the spec that the engine had.
  std::map<std::string, kube::StoredStatus> stored;
  {
    const std::scoped_lock lock(mutex_);
    if (updateCount == reportedUpdateCount_ || idleTime < (anySpecChanged_ ? Duration() : interval)) return {};
    stored = stored_;
    anySpecChanged_ = false;
  }
  patches_.clear();
  std::vector<std::string> paths;
  const auto addPatchIfChanged = [&](std::string_view collection, const auto& report) {
    const auto found = stored.find(absl::StrCat(collection, "/", report.name));
    if (found == stored.end()) return;
    kube::EncodedStatus status = kube::encodeStatus(report, found->second, absl::Now());
    if (status.digest == found->second.digest) return;
    patches_[found->first] = std::move(status.patch);
    // An object whose generation is not yet observed is written first.
    paths.insert(found->second.isGenerationObserved ? paths.end() : paths.begin(), found->first);
  };
  for (const LabelReport& report : engine_.runQuery([](Engine& engine) { return engine.getLabelReports(); })) {
    addPatchIfChanged(kube::kNodeLabelsPath, report);
  }
  for (const QueueReport& report : engine_.getQueueReports()) addPatchIfChanged(kube::kQueuesPath, report);
  reportedUpdateCount_ = updateCount;
  reportDuration_ = absl::Now() - startTime;
  writtenAt_.reset();
  return paths;
}

WriteLoop::Patch StatusWriter::makePatch(const std::string& path) {
  const auto patch = patches_.find(path);
  if (patch == patches_.end()) return {};
  return {.path = path + "/status", .body = patch->second};
}

}  // namespace allot::controller
