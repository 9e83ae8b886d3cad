#include "core/resources/pod_request.h"

namespace allot {
namespace {

NamedResources getRequestDuringResize(const ContainerRequest& container, bool infeasible) {
  if (!container.actual) return container.spec;
  NamedResources request = *container.actual;
  if (!infeasible) request.setToMax(container.spec);
  return request;
}

}  // namespace

NamedResources getEffectiveRequest(const PodRequests& pod) {
  NamedResources running;
  NamedResources initPeak;
  for (const ContainerRequest& container : pod.initContainers) {
    if (container.sidecar) {
      running.add(getRequestDuringResize(container, pod.resizeInfeasible));
    } else {
      initPeak.setToMax(running + container.spec);
    }
  }
  for (const ContainerRequest& container : pod.containers)
    running.add(getRequestDuringResize(container, pod.resizeInfeasible));
  running.setToMax(initPeak);

  for (const auto& [name, amount] : pod.podLevel) {
    if (name != "cpu" && name != "memory" && !name.starts_with("hugepages-")) continue;
    // The kubelet may report only some of the resources.
    const Amount actual = pod.podLevelActual ? (*pod.podLevelActual)[name] : Amount();
    running.set(name, pod.resizeInfeasible && actual.isPositive() ? actual : std::max(amount, actual));
  }
  running.add(pod.overhead);

  NamedResources request;
  for (const auto& [name, amount] : running) request.add(name, name == "cpu" ? amount : amount.roundUp());
  request.set("pods", Amount::fromUnits(1));
  return request;
}

}  // namespace allot
