#pragma once

#include "kube/client/api.h"
#include "kube/objects/encode.h"

namespace allot::controller {

// Evicts pods without their Job counting a failure. Thread-safe.
//
// A Job counts only pods that have its finalizer, so that is removed just before the eviction. The same write sets an
// annotation, so that any later process restores the finalizer if the eviction did not happen.
class Evictor {
 public:
  struct Owner {
    std::string apiVersion;
    std::string kind;
    PodRef reference;
  };

  struct EvictionResult {
    Outcome outcome{};
    std::string error;
    std::optional<Owner> owner;  // the pod's controller
  };

  Evictor(kube::Api& api, kube::Term term) : api_(api), term_(term) {}

  EvictionResult evictPod(const Eviction& eviction);
  // Succeeds without a write if the finalizer was not removed, or the pod is terminating.
  kube::ApiResult restoreJobFinalizer(const PodRef& pod);

 private:
  struct StoredPod {
    std::string resourceVersion;
    std::vector<std::string> finalizers;
    bool finalizerRemoved = false;
    bool terminating = false;
    std::optional<Owner> owner;
    bool finished = false;
  };

  std::expected<StoredPod, kube::ApiError> readPod(const PodRef& pod);
  kube::ApiResult setJobFinalizer(const PodRef& pod, StoredPod stored, bool present);
  kube::ApiResult tryEviction(const Eviction& eviction, const StoredPod& stored);
  kube::ApiResult deletePod(const Eviction& eviction, std::string resourceVersion);

  kube::Api& api_;
  const kube::Term term_;
};

}  // namespace allot::controller
