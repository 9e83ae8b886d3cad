#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "kube/client/api.h"
#include "sandbox/manifest.h"

namespace allot::sandbox {

// Reads and writes objects of any kind. A Manifest also identifies one, as in get(makeQueue("vision")). Thread-safe.
class Cluster {
 public:
  explicit Cluster(std::shared_ptr<kube::Connection> connection) : api_(std::move(connection)) {}

  // Applies the CustomResourceDefinitions in `directory`, and waits until they are served.
  void installCrds(const std::filesystem::path& directory);

  // A node also gets its kubernetes.io/hostname label.
  kube::ApiResult tryCreate(const Manifest& manifest, bool dryRun = false);
  nlohmann::json create(const Manifest& manifest);
  // Over several connections, so in no fixed order.
  void createAll(const std::vector<Manifest>& manifests, int connections = 8);
  // Creates or updates, by server-side apply.
  nlohmann::json apply(const Manifest& manifest);

  nlohmann::json get(const Manifest& manifest);
  bool exists(const Manifest& manifest);
  // The items at a collection's path.
  nlohmann::json list(const std::string& path);
  // One of the object's status conditions, or an empty object.
  nlohmann::json getCondition(const Manifest& manifest, std::string_view type);
  // "Reason: message" of each Event about the object.
  std::vector<std::string> listEvents(const Manifest& manifest);

  // Merge patches, written in YAML.
  kube::ApiResult tryPatch(const Manifest& manifest, std::string_view patch, std::string_view subresource = {});
  nlohmann::json patch(const Manifest& manifest, std::string_view patch, std::string_view subresource = {});
  // Ends a pod as if its containers had succeeded.
  void completePod(const Manifest& pod);
  void setReady(const Manifest& node, bool ready);

  // Starts deleting the object and what it owns. Ignores NotFound.
  void remove(const Manifest& manifest);
  kube::ApiResult evict(const Manifest& pod);
  // Deletes all workloads, pods, nodes, queues, labels and added namespaces, and waits until they are gone.
  void clear();

  std::string getPath(const Manifest& manifest) { return getCollectionPath(manifest) + "/" + manifest.getName(); }
  kube::Api& getApi() { return api_; }

 private:
  struct Resource {
    std::string plural;
    bool namespaced = false;
  };

  std::string getCollectionPath(const Manifest& manifest);
  Resource discoverResource(const std::string& apiRoot, const std::string& kind);
  void removeAll(const std::string& path);

  kube::Api api_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Resource> resources_;  // By API root and kind.
};

}  // namespace allot::sandbox
