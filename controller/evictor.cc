#include "controller/evictor.h"

#include <absl/time/clock.h>

#include "kube/objects/decode.h"
#include "kube/objects/names.h"

namespace allot::controller {
namespace {

using nlohmann::json;

// The kubelet may write the pod's status between two steps.
constexpr int kMaxEvictionAttempts = 5;

bool isBlockedByDisruptionBudget(const kube::ApiResult& result) {
  return !result &&
         (result.error().isBlockedByPdb() || result.error().message.contains("more than one PodDisruptionBudget"));
}

std::string readResourceVersion(const std::string& object) {
  return kube::Field::parse(object).value_or(kube::Field())["metadata"]["resourceVersion"].asString();
}

Outcome getOutcome(const kube::ApiResult& result) {
  if (result) return Outcome::Done;
  if (isBlockedByDisruptionBudget(result)) return Outcome::RejectedByPdb;
  if (result.error().status == 404) return Outcome::Gone;
  return result.error().outcomeUnknown() ? Outcome::Unknown : Outcome::Rejected;
}

}  // namespace

std::expected<Evictor::StoredPod, kube::ApiError> Evictor::readPod(const PodRef& pod) {
  const kube::ApiResult body = api_.get(kube::makePodPath(pod));
  if (!body) return std::unexpected(body.error());
  const Result<kube::Field> object = kube::Field::parse(*body);
  if (!object) return std::unexpected(kube::ApiError{0, object.error()});
  const kube::Field metadata = (*object)["metadata"];
  if (metadata["uid"].asStringView() != pod.uid)
    return std::unexpected(kube::ApiError{404, "another pod has its name"});

  const std::string_view phase = (*object)["status"]["phase"].asStringView();
  StoredPod stored{.resourceVersion = metadata["resourceVersion"].asString(),
                   .finalizers = kube::decodeFinalizers(*object),
                   .finalizerRemoved = static_cast<bool>(metadata["annotations"][kube::kJobFinalizerRemoved]),
                   .terminating = static_cast<bool>(metadata["deletionTimestamp"]),
                   .finished = phase == "Succeeded" || phase == "Failed"};
  if (const kube::Field owner = kube::findController(*object)) {
    stored.owner = {owner["apiVersion"].asString(),
                    owner["kind"].asString(),
                    {owner["uid"].asString(), pod.namespaceName, owner["name"].asString()}};
  }
  return stored;
}

kube::ApiResult Evictor::setJobFinalizer(const PodRef& pod, StoredPod stored, bool present) {
  std::erase(stored.finalizers, kube::kJobFinalizer);
  if (present) stored.finalizers.emplace_back(kube::kJobFinalizer);
  const json metadata{{"resourceVersion", stored.resourceVersion},
                      {"finalizers", stored.finalizers},
                      {"annotations", {{kube::kJobFinalizerRemoved, present ? json() : json("true")}}}};
  return api_.patch(kube::makePodPath(pod), kube::PatchKind::Merge, kube::serializeJson({{"metadata", metadata}}));
}

kube::ApiResult Evictor::restoreJobFinalizer(const PodRef& pod) {
  return readPod(pod).and_then([&](StoredPod stored) {
    return stored.finalizerRemoved && !stored.terminating ? setJobFinalizer(pod, std::move(stored), true)
                                                          : kube::ApiResult();
  });
}

// Sets the DisruptionTarget condition as the Eviction API does, so that controllers can distinguish a disruption from a
// failure.
kube::ApiResult Evictor::deletePod(const Eviction& eviction, std::string resourceVersion) {
  const std::string path = kube::makePodPath(eviction.pod);
  const json condition{{"type", "DisruptionTarget"},
                       {"status", "True"},
                       {"reason", "PreemptionByScheduler"},
                       {"message", eviction.message},
                       {"lastTransitionTime", kube::formatTime(absl::Now())}};
  const json patch{{"metadata", {{"resourceVersion", std::move(resourceVersion)}}},
                   {"status", {{"conditions", json::array({condition})}}}};
  return api_.patch(path + "/status", kube::PatchKind::Strategic, kube::serializeJson(patch))
      .and_then([&](const std::string& pod) {
        return api_.remove(path, kube::serializeJson(kube::encodeDeleteOptions(eviction, readResourceVersion(pod))));
      });
}

kube::ApiResult Evictor::tryEviction(const Eviction& eviction, const StoredPod& stored) {
  const std::string path = kube::makePodPath(eviction.pod) + "/eviction";
  const auto isOverridden = [&](const kube::ApiResult& result) {
    return eviction.overridesPdb && isBlockedByDisruptionBudget(result);
  };
  std::string resourceVersion = stored.resourceVersion;
  const bool hasJobFinalizer = !stored.terminating && std::ranges::contains(stored.finalizers, kube::kJobFinalizer);
  if (hasJobFinalizer) {
    kube::ApiResult dryRun = api_.post(path + "?dryRun=All", kube::encodeEviction(eviction, term_));
    if (!dryRun && !isOverridden(dryRun)) return dryRun;
    kube::ApiResult patched = setJobFinalizer(eviction.pod, stored, false);
    if (!patched) return patched;
    resourceVersion = readResourceVersion(*patched);
  }
  // A pod that has succeeded since its finalizer was removed must not be deleted, so that its Job can count it.
  const bool needsPrecondition = hasJobFinalizer || (stored.finalizerRemoved && !stored.terminating);
  const kube::ApiResult evicted =
      api_.post(path, kube::encodeEviction(eviction, term_, needsPrecondition ? resourceVersion : ""));
  return isOverridden(evicted) ? deletePod(eviction, std::move(resourceVersion)) : evicted;
}

Evictor::EvictionResult Evictor::evictPod(const Eviction& eviction) {
  for (int attempt = 1;; ++attempt) {
    const auto stored = readPod(eviction.pod);
    if (!stored) return {stored.error().status == 404 ? Outcome::Gone : Outcome::Rejected, stored.error().message};
    if (stored->finished) return {Outcome::Gone, "it has finished"};
    const kube::ApiResult result = tryEviction(eviction, *stored);
    if (result || result.error().status != 409 || attempt == kMaxEvictionAttempts) {
      return {getOutcome(result), result ? "" : result.error().message, stored->owner};
    }
  }
}

}  // namespace allot::controller
