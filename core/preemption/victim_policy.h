#pragma once

// Every rule on which pods may be evicted, for whatever cause. victim_order.h says which of them go first.

#include "core/preemption/victim_order.h"

namespace allot {

enum class EvictionCause {
  Preemption,  // for a pending pod, or for a Reservation that is about to start
  ReservationEnd,
  PartialGang,
};

// What protects one pod, whoever would gain from its eviction.
struct EvictionVerdict {
  bool protectedByQueue = false;
  bool protectedByPdb = false;
  bool backingOff = false;       // the API server has rejected an eviction
  Time retryAt = kInfinitePast;  // when the backoff after such a rejection ends
};

// Whether its queue only observes, is invalid or does not exist yet. Such a pod is never evicted, nor is its gang.
bool isProtectedByQueue(const Cluster& cluster, const Pod& pod);
// `planned` evictions count against disruption budgets as if they had been made.
EvictionVerdict checkEvictable(const Cluster& cluster, const Pod& pod, EvictionCause cause,
                               const DisruptionBudgets::PlannedEvictions& planned = {});

// When the pod may be deleted despite its disruption budget; kInfiniteFuture if it has no notice.
Time getNoticeExpiry(const Cluster& cluster, const Pod& pod);
// The latest such time among the `victims` that a budget protects if all are evicted in this order; kInfinitePast if
// none is protected.
Time getPdbOverrideTime(const Cluster& cluster, const PodGroup& victims);

// Whether the pod is only assumed, and can still be requeued without an eviction.
bool isRevocable(const Pod& pod);
// Whether no pod of the group has the preemptionPolicy Never.
bool mayEvictFor(const PodGroup& group);
// Quick tests that look at no victim. Whether its queue has pods of a lower priority:
bool mayPreemptByPriority(const Cluster& cluster, const PodClass& podClass);
// The first partition in which the group may preempt by priority or by a guarantee, if any.
std::optional<PartitionId> findPreemptionPartition(const TentativeState& state, const PodGroup& group);
// Whether kube-scheduler's own preemption may evict `victims` from `node` for a pod of `podClass`.
bool allowsSchedulerPreemption(const Cluster& cluster, const PodClass& podClass, const Node* node,
                               std::span<const std::string> victims);

// What one search for victims may do.
struct PreemptionOptions {
  // For a preemptor that stands for a pod of a Reservation, and starts at `start`.
  struct ForReservation {
    Time start;
    absl::flat_hash_set<const PodClass*> immovable;  // their pods fit nowhere else
  };

  bool byGuarantee = false;                      // else only by priority
  bool evicts = true;                            // else it only requeues assumed pods
  bool overridesPdbs = false;                    // it may choose pods that a disruption budget protects, last
  std::optional<PodAssignment> firstGangMember;  // its guarantee also serves a member whose resources it does not name
  const Resources* demand = nullptr;             // what must fit the guarantee, if not just the preemptor's request
  const ForReservation* reservation = nullptr;
};

// Whether a pod of `podClass` may start in the partition as part of a preemption.
bool isEntitled(const TentativeState& state, const PodClass& podClass, PartitionId partition,
                const PreemptionOptions& options);
// Whether a gang, added to `state` as in `plan`, has passed a guarantee that justified one of the state's evictions.
// Later members can use what the victim of an earlier one frees.
bool exceedsBranchGuarantee(const TentativeState& state, const PlacementPlan& plan);

// Splits the state's victims into the groups that can only be reprieved together, in their order.
std::vector<PodGroup> groupVictims(const TentativeState& state);

// What protects pods that a search could otherwise have chosen.
struct PreemptionBlockers {
  Time retryAt = kInfiniteFuture;  // when one of them may be evicted
  Time minRuntimeEndsAt = kInfiniteFuture;
  bool disruptionBudget = false;

