#include "core/preemption/preemptions.h"

namespace allot {

void Preemptions::copyFrom(const Preemptions& source, const PointerMap& pointers) {
  preemptions_ = source.preemptions_;
  for (Preemption& preemption : preemptions_) preemption.preemptors = pointers.getAll(preemption.preemptors);
  reviewRequested_ = source.reviewRequested_;
  victimsVersion_ = source.victimsVersion_;
  replanAt_ = source.replanAt_;
}

Preemption Preemptions::take(const Pod& pod) {
  const auto found = std::ranges::find_if(
      preemptions_, [&](const Preemption& it) { return std::ranges::contains(it.preemptors, &pod); });
  Preemption preemption = std::move(*found);
  preemptions_.erase(found);
  return preemption;
}

PodGroup Preemptions::listDeferredVictims(const Preemption& preemption) const {
  PodGroup victims;
  for (const std::string& uid : preemption.deferredVictims) {
    Pod* victim = cluster_.pods.find(uid);
    if (victim != nullptr && victim->is<Bound>()) victims.push_back(victim);
  }
  return victims;
}

void Preemptions::onVictimsChanged() {
  ++victimsVersion_;
  if (replanAt_ != kInfiniteFuture) scheduleReplanning(cluster_.getTime() + kReplanInterval);
}

}  // namespace allot
