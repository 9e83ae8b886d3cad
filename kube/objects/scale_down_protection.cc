#include "kube/objects/scale_down_protection.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <nlohmann/json.hpp>

#include "kube/objects/encode.h"

namespace allot::kube {
namespace {

// Its value lists KEY or KEY=ORIGINAL_VALUE, with commas between them.
constexpr std::string_view kMarkerAnnotation = "allot.dev/reserved";
constexpr std::array<std::string_view, 2> kProtectionAnnotations{"cluster-autoscaler.kubernetes.io/scale-down-disabled",
                                                                 "karpenter.sh/do-not-disrupt"};

}  // namespace

ScaleDownProtection decodeScaleDownProtection(Field node) {
  const Field annotations = node["metadata"]["annotations"];
  ScaleDownProtection protection{static_cast<bool>(annotations[kMarkerAnnotation])};
  for (const std::string_view key : kProtectionAnnotations) {
    if (const Field value = annotations[key]; value.asStringView() != "true") {
      protection.missing.emplace(key, value ? std::optional(value.asString()) : std::nullopt);
      continue;
    }
    for (const std::string_view entry : absl::StrSplit(annotations[kMarkerAnnotation].asStringView(), ',')) {
      if (entry.substr(0, entry.find('=')) != key) continue;
      protection.added.emplace(key,
                               entry == key ? std::nullopt : std::optional<std::string>(entry.substr(key.size() + 1)));
    }
  }
  return protection;
}

std::string encodeScaleDownProtection(const ScaleDownProtection& stored, bool enabled) {
  if (enabled ? stored.hasMarker && stored.missing.empty() : !stored.hasMarker) return {};
  nlohmann::json annotations{{kMarkerAnnotation, nullptr}};
  ScaleDownProtection::OriginalValues changed = stored.added;
  if (enabled) changed.insert(stored.missing.begin(), stored.missing.end());
  std::vector<std::string> entries;
  for (const auto& [key, original] : changed) {
    entries.push_back(original ? absl::StrCat(key, "=", *original) : key);
    annotations[key] = enabled ? nlohmann::json("true") : original ? nlohmann::json(*original) : nlohmann::json();
  }
  if (enabled) annotations[kMarkerAnnotation] = absl::StrJoin(entries, ",");
  return serializeJson({{"metadata", {{"annotations", std::move(annotations)}}}});
}

}  // namespace allot::kube
