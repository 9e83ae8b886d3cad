#include "sandbox/scheduler.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "sandbox/error.h"

namespace allot::sandbox {

using nlohmann::json;

Scheduler::Scheduler(const ControlPlane& controlPlane)
    : Scheduler(controlPlane,
                {{"apiVersion", "kubescheduler.config.k8s.io/v1"}, {"kind", "KubeSchedulerConfiguration"}}) {}

Scheduler::Scheduler(const ControlPlane& controlPlane, json config, Command flags)
    : controlPlane_(controlPlane), command_(std::move(flags)) {
  if (command_.empty()) config["leaderElection"] = {{"leaderElect", false}};
  config["clientConnection"].merge_patch(
      {{"kubeconfig", controlPlane.getKubeconfigPath("scheduler")}, {"qps", 5000}, {"burst", 5000}});
  json& profiles = config["profiles"];
  for (const std::string name : {"default-scheduler", "allot"}) {
    const auto hasName = [&](const json& profile) { return profile.value("schedulerName", "") == name; };
    if (std::none_of(profiles.begin(), profiles.end(), hasName)) profiles.push_back({{"schedulerName", name}});
  }
  command_.insert(command_.begin(), "kube-scheduler");
  command_.push_back("--config=" + controlPlane.getTempDirectory().write("scheduler.json", config.dump(2)));
  start();
}

void Scheduler::start() {
  stop();
  process_ = controlPlane_.startComponent(command_);
}

Process& Scheduler::getProcess() {
  if (!process_) throw Error("kube-scheduler is stopped");
  return *process_;
}

}  // namespace allot::sandbox
