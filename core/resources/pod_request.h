#pragma once

#include <optional>
#include <vector>

#include "core/resources/resources.h"

namespace allot {

struct ContainerRequest {
  NamedResources spec;
  // What the kubelet reports as allocated or in force. It differs from `spec` during a resize.
  std::optional<NamedResources> actual;
  bool sidecar = false;
};

struct PodRequests {
  std::vector<ContainerRequest> initContainers;
  std::vector<ContainerRequest> containers;
  std::vector<NamedResources::Entry> podLevel;   // a stated zero counts, so not a NamedResources
  std::optional<NamedResources> podLevelActual;  // as `actual` of a container
  NamedResources overhead;
  bool resizeInfeasible = false;
};

// The pod's effective request as kube-scheduler computes it, including one pod slot.
NamedResources getEffectiveRequest(const PodRequests& pod);

}  // namespace allot
