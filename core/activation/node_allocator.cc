#include "core/activation/node_allocator.h"

#include "core/feasibility/quota.h"
#include "core/preemption/victim_search.h"

namespace allot {
namespace {

// Each slot takes a search through the nodes. Beyond this product, they are searched in batches, the emptiest first.
constexpr int64_t kMaxSlotsTimesNodes = 20'000;
constexpr int64_t kMinBatchSize = 8;
// A process that starts this shortly before an allocation does must assume that its victims are evicted already.
constexpr Duration kRecoveryWindow = absl::Minutes(1);

// A Reservation yields only to others that need the same capacity at the same time.
class ReservationRequester : public Requester {
 public:
  ReservationRequester(const ActiveReservation& own, const ActiveAllocation& allocation)
      : own_(own), start_(allocation.getStart()), end_(allocation.getEnd()) {}

  [[nodiscard]] bool conflictsWith(const CapacityReservation& other) const {
    return other.isAdvance() && start_ < other.end && other.start < end_ &&
           !(keepsFormerSlots && other.start > start_) &&
           (!other.getOwner<ActiveReservation>().overcommitted || own_.overcommitted);
  }
  [[nodiscard]] bool canUse(const TentativeState&, const CapacityReservation& reservation, const Node&,
                            const PodClass&) const override {
    return !conflictsWith(reservation);
  }

  // For slots that it has already: a Reservation that starts later frees its own capacity around them.
  bool keepsFormerSlots = false;

 private:
  const ActiveReservation& own_;
  Time start_;
  Time end_;
};

// Fills a tentative state with hypothetical pods that stand for the Reservation's own.
class NodeAllocator {
 public:
  NodeAllocator(Cluster& cluster, const NodeAllocationRequest& request, const ActiveAllocation& first)
      : cluster_(cluster),
        request_(request),
        requester_(request.reservation, first),
        forReservation_{first.getStart()},
        state_(cluster) {
    for (const PodClass* podClass : request.reservation.podClasses) {
      for (const Pod* pod : podClass->pods) {
        if (!pod->isAssigned() || !pod->inReservation) continue;
        ownUsage_[pod->assignment.node->id].add(podClass->request);
        state_.setReleasing(*pod, true);
      }
    }
  }

  void allocate(ActiveAllocation& allocation) {
    beginAllocation(allocation);
    const auto formerSlots = std::exchange(allocation.podSlots, {});
    const PartitionId partition = allocation.entry.partition;
    // Once its pods use all that is reserved, more capacity is of no use to them.
    const bool exhausted =
        allocation.open && std::ranges::any_of(podClass_->request, [&](const Resources::Entry& entry) {
          return entry.first != kPodSlots &&
                 !request_.reservation.canFit(partition, {{entry.first, Amount::fromThousandths(1)}},
                                              state_.getUsage(request_.reservation, partition));
        });
    requester_.keepsFormerSlots = true;
    for (const auto& [id, usage] : ownUsage_) fillNode(id, countSlotsUsedBy(usage, id), !exhausted && !allocation.lent);
    if (exhausted || allocation.lent) return;

    // After a restart, the capacity that was freed is wherever it is available.
    const bool needsPacking = isPackingNeeded();
    packs_ = needsPacking && !(request_.recovering && allocation.getStart() < cluster_.getTime() + kRecoveryWindow);
    if (std::exchange(allocation.packed, needsPacking) || !packs_) {
      for (const auto& [id, slotCount] : formerSlots) fillNode(id, slotCount - getSlotCount(id), packs_);
    }
    requester_.keepsFormerSlots = false;

    if (packs_ && remainingCount_ > 0) allocateByEvicting(listSharedNodes());
    if (remainingCount_ > 0) allocateAvailable();
    if (remainingCount_ > 0) {
      const NodeSet slow = listSlowNodes();
      allocateByEvicting(getPoolNodes() - slow);
      allocateByEvicting(slow);
    }
    if (remainingCount_ > 0) allocateBlocked();
  }

  NodeAllocationResult takeResult() { return std::move(result_); }

 private:
  using Moves = std::vector<std::pair<const Pod*, PreemptionCandidate>>;

