#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/base/box.h"
#include "core/cluster/node.h"
#include "core/cluster/pod_class.h"
#include "core/cluster/scheduling_state.h"

namespace allot {

// Defined in higher layers. This layer only stores pointers to them.
class ClassPlacement;
struct SchedulingUnit;

// The node that a pod is on, or is meant to go to.
struct NodeAssignment {
  const Node* node = nullptr;
  bool borrowed = false;
  size_t relaxationStep = 0;

  // The default partition is open to every queue, so nothing is borrowed there.
  [[nodiscard]] bool isBorrowing() const { return borrowed && node->partition != kDefaultPartition; }
};

// What PodPatchQueue remembers of one pending pod.
class PatchState {
  friend class PodPatchQueue;

  bool nominates_ = false;     // kube-scheduler should be pointed at the assigned node
  bool needsRetry_ = false;    // a write must make kube-scheduler try the pod again
  bool eventSent_ = false;     // an Event tells its present reason
  bool deadlineSent_ = false;  // its queue's activeDeadlineSeconds is being written
  bool queuedUrgent_ = false;
  bool queuedLazy_ = false;
  bool inFlight_ = false;
};

// What a pod needs from its creation until it is bound, whatever its state.
struct PendingPod {
  PodSchedulingStatus signals;
  bool managed = false;     // Allot schedules it
  bool ownProfile = false;  // it names Allot's scheduler, so only Allot nominates nodes for it
  bool hasOtherGates = false;
  bool watched = false;         // the watch, and not only filter, has reported it
  bool provisional = false;     // it stands for a pod or resize that was admitted and has yet to appear
  bool wasQueued = false;       // it has had a queue, so it is released once it has none
  bool filterRejected = false;  // filter last rejected it, so kube-scheduler needs an event to try again

  ClassPlacement* placement = nullptr;
  CapacityReservation* reservation = nullptr;  // while it is assigned to a node
  Duration localityWait;                       // while it is Queued: less its unit's locality clock

  NodeSet rejectedNodes;                       // kube-scheduler would not take these for it
  std::optional<NodeSet> feasibleNodes;        // after an expiry: the only nodes that kube-scheduler would take
  int expiryCount = 0;                         // assumptions that expired unused
  Time bindingUncertainUntil = kInfinitePast;  // a binding without a response may take effect until then

  PatchState patch;
};

// What only a bound pod that is terminating, or is a victim, needs.
struct Disruption {
  std::optional<Time> deletionDeadline;
  Duration deletionGrace;
  bool victim = false;   // Allot has chosen it, and has evicted it or waits for its disruption budget
  bool evicted = false;  // its eviction is in flight, or done
  bool marked = false;   // its annotation says that its gang is being evicted
  bool jobFinalizerRemoved = false;
  Time retryAt = kInfinitePast;  // after a rejected eviction
  bool rejectedByPdb = false;
  std::optional<Time> preemptionNoticeTime;  // when it was warned that its disruption budget will be overridden
  Time noticeWithdrawnAt = kInfiniteFuture;  // unless it is a victim again by then
};

// A pod's UID and name in one allocation, which takes little more than half the memory of two strings.
class PodIdentity {
 public:
  PodIdentity(std::string_view uid, std::string_view name)
      : text_(std::make_unique_for_overwrite<char[]>(uid.size() + name.size())),  // NOLINT(*-avoid-c-arrays)
        uidSize_(static_cast<uint32_t>(uid.size())),
        nameSize_(static_cast<uint32_t>(name.size())) {
    std::ranges::copy(name, std::ranges::copy(uid, text_.get()).out);
  }
  PodIdentity(const PodIdentity& other) : PodIdentity(other.getUid(), other.getName()) {}
  PodIdentity& operator=(const PodIdentity&) = delete;

  [[nodiscard]] std::string_view getUid() const { return {text_.get(), uidSize_}; }
  [[nodiscard]] std::string_view getName() const { return {text_.get() + uidSize_, nameSize_}; }

 private:
  std::unique_ptr<char[]> text_;  // NOLINT(*-avoid-c-arrays)
  uint32_t uidSize_ = 0;
  uint32_t nameSize_ = 0;
};

struct Pod : PodIdentity {
  using PodIdentity::PodIdentity;

