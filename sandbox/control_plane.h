#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "kube/client/connection.h"
#include "sandbox/fake_kubelets.h"
#include "sandbox/process.h"
#include "sandbox/temp_directory.h"

namespace allot::sandbox {

struct ControlPlaneOptions {
  bool controllers = true;  // kube-controller-manager. Without it, Jobs, Deployments and disruption budgets do nothing.
  bool kubelets = true;     // Without them, bound pods stay Pending.
  Command apiServerFlags;
};

// Real etcd, kube-apiserver and kube-controller-manager on loopback, with simulated kubelets. See Scheduler for the
// rest.
class ControlPlane {
 public:
  // Returns once everything is ready.
  explicit ControlPlane(ControlPlaneOptions options = {});

  // The path of a kubeconfig for admin, allot, scheduler, controllers or kubelet. All five are in system:masters.
  [[nodiscard]] std::string getKubeconfigPath(const std::string& user = "admin") const;
  // Writes a kubeconfig with this `user` entry. `cluster` is merged into the cluster entry. Returns its path.
  std::string writeKubeconfig(const std::string& name, const nlohmann::json& user, const nlohmann::json& cluster) const;
  [[nodiscard]] std::shared_ptr<kube::Connection> connect(const std::string& user = "admin") const;
  [[nodiscard]] std::string getUrl() const;
  // Adds this self-signed certificate to the API server's client CA bundle, which it reloads asynchronously.
  void trustClient(const std::string& certificatePem) const;

  CommandResult runKubectl(Command args, std::string_view input = {}) const;

  // Kills the API server, and starts it again on the same port and data.
  void stopApiServer() { apiServer_.reset(); }
  void startApiServer();
  // Returns the path of a snapshot of etcd.
  [[nodiscard]] std::string saveEtcdSnapshot() const;
  // Replaces etcd's data with the snapshot, and restarts etcd and the API server. Watches of other clients go stale.
  void restoreEtcdSnapshot(const std::string& snapshot);
  Process& getApiServer() { return apiServer_.value(); }
  Process& getEtcd() { return etcd_.value(); }

  [[nodiscard]] const TempDirectory& getTempDirectory() const { return tempDirectory_; }
  [[nodiscard]] std::string getLogPath(const std::string& program) const {
    return tempDirectory_.getPath(program + ".log");
  }

  // Starts a Kubernetes component that serves on a loopback port of its own, and waits until it is ready.
  std::unique_ptr<Process> startComponent(Command command) const;

 private:
  void writeCredentials();
  void startEtcd();
  void startControllers();
  [[nodiscard]] Command getServingFlags(int port) const;

  const ControlPlaneOptions options_;
  const TempDirectory tempDirectory_;
  const int etcdPort_;
  const int apiPort_;
  std::optional<Process> etcd_;
  std::optional<Process> apiServer_;
  std::unique_ptr<Process> controllers_;
  std::optional<FakeKubelets> kubelets_;
};

}  // namespace allot::sandbox
