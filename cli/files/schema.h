#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace allot::cli {

// Applies the schema's defaults to an Allot custom resource, and returns its violations of the
// CustomResourceDefinition's fields, types, enums and size limits. The decoders and the API server check patterns and
// CEL rules.
std::vector<std::string> applySchema(nlohmann::json& object);

}  // namespace allot::cli
