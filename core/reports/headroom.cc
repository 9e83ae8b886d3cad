#include "core/reports/headroom.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "core/cluster/request_resolution.h"
#include "core/reports/preemption_headroom.h"
#include "core/reports/projected_capacity.h"

namespace allot {
namespace {

Resources getFreeResources(const Node& node) {
  return getUnreservedResources(node, UsageView::All, [](const CapacityReservation&) { return true; })
      .getPositivePart();
}

// A pod that stands for the query. It tolerates every taint, since the caller's pods may.
Result<PodClassSpec> makeQuerySpec(const Cluster& cluster, const HeadroomQuery& query, const std::string& queue) {
  Result<NamedResources> request = parseResources(query.fits);
  if (!request) return std::unexpected(absl::StrCat("fits: ", request.error()));
  for (const auto& [name, amount] : *request) {
    if (cluster.resources.contains(name)) continue;
    return std::unexpected(absl::StrCat("fits: no node, queue or pod has a resource ", quote(name)));
  }
  if (!(*request)["pods"].isPositive()) request->set("pods", Amount::fromUnits(1));
  return PodClassSpec{.namespaceName = absl::AsciiStrToLower(trimWhitespace(query.namespaceName)),
                      .request = std::move(*request),
                      .constraints = {.tolerations = {Toleration()}},
                      .keys = {.queue = queue,
                               .labels = std::string(trimWhitespace(query.labels)),
                               .locality = query.locality,
                               .avoid = query.avoid}};
}

class HeadroomCalculator {
 public:
  // Without `projection`, for the present.
  HeadroomCalculator(const TentativeState& state, const UnschedulableIndex& unschedulable, const Queue& queue,
                     const PodClass& podClass, bool countsPods, const ProjectedCapacity* projection)
      : state_(state),
        cluster_(state.getCluster()),
        queue_(queue),
        podClass_(podClass),
        tenant_{queue.id, podClass.spec->namespaceName},
        placement_(podClass, cluster_.nodes),
        projection_(projection),
        quota_(projection != nullptr ? projection->getQuotaOptions(tenant_)
                                     : getNewPodQuotaOptions(state, unschedulable, tenant_)),
        quotaForTotal_(quota_),
        quotaForPods_(quota_) {
    quotaForPods_.countsPods = true;
    if (countsPods) headroom_.fits = 0;
  }

  void addPartition(PartitionId partition, bool open) {
    const ProjectedCapacity::Available available = open ? getAvailable(partition) : ProjectedCapacity::Available();
    const Resources alone = capByQuota(state_, available.resources, tenant_, partition, quota_);
    const Resources inTotal = capByQuota(state_, available.resources, tenant_, partition, quotaForTotal_);
    quotaForTotal_.plannedUsage[partition].add(inTotal);
    auto& amounts = headroom_.partitions[cluster_.partitions[partition].name];
    for (const auto& [resource, capacity] : cluster_.nodes.getCapacities().getWithCordoned(partition)) {
      amounts[cluster_.resources.getName(resource)] = alone[resource];
      headroom_.total[cluster_.resources.getName(resource)] += inTotal[resource];
    }

    if (!headroom_.fits || !open) return;
    const int64_t podCount =
        std::min(available.podCount, checkQuota(state_, tenant_, podClass_.request, partition, quotaForPods_).podCount);
    quotaForPods_.plannedUsage[partition].add(podClass_.request, podCount);
    *headroom_.fits += podCount;
    fittingPodCounts_.emplace_back(partition, podCount);
  }

  Headroom finish() && {
    if (headroom_.fits && projection_ == nullptr) {
      headroom_.fitsAfterPreemption =
          *headroom_.fits + countPodsByPreemption(cluster_, queue_, podClass_, fittingPodCounts_);
    }
    return std::move(headroom_);
  }

 private:
  [[nodiscard]] ProjectedCapacity::Available getAvailable(PartitionId partition) const {
    const NodeSet& candidates = placement_.getCandidates(0);
    if (projection_ != nullptr) return projection_->getAvailable(partition, candidates, podClass_);

    const NodePool& pool = cluster_.nodes.getPool(partition);
    const bool narrowed = podClass_.options->locality || !podClass_.options->avoid.empty();
    ProjectedCapacity::Available available;
    if (!narrowed) available.resources = pool.available - getReservedResources(cluster_, partition);
    if (!narrowed && !headroom_.fits) return available;
    for (const NodeId id : (candidates & pool.nodes)) {
      if (narrowed) available.resources.add(getFreeResources(cluster_.nodes[id]));
      available.podCount += checkFit(state_, podClass_, id, {.countsPods = true}).podCount;
    }
    return available;
  }

