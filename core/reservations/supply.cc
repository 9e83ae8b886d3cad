#include "core/reservations/supply.h"

#include <absl/strings/str_cat.h>

#include <ranges>

namespace allot {

using Kind = CapacityConstraint::Kind;

// Collects the constraints on one pod size. A constraint that spans partitions is shared by their candidates.
class Supply::ConstraintSetBuilder {
 public:
  ConstraintSetBuilder(Supply& supply, const ReservationOwner& owner, const Resources& pod, bool isNew)
      : supply_(supply), cluster_(supply.cluster), owner_(owner), pod_(pod), isNew_(isNew) {}

  void addCandidate(PartitionId partition) {
    constraintSet.candidates.emplace_back().partition = partition;
    for (const QueueId queue : owner_.path | std::views::reverse) {
      addGuarantee(cluster_.queues[queue], partition);
      if (isNew_) addImpliedShares(cluster_.queues[queue], partition);
    }
    for (const auto& [resource, amount] : pod_) {
      for (const Limit& limit : cluster_.limits.list({owner_.path.back(), owner_.namespaceName}, partition, resource)) {
        add(limit.perNamespace ? Kind::NamespaceMax : Kind::Max, limit.queue, limit.partitions, resource,
            [&] { return limit.amount; });
      }
      for (const Kind kind : {Kind::Capacity, Kind::Nodes}) {
        add(kind, kRootQueue, {partition}, resource,
            [&] { return cluster_.nodes.getCapacities().getUsable(partition)[resource]; });
      }
    }
  }

  ConstraintSet constraintSet;

 private:
  void addGuarantee(const Queue& queue, PartitionId partition) {
    const CapacityEntry* entry = queue.findGuaranteeEntry(partition);
    const bool isOwnQueue = queue.id == owner_.path.back();
    bool hasGuarantee = false;
    for (const auto& [resource, amount] : pod_) {
      if (!supply_.guarantees_.namesResource(queue, partition, resource)) continue;
      const QuotaBound* bound = entry->guaranteed.find(resource);
      hasGuarantee = true;
      const PartitionSet over = std::holds_alternative<Amount>(*bound) ? entry->guarantees : PartitionSet{partition};
      const auto guaranteed = [&] { return supply_.guarantees_.getTotal(queue.id, partition, resource); };
      add(Kind::Guarantee, queue.id, over, resource, guaranteed);
      if (!isOwnQueue || !isNew_) continue;
      const ReservationLimits limits = queue.spec.reservations.value_or(ReservationLimits());
      if (limits.max < Percent::getHundredPercent()) {
        add(Kind::NamespaceShare, queue.id, over, resource, [&] { return limits.max.applyTo(guaranteed()); });
      }
      if (limits.average < limits.max) {
        add(Kind::NamespaceAverage, queue.id, over, resource, [&] {
          return limits.average.applyTo(guaranteed());
        }).averageOver = std::max<WholeSeconds>(1, ceilToSeconds(limits.averageOver));
      }
    }
    if (hasGuarantee || !isOwnQueue) return;
    // Without a guarantee nothing can be reserved. The error names a device, which is the most likely intent.
    const auto* device =
        std::ranges::find_if(pod_, [&](const auto& it) { return cluster_.resources.isDevice(it.first); });
    add(Kind::Guarantee, queue.id, {partition}, (device != pod_.end() ? device : pod_.begin())->first,
        [] { return Amount(); });
  }

  // Reserved pods are not preempted, so they must leave the cpu and memory implied by other queues' devices.
  void addImpliedShares(const Queue& queue, PartitionId partition) {
    for (const auto& [resource, amount] : pod_) {
      const auto devices = supply_.guarantees_.getImplyingDevices(queue.id, partition, resource);
      for (const auto& [device, scope] : devices) {
        if (!pod_[device].isPositive() && devices.size() > 1) continue;
        add(Kind::ImpliedShare, queue.id, scope, resource,
            [&] { return getUnstrandingAmount(queue, scope, device, resource); });
      }
    }
  }

  // The amount of `resource` that comes with the devices which are not guaranteed to queues outside `queue`.
  Amount getUnstrandingAmount(const Queue& queue, const PartitionSet& scope, ResourceId device, ResourceId resource) {
    long double ownDevices = 0;
    long double spareDevices = 0;
    long double perDevice = 0;
    for (const PartitionId partition : scope) {
      const Resources& capacity = cluster_.nodes.getCapacities().getUsable(partition);
      if (!capacity[device].isPositive() || !capacity[resource].isPositive()) continue;
      const long double ratio = capacity[resource].toUnits() / capacity[device].toUnits();
      perDevice = std::max(perDevice, ratio);
      ownDevices += supply_.guarantees_.getInPartition(queue.id, partition, device).toUnits();
      spareDevices += capacity[device].toUnits();
      for (const QueueId branch : queue.path) {
        for (const QueueId sibling : cluster_.queues[cluster_.queues[branch].parent].children) {
          const Amount guaranteed = supply_.guarantees_.getInPartition(sibling, partition, device);
          if (sibling == branch || !guaranteed.isPositive()) continue;
          // A sibling may have reserved more than its own implied share.
          const Amount reserved =
              supply_.calendar.getReservedResources(sibling, "", {partition}).getPeak({0, Span::kInfinite})[resource];
          spareDevices -= std::max(guaranteed.toUnits(), reserved.toUnits() / ratio);
        }
      }
    }
    return Amount::fromNearestUnits(std::max(ownDevices, spareDevices) * perDevice);
  }