  void beginAllocation(ActiveAllocation& allocation) {
    allocation_ = &allocation;
    remainingCount_ = allocation.entry.count;
    // It tolerates every taint, since the Reservation's pods may.
    const PodClassSpec& spec = specs_.emplace_back(
        PodClassSpec{.namespaceName = request_.owner.namespaceName,
                     .request = cluster_.resources.toNamedResources(request_.calendar[allocation.entry.pod]),
                     .constraints = {.tolerations = {Toleration()}}});
    podClass_ = &podClasses_.emplace_back(cluster_.podClasses.makeClass(spec));
    podClass_->resolved = {.queue = request_.owner.path.back()};
  }

  [[nodiscard]] const NodePool& getPool() const { return cluster_.nodes.getPool(allocation_->entry.partition); }
  [[nodiscard]] const NodeSet& getPoolNodes() const { return getPool().nodes; }
  [[nodiscard]] int64_t getSlotCount(NodeId id) const {
    return allocation_->podSlots.contains(id) ? allocation_->podSlots.at(id) : 0;
  }
  [[nodiscard]] PreemptionOptions getPreemptionOptions() const {
    return {.byGuarantee = true, .reservation = &forReservation_};
  }

  [[nodiscard]] int64_t countFittingSlots(NodeId id, UsageView view = UsageView::WithoutReleasing,
                                          const Resources* adjustment = nullptr) const {
    return checkFit(state_, *podClass_, id,
                    {.requester = &requester_, .view = view, .adjustment = adjustment, .countsPods = true})
        .podCount;
  }

  // Whether reserved pods must share nodes, and some are larger. Slots are then packed even at the cost of evictions,
  // so that whole nodes remain for those.
  [[nodiscard]] bool isPackingNeeded() const {
    Amount podCount;
    bool anyLarger = false;
    for (const auto& [size, count] :
         request_.calendar.getReservedPods(allocation_->entry.partition).getPeak(allocation_->entry.span)) {
      podCount += count;
      anyLarger |= !podClass_->request.canFit(request_.calendar[size]);
    }
    return anyLarger && podCount > Amount::fromThousandths(getPoolNodes().size());
  }

  [[nodiscard]] int64_t countSlotsUsedBy(Resources usage, NodeId id) const {
    const Node& node = state_.getNode(id);
    for (const CapacityReservation* other : node.reservations) {
      if (other->isOwnedBy(&request_.reservation) && requester_.conflictsWith(*other)) usage.add(other->amount, -1);
    }
    for (const NodePod& pod : node.pods) {
      if (pod.pod == nullptr && pod.inReservation) usage.add(pod.podClass->request, -1);
    }
    int64_t slotCount = 0;
    for (const auto& [resource, amount] : podClass_->request) {
      if (resource == kPodSlots) continue;
      slotCount = std::max(slotCount, (usage[resource] + amount - Amount::fromThousandths(1)).countFitting(amount));
    }
    return slotCount;
  }

  // The nodes that another allocation uses at the same time.
  [[nodiscard]] NodeSet listSharedNodes() const {
    NodeSet shared;
    const auto conflicts = [&](const CapacityReservation* other) { return requester_.conflictsWith(*other); };
    for (const NodeId id : getPool().reservedInAdvance)
      shared.set(id, std::ranges::any_of(cluster_.nodes[id].reservations, conflicts));
    return shared;
  }

  // The nodes with a pod whose grace period would last beyond the start.
  [[nodiscard]] NodeSet listSlowNodes() const {
    NodeSet slow;
    if (allocation_->open) return slow;
    const auto endsTooLate = [&](const NodePod& pod) {
      return pod.evictable && std::min(cluster_.getTime() + cluster_.getEvictionGrace(*pod.pod),
                                       pod.started + pod.podClass->spec->maxLifetime) > allocation_->getStart();
    };
    for (const NodeId id : getPoolNodes()) slow.set(id, std::ranges::any_of(state_.getNode(id).pods, endsTooLate));
    return slow;
  }

  void releasePodsEndingInTime(NodeId id) {
    const Time now = cluster_.getTime();
    if (now >= allocation_->getStart()) return;
    for (const NodePod& pod : cluster_.nodes[id].pods) {
      if ((pod.bound ? pod.started : now) + pod.podClass->spec->maxLifetime <= allocation_->getStart())
        state_.setReleasing(*pod.pod, true);
    }
  }

