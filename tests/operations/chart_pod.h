#pragma once

#include "sandbox/allot_server.h"

namespace allot::sandbox {

// Simulates the kubelet for one pod of the installed chart: runs its containers' own arguments, with their volumes and
// the service account's permissions. A separate loopback address replaces its pod IP.
class ChartPod {
 public:
  ChartPod(const ControlPlane& controlPlane, Cluster& cluster, nlohmann::json pod, std::string address);

  // Starts Allot, then kube-scheduler if the pod has one. Each is waited for with its own probe.
  void start();
  // In the kubelet's order. Returns Allot's exit code.
  int stop();
  void kill();

  Process& getAllot() { return allot_.value(); }
  Process& getScheduler() { return scheduler_.value(); }
  [[nodiscard]] std::string getName() const { return pod_["metadata"]["name"]; }
  [[nodiscard]] const std::string& getAddress() const { return address_; }
  [[nodiscard]] std::string readLog(const std::string& container) const { return readText(getLogPath(container)); }
  [[nodiscard]] std::string getLogPath(const std::string& container) const {
    return controlPlane_.getLogPath(getName() + container);
  }

  // A GET on the metrics port. Its status is 0 if the connection fails.
  [[nodiscard]] kube::HttpResponse fetch(const std::string& path) const;
  [[nodiscard]] bool isLeader() const { return fetch("/metrics").body.contains("\nallot_leader 1"); }

 private:
  [[nodiscard]] const nlohmann::json* findContainer(std::string_view name) const;
  [[nodiscard]] std::string rewriteAddresses(const std::string& text) const;
  [[nodiscard]] Command getContainerCommand(const nlohmann::json& container) const;
  [[nodiscard]] kube::HttpResponse sendProbe(const nlohmann::json& probe, const std::string& path) const;
  void mountVolume(Cluster& cluster, const nlohmann::json& volume);

  const ControlPlane& controlPlane_;
  const nlohmann::json pod_;
  const std::string address_;
  std::string kubeconfig_;
  std::optional<Process> allot_;
  std::optional<Process> scheduler_;
};

}  // namespace allot::sandbox
