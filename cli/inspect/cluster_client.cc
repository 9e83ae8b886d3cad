#include "cli/inspect/cluster_client.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "cli/offline_engine.h"
#include "cli/output/table.h"
#include "kube/client/connection.h"
#include "kube/client/http.h"
#include "kube/objects/decode.h"
#include "kube/objects/kind_loaders.h"

namespace allot::cli {

std::string formatApiError(const kube::ApiError& error, std::string_view path) {
  // A 404 has a Status body only if the API server knows the resource type.
  const bool isCrdMissing = error.status == 404 && path.contains("allot.dev") && !error.body.contains("\"name\"");
  return isCrdMissing ? "this cluster lacks Allot's CustomResourceDefinitions" : sanitizeText(error.message);
}

Result<ClusterClient> ClusterClient::open(const CommonFlags& flags) {
  const auto connection = kube::connect({flags.kubeconfig, flags.context});
  if (!connection) return std::unexpected(connection.error());
  ClusterClient client;
  client.api_ = std::make_unique<kube::Api>(*connection);
  client.namespace_ = flags.namespaceName.empty() ? kube::getDefaultNamespace(**connection) : flags.namespaceName;
  client.flags_ = flags;
  return client;
}

Result<kube::Field> ClusterClient::getObject(const std::string& path) {
  const kube::ApiResult response = api_->get(path);
  if (!response) return std::unexpected(formatApiError(response.error(), path));
  return kube::Field::parse(*response);
}

Result<void> ClusterClient::listObjects(std::string_view path, absl::FunctionRef<void(kube::Field)> visitItem) {
  std::string continueToken;
  do {
    const Result<kube::Field> page =
        getObject(kube::withQuery(path, "limit=1000&continue=" + kube::urlEscape(continueToken)));
    if (!page) return std::unexpected(page.error());
    continueToken = (*page)["metadata"]["continue"].asString();
    for (const kube::Field item : (*page)["items"].getItems()) visitItem(item);
  } while (!continueToken.empty());
  return {};
}

Result<std::string> ClusterClient::getNamespaceQueue() {
  const Result<kube::Field> object = getObject("/api/v1/namespaces/" + kube::urlEscape(namespace_));
  if (!object) return std::unexpected("name a queue, since the namespace cannot be read: " + object.error());
  std::string queue = kube::decodeNamespace(*object).queue;
  if (queue.empty()) return std::unexpected(absl::StrCat("name a queue, since namespace ", namespace_, " has none"));
  return queue;
}

std::string ClusterClient::getReservationsPath() const {
  return absl::StrCat("/apis/allot.dev/v1alpha1/namespaces/", kube::urlEscape(namespace_), "/reservations");
}

Result<std::unique_ptr<Engine>> ClusterClient::loadLocalEngine() {
  Result<std::unique_ptr<Engine>> engine = makeEngine(flags_);
  if (!engine) return engine;
  (*engine)->setTime(absl::Now());
  for (const kube::KindLoader& loader : kube::getKindLoaders()) {
    const Result<void> listed = listObjects(loader.path, [&](kube::Field object) { loader.load(**engine, object); });
    if (!listed) return std::unexpected(listed.error());
  }
  // If the caller may not list PodDisruptionBudgets, no pod is treated as protected by one.
  std::ignore = listObjects("/apis/policy/v1/poddisruptionbudgets",
                            [&](kube::Field it) { (*engine)->setDisruptionBudget(kube::decodeDisruptionBudget(it)); });
  runUntilIdle(**engine, absl::Now());
  return engine;
}

}  // namespace allot::cli
