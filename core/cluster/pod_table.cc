#include "core/cluster/pod_table.h"

namespace allot {

void PodTable::copyFrom(const PodTable& source, PointerMap& pointers) {
  pods_.reserve(source.pods_.size());
  for (const Pod* original : source.list()) {
    auto copy = std::make_unique<Pod>(*original);
    Pod& pod = *copy;
    pods_.emplace(pod.getUid(), std::move(copy));
    pointers.add(*original, pod);
    pointers.updateLater(pod.podClass);
    pointers.updateLater(pod.assignment.node);
    pointers.updateLater(pod.unit);
    if (pod.pending) {
      pointers.updateLater(pod.pending->placement);
      pointers.updateLater(pod.pending->reservation);
    }
    timers_.set(pod, std::exchange(pod.timer, kInfiniteFuture));
  }
  disrupted_ = pointers.getAll(source.disrupted_);
}

Pod& PodTable::add(std::string_view uid, std::string_view name) {
  auto created = std::make_unique<Pod>(uid, name);
  Pod& pod = *created;
  pods_.emplace(pod.getUid(), std::move(created));
  return pod;
}

void PodTable::erase(Pod& pod) {
  if (pod.disruption) disrupted_.erase(&pod);
  pods_.erase(pods_.find(pod.getUid()));
}

Pod* PodTable::find(std::string_view uid) const {
  const auto found = pods_.find(uid);
  return found == pods_.end() ? nullptr : found->second.get();
}

Disruption& PodTable::editDisruption(Pod& pod) {
  if (pod.disruption) return *pod.disruption;
  disrupted_.insert(&pod);
  return pod.disruption.emplace();
}

}  // namespace allot
