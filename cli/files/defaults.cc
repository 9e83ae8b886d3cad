#include "cli/files/defaults.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "core/resources/amount.h"

namespace allot::cli {
namespace {

using nlohmann::json;

constexpr std::string_view kCopiesAnnotation = "simulate.allot.dev/copies";
constexpr int64_t kMaxCopies = 100'000;

struct BuiltInKind {
  std::string_view apiVersion;
  std::string_view name;
  std::string_view templatePath;  // JSON pointer to its pod template
  std::string_view podOwnerKind;  // the kind in its pods' controller reference
};
constexpr std::array kSupportedKinds = {
    BuiltInKind{"v1", "Node"},
    BuiltInKind{"v1", "Namespace"},
    BuiltInKind{"v1", "Pod"},
    BuiltInKind{"scheduling.k8s.io/v1", "PriorityClass"},
    BuiltInKind{"apps/v1", "Deployment", "/spec/template", "ReplicaSet"},
    BuiltInKind{"apps/v1", "ReplicaSet", "/spec/template", "ReplicaSet"},
    BuiltInKind{"apps/v1", "StatefulSet", "/spec/template", "StatefulSet"},
    BuiltInKind{"batch/v1", "Job", "/spec/template", "Job"},
    BuiltInKind{"batch/v1", "CronJob", "/spec/jobTemplate/spec/template", "Job"},
};

void applyDefaultRequests(json& spec) {
  for (const char* list : {"initContainers", "containers"}) {
    for (json& container : spec[list]) {
      json& resources = container["resources"];
      const json limits = resources["limits"];
      for (const auto& [name, limit] : limits.items()) resources["requests"].emplace(name, limit);
    }
  }
}

void resolvePriority(json& spec, const PriorityClasses& classes) {
  const std::string className = spec.value("priorityClassName", "");
  for (const auto& [name, object] : classes) {
    if (className.empty() ? !object->value("globalDefault", false) : name != className) continue;
    spec.emplace("priority", object->at("value"));
    spec.emplace("preemptionPolicy", object->value("preemptionPolicy", ""));
  }
}

}  // namespace

bool isSupportedKind(std::string_view apiVersion, std::string_view kind) {
  return std::ranges::any_of(kSupportedKinds,
                             [&](const BuiltInKind& it) { return it.apiVersion == apiVersion && it.name == kind; });
}

bool isMisspeltKind(std::string_view apiVersion, std::string_view kind) {
  const auto matchesIgnoringCase = [&](const BuiltInKind& it) {
    return it.apiVersion == apiVersion && absl::EqualsIgnoreCase(it.name, kind);
  };
  const auto isKindCharacter = [](unsigned char character) {
    return absl::ascii_isalnum(character) || character == '-';
  };
  return std::ranges::any_of(kSupportedKinds, matchesIgnoringCase) || !std::ranges::all_of(kind, isKindCharacter);
}

bool isNamespaced(std::string_view kind) {
  return !std::ranges::contains(std::array{"Node", "Namespace", "PriorityClass", "Queue", "NodeLabel"}, kind);
}

void checkMetadata(const json& object, ValidationErrors& errors) {
  for (const char* field : {"labels", "annotations"}) {
    const json entries = object.value("metadata", json::object()).value(field, json());
    if (!entries.is_object() && !entries.is_null()) {
      errors.push_back(absl::StrCat("metadata.", field, " must be a mapping"));
      continue;
    }
    for (const auto& [key, value] : entries.items()) {
      if (value.is_string() || value.is_null()) continue;
      errors.push_back(absl::StrCat("the value of ", quote(key), " must be a string; put it in quotes"));
    }
  }
}

int64_t applyNodeDefaults(json& node, ValidationErrors& errors) {
  json& status = node["status"];
  if (status["allocatable"].empty()) status["allocatable"] = status["capacity"];
  if (status["allocatable"].empty()) errors.emplace_back("a node needs status.allocatable");
  status["allocatable"].emplace("pods", 110);
  for (const auto& [name, value] : status["allocatable"].items()) {
    const Result<Amount> amount = Amount::parse(value.is_string() ? value.get<std::string>() : value.dump());
    if (!amount) errors.push_back(absl::StrCat("status.allocatable: ", quote(name), ": ", amount.error()));
  }
  if (status["conditions"].empty()) status["conditions"] = json::array({{{"type", "Ready"}, {"status", "True"}}});

  const json& text = node["metadata"]["annotations"][kCopiesAnnotation];
  int64_t copies = 1;
  if (!text.is_string() ||
      (absl::SimpleAtoi(text.get<std::string>(), &copies) && copies >= 0 && copies <= kMaxCopies)) {
    return copies;
  }
  errors.push_back(absl::StrCat(kCopiesAnnotation, " must be a number from 0 to ", kMaxCopies));
  return 1;
}

std::optional<json> makePodFromManifest(const json& object, const PriorityClasses& classes, ValidationErrors& errors) {
  const auto* kind = std::ranges::find(kSupportedKinds, object.at("kind").get<std::string>(), &BuiltInKind::name);
  if (kind == kSupportedKinds.end() || (kind->templatePath.empty() && kind->name != "Pod")) return std::nullopt;
  json pod = object.at(json::json_pointer(std::string(kind->templatePath)));
  const json& metadata = object.at("metadata");
  if (!kind->templatePath.empty()) {
    checkMetadata(pod, errors);
    pod["metadata"]["namespace"] = metadata.at("namespace");
    pod["metadata"]["ownerReferences"] =
        json::array({{{"kind", kind->podOwnerKind},
                      {"controller", true},
                      {"uid", absl::StrCat(kind->name, "/", metadata.value("name", ""))}}});
  }
  json& spec = pod.at("spec");
  spec.emplace("restartPolicy", "Always");
  applyDefaultRequests(spec);
  resolvePriority(spec, classes);
  return pod;
}

int64_t getReplicaCount(const json& object) {
  const std::string kind = object.at("kind");
  if (kind == "Pod") return 1;
  if (kind == "CronJob" || object.at("metadata").contains("uid")) return 0;
  const json& spec = object.at("spec");
  if (kind != "Job") return spec.value("replicas", 1);
  return spec.value("suspend", false) ? 0
                                      : std::min(spec.value("parallelism", 1), spec.value("completions", INT32_MAX));
}

}  // namespace allot::cli
