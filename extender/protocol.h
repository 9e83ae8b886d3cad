#pragma once

// kube-scheduler's extender messages, named as in k8s.io/kube-scheduler/extender/v1. Decoded arguments point into the
// parsed body, which is valid until the thread parses another.

#include <map>
#include <span>

#include "core/api/decisions.h"
#include "core/api/objects.h"
#include "core/api/responses.h"
#include "kube/objects/field.h"

namespace allot::extender {

// For filter and prioritize.
struct ExtenderArgs {
  kube::Field pod;
  std::vector<std::string_view> nodeNames;
  std::optional<std::vector<kube::Field>> nodeObjects;  // unless the extender is nodeCacheCapable
};
Result<ExtenderArgs> decodeExtenderArgs(std::string_view body);
std::string encodeFilterResult(const ExtenderArgs& args, const FilterResponse& response);
std::string encodeHostPriorityList(const ExtenderArgs& args, std::span<const int> scores);

struct ExtenderBindingArgs {
  PodRef pod;
  std::string node;
};
Result<ExtenderBindingArgs> decodeBindingArgs(std::string_view body);

struct Victims {
  std::vector<std::string> uids;
  int64_t budgetViolations = 0;
};
struct ExtenderPreemptionArgs {
  PodInfo pod;
  std::map<std::string, Victims> victimsByNode;
};
Result<ExtenderPreemptionArgs> decodePreemptionArgs(std::string_view body);
std::string encodePreemptionResult(const std::map<std::string, Victims>& victimsByNode);

// The filter or bind result that makes kube-scheduler retry shortly. For bind, an empty `message` means success.
std::string encodeError(std::string_view message);

}  // namespace allot::extender
