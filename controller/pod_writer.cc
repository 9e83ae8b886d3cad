#include "controller/pod_writer.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "kube/client/pause.h"
#include "kube/objects/decode.h"
#include "kube/objects/encode.h"

namespace allot::controller {
namespace {

constexpr int kUrgentWorkerCount = 8;
// Rate-limits the waiting reasons of a large backlog, so that they do not delay the writes for pods that can start.
constexpr Duration kLazyWriteInterval = absl::Milliseconds(5);
constexpr Duration kPodWriteRetryInterval = absl::Milliseconds(500);
// One Event on an owner covers all of its pods that are evicted together.
constexpr Duration kOwnerEventInterval = absl::Seconds(10);

bool isPodGone(const kube::ApiError& error) {
  return error.status == 404 || (error.status == 422 && error.message.contains("metadata.uid"));
}

}  // namespace

PodWriter::PodWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry, kube::Term term)
    : engine_(engine), api_(api), telemetry_(telemetry), evictor_(api, term) {
  for (int i = 0; i < kUrgentWorkerCount; ++i)
    threads_.emplace_back(std::bind_front(&PodWriter::runUrgentWorker, this));
  threads_.emplace_back(std::bind_front(&PodWriter::runLazyWorker, this));
  threads_.emplace_back(std::bind_front(&PodWriter::runRetryWorker, this));
}

PodWriter::~PodWriter() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

void PodWriter::runUrgentWorker(const std::stop_token& stop) {
  std::optional<PodWrite> pendingWrite;
  std::optional<BoundPodWrite> boundWrite;
  std::optional<Eviction> eviction;
  const auto takeWork = [&](Engine& engine) {
    pendingWrite = engine.takeUrgentWrite();
    boundWrite = pendingWrite ? std::nullopt : engine.takeUrgentBoundWrite();
    eviction = pendingWrite || boundWrite ? std::nullopt : engine.takeEviction();
  };
  while (engine_.waitAndUpdate(SharedEngine::Work::Urgent, stop, takeWork)) {
    if (pendingWrite) applyWrite(*pendingWrite);
    if (boundWrite) applyWrite(*boundWrite);
    if (eviction) applyEviction(*eviction);
  }
}

void PodWriter::runLazyWorker(const std::stop_token& stop) {
  std::optional<PodWrite> pendingWrite;
  std::optional<BoundPodWrite> boundWrite;
  const auto takeWork = [&](Engine& engine) {
    boundWrite = engine.takeLazyBoundWrite();
    pendingWrite = boundWrite ? std::nullopt : engine.takeLazyWrite();
  };
  while (engine_.waitAndUpdate(SharedEngine::Work::Lazy, stop, takeWork)) {
    if (!pendingWrite && !boundWrite) continue;
    const Time startTime = absl::Now();
    pendingWrite ? applyWrite(*pendingWrite) : applyWrite(*boundWrite);

    pause(stop, startTime + kLazyWriteInterval - absl::Now());
  }
}

// Failures are reported to the engine after a delay, so that a pod whose writes keep failing does not occupy a worker.
void PodWriter::runRetryWorker(const std::stop_token& stop) {
  while (pause(stop, kPodWriteRetryInterval)) {
    std::unique_lock lock(mutex_);
    const auto failureReports = std::exchange(failureReports_, {});
    std::erase_if(ownerEventTimes_,
                  [now = absl::Now()](const auto& entry) { return entry.second + kOwnerEventInterval <= now; });
    lock.unlock();
    for (const auto& reportFailure : failureReports) engine_.runUpdate(reportFailure);
  }
}

void PodWriter::scheduleRetry(const PodRef& pod, const kube::ApiError& error,
                              std::function<void(Engine&)> reportFailure) {
  spdlog::warn("cannot update {}/{}: {:?}", pod.namespaceName, pod.name, error.message);
  const std::scoped_lock lock(mutex_);
  failureReports_.push_back(std::move(reportFailure));
}

kube::ApiResult PodWriter::patchPod(const PodWrite& write) {
  const std::string path = kube::makePodPath(write.pod) + (write.nominatedNode ? "/status" : "");
  kube::ApiResult result = api_.patch(path, kube::PatchKind::Strategic, kube::encodePodPatch(write));
  telemetry_.recordApiWrite(write.event || write.locality          ? "explain"
                            : write.ungate && !write.nominatedNode ? "release"
                                                                   : "wake",
                            result.has_value());
  if (!result || !write.nominatedNode || !write.ungate) return result;
  return patchPod({.pod = write.pod, .ungate = true, .affinity = write.affinity});
}

