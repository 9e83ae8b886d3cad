#include "cli/files/schema.h"

#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "core/base/text.h"
#include "kube/client/yaml.h"
#include "kube/objects/encode.h"

namespace allot::cli {
namespace {

using nlohmann::json;

// Each CustomResourceDefinition's spec, by kind.
const json& getCrdSpecs() {
  static const json kSpecs = [] {
    json specs;
    for (const char* text : {
#include "crds.inc"
         }) {
      const json spec = kube::parseYaml(text).value().at(0).at("spec");
      specs[spec.at("names").at("kind").get<std::string>()] = spec;
    }
    return specs;
  }();
  return kSpecs;
}

std::string suggestKey(std::string_view name, const json& object) {
  std::vector<std::string_view> keys;
  for (auto entry = object.begin(); entry != object.end(); ++entry) keys.push_back(entry.key());
  return formatSuggestion(name, keys);
}

// Empty if the value has the schema's type.
std::string_view getExpectedType(const json& value, const json& schema) {
  const std::string type = schema.value("type", "");
  if (type == "object" && !value.is_object()) return "a mapping";
  if (type == "array" && !value.is_array()) return "a list";
  if (type == "string" && !value.is_string()) return "a string";
  if (type == "boolean" && !value.is_boolean()) return "true or false";
  if (type == "integer" && !value.is_number_integer()) return "a whole number";
  if (schema.contains("x-kubernetes-int-or-string") && !value.is_number_integer() && !value.is_string()) {
    return "a whole number, or a quantity in quotes";
  }
  return "";
}

void validateValue(json& value, const json& schema, const std::string& path, std::vector<std::string>& errors) {
  if (value.is_null() || path == "status") return;  // The API server drops both.
  const auto addError = [&](const auto&... parts) { errors.push_back(absl::StrCat(parts...)); };
  if (const std::string_view type = getExpectedType(value, schema); !type.empty()) {
    return addError(path, " must be ", type, ", not ",
                    value.is_structured() ? value.type_name() : kube::serializeJson(value));
  }
  if (schema.contains("enum") && !std::ranges::contains(schema["enum"], value)) {
    addError(path, " must be one of ", schema["enum"].dump(), ", not ", kube::serializeJson(value));
  }
  const size_t size = value.is_string() ? value.get_ref<const std::string&>().size() : value.size();
  for (const char* limit : {"maxLength", "maxItems", "maxProperties"}) {
    if (size > schema.value(limit, SIZE_MAX)) addError(path, " is longer than ", schema[limit].dump());
  }
  for (size_t i = 0; value.is_array() && i < value.size(); ++i) {
    validateValue(value[i], schema.at("items"), absl::StrCat(path, "[", i, "]"), errors);
  }
  if (!value.is_object()) return;

  const json properties = schema.value("properties", json::object());
  for (const auto& [name, property] : properties.items()) {
    if (property.contains("default")) value.emplace(name, property["default"]);
  }
  const std::string prefix = path.empty() ? "" : path + ".";
  for (const std::string name : schema.value("required", json::array())) {
    if (value.value(name, json()).is_null()) addError(prefix, name, " is required");
  }
  for (const auto& [name, member] : value.items()) {
    if (schema.contains("additionalProperties")) {
      validateValue(member, schema["additionalProperties"], prefix + name, errors);
    } else if (schema.contains("properties") && schema["properties"].contains(name)) {
      validateValue(member, schema["properties"][name], prefix + name, errors);
    } else if (schema.contains("properties")) {
      addError("there is no field ", quote(prefix + name), suggestKey(name, schema["properties"]));
    }
  }
}

}  // namespace

std::vector<std::string> applySchema(json& object) {
  const std::string kind = object.at("kind");
  if (!getCrdSpecs().contains(kind)) {
    return {absl::StrCat("there is no kind ", quote(kind), suggestKey(kind, getCrdSpecs()))};
  }
  const json& definition = getCrdSpecs()[kind];
  const json& version = definition.at("versions").at(0);
  const std::string expected = definition.value("group", "") + "/" + version.value("name", "");
  if (object.at("apiVersion") != expected) return {"apiVersion must be " + expected};
  std::vector<std::string> errors;
  validateValue(object, version.at("schema").at("openAPIV3Schema"), "", errors);
  return errors;
}

}  // namespace allot::cli
