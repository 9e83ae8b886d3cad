#pragma once

#include "core/reports/pod_report.h"

namespace allot::cli {

// The result of `allot explain`.
struct PodDiagnosis {
  std::string name;
  std::string namespaceName;
  std::string state;
  std::string queue;
  std::string reason;                 // as in allot.dev/waiting
  std::optional<Explanation> detail;  // set if the caller may list the whole cluster
  std::vector<std::string> advice;
};

// Returns the actions that would unblock a pending pod.
std::vector<std::string> getAdvice(const PodDiagnosis& diagnosis);

}  // namespace allot::cli