  // Pods that end in time free quota wherever they are.
  bool ensureQuota() {
    const auto fitsQuota = [&] {
      return checkQuota(state_, *podClass_, allocation_->entry.partition, {UsageView::WithoutReleasing}).fits();
    };
    if (fitsQuota()) return true;
    if (std::exchange(releasedOnAllNodes_, true)) return false;
    for (const NodeId id : cluster_.nodes.getExisting()) releasePodsEndingInTime(id);
    return fitsQuota();
  }

  void addSlot(NodeId id) {
    state_.addHypotheticalPod(*podClass_, podClass_->resolved.queue, id, true);
    ++allocation_->podSlots[id];
    --remainingCount_;
  }

  void fillNode(NodeId id, int64_t slotCount, bool mayEvict) {
    if (!getPoolNodes().contains(id)) return;
    releasePodsEndingInTime(id);
    for (; slotCount > 0 && remainingCount_ > 0; --slotCount) {
      if (countFittingSlots(id) > 0 && ensureQuota()) {
        addSlot(id);
      } else if (!mayEvict || !addSlotByEvicting({id})) {
        return;
      }
    }
  }

  void allocateAvailable() {
    std::vector<std::tuple<size_t, int64_t, int64_t, NodeId>> order;
    for (const NodeId id : getPoolNodes()) {
      const int64_t slotCount = countFittingSlots(id);
      if (slotCount == 0) continue;
      // The tightest first. But a node that is to be filled should need few evictions for that.
      const int64_t missingCount =
          packs_ ? std::min(remainingCount_, countFittingSlots(id, UsageView::Empty)) - slotCount : 0;
      order.emplace_back(cluster_.nodes[id].info.taints.size(), std::max<int64_t>(0, missingCount), slotCount, id);
    }
    std::ranges::sort(order);
    for (const auto& entry : order) {
      if (remainingCount_ > 0) fillNode(std::get<NodeId>(entry), remainingCount_, packs_);
    }
  }

  void allocateByEvicting(const NodeSet& nodes) {
    std::vector<std::pair<size_t, NodeId>> order;
    for (const NodeId id : nodes) order.emplace_back(state_.getNode(id).pods.size(), id);
    std::ranges::sort(order);

    for (auto next = order.begin(); next != order.end() && remainingCount_ > 0;) {
      NodeSet batch;
      const auto batchSize = static_cast<size_t>(std::max(kMinBatchSize, kMaxSlotsTimesNodes / remainingCount_));
      for (; next != order.end() && batch.size() < batchSize; ++next) {
        batch.insert(next->second);
        releasePodsEndingInTime(next->second);
      }
      while (remainingCount_ > 0) {
        const std::optional<NodeId> node = addSlotByEvicting(batch);
        if (!node) break;
        fillNode(*node, remainingCount_, packs_);
      }
    }
  }

  // Nodes are allocated all the same, so that they drain.
  void allocateBlocked() {
    result_.blockedSlotCount += remainingCount_;
    result_.blockedPartition = allocation_->entry.partition;
    std::vector<std::tuple<size_t, NodeId, int64_t>> order;
    for (const NodeId id : getPoolNodes()) {
      const Node& node = state_.getNode(id);
      Resources draining;
      for (const NodePod& pod : node.pods) {
        if (pod.queue != kNoQueue && !pod.inReservation && !pod.releasing) draining.add(pod.podClass->request);
      }
      order.emplace_back(node.pods.size(), id, countFittingSlots(id, UsageView::WithoutReleasing, &draining));
    }
    std::ranges::sort(order);
    for (auto [podCount, id, slotCount] : order) {
      for (; slotCount > 0 && remainingCount_ > 0; --slotCount) addSlot(id);
    }
  }

