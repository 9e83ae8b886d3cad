#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "sandbox/control_plane.h"

namespace allot::sandbox {

// The real kube-scheduler.
class Scheduler {
 public:
  // Starts it with the default configuration.
  explicit Scheduler(const ControlPlane& controlPlane);
  // Starts it with this KubeSchedulerConfiguration, without leader election and client rate limits.
  // The default profiles "default-scheduler" and "allot" are added where missing, so the same pods run with or without
  // Allot.
  // With `flags`, which must then name a Lease, it keeps its leader election.
  Scheduler(const ControlPlane& controlPlane, nlohmann::json config, Command flags = {});

  // Returns once its caches are synced. Restarts it if it is running.
  void start();
  void stop() { process_.reset(); }
  [[nodiscard]] bool isRunning() { return process_ && process_->isRunning(); }
  Process& getProcess();

 private:
  const ControlPlane& controlPlane_;
  Command command_;
  std::unique_ptr<Process> process_;
};

}  // namespace allot::sandbox