  uint64_t serial = 0;
  PodClass* podClass = nullptr;
  Time created;
  Time timer = kInfiniteFuture;
  SchedulingUnit* unit = nullptr;  // while pending, and for life in a gang
  Box<PendingPod> pending;
  Box<Disruption> disruption;
  std::shared_ptr<const PodMetadata> metadata;
  uint64_t listing = 0;           // the last list of pods during or after which it was seen
  uint64_t unwatchedVersion = 0;  // until the watch reports it: the resourceVersion that filter first saw

  // Cluster accounts for it by these. After a change to one while it is assigned, call Cluster::updatePod().
  NodeAssignment assignment;
  Time started;
  QueueId queue = kNoQueue;
  bool releasing = false;  // it is terminating or a victim, and its resources will be free soon
  bool inReservation = false;
  bool annotated = false;  // its annotations say what Allot charged
  bool terminating = false;
  bool slowToTerminate = false;  // its remaining grace period exceeds maxReclaimDelay, so an eviction would shorten it
  bool abandoned = false;        // stuck terminating on an unreachable node, and so not charged to its queue

  bool phaseRunning = false;
  bool ready = true;
  QueueId annotatedQueue = kNoQueue;  // the queue that its annotations, or its binding, name

  [[nodiscard]] const SchedulingState& getState() const { return state_; }
  template <class... States>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<States>(state_) || ...);
  }
  // The data of `State`, or null if the pod is in another state.
  template <class State>
  [[nodiscard]] auto* getIf(this auto& self) {
    return std::get_if<State>(&self.state_);
  }

  [[nodiscard]] const Disruption& getDisruption() const {
    static const Disruption kNone;
    return disruption ? *disruption : kNone;
  }

  [[nodiscard]] bool isAssigned() const { return assignment.node != nullptr; }
  [[nodiscard]] bool isBorrowing() const { return assignment.isBorrowing(); }
  [[nodiscard]] PartitionId getPartition() const { return assignment.node->partition; }
  [[nodiscard]] bool isAwaitingPermit() const { return is<Assumed>() && !getIf<Assumed>()->permitted; }
  [[nodiscard]] bool isAwaitingFilter() const { return is<Assumed>() && !getIf<Assumed>()->passedFilter; }
  [[nodiscard]] bool isEvictableUnlessReleasing() const {
    return is<Bound>() && queue != kNoQueue && (!terminating || slowToTerminate);
  }
  [[nodiscard]] bool isEvictable() const { return !releasing && isEvictableUnlessReleasing(); }
  // Bound, and neither terminating nor a victim.
  [[nodiscard]] bool isActive() const { return is<Bound>() && !releasing && !terminating; }
  // It counts as releasing, but runs until its disruption budget is overridden.
  [[nodiscard]] bool isDeferredVictim() const {
    return is<Bound>() && getDisruption().victim && !disruption->evicted && !terminating;
  }
  // For a pending pod: Allot does not check it, since it is exempt or only observed, or has lost its queue.
  [[nodiscard]] bool isPassThrough() const {
    return podClass->resolved.passThrough || (podClass->resolved.queueless && pending->wasQueued);
  }

  // The activeDeadlineSeconds that Allot must write before the pending pod can start.
  [[nodiscard]] std::optional<Duration> getMissingDeadline() const {
    // A deadline that the webhook has accepted is shortened if maxRuntime falls. Any other that is too long is invalid.
    const bool admitted = pending->signals.gated || pending->signals.wasQueued;
    return admitted || podClass->spec->maxLifetime == absl::InfiniteDuration() ? podClass->resolved.deadline
                                                                               : std::nullopt;
  }

 private:
  friend class PodStateMachine;

  SchedulingState state_;
};

// Pods that must start, or be evicted, together.
using PodGroup = std::vector<Pod*>;

struct OlderFirst {
  bool operator()(const Pod* a, const Pod* b) const {
    return std::tie(a->created, a->serial) < std::tie(b->created, b->serial);
  }
};

struct BySerial {
  bool operator()(const auto* a, const auto* b) const { return a->serial < b->serial; }
};

}  // namespace allot
