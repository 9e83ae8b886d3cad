#pragma once

#include <deque>

#include "chart_pod.h"
#include "fixtures.h"

namespace allot::sandbox {

// A test on a control plane that gets Allot, CRDs included, from the Helm chart alone.
class Installation : public testing::Test {
 protected:
  static constexpr const char* kNamespace = "allot-system";

  Installation();
  void TearDown() override;

  CommandResult runHelm(Command arguments) const;
  // Installs or upgrades the release. `values` is YAML.
  void install(std::string_view values = "{}", const std::string& chart = "helm");
  // Starts the release's pods, of which the first leads. Returns once the API server calls the last one's webhook.
  void startReplicas();
  CommandResult uninstallAllot(const Command& flags = {}) const;

  // Whether the webhook mutates a pod that has a queue.
  bool isWebhookResponding();
  // An object in the release's namespace.
  static Manifest makeReleaseObject(std::string_view apiVersion, std::string_view kind,
                                    std::string_view name = "allot");

  // A Reservation of one pod for the coming hour.
  static Manifest makeReservation(const std::string& name, std::string_view queue, int cpu);

  ControlPlane& controlPlane;
  Cluster cluster;
  PodView pods;
  const json ports;
  std::deque<ChartPod> replicas;
};

}  // namespace allot::sandbox
