#include "sandbox/manifest.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <set>

#include "kube/client/config.h"
#include "kube/client/yaml.h"
#include "sandbox/error.h"
#include "sandbox/fake_kubelets.h"

namespace allot::sandbox {
namespace {

using nlohmann::json;

json parseKeyValuePairs(std::string_view text) {
  json result = json::object();
  for (const std::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    if (!item.contains('=')) throw Error(absl::StrCat("expected key=value, not \"", item, "\""));
    const std::pair<std::string, std::string> parts = absl::StrSplit(absl::StripAsciiWhitespace(item), '=');
    result[parts.first] = parts.second;
  }
  return result;
}

Manifest makeEmptyManifest(const char* apiVersion, const char* kind, const std::string& name) {
  return {json{{"apiVersion", apiVersion}, {"kind", kind}, {"metadata", {{"name", name}}}}};
}

Manifest withField(Manifest manifest, std::initializer_list<std::string> path, json value) {
  json* field = &manifest.value;
  for (const auto& key : path) field = &(*field)[key];
  *field = std::move(value);
  return manifest;
}

Manifest makeWorkload(const char* apiVersion, const char* kind, const Manifest& pod, json spec) {
  json metadata = pod.withLabel("app", pod.getName()).value.at("metadata");
  Manifest result = makeEmptyManifest(apiVersion, kind, pod.getName()).inNamespace(metadata.at("namespace"));
  metadata.erase("name");
  metadata.erase("namespace");
  spec["template"] = {{"metadata", metadata}, {"spec", pod.value.at("spec")}};
  return withField(std::move(result), {"spec"}, std::move(spec));
}

}  // namespace

json yamlToJson(std::string_view text) {
  auto documents = getOrThrow(kube::parseYaml(text), text);
  if (documents.size() != 1) throw Error(absl::StrCat("expected one YAML document in: ", text));
  return std::move(documents.front());
}

std::string Manifest::getName() const { return value.at("metadata").at("name"); }

Manifest Manifest::withName(const std::string& name) const { return withField(*this, {"metadata", "name"}, name); }

Manifest Manifest::inNamespace(const std::string& nameSpace) const {
  return withField(*this, {"metadata", "namespace"}, nameSpace);
}

Manifest Manifest::withLabel(const std::string& key, const std::string& text) const {
  return withField(*this, {"metadata", "labels", key}, text);
}

Manifest Manifest::withAnnotation(const std::string& key, const std::string& text) const {
  return withField(*this, {"metadata", "annotations", key}, text);
}

Manifest Manifest::withPatch(std::string_view patch) const {
  Manifest result = *this;
  result.value.merge_patch(yamlToJson(patch));
  return result;
}

Manifest Manifest::withSpec(std::string_view patch) const {
  Manifest result = *this;
  result.value["spec"].merge_patch(yamlToJson(patch));
  return result;
}

Manifest Manifest::runFor(const std::string& duration) const { return withAnnotation(kRunFor, duration); }

Manifest Manifest::stopAfter(const std::string& duration) const { return withAnnotation(kStopAfter, duration); }

Manifest Manifest::onNode(const std::string& node) const { return withField(*this, {"spec", "nodeName"}, node); }

std::vector<Manifest> Manifest::replicate(int count) const {
  std::vector<Manifest> copies;
  copies.reserve(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) copies.push_back(withName(absl::StrCat(getName(), "-", i)));
  return copies;
}

Manifest makeNode(const std::string& name, std::string_view resources, std::string_view labels) {
  json capacity = parseKeyValuePairs(resources);
  capacity.emplace("pods", "110");
  Manifest result =
      withField(makeEmptyManifest("v1", "Node", name), {"metadata", "labels"}, parseKeyValuePairs(labels));
  result.value["status"] = {{"capacity", capacity}, {"allocatable", capacity}};
  result.value["status"]["conditions"].push_back({{"type", "Ready"}, {"status", "True"}, {"reason", "KubeletReady"}});
  return result;
}

Manifest makeNodeLabel(const std::string& name, std::string_view matchLabels, bool exclusive) {
  return withField(makeEmptyManifest("allot.dev/v1alpha1", "NodeLabel", name), {"spec"},
                   {{"nodeSelector", {{"matchLabels", parseKeyValuePairs(matchLabels)}}}, {"exclusive", exclusive}});
}

Manifest makeQueue(const std::string& name, std::string_view spec) {
  return makeEmptyManifest("allot.dev/v1alpha1", "Queue", name).withSpec(spec);
}

Manifest makeNamespace(const std::string& name, const std::string& queue) {
  const Manifest result = makeEmptyManifest("v1", "Namespace", name);
  return queue.empty() ? result : result.withQueue(queue);
}

Manifest makePod(const std::string& name, std::string_view requests) {
  json resources = {{"requests", parseKeyValuePairs(requests)}, {"limits", json::object()}};
  // Kubernetes requires a limit for resources that cannot be overcommitted.
  for (const auto& [resource, amount] : resources["requests"].items())
    if (resource.contains('/') || resource.starts_with("hugepages-")) resources["limits"][resource] = amount;
  const json container = {{"name", "main"}, {"image", "simulated"}, {"resources", resources}};
  return withField(makeEmptyManifest("v1", "Pod", name).inNamespace("default"), {"spec"},
                   {{"schedulerName", "allot"}, {"restartPolicy", "Never"}, {"containers", json::array({container})}});
}

Manifest makeJob(const Manifest& pod, int parallelism, int completions) {
  return makeWorkload("batch/v1", "Job", pod, {{"parallelism", parallelism}, {"completions", completions}});
}

Manifest makeDeployment(const Manifest& pod, int replicas) {
  return makeWorkload("apps/v1", "Deployment", pod.withSpec("restartPolicy: Always"),
                      {{"replicas", replicas}, {"selector", {{"matchLabels", {{"app", pod.getName()}}}}}});
}

Manifest parseManifest(std::string_view text) { return {yamlToJson(text)}; }

std::vector<Manifest> readManifests(const std::filesystem::path& path) {
  std::set<std::filesystem::path> files;
  if (std::filesystem::is_directory(path)) {
    for (const auto& entry : std::filesystem::directory_iterator(path))
      if (entry.path().extension() == ".yaml") files.insert(entry.path());
  } else {
    files.insert(path);
  }
  std::vector<Manifest> manifests;
  for (const auto& file : files)
    for (json& document : getOrThrow(kube::readFile(file).and_then(kube::parseYaml), file.string()))
      manifests.push_back({std::move(document)});
  return manifests;
}

}  // namespace allot::sandbox
