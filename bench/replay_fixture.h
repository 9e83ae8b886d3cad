#pragma once

#include <optional>

#include "bench/large_cluster.h"
#include "kube/client/http.h"
#include "sandbox/ports.h"
#include "sandbox/process.h"
#include "sandbox/temp_directory.h"

namespace allot::bench {

// `allot serve` on a replayed cluster. The benchmark simulates kube-scheduler, and the API server's calls to the
// webhook.
class ReplayFixture {
 public:
  explicit ReplayFixture(LargeCluster cluster);

  // Starts a new Allot process, and returns once it is ready.
  void start();
  [[nodiscard]] kube::HttpClient makeClient(const std::string& url) const;
  [[nodiscard]] std::string getKubeconfigPath() const { return tempDirectory_.getPath("kubeconfig"); }

  ReplayServer server;
  const std::string extenderUrl = "http://" + sandbox::formatLoopbackAddress(sandbox::allocatePort());
  const std::string metricsUrl = "http://" + sandbox::formatLoopbackAddress(sandbox::allocatePort());
  const std::string webhookUrl = "https://" + sandbox::formatLoopbackAddress(sandbox::allocatePort());
  std::optional<sandbox::Process> allot;

 private:
  sandbox::TempDirectory tempDirectory_;
};

// The body of a call to filter or prioritize, with `count` nodes from index `firstNode`.
std::string makeExtenderArgs(std::string_view pod, int firstNode, int count);

// The body of a reply that must have status 200.
std::string getBodyOrThrow(kube::HttpResult reply);

// Lists what Allot lists, page by page and all kinds at once, and discards it. Returns the byte count.
size_t downloadObjects(const std::string& kubeconfig);

}  // namespace allot::bench
