#pragma once

// Core's decisions as request bodies.

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "core/api/decisions.h"
#include "core/api/responses.h"
#include "kube/objects/field.h"

namespace allot::kube {

// Compact JSON. Bytes that are not UTF-8 are replaced.
std::string serializeJson(const nlohmann::json& value);
std::string formatTime(Time time);

std::string makePodPath(const PodRef& pod);
std::string makeEventsPath(const PodRef& pod);

// The term in which this process leads. It has none without a Lease.
using Term = int64_t;
inline constexpr Term kNoTerm = 0;

std::string encodeBinding(const PodRef& pod, std::string_view node, const BindingSpec& binding, Term term);
// With a `resourceVersion`, the request fails if the pod has changed since.
nlohmann::json encodeDeleteOptions(const Eviction& eviction, std::string_view resourceVersion);
std::string encodeEviction(const Eviction& eviction, Term term, std::string_view resourceVersion = {});
// A merge patch for any kind but RestoreJobFinalizer, which depends on the stored pod.
std::string encodeBoundPodPatch(const BoundPodWrite& write);
// A JSON patch that adds or removes one finalizer, and fails unless the object still has `stored`.
std::string encodeFinalizerPatch(const std::vector<std::string>& stored, std::string_view finalizer, bool present);
std::string encodeEvent(const PodRef& pod, std::string_view reason, std::string_view message, bool warning, Time now,
                        std::string_view apiVersion = "v1", std::string_view kind = "Pod");

// A strategic merge patch, for the status subresource if `write` has a nomination and otherwise for the pod. One patch
// cannot both nominate a node and remove the scheduling gate.
std::string encodePodPatch(const PodWrite& write);

// The JSON patch that applies `admission` to `pod`.
std::string encodeAdmissionPatch(Field pod, const AdmissionResponse& admission);

}  // namespace allot::kube