  std::optional<NodeId> addSlotByEvicting(const NodeSet& nodes) {
    if (!std::exchange(guaranteesProjected_, true)) request_.projectGuarantees(state_.editGuarantees());
    ensureQuota();
    const ClassPlacement placement(*podClass_, cluster_.nodes);
    const NodeSearch search{requester_, {}, &nodes};
    // Each failure rules out one more class of pods.
    for (;;) {
      const auto candidate =
          VictimSearch(cluster_, placement, nullptr, search, allocation_->entry.partition, getPreemptionOptions())
              .findCheapest(state_);
      if (!candidate) return std::nullopt;
      const std::optional<Moves> moves = planMoves(*candidate);
      if (!moves) continue;

      for (Pod* victim : candidate->victims) state_.evictPod(*victim);
      result_.victims.insert(result_.victims.end(), candidate->victims.begin(), candidate->victims.end());
      for (const auto& [pod, move] : *moves) addReplacement(state_, *pod, move);
      addSlot(candidate->assignment.node->id);
      return candidate->assignment.node->id;
    }
  }

  // Where the replacements of the victims that are inside their guarantee would go. They may preempt to get there.
  std::optional<Moves> planMoves(const PreemptionCandidate& candidate) {
    TentativeState state(&state_);
    const NodeId node = candidate.assignment.node->id;
    const VictimPolicy policy(cluster_, *podClass_, nullptr, allocation_->entry.partition, getPreemptionOptions());
    PodGroup movable;
    for (Pod* victim : candidate.victims) {
      if (policy.getEligibility(state, *victim).rank.victimClass == VictimClass::Movable) movable.push_back(victim);
      state.evictPod(*victim);
    }
    state.addHypotheticalPod(*podClass_, podClass_->resolved.queue, node, true);

    Moves moves;
    for (const Pod* pod : movable) {
      std::optional<PreemptionCandidate> move = findOtherNode(state, *pod->podClass, node);
      if (!move) {
        forReservation_.immovable.insert(pod->podClass);
        return std::nullopt;
      }
      addReplacement(state, *pod, moves.emplace_back(pod, std::move(*move)).second);
    }
    return moves;
  }

  [[nodiscard]] std::optional<PreemptionCandidate> findOtherNode(const TentativeState& state, const PodClass& podClass,
                                                                 NodeId excluded) const {
    const ResolvedRequest& resolved = podClass.resolved;
    if (resolved.rejection || resolved.inReservation || !podClass.options || podClass.spec->daemon) return std::nullopt;
    const ClassPlacement placement(podClass, cluster_.nodes);
    const NodeSet excludedNodes{excluded};
    const NodeSearch search{requester_, absl::InfiniteDuration(), nullptr, &excludedNodes};
    for (const PartitionId partition : resolved.partitions) {
      const PreemptionOptions options{
          .byGuarantee =
              state.getGuarantees().checkNewPodOnPath(resolved.queue, partition, podClass.request).depth.has_value(),
          .evicts = podClass.spec->mayPreempt};
      if (auto candidate = VictimSearch(cluster_, placement, nullptr, search, partition, options).findCheapest(state))
        return candidate;
    }
    return std::nullopt;
  }

  static void addReplacement(TentativeState& state, const Pod& pod, const PreemptionCandidate& move) {
    for (Pod* victim : move.victims) state.evictPod(*victim);
    state.addHypotheticalPod(*pod.podClass, pod.queue, move.assignment.node->id, false);
  }

  Cluster& cluster_;
  const NodeAllocationRequest& request_;
  ReservationRequester requester_;
  PreemptionOptions::ForReservation forReservation_;
  std::deque<PodClassSpec> specs_;
  std::deque<PodClass> podClasses_;
  TentativeState state_;
  absl::btree_map<NodeId, Resources> ownUsage_;
  NodeAllocationResult result_;
  bool guaranteesProjected_ = false;
  bool releasedOnAllNodes_ = false;

  // The current allocation.
  ActiveAllocation* allocation_ = nullptr;
  PodClass* podClass_ = nullptr;
  int64_t remainingCount_ = 0;
  bool packs_ = false;
};

}  // namespace

NodeAllocationResult allocateNodes(Cluster& cluster, const NodeAllocationRequest& request,
                                   std::span<ActiveAllocation> allocations) {
  NodeAllocator allocator(cluster, request, allocations.front());
  for (ActiveAllocation& allocation : allocations) allocator.allocate(allocation);
  return allocator.takeResult();
}

}  // namespace allot
