#pragma once

// The defaulting that the API server, controllers and kubelets apply to a manifest. A field of the wrong type throws.

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace allot::cli {

using ValidationErrors = std::vector<std::string>;
using PriorityClasses = std::map<std::string, const nlohmann::json*>;

// Whether `kind` is a built-in kind that affects scheduling.
bool isSupportedKind(std::string_view apiVersion, std::string_view kind);
// For an unsupported `kind`: whether no cluster can have it, so that ignoring it would hide a typo.
bool isMisspeltKind(std::string_view apiVersion, std::string_view kind);
bool isNamespaced(std::string_view kind);

void checkMetadata(const nlohmann::json& object, ValidationErrors& errors);

// Returns the number of copies of `node` to create.
int64_t applyNodeDefaults(nlohmann::json& node, ValidationErrors& errors);

// Returns nullopt if `object` creates no pods.
std::optional<nlohmann::json> makePodFromManifest(const nlohmann::json& object, const PriorityClasses& classes,
                                                  ValidationErrors& errors);
// Returns the number of concurrent pods. 0 for a workload exported from a cluster, whose pods are separate objects.
int64_t getReplicaCount(const nlohmann::json& object);

}  // namespace allot::cli