void PodWriter::applyWrite(const PodWrite& write) {
  uint64_t version = 0;
  if (write.ungate || write.nominatedNode || write.waitingReason || write.wakeSequence || write.locality ||
      write.activeDeadline) {
    const kube::ApiResult result = patchPod(write);
    if (!result) {
      const kube::ApiError& error = result.error();
      const bool gone = isPodGone(error);
      // After a conflict the watch is about to deliver the newer pod, so removing the gate must not wait for the retry
      // interval.
      if (gone || error.status == 409) {
        return engine_.runUpdate(
            [&](Engine& engine) { engine.finishWrite(write, gone ? Outcome::Gone : Outcome::Rejected, 0); });
      }
      return scheduleRetry(write.pod, error,
                           [write](Engine& engine) { engine.finishWrite(write, Outcome::Unknown, 0); });
    }
    version = kube::Field::parse(*result).transform(kube::decodeResourceVersion).value_or(0);
  }
  engine_.runUpdate([&](Engine& engine) { engine.finishWrite(write, Outcome::Done, version); });
  if (!write.event) return;
  const std::string_view text = *write.event;
  const size_t colon = text.find(':');
  recordEvent(write.pod, text.substr(0, colon), trimWhitespace(text.substr(colon + 1)), false);
}

void PodWriter::applyWrite(const BoundPodWrite& write) {
  const kube::ApiResult result =
      write.kind == BoundPodWrite::Kind::RestoreJobFinalizer
          ? evictor_.restoreJobFinalizer(write.pod)
          : api_.patch(kube::makePodPath(write.pod), kube::PatchKind::Merge, kube::encodeBoundPodPatch(write));
  telemetry_.recordApiWrite("annotate", result.has_value());
  if (!result && !isPodGone(result.error())) {
    return scheduleRetry(write.pod, result.error(),
                         [write](Engine& engine) { engine.finishBoundWrite(write, Outcome::Unknown); });
  }
  engine_.runUpdate([&](Engine& engine) { engine.finishBoundWrite(write, result ? Outcome::Done : Outcome::Gone); });
  if (result && !write.message.empty()) recordEvent(write.pod, "PreemptionNotice", write.message, true);
}

void PodWriter::applyEviction(const Eviction& eviction) {
  const PodRef& pod = eviction.pod;
  const Evictor::EvictionResult result = evictor_.evictPod(eviction);
  const bool evicted = result.outcome == Outcome::Done;
  telemetry_.recordEviction(eviction.queue, evicted);
  engine_.runUpdate([&](Engine& engine) { engine.finishEviction(eviction, result.outcome); });
  if (!evicted) return spdlog::info("cannot evict {}/{}: {:?}", pod.namespaceName, pod.name, result.error);
  spdlog::info("{}/{}: {}", pod.namespaceName, pod.name, eviction.message);
  recordEvent(pod, "Reclaimed", eviction.message, true);
  if (result.owner) recordOwnerEvent(*result.owner, eviction);
}

void PodWriter::recordOwnerEvent(const Evictor::Owner& owner, const Eviction& eviction) {
  {
    const std::scoped_lock lock(mutex_);
    if (!ownerEventTimes_.try_emplace({owner.reference.uid, eviction.message}, absl::Now()).second) return;
  }
  recordEvent(owner.reference, "Preempted",
              absl::StrCat("Its pods were preempted, starting with ", eviction.pod.name, ": ", eviction.message), true,
              owner.apiVersion, owner.kind);
}

void PodWriter::recordEvent(const PodRef& pod, std::string_view reason, std::string_view message, bool warning,
                            std::string_view apiVersion, std::string_view kind) {
  const kube::ApiResult result = api_.post(
      kube::makeEventsPath(pod), kube::encodeEvent(pod, reason, message, warning, absl::Now(), apiVersion, kind));

  telemetry_.recordApiWrite("event", result.has_value());
  if (!result)
    spdlog::debug("cannot record an event for {}/{}: {:?}", pod.namespaceName, pod.name, result.error().message);
}

}  // namespace allot::controller
