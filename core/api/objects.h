#pragma once

// Core's view of Kubernetes objects.

#include <absl/strings/numbers.h>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/api/selector.h"
#include "core/base/time.h"
#include "core/resources/resources.h"

namespace allot {

struct Taint {
  std::string key;
  std::string value;
  std::string effect;

  bool operator==(const Taint&) const = default;
};

struct NodeInfo {
  std::string name;
  Labels labels;
  std::vector<Taint> taints;      // those that prevent scheduling
  bool preferNoSchedule = false;  // it has a PreferNoSchedule taint
  NamedResources allocatable;
  bool ready = true;
  bool cordoned = false;

  bool operator==(const NodeInfo&) const = default;
};

struct Toleration {
  std::string key;                                             // empty for any
  std::optional<std::string> value;                            // nullopt for any
  std::string effect;                                          // empty for any
  enum class Operator { Equal, Gt, Lt } op = Operator::Equal;  // compares the taint's value with `value`

  [[nodiscard]] bool tolerates(const Taint& taint) const {
    return (key.empty() || key == taint.key) && (effect.empty() || effect == taint.effect) &&
           (!value || matchesValue(taint.value));
  }
  [[nodiscard]] bool matchesValue(const std::string& taintValue) const {
    if (op == Operator::Equal) return *value == taintValue;
    int64_t threshold = 0;
    int64_t number = 0;
    return absl::SimpleAtoi(*value, &threshold) && absl::SimpleAtoi(taintValue, &number) &&
           (op == Operator::Gt ? number > threshold : number < threshold);
  }
  bool operator==(const Toleration&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const Toleration& toleration) {
    return H::combine(std::move(state), toleration.key, toleration.value, toleration.effect);
  }
};

struct NodeConstraints {
  Selector nodeSelector;
  std::vector<Selector> affinity;  // one of them must match, if there are any
  std::vector<Toleration> tolerations;

  bool operator==(const NodeConstraints&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const NodeConstraints& constraints) {
    return H::combine(std::move(state), constraints.nodeSelector, constraints.affinity, constraints.tolerations);
  }
};

// The pod's allot.dev/ keys as the user wrote them. Empty means absent.
struct PodKeys {
  std::string queue;
  std::string labels;
  std::string locality;
  std::string relax;
  std::string avoid;
  std::string placement;
  std::string gang;
  std::string gangSize;
  std::string gangWithin;
  std::string reclaim;
  std::string reservation;
  std::string errorMessage;  // a misspelt or misplaced key, or a request that could not be read

  bool operator==(const PodKeys&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const PodKeys& keys) {
    return H::combine(std::move(state), keys.queue, keys.labels, keys.locality, keys.avoid, keys.gang,
                      keys.reservation);
  }
};

// Soft preferences that only kube-scheduler scores.
enum class Preferences { None, DefaultSpread, Own };

// Every field that determines a pod's placement. Pods of one workload share it.
struct PodClassSpec {
  std::string namespaceName;
  NamedResources request;
  NodeConstraints constraints;
  PodKeys keys;
  int32_t priority = 0;
  bool mayPreempt = true;  // preemptionPolicy is not Never
  bool exempt = false;     // a static or kube-system pod
  bool daemon = false;     // a DaemonSet's, which is tied to its node
  bool restartsIndefinitely = false;
  bool onePerNode = false;   // a host port or anti-affinity allows one such pod per node
  std::string exclusionKey;  // which port or selector that is
  // kube-scheduler's filters depend only on this pod class, not on the pod's volumes or on other pods.
  bool interchangeable = false;
  bool hasResourceClaims = false;  // volume or device claims, which can make binding slow
  Preferences preferences = Preferences::None;
  Duration maxLifetime = absl::InfiniteDuration();  // activeDeadlineSeconds and the grace period
  Duration gracePeriod = absl::Seconds(30);

  // Sets activeDeadlineSeconds.
  void setDeadline(Duration deadline) {
    maxLifetime = deadline + gracePeriod;
    restartsIndefinitely = false;
  }

  bool operator==(const PodClassSpec&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const PodClassSpec& podClass) {
    return H::combine(std::move(state), podClass.namespaceName, podClass.request, podClass.constraints, podClass.keys,
                      podClass.priority, podClass.maxLifetime);
  }
};

enum class PodPhase { Pending, Running, Succeeded, Failed };

// A pod's locality clock, as stored on the pod.
struct LocalityProgress {
  Duration waited;
  std::optional<Time> runningSince;  // if set, the time since then counts too

  [[nodiscard]] Duration getTotal(Time now) const { return waited + (now - runningSince.value_or(now)); }
};

// The parts of a pending pod through which Allot and kube-scheduler signal to each other and to the user.
struct PodSchedulingStatus {
  uint64_t version = 0;        // the object's resourceVersion
  bool gated = false;          // behind Allot's gate
  bool unschedulable = false;  // kube-scheduler has tried it and failed
  std::string nominatedNode;
  std::string waitingReason;
  bool wasQueued = false;  // Allot has removed its gate without assigning a node
  LocalityProgress locality;
  uint64_t failureHash = 0;  // of kube-scheduler's latest failure message
};

struct PodInfo {
  std::string uid;
  std::string name;
  PodClassSpec podClass;
  Labels labels;
  std::string owner;  // its controller's UID
  Time created;
  PodPhase phase = PodPhase::Pending;
  bool usesAllotScheduler = false;  // it names Allot's scheduler
  bool hasOtherGates = false;
  PodSchedulingStatus schedulingStatus;

  std::string nodeName;
  Time started;
  std::optional<Time> deletionDeadline;  // set once it is terminating
  std::string chargedQueue;
  bool borrowed = false;
  bool ready = true;
  Duration deletionGracePeriod;  // with `deletionDeadline`
  // Allot's record of a preemption that is under way.
  std::optional<Time> preemptionNoticeTime;
  bool markedForEviction = false;
  bool jobFinalizerRemoved = false;
};

struct NamespaceInfo {
  std::string name;
  std::string queue;
};

struct DisruptionBudgetInfo {
  std::string namespaceName;
  std::string name;
  std::optional<Selector> selector;  // nullopt selects no pod
  int32_t disruptionsAllowed = 0;
  bool allowsUnready = false;  // evicting a pod that is not ready does not consume the budget
};

}  // namespace allot
