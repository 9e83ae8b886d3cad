#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "core/base/text.h"

namespace allot::extender {

struct SchedulerOptions {
  std::string extenderUrl;
  std::string kubeconfig;  // kube-scheduler's own; empty in a cluster
  // For an https URL.
  std::string caFile;
  std::string certificateFile;
  std::string keyFile;
};

// A KubeSchedulerConfiguration with the profile "allot".
Result<nlohmann::ordered_json> makeSchedulerConfig(const SchedulerOptions& options);

}  // namespace allot::extender
