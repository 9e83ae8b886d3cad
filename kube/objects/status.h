#pragma once

// The status of Allot's own resources.

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "core/api/reports.h"
#include "kube/objects/field.h"

namespace allot::kube {

// The stored status of one object.
struct StoredStatus {
  struct Condition {
    std::string status;
    std::string lastTransitionTime;
  };

  int64_t generation = 0;
  size_t digest = 0;
  bool isGenerationObserved = false;  // observedGeneration equals generation
  std::map<std::string, Condition> conditions;
};
StoredStatus decodeStatus(Field object);

size_t computeDigest(const nlohmann::json& status);
// Keeps the stored lastTransitionTime if the condition's status is unchanged.
nlohmann::json encodeCondition(const std::string& type, bool isTrue, std::string_view reason, std::string_view message,
                               const StoredStatus& stored, Time now);

struct EncodedStatus {
  std::string patch;  // a merge patch for the status subresource
  size_t digest = 0;  // equal to the stored one if the patch would change nothing
};
EncodedStatus encodeStatus(const QueueReport& report, const StoredStatus& stored, Time now);
EncodedStatus encodeStatus(const LabelReport& report, const StoredStatus& stored, Time now);

}  // namespace allot::kube
