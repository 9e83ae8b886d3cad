#pragma once

// Kubernetes objects from files, with the API server's defaulting applied.

#include <string>
#include <vector>

#include "core/engine/engine.h"

namespace allot::cli {

struct Manifest {
  std::string file;
  std::string kind;
  std::string namespaceName;  // empty for a cluster-scoped kind
  std::string name;
  std::string json;
  std::vector<std::string> errors;  // why the API server would reject it

  // Set for a Pod, and for a workload that was not exported from a cluster: the template of its pods.
  std::optional<PodInfo> pod;
  int64_t replicas = 1;

  [[nodiscard]] std::string getDisplayName() const;
  [[nodiscard]] std::string getReplicaName(int64_t index) const;
};

// An error or a warning about one manifest.
struct Finding {
  std::string file;
  std::string object;
  bool error = true;
  std::string message;
};

// A file's contents, or standard input for "-".
Result<std::string> readInput(const std::string& path);

// Reads the supported objects from files and directories. An object in a later file replaces one with the same kind,
// namespace and name.
Result<std::vector<Manifest>> readManifests(const std::vector<std::string>& paths, const std::string& namespaceName);

// Loads every object except pods into `engine`. A namespace that only a pod references is created without a queue.
void loadManifests(Engine& engine, const std::vector<Manifest>& manifests);

}  // namespace allot::cli
