#include "extender/protocol.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include "kube/objects/decode.h"
#include "kube/objects/encode.h"

#include <charconv>

namespace allot::extender {
namespace {

using kube::Field;
using kube::serializeJson;
using nlohmann::json;

// Names are used in URLs, and are written into responses without escaping.
bool isValidName(std::string_view text) {
  static constexpr auto kInvalidCharacters = [] {
    std::array<uint8_t, 256> table{};
    table.fill(1);
    for (const char c : std::string_view("abcdefghijklmnopqrstuvwxyz0123456789-.")) table[static_cast<uint8_t>(c)] = 0;
    return table;
  }();
  // Branch-free, since a request can have thousands of names.
  unsigned invalid = 0;
#pragma GCC unroll 4
  for (const char c : text) invalid |= kInvalidCharacters[static_cast<uint8_t>(c)];
  return !text.empty() && text[0] != '.' && invalid == 0;
}

Result<Field> extractPod(Field args) {
  const Field metadata = args["Pod"]["metadata"];
  if (metadata["uid"].asStringView().empty() || !isValidName(metadata["name"].asStringView()) ||
      !isValidName(metadata["namespace"].asStringView())) {
    return std::unexpected("Pod must be a pod with a name, a namespace and a UID");
  }
  return args["Pod"];
}

}  // namespace

Result<ExtenderArgs> decodeExtenderArgs(std::string_view body) {
  const Result<Field> root = Field::parse(body);
  const Result<Field> pod = root.and_then(extractPod);
  if (!pod) return std::unexpected(pod.error());
  ExtenderArgs args{*pod};
  if (const Field names = (*root)["NodeNames"]; names.isArray()) {
    args.nodeNames.reserve(names.getItems().size());
    for (const Field name : names.getItems()) args.nodeNames.push_back(name.asStringView());
  } else if (const Field nodes = (*root)["Nodes"]) {
    args.nodeObjects.emplace();
    for (const Field node : nodes["items"].getItems()) {
      args.nodeNames.push_back(args.nodeObjects->emplace_back(node)["metadata"]["name"].asStringView());
    }
  } else {
    return std::unexpected("either NodeNames or Nodes must be a list");
  }
  if (!std::ranges::all_of(args.nodeNames, isValidName)) return std::unexpected("a node has no valid name");
  return args;
}

std::string encodeFilterResult(const ExtenderArgs& args, const FilterResponse& response) {
  std::string result = args.nodeObjects ? R"({"Nodes":{"items":[)" : R"({"NodeNames":[)";
  absl::StrAppend(&result,
                  absl::StrJoin(response.accepted, ",",
                                [&](std::string* out, size_t i) {
                                  args.nodeObjects ? absl::StrAppend(out, (*args.nodeObjects)[i].toJson())
                                                   : absl::StrAppend(out, "\"", args.nodeNames[i], "\"");
                                }),
                  args.nodeObjects ? "]}" : "]");
  if (response.accepted.empty()) {
    // One message for all nodes, so that kube-scheduler reports it once. Unresolvable, since preemption cannot help.
    const std::string rejection = serializeJson(response.rejection);
    absl::StrAppend(&result, R"(,"FailedAndUnresolvableNodes":{)",
                    absl::StrJoin(args.nodeNames, ",",
                                  [&](std::string* out, std::string_view name) {
                                    absl::StrAppend(out, "\"", name, "\":", rejection);
                                  }),
                    "}");
  }
  return result + "}";
}

std::string encodeHostPriorityList(const ExtenderArgs& args, std::span<const int> scores) {
  constexpr size_t kMaxEntryOverhead = 32;
  size_t maxSize = 2;
  for (const std::string_view name : args.nodeNames) maxSize += name.size() + kMaxEntryOverhead;
  std::string result;
  result.resize_and_overwrite(maxSize, [&](char* const begin, size_t) {
    char* out = begin;
    const auto append = [&](std::string_view text) { out = std::copy_n(text.data(), text.size(), out); };
    append("[");
    for (size_t i = 0; i < scores.size(); ++i) {
      if (i > 0) append(",");
      append(R"({"Host":")");
      append(args.nodeNames[i]);
      append(R"(","Score":)");
      out = std::to_chars(out, begin + maxSize, scores[i]).ptr;
      append("}");
    }
    append("]");
    return out - begin;
  });
  return result;
}

Result<ExtenderBindingArgs> decodeBindingArgs(std::string_view body) {
  return Field::parse(body).and_then([](Field root) -> Result<ExtenderBindingArgs> {
    ExtenderBindingArgs args{{root["PodUID"].asString(), root["PodNamespace"].asString(), root["PodName"].asString()},
                             root["Node"].asString()};
    if (args.pod.uid.empty() || !isValidName(args.pod.namespaceName) || !isValidName(args.pod.name) ||
        !isValidName(args.node)) {
      return std::unexpected("PodName, PodNamespace, PodUID and Node must be valid names");
    }
    return args;
  });
}

Result<ExtenderPreemptionArgs> decodePreemptionArgs(std::string_view body) {
  const Result<Field> root = Field::parse(body);
  const Result<Field> pod = root.and_then(extractPod);
  if (!pod) return std::unexpected(pod.error());
  ExtenderPreemptionArgs args{kube::decodePod(*pod)};
  for (const std::string_view key : {"NodeNameToMetaVictims", "NodeNameToVictims"}) {
    for (const auto [node, value] : (*root)[key].getMembers()) {
      Victims& victims = args.victimsByNode[std::string(node)];
      victims.budgetViolations = Field(value)["NumPDBViolations"].asInteger().value_or(0);
      for (const Field victim : Field(value)["Pods"].getItems()) {
        victims.uids.push_back((victim["UID"] ? victim["UID"] : victim["metadata"]["uid"]).asString());
      }
    }
  }
  return args;
}

std::string encodePreemptionResult(const std::map<std::string, Victims>& victimsByNode) {
  json nodes = json::object();
  for (const auto& [node, victims] : victimsByNode) {
    nodes[node]["NumPDBViolations"] = victims.budgetViolations;
    for (const std::string& uid : victims.uids) nodes[node]["Pods"].push_back({{"UID", uid}});
  }
  return serializeJson({{"NodeNameToMetaVictims", std::move(nodes)}});
}

std::string encodeError(std::string_view message) { return serializeJson({{"Error", message}}); }

}  // namespace allot::extender