  const TentativeState& state_;
  const Cluster& cluster_;
  const Queue& queue_;
  const PodClass& podClass_;
  Tenant tenant_;
  ClassPlacement placement_;
  const ProjectedCapacity* projection_;
  QuotaOptions quota_;
  QuotaOptions quotaForTotal_;
  QuotaOptions quotaForPods_;
  std::vector<std::pair<PartitionId, int64_t>> fittingPodCounts_;  // in the partitions that are open to the queue
  Headroom headroom_;
};

}  // namespace

Resources getReservedResources(const Cluster& cluster, PartitionId partition) {
  Resources reserved;
  for (const NodeId id : cluster.nodes.getPool(partition).reserved) {
    const Node& node = cluster.nodes[id];
    reserved.add(node.available.getPositivePart() - getFreeResources(node));
  }
  return reserved;
}

Resources capByQuota(const TentativeState& state, const Resources& available, Tenant tenant, PartitionId partition,
                     const QuotaOptions& options) {
  Resources capped;
  for (auto [resource, amount] : available) {
    if (const auto tightest = findTightestLimit(state, tenant, partition, resource, options))
      amount = std::min(amount, tightest->remaining);
    capped.add(resource, getUsablePart(state.getCluster().resources.getName(resource), amount));
  }
  return capped;
}

QuotaOptions getNewPodQuotaOptions(const TentativeState& state, const UnschedulableIndex& unschedulable,
                                   Tenant tenant) {
  const QueueSortKey last{tenant.queue, std::string(tenant.namespaceName), 0, kInfiniteFuture};
  return {.getDeduction = [&state, &unschedulable, last](const Limit& limit, PartitionId partition) {
    const Resources smallest{{limit.resource, Amount::fromThousandths(1)}};
    if (unschedulable.findReservedLimit(state, last, partition, smallest, [](const SchedulingUnit&) { return false; }))
      return limit.amount;

    const Amount reserved = getReservedQuota(state, limit, last.namespaceName, kInfiniteFuture);
    if (!reserved.isPositive()) return reserved;
    // As for a pod, releasing pods will be gone when the Reservations need their quota.
    const Amount releasing = state.getUsage(limit, last.namespaceName, UsageView::All) -
                             state.getUsage(limit, last.namespaceName, UsageView::WithoutReleasing);
    return std::max(Amount(), reserved - releasing);
  }};
}

bool acceptsPods(const Queue& queue) { return queue.isReady() && queue.state != QueueState::Closed && !queue.draining; }

std::expected<Headroom, QueryError> computeHeadroom(Cluster& cluster, const UnschedulableIndex& unschedulable,
                                                    Calendar& calendar, const HeadroomQuery& query) {
  const auto makeError = [](std::string message) { return std::unexpected(QueryError{false, std::move(message)}); };
  const std::string name = absl::AsciiStrToLower(trimWhitespace(query.queue));
  if (name.empty()) return makeError("name a queue");
  const Queue* queue = cluster.queues.find(name);
  if (queue == nullptr) return std::unexpected(QueryError{true, cluster.queues.formatNotFoundError(name)});

  const Result<PodClassSpec> spec = makeQuerySpec(cluster, query, name);
  if (!spec) return makeError(spec.error());
  const PodClass podClass = cluster.podClasses.makeClass(*spec);
  if (!podClass.options) return makeError(podClass.options.error());
  const Result<Expression> expression = getLabelExpression(cluster, podClass, queue->id);
  if (!expression) return makeError(expression.error());
  const TentativeState state(cluster);
  const Result<ProjectedCapacity> projection = ProjectedCapacity::parse(state, calendar, query.at, query.length);
  if (!projection) return makeError(projection.error());

  const bool admitted = spec->namespaceName.empty() || !queue->leaf ||
                        queue->admitsNamespace(spec->namespaceName, cluster.getNamespaceQueue(spec->namespaceName));
  const bool projects = !trimWhitespace(query.at).empty() || !trimWhitespace(query.length).empty();
  HeadroomCalculator calculator(state, unschedulable, *queue, podClass, !trimWhitespace(query.fits).empty(),
                                projects ? &*projection : nullptr);
  for (const PartitionId partition : getRequestedPartitions(cluster, podClass, *expression)) {
    calculator.addPartition(partition, admitted && acceptsPods(*queue) && queue->access.contains(partition));
  }
  return std::move(calculator).finish();
}

}  // namespace allot
