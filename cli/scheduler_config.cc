#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "kube/client/yaml.h"

namespace allot::cli {

Result<void> printSchedulerConfig(const extender::SchedulerOptions& options, std::string_view format) {
  return extender::makeSchedulerConfig(options).transform([&](const nlohmann::ordered_json& config) {
    std::cout << (format == "json" ? config.dump(2) + "\n" : kube::toYaml(config));
  });
}

}  // namespace allot::cli
