#include "cli/files/manifests.h"

#include <absl/strings/str_cat.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/files/defaults.h"
#include "cli/files/schema.h"
#include "kube/client/files.h"
#include "kube/client/yaml.h"
#include "kube/objects/decode.h"
#include "kube/objects/encode.h"
#include "kube/objects/kind_loaders.h"

namespace allot::cli {
namespace {

using nlohmann::json;
namespace fs = std::filesystem;

std::vector<std::string> listManifestFiles(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    const std::string extension = entry.path().extension();
    if (extension == ".yaml" || extension == ".yml" || extension == ".json") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::string getStringAt(const json& object, const char* pointer) {
  const json::json_pointer location(pointer);
  return object.contains(location) && object[location].is_string() ? object[location].get<std::string>() : "";
}

class ManifestReader {
 public:
  explicit ManifestReader(std::string namespaceName) : namespace_(std::move(namespaceName)) {}

  Result<void> readFile(const std::string& file) {
    const Result<std::string> text = readInput(file);
    if (!text) return std::unexpected(text.error());
    auto documents = kube::parseYaml(*text);
    Result<void> added = documents.transform([](const auto&) {});
    for (size_t i = 0; added && i < documents->size(); ++i) {
      added = addObject(file, std::move((*documents)[i])).transform_error([&](const std::string& error) {
        return absl::StrCat("document ", i + 1, ": ", error);
      });
    }
    return added.transform_error([&](const std::string& error) { return absl::StrCat(file, ": ", error); });
  }

  std::vector<Manifest> finish() && {
    PriorityClasses classes;
    for (const auto& [manifest, object] : objects_) {
      if (manifest.kind == "PriorityClass") classes[manifest.name] = &object;
    }
    std::vector<Manifest> manifests;
    for (auto& [manifest, object] : objects_) {
      try {
        applyDefaults(manifest, object, classes);
      } catch (const json::exception& error) {
        const std::string_view what = error.what();
        manifest.errors.push_back(
            absl::StrCat("a field has the wrong type or is missing:", what.substr(what.find(' '))));
      }
      manifest.json = kube::serializeJson(object);
      manifests.push_back(std::move(manifest));
    }
    return manifests;
  }

 private:
  Result<void> addObject(const std::string& file, json object) {
    const std::string kind = getStringAt(object, "/kind");
    const std::string version = getStringAt(object, "/apiVersion");
    if (kind.empty() || version.empty()) return std::unexpected("a Kubernetes object needs apiVersion and kind");
    if (kind.ends_with("List") && object.contains("items")) {
      for (json& item : object["items"]) {
        // The API server's typed lists omit kind and apiVersion from their items.
        if (item.is_object() && kind != "List")
          item.update({{"kind", kind.substr(0, kind.size() - 4)}, {"apiVersion", version}});
        if (Result<void> added = addObject(file, std::move(item)); !added) return added;
      }
      return {};
    }
    const bool isAllotKind = version.starts_with("allot.");
    if (!isAllotKind && !isSupportedKind(version, kind)) {
      if (isMisspeltKind(version, kind)) return std::unexpected(absl::StrCat("there is no kind ", quote(kind)));
      return {};
    }

    Manifest manifest{file, kind, getStringAt(object, "/metadata/namespace"), getStringAt(object, "/metadata/name")};
    if (const std::string namePrefix = getStringAt(object, "/metadata/generateName");
        manifest.name.empty() && !namePrefix.empty()) {
      manifest.name = absl::StrCat(namePrefix, objects_.size());
    }
    if (manifest.name.empty()) return std::unexpected(absl::StrCat("a ", kind, " needs metadata.name, as a string"));
    if (isAllotKind) manifest.errors = applySchema(object);
    if (!isNamespaced(kind)) {
      manifest.namespaceName.clear();
    } else if (manifest.namespaceName.empty()) {
      object["metadata"]["namespace"] = manifest.namespaceName = namespace_;
    }
    const auto [entry, inserted] = indexByName_.try_emplace(manifest.getDisplayName(), objects_.size());
    if (inserted) objects_.emplace_back();
    if (!inserted && objects_[entry->second].first.file == file) manifest.errors.emplace_back("the file has it twice");
    objects_[entry->second] = {std::move(manifest), std::move(object)};
    return {};
  }

  static void applyDefaults(Manifest& manifest, json& object, const PriorityClasses& classes) {
    checkMetadata(object, manifest.errors);
    if (manifest.kind == "Node") manifest.replicas = applyNodeDefaults(object, manifest.errors);
    const std::optional<json> pod = makePodFromManifest(object, classes, manifest.errors);
    if (!pod) return;
    manifest.pod = kube::decodePod(*kube::Field::parse(kube::serializeJson(*pod)));
    manifest.pod->name = manifest.name;
    manifest.replicas = getReplicaCount(object);
  }

  std::string namespace_;
  std::vector<std::pair<Manifest, json>> objects_;
  std::map<std::string, size_t> indexByName_;
};

void addNodeCopies(Engine& engine, const Manifest& manifest) {
  NodeInfo node = kube::decodeNode(*kube::Field::parse(manifest.json));
  for (int64_t i = 0; i < manifest.replicas; ++i) {
    node.name = manifest.getReplicaName(i);
    engine.setNode(node);
  }
}

}  // namespace

std::string Manifest::getDisplayName() const {
  return absl::StrCat(kind, " ", namespaceName, namespaceName.empty() ? "" : "/", name);
}

std::string Manifest::getReplicaName(int64_t index) const {
  return replicas == 1 ? name : absl::StrCat(name, "-", index);
}

Result<std::string> readInput(const std::string& path) {
  if (path != "-") return kube::readFile(path);
  // Cached, because both runs of a comparison read it.
  static const std::string kInput = (std::ostringstream() << std::cin.rdbuf()).str();
  return kInput;
}

Result<std::vector<Manifest>> readManifests(const std::vector<std::string>& paths, const std::string& namespaceName) {
  ManifestReader reader(namespaceName.empty() ? "default" : namespaceName);
  for (const std::string& path : paths) {
    const std::vector<std::string> files = listManifestFiles(path);
    if (files.empty()) return std::unexpected(absl::StrCat(path, " has no .yaml, .yml or .json files"));
    for (const std::string& file : files) {
      if (const Result<void> read = reader.readFile(file); !read) return std::unexpected(read.error());
    }
  }
  return std::move(reader).finish();
}

void loadManifests(Engine& engine, const std::vector<Manifest>& manifests) {
  for (const Manifest& manifest : manifests) {
    if (!manifest.namespaceName.empty()) engine.setNamespace({manifest.namespaceName});
  }
  for (const kube::KindLoader& loader : kube::getKindLoaders()) {
    for (const Manifest& manifest : manifests) {
      if (manifest.kind != loader.kind || manifest.kind == "Pod") continue;
      manifest.replicas != 1 ? addNodeCopies(engine, manifest)
                             : loader.load(engine, *kube::Field::parse(manifest.json));
    }
  }
}

}  // namespace allot::cli