  CapacityConstraint& add(Kind kind, QueueId queue, const PartitionSet& over, ResourceId resource,
                          absl::FunctionRef<Amount()> amount) {
    auto& candidateConstraints = constraintSet.candidates.back().constraints;
    const auto& candidates = over.size() == 1 ? candidateConstraints : shared_;
    const auto* existing = std::ranges::find_if(candidates, [&](size_t index) {
      const CapacityConstraint& other = constraintSet.constraints[index];
      return other.kind == kind && other.queue == queue && other.over == over;
    });
    const size_t index = existing != candidates.end() ? *existing : constraintSet.constraints.size();
    if (index == constraintSet.constraints.size()) {
      const bool byNamespace =
          kind == Kind::NamespaceMax || kind == Kind::NamespaceShare || kind == Kind::NamespaceAverage;
      constraintSet.constraints.push_back(
          {kind,
           queue,
           over,
           {},
           &supply_.calendar.getReservedResources(queue, byNamespace ? owner_.namespaceName : "", over)});
      if (over.size() != 1) shared_.push_back(index);
    }
    if (!std::ranges::contains(candidateConstraints, index)) candidateConstraints.push_back(index);
    CapacityConstraint& constraint = constraintSet.constraints[index];
    if (!std::ranges::contains(constraint.limits, resource, &Resources::Entry::first)) {
      constraint.limits.emplace_back(resource, amount());
    }
    return constraint;
  }

  Supply& supply_;
  const Cluster& cluster_;
  const ReservationOwner& owner_;
  const Resources& pod_;
  bool isNew_;
  absl::InlinedVector<size_t, 6> shared_;
};

ConstraintSet Supply::buildConstraintSet(const ReservationOwner& owner, const PartitionSet& partitions,
                                         const Resources& pod, bool isNew) {
  std::vector<std::tuple<size_t, std::string_view, PartitionId>> order;
  for (const PartitionId id : partitions) {
    order.emplace_back(cluster.partitions[id].labels.size(), cluster.partitions[id].name, id);
  }
  std::ranges::sort(order);
  ConstraintSetBuilder builder(*this, owner, pod, isNew);
  for (const auto& entry : order) builder.addCandidate(std::get<PartitionId>(entry));
  return std::move(builder.constraintSet);
}

const std::vector<NodeClass>& Supply::getNodeClasses(PartitionId partition) {
  NodeClassCache& cache = nodeClassCaches_[partition];
  const Resources& total = cluster.nodes.getCapacities().getUsable(partition);
  if (cache.layoutVersion == cluster.nodes.getLayoutVersion() && cache.total == total) return cache.nodes;
  cache = {cluster.nodes.getLayoutVersion(), total};
  absl::flat_hash_map<Resources, size_t> indexes;
  for (const NodeId id : cluster.nodes.getPool(partition).nodes) {
    const auto [entry, added] = indexes.try_emplace(cluster.nodes[id].getQueueCapacity(), cache.nodes.size());
    if (added) cache.nodes.push_back({entry->first});
    ++cache.nodes[entry->second].count;
  }
  std::ranges::stable_sort(cache.nodes, {}, [&](const NodeClass& node) {
    return std::tuple{cluster.resources.sumDevices(node.size), node.size[kCpu], node.size[kMemory]};
  });
  return cache.nodes;
}

std::string Supply::describeConstraint(const CapacityConstraint& constraint, const ReservationOwner& owner) const {
  const std::string& queue = cluster.queues[constraint.queue].name;
  const auto describeNamespaceLimit = [&](std::string_view setting) {
    return absl::StrCat("the ", setting, " of queue ", queue, " for namespace ", owner.namespaceName);
  };
  switch (constraint.kind) {
    case Kind::Guarantee:
      return absl::StrCat("the guarantee of queue ", queue);
    case Kind::ImpliedShare:
      return absl::StrCat("what queue ", queue, " can book without stranding the devices guaranteed to other queues");
    case Kind::Max:
      return absl::StrCat("the max of queue ", queue);
    case Kind::NamespaceMax:
      return describeNamespaceLimit("maxPerNamespace");
    case Kind::NamespaceShare:
      return describeNamespaceLimit("reservations.maxPercent");
    case Kind::NamespaceAverage:
      return describeNamespaceLimit("reservations.averagePercent");
    case Kind::Capacity:
      return "the capacity";
    case Kind::Nodes:
      break;
  }
  return "the room on single nodes";
}

}  // namespace allot