  void merge(const PreemptionBlockers& other) {
    retryAt = std::min(retryAt, other.retryAt);
    minRuntimeEndsAt = std::min(minRuntimeEndsAt, other.minRuntimeEndsAt);
    disruptionBudget |= other.disruptionBudget;
  }
};

// Which pods may be evicted for one preemptor, in one partition.
//
// Between two queues, what counts is their branches: the two children of their lowest common ancestor. The preemptor's
// branch must stay inside its guarantee, and every queue from the victim's branch down must be over its own.
class VictimPolicy {
 public:
  // A bit for each of the preemptor's resources, in the order of its request.
  using ResourceMask = uint32_t;
  static constexpr size_t kMaxResources = 32;

  // What holds for all pods of one class and queue in one partition.
  struct Eligibility {
    VictimRank rank;
    ResourceMask resources = 0;  // they may be evicted if the preemptor lacks one of these
    Time latestStart;            // and if they started by then
    bool conditional = false;    // and only after victims in the preemptor's own branch have brought that inside
  };

  // `preemptorPod` is null for a hypothetical pod.
  VictimPolicy(const Cluster& cluster, const PodClass& preemptor, const Pod* preemptorPod, PartitionId partition,
               const PreemptionOptions& options)
      : cluster_(cluster),
        preemptor_(preemptor),
        preemptorPod_(preemptorPod),
        preemptorQueue_(cluster.queues[preemptor.resolved.queue]),
        partition_(partition),
        options_(options) {}

  [[nodiscard]] static bool supportsRequest(const Resources& request) {
    return std::ranges::distance(request) <= std::ptrdiff_t{kMaxResources};
  }
  [[nodiscard]] const PreemptionOptions& getOptions() const { return options_; }
  [[nodiscard]] ResourceMask getMask(absl::FunctionRef<bool(ResourceId)> includes) const;

  [[nodiscard]] Eligibility getEligibility(const TentativeState& state, const Pod& pod) const;
  // Whether a pod that started at `started` has reached its queue's minRuntime. If not, `blockers` learn when it will.
  bool checkMinRuntime(Time started, const Eligibility& eligibility, PreemptionBlockers& blockers) const;
  // The pod, with the rest of its gang unless it is surplus, if all of them may be evicted now; else nothing.
  [[nodiscard]] PodGroup findEvictableGroup(const TentativeState& state, Pod& pod, ResourceMask lacking,
                                            PreemptionBlockers& blockers) const;
  // Whether the preemptor may start once exactly the state's victims are gone.
  [[nodiscard]] bool permitsOutcome(const TentativeState& state) const;

 private:
  // How a pod stands against the guarantees from its branch down.
  struct Overuse {
    ResourceMask resources = 0;
    bool onlyImplied = false;  // one of those queues is over nothing but an implied share
  };

  [[nodiscard]] bool servesReservation() const {
    return options_.reservation != nullptr || preemptor_.resolved.inReservation;
  }
  [[nodiscard]] const Resources& getDemand() const {
    return options_.demand != nullptr ? *options_.demand : preemptor_.request;
  }
  [[nodiscard]] bool fitsGuarantee(const TentativeState& state, size_t depth) const;
  [[nodiscard]] bool fitsImpliedShares(const TentativeState& state, const Queue& victimQueue) const;
  // Nothing if one of the guarantees protects the pod.
  [[nodiscard]] std::optional<Overuse> findOveruse(const TentativeState& state, const Pod& pod) const;
  // Both set the VictimClass in `eligibility`, and return the resources for which the pod may be evicted.
  ResourceMask classifyForReservation(const TentativeState& state, const Pod& pod, Eligibility& eligibility) const;
  ResourceMask classifyByGuarantee(const TentativeState& state, const Pod& pod, Eligibility& eligibility) const;
  [[nodiscard]] PodGroup collectGroup(const TentativeState& state, Pod& pod) const;

  const Cluster& cluster_;
  const PodClass& preemptor_;
  const Pod* preemptorPod_;
  const Queue& preemptorQueue_;
  PartitionId partition_;
  PreemptionOptions options_;
};

}  // namespace allot
