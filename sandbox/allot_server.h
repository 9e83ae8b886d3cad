#pragma once

#include <map>
#include <optional>
#include <string>

#include "kube/client/http.h"
#include "sandbox/cluster.h"
#include "sandbox/control_plane.h"

namespace allot::sandbox {

struct AllotOptions {
  bool webhook = true;
  Command flags;           // Added to `allot serve`.
  std::string kubeconfig;  // Empty: one with cluster-admin permissions.
};

// `allot serve` as a child process. Its ports stay the same across restarts, so kube-scheduler finds it again.
class AllotServer {
 public:
  // Does not start it.
  explicit AllotServer(const ControlPlane& controlPlane, std::string program = getProgramPath("allot"));

  // Returns once it is ready, and the API server calls its webhook or no longer does. Kills a running one first.
  void start(const AllotOptions& options = {});
  // Like start(), but returns immediately.
  void launch(const AllotOptions& options = {});
  // Kills it, and starts it with the same options.
  void restart() { start(AllotOptions(options_)); }
  // Both leave the webhook registered, as a crash or a rollout would. stop() returns the exit code.
  void kill() { process_.reset(); }
  int stop();
  // Deletes the webhook and admission policy, and waits until the API server has applied the change.
  void unregisterWebhook();

  [[nodiscard]] bool isStarted() const { return process_.has_value(); }
  Process& getProcess();
  [[nodiscard]] std::string getLogPath() const { return controlPlane_.getLogPath("allot"); }

  // If set, returns the arguments for each launch, in place of `serve` and its ports.
  std::function<Command(const AllotOptions&)> makeArguments;

  // The output of `allot scheduler-config`, for a Scheduler.
  [[nodiscard]] nlohmann::json getSchedulerConfig() const;
  [[nodiscard]] std::string getExtenderUrl() const;
  [[nodiscard]] std::string getMetricsUrl() const;
  [[nodiscard]] std::string getWebhookUrl() const;
  // The path, with its token, at which the API server is configured to call `route`, such as "/admit".
  [[nodiscard]] std::string getWebhookPath(std::string_view route);

  // A GET on the metrics port. Its status is 0 if the connection fails.
  [[nodiscard]] kube::HttpResponse fetch(const std::string& path) const;
  // Values are given unescaped, as in getHeadroom({{"queue", "vision"}, {"labels", "gpu && !spot"}}).
  [[nodiscard]] nlohmann::json getHeadroom(const std::map<std::string, std::string>& query) const;
  // The sum of the series that have this name and at least these labels. nullopt if there is none.
  [[nodiscard]] std::optional<double> getMetric(const std::string& name,
                                                const std::map<std::string, std::string>& labels = {}) const;

 private:
  enum class ProbeResult { Unmodified, Handled, Failed };
  ProbeResult probeAdmission();

  const ControlPlane& controlPlane_;
  Cluster cluster_;
  const std::string program_;
  const int extenderPort_;
  const int metricsPort_;
  const int webhookPort_;
  AllotOptions options_;
  std::optional<Process> process_;
};

}  // namespace allot::sandbox
