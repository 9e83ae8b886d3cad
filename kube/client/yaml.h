#pragma once

#include <expected>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace allot::kube {

// One value for each document that is not empty. Unquoted numbers, true, false and null keep their types.
std::expected<std::vector<nlohmann::json>, std::string> parseYaml(std::string_view text);

// Block-style YAML that ends in a newline. Strings that could be read as another type are quoted.
std::string toYaml(const nlohmann::json& value);
std::string toYaml(const nlohmann::ordered_json& value);

}  // namespace allot::kube
