#pragma once

#include <absl/functional/function_ref.h>

#include <memory>

#include "cli/user_commands.h"
#include "core/engine/engine.h"
#include "kube/client/api.h"
#include "kube/objects/field.h"

namespace allot::cli {

// An API server client with the caller's own credentials. It never calls Allot's server.
class ClusterClient {
 public:
  static Result<ClusterClient> open(const CommonFlags& flags);

  // From -n, else from the context.
  [[nodiscard]] const std::string& getNamespace() const { return namespace_; }
  [[nodiscard]] std::string getReservationsPath() const;
  kube::Api& getApi() { return *api_; }

  // The result is valid until the next call.
  Result<kube::Field> getObject(const std::string& path);
  Result<void> listObjects(std::string_view path, absl::FunctionRef<void(kube::Field)> visitItem);
  // Returns the value of the namespace's queue label.
  Result<std::string> getNamespaceQueue();

  // Lists the cluster into a local engine, which then has the server's state. Its decisions are never applied.
  Result<std::unique_ptr<Engine>> loadLocalEngine();

 private:
  std::unique_ptr<kube::Api> api_;
  std::string namespace_;
  CommonFlags flags_;
};

std::string formatApiError(const kube::ApiError& error, std::string_view path);

}  // namespace allot::cli
