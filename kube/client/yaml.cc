#include "kube/client/yaml.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

namespace allot::kube {
namespace {

using nlohmann::json;

// Aliases can make a document infinite, or exponentially larger than its text.
constexpr int kMaxYamlDepth = 200;
constexpr size_t kMaxValuesPerByte = 100;

// Where a document begins with a stray ",", the library reads empty documents until memory runs out.
class ProgressCheck : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(lastStart_, mark.pos) == mark.pos) throw YAML::Exception(mark, "a document cannot begin here");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

 private:
  int lastStart_ = -1;
};

std::vector<YAML::Node> loadDocuments(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  ProgressCheck check;
  while (parser.HandleNextDocument(check)) {
  }
  return YAML::LoadAll(text);
}

json convertScalar(const YAML::Node& node) {
  const std::string& text = node.Scalar();
  if (node.Tag() != "?") return text;  // Quoted or tagged.
  if (text == "true" || text == "True" || text == "TRUE") return true;
  if (text == "false" || text == "False" || text == "FALSE") return false;
  json number = json::parse(text, nullptr, false);
  return number.is_number() ? number : json(text);
}

json convertNode(const YAML::Node& node, int depth, size_t& remainingValues) {
  if (depth > kMaxYamlDepth || remainingValues-- == 0)
    throw YAML::Exception(node.Mark(), "too deeply nested, or too many aliases");
  if (node.IsScalar()) return convertScalar(node);
  if (node.IsSequence()) {
    json items = json::array();
    for (const auto& item : node) items.push_back(convertNode(item, depth + 1, remainingValues));
    return items;
  }
  if (!node.IsMap()) return nullptr;
  json fields = json::object();
  json inherited = json::object();
  for (const auto& field : node) {
    if (!field.first.IsScalar()) throw YAML::Exception(field.first.Mark(), "a key must be a string");
    const std::string& key = field.first.Scalar();
    json value = convertNode(field.second, depth + 1, remainingValues);
    if (key == "<<" && field.first.Tag() == "?") {
      for (const json& base : value.is_array() ? value : json::array({value})) {
        if (!base.is_object()) throw YAML::Exception(field.first.Mark(), "<< takes mappings only");
        inherited.insert(base.begin(), base.end());
      }
    } else if (!fields.emplace(key, std::move(value)).second) {
      throw YAML::Exception(field.first.Mark(), absl::StrCat("duplicate key \"", key, "\""));
    }
  }
  fields.insert(inherited.begin(), inherited.end());
  return fields;
}

void emitString(YAML::Emitter& out, const std::string& text) {
  // Kubernetes reads YAML 1.1, which has many words for true and false.
  constexpr std::array kReservedWords{"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  const bool isPlainWord =
      !text.empty() && (absl::ascii_isalpha(static_cast<unsigned char>(text[0])) || text[0] == '/');
  if (!isPlainWord || std::ranges::contains(kReservedWords, absl::AsciiStrToLower(text))) out << YAML::DoubleQuoted;
  out << text;
}

template <typename Json>
void emitValue(YAML::Emitter& out, const Json& value) {
  if (value.is_structured() && value.empty()) out << YAML::Flow;
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& [key, field] : value.items()) {
      emitString(out, key);
      emitValue(out, field);
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::BeginSeq;
    for (const auto& item : value) emitValue(out, item);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    emitString(out, value.template get_ref<const std::string&>());
  } else if (value.is_null()) {
    out << YAML::LowerNull << YAML::Null;
  } else {
    out << value.dump();
  }
}

template <typename Json>
std::string renderYaml(const Json& value) {
  YAML::Emitter out;
  emitValue(out, value);
  return absl::StrCat(out.c_str(), "\n");
}

}  // namespace

std::expected<std::vector<json>, std::string> parseYaml(std::string_view text) {
  try {
    std::vector<json> documents;
    size_t remainingValues = text.size() * kMaxValuesPerByte;
    for (const auto& node : loadDocuments(std::string(text)))
      if (!node.IsNull()) documents.push_back(convertNode(node, 0, remainingValues));
    return documents;
  } catch (const YAML::Exception& error) {
    return std::unexpected(absl::StrCat("line ", error.mark.line + 1, ": ", error.msg));
  }
}

std::string toYaml(const json& value) { return renderYaml(value); }

std::string toYaml(const nlohmann::ordered_json& value) { return renderYaml(value); }

}  // namespace allot::kube
