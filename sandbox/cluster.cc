#include "sandbox/cluster.h"

#include <absl/strings/str_cat.h>

#include <atomic>
#include <future>

#include "kube/client/http.h"
#include "sandbox/error.h"
#include "sandbox/wait.h"

namespace allot::sandbox {
namespace {

using nlohmann::json;

json parseOrThrow(kube::ApiResult result, std::string_view verb, const Manifest& manifest) {
  const auto context = absl::StrCat("cannot ", verb, " ", manifest.value.value("kind", ""), " ",
                                    manifest.value.value("/metadata/name"_json_pointer, ""));
  return json::parse(getOrThrow(std::move(result), context));
}

bool isNotFound(const kube::ApiResult& result) { return !result && result.error().status == 404; }

}  // namespace

Cluster::Resource Cluster::discoverResource(const std::string& apiRoot, const std::string& kind) {
  const auto findCached = [&]() -> std::optional<Resource> {
    const std::scoped_lock lock(mutex_);
    const auto found = resources_.find({apiRoot, kind});
    return found == resources_.end() ? std::nullopt : std::optional(found->second);
  };
  // Discovery briefly lags behind a new CustomResourceDefinition.
  const auto refreshDiscovery = [&] {
    const json reply = json::parse(api_.get(apiRoot).value_or("{}"));
    const std::scoped_lock lock(mutex_);
    for (const json& entry : reply.value("resources", json::array()))
      if (const std::string plural = entry.at("name"); !plural.contains('/'))
        resources_[{apiRoot, entry.at("kind").get<std::string>()}] = {plural, entry.at("namespaced").get<bool>()};
    return resources_.contains({apiRoot, kind});
  };
  if (!findCached() && !waitUntil(refreshDiscovery, std::chrono::seconds(10)))
    throw Error(absl::StrCat("the API server has no ", kind, " under ", apiRoot));
  return *findCached();
}

std::string Cluster::getCollectionPath(const Manifest& manifest) {
  const std::string version = manifest.value.at("apiVersion");
  std::string path = (version.contains('/') ? "/apis/" : "/api/") + version;
  const Resource resource = discoverResource(path, manifest.value.at("kind"));
  if (resource.namespaced) path += "/namespaces/" + manifest.value.at("metadata").value("namespace", "default");
  return path + "/" + resource.plural;
}

void Cluster::installCrds(const std::filesystem::path& directory) {
  const auto crds = readManifests(directory);
  for (const auto& crd : crds) apply(crd);
  for (const auto& crd : crds) {
    if (!waitUntil([&] { return getCondition(crd, "Established").value("status", "") == "True"; }))
      throw Error(crd.getName() + " was not established");
  }
}

kube::ApiResult Cluster::tryCreate(const Manifest& manifest, bool dryRun) {
  const bool isNode = manifest.value.at("kind") == "Node";
  const auto body =
      isNode ? manifest.withLabel("kubernetes.io/hostname", manifest.getName()).value.dump() : manifest.value.dump();
  return api_.post(
      getCollectionPath(manifest) + (dryRun ? "?fieldValidation=Strict&dryRun=All" : "?fieldValidation=Strict"), body);
}

json Cluster::create(const Manifest& manifest) { return parseOrThrow(tryCreate(manifest), "create", manifest); }

void Cluster::createAll(const std::vector<Manifest>& manifests, int connections) {
  std::atomic<size_t> next = 0;
  const auto createRemaining = [&] {
    for (size_t i = next++; i < manifests.size(); i = next++)
      if (auto result = tryCreate(manifests[i]); !result) parseOrThrow(std::move(result), "create", manifests[i]);
  };
  std::vector<std::future<void>> workers(static_cast<size_t>(connections));
  for (auto& worker : workers) worker = std::async(std::launch::async, createRemaining);
  for (auto& worker : workers) worker.get();
}

json Cluster::apply(const Manifest& manifest) {
  // Uses a separate field manager: sharing Allot's would drop the fields that Allot applied.
  const auto target = getPath(manifest) + "?fieldManager=sandbox";
  return parseOrThrow(api_.patch(target, kube::PatchKind::Apply, manifest.value.dump()), "apply", manifest);
}

json Cluster::get(const Manifest& manifest) { return parseOrThrow(api_.get(getPath(manifest)), "get", manifest); }

bool Cluster::exists(const Manifest& manifest) {
  auto result = api_.get(getPath(manifest));
  return !isNotFound(result) && parseOrThrow(std::move(result), "get", manifest).is_object();
}

json Cluster::list(const std::string& path) {
  return json::parse(getOrThrow(api_.get(path), "cannot list " + path)).at("items");
}

json Cluster::getCondition(const Manifest& manifest, std::string_view type) {
  for (const json& entry : get(manifest).value("/status/conditions"_json_pointer, json::array()))
    if (entry.at("type") == type) return entry;
  return json::object();
}

std::vector<std::string> Cluster::listEvents(const Manifest& manifest) {
  const std::string uid = get(manifest).at("metadata").at("uid");
  std::vector<std::string> lines;
  for (const json& event : list("/api/v1/events?fieldSelector=" + kube::urlEscape("involvedObject.uid=" + uid)))
    lines.push_back(event.value("reason", "") + ": " + event.value("message", ""));
  return lines;
}

kube::ApiResult Cluster::tryPatch(const Manifest& manifest, std::string_view patch, std::string_view subresource) {
  const auto target =
      absl::StrCat(getPath(manifest), subresource.empty() ? "" : "/", subresource, "?fieldValidation=Strict");
  return api_.patch(target, kube::PatchKind::Merge, yamlToJson(patch).dump());
}

json Cluster::patch(const Manifest& manifest, std::string_view patch, std::string_view subresource) {
  return parseOrThrow(tryPatch(manifest, patch, subresource), "patch", manifest);
}

void Cluster::completePod(const Manifest& pod) { patch(pod, "status: {phase: Succeeded}", "status"); }

void Cluster::setReady(const Manifest& node, bool ready) {
  patch(node, absl::StrCat("status: {conditions: [{type: Ready, status: '", ready ? "True" : "False", "'}]}"),
        "status");
}

void Cluster::remove(const Manifest& manifest) {
  auto result = api_.remove(getPath(manifest), R"({"propagationPolicy": "Background"})");
  if (!isNotFound(result)) parseOrThrow(std::move(result), "delete", manifest);
}

kube::ApiResult Cluster::evict(const Manifest& pod) {
  const json eviction = {{"apiVersion", "policy/v1"}, {"kind", "Eviction"}, {"metadata", {{"name", pod.getName()}}}};
  return api_.post(getPath(pod) + "/eviction", eviction.dump());
}

void Cluster::removeAll(const std::string& path) {
  auto result = api_.remove(path, R"({"propagationPolicy": "Background", "gracePeriodSeconds": 0})");
  if (!isNotFound(result)) getOrThrow(std::move(result), "cannot delete " + path);
}

void Cluster::clear() {
  constexpr std::array<std::pair<const char*, const char*>, 11> kNamespacedResources{{
      {"/apis/batch/v1", "cronjobs"},
      {"/apis/batch/v1", "jobs"},
      {"/apis/apps/v1", "deployments"},
      {"/apis/apps/v1", "replicasets"},
      {"/apis/apps/v1", "statefulsets"},
      {"/apis/apps/v1", "daemonsets"},
      {"/apis/policy/v1", "poddisruptionbudgets"},
      {"/apis/allot.dev/v1alpha1", "reservations"},
      {"/api/v1", "persistentvolumeclaims"},
      {"/api/v1", "pods"},
      {"/api/v1", "events"},
  }};
  const json namespaces = list("/api/v1/namespaces");
  // A controller that has not yet observed the deletion of its workload may replace a pod, so this is retried.
  const auto deleteContents = [&] {
    for (const json& namespaceObject : namespaces)
      for (const auto& [apiRoot, plural] : kNamespacedResources)
        removeAll(absl::StrCat(apiRoot, "/namespaces/", Manifest{namespaceObject}.getName(), "/", plural));
    return list("/api/v1/pods?limit=1").empty() && list("/apis/apps/v1/replicasets?limit=1").empty();
  };
  if (!waitUntil(deleteContents, std::chrono::minutes(2))) throw Error("some pods cannot be deleted");

  // Allot may not be running to remove its finalizer.
  for (const json& stored :
       json::parse(api_.get("/apis/allot.dev/v1alpha1/queues").value_or("{}")).value("items", json::array())) {
    if (stored["metadata"].contains("finalizers")) std::ignore = tryPatch({stored}, "metadata: {finalizers: null}");
  }
  for (const char* path : {"/api/v1/nodes", "/apis/allot.dev/v1alpha1/queues", "/apis/allot.dev/v1alpha1/nodelabels"})
    removeAll(path);
  removeAll("/apis/scheduling.k8s.io/v1/priorityclasses?fieldSelector=" +
            kube::urlEscape("metadata.name!=system-node-critical,metadata.name!=system-cluster-critical"));

  for (const json& namespaceObject : namespaces) {
    const Manifest namespaceManifest = makeNamespace(Manifest{namespaceObject}.getName());
    if (namespaceManifest.getName() == "default" || namespaceManifest.getName().starts_with("kube-")) {
      patch(namespaceManifest, "metadata: {labels: null}");
      continue;
    }
    // The namespace controller would take five seconds or more to find it empty.
    remove(namespaceManifest);
    auto result = api_.put(getPath(namespaceManifest) + "/finalize", namespaceManifest.value.dump());
    if (!isNotFound(result)) parseOrThrow(std::move(result), "finalize", namespaceManifest);
  }
}

}  // namespace allot::sandbox
