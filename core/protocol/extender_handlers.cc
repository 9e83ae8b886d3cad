#include "core/protocol/extender_handlers.h"

#include <absl/base/prefetch.h>

#include <numeric>

#include "core/placement/placer.h"
#include "core/placement/strategy.h"

namespace allot {
namespace {

// The API server times out a request after a minute.
constexpr Duration kMaxRequestDuration = absl::Seconds(70);

// A binding that may not have taken effect is sent again only if the pod could still start.
Result<void> checkBindingRetry(const Cluster& cluster, const Pod& pod) {
  if (pod.isPassThrough()) return {};
  const ResolvedRequest& resolved = pod.podClass->resolved;
  TentativeState state(cluster);
  state.removePod(pod);
  const UnitRequester requester(*pod.unit);
  if (pod.queue == resolved.queue && !resolved.deadline &&
      confirmAssignment(state, *pod.pending->placement, pod.assignment, {requester}))
    return {};
  return std::unexpected("its queue or its node no longer allows it, and an earlier binding may still land");
}

}  // namespace

Result<NodeSet> ExtenderHandlers::filterNodes(Pod& pod, const FeasibleNodes& feasible) {
  if (Result<void> agreed = negotiation_.negotiate(pod, feasible); !agreed)
    return std::unexpected(std::move(agreed.error()));
  return isScoredByScheduler(cluster_, pod) ? negotiation_.listAlternatives(pod, feasible)
                                            : NodeSet{pod.assignment.node->id};
}

FilterResponse ExtenderHandlers::filter(PodInfo info, std::span<const std::string_view> nodeNames) {
  const std::string nominated = info.schedulingStatus.nominatedNode;
  Pod* pod = tracker_.setPod(std::move(info), PodSource::Filter);
  if (pod == nullptr || !pod->pending) return {.rejection = "the pod is no longer pending"};

  FilterResponse response;
  if (pod->isPassThrough() && pod->is<Unmanaged>()) {
    response.accepted.resize(nodeNames.size());
    std::ranges::iota(response.accepted, size_t{0});
    return response;
  }
  // kube-scheduler's copy may be older than the one that last decided this.
  pod->pending->managed = true;
  tracker_.reconcilePending(*pod);
  if (pod->is<Unmanaged>())
    return {.rejection = "the pod is gated, being deleted, or about to get its queue's time limit"};

  const bool nominatedOnly = nodeNames.size() == 1 && nodeNames[0] == nominated;
  FeasibleNodes feasible{.complete = nodeNames.size() < kMinFeasibleNodesToFind && !nominatedOnly,
                         .nominated = nominated};
  std::vector<const Node*> nodes;
  nodes.reserve(nodeNames.size());
  // In two passes, so that the waits for memory overlap.
  for (const std::string_view name : nodeNames)
    absl::PrefetchToLocalCache(nodes.emplace_back(cluster_.nodes.find(name)));
  for (const Node* node : nodes) {
    if (node != nullptr) feasible.nodes.insert(node->id);
  }

  NodeSet accepted;
  if (pod->is<Binding>()) {
    if (Result<void> allowed = checkBindingRetry(cluster_, *pod); !allowed)
      return {.rejection = std::move(allowed.error())};
    // An earlier binding may still take effect, so only the same node is safe.
    accepted.insert(pod->assignment.node->id);
    PodPatchQueue::setNomination(*pod, !feasible.nodes.contains(pod->assignment.node->id));
    if (PodPatchQueue::hasNomination(*pod)) patches_.enqueue(*pod, WritePriority::Urgent);
    response.rejection = kRedirectedMessage;
  } else if (Result<NodeSet> filtered = filterNodes(*pod, feasible)) {
    accepted = std::move(*filtered);
  } else {
    response.rejection = std::move(filtered.error());
  }

  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i] != nullptr && accepted.contains(nodes[i]->id)) response.accepted.push_back(i);
  }
  pod->pending->filterRejected = response.accepted.empty();
  return response;
}

std::vector<int> ExtenderHandlers::prioritize(std::string_view uid, std::span<const std::string_view> nodeNames) const {
  std::vector<int> scores(nodeNames.size());
  const Pod* pod = cluster_.pods.find(uid);
  if (pod == nullptr || !pod->is<Assumed>()) return scores;

  TentativeState state(cluster_);
  state.removePod(*pod);
  const Strategy& strategy = Strategy::get(pod->podClass->strategy);
  for (size_t i = 0; i < nodeNames.size(); ++i) {
    const Node* node = cluster_.nodes.find(nodeNames[i]);
    if (node != nullptr && node->isUsable()) scores[i] = strategy.score(state.getNode(node->id), *pod->podClass);
  }
  return scores;
}

BindingSpec ExtenderHandlers::sendBinding(Pod& pod) {
  stateMachine_.applyEvent(pod, PodEvent::SendBinding);
  BindingSpec binding{.clearWaiting = PodPatchQueue::mayShowReason(pod)};
  if (pod.queue == kNoQueue) return binding;

  binding.queue = cluster_.queues[pod.queue].name;
  binding.partition = cluster_.partitions[pod.getPartition()].name;
  binding.borrowed = pod.isBorrowing();
  const PlacementOptions& options = *pod.podClass->options;
  if (options.locality || options.gangRelaxation.front().level != Level::Any) {
    const Level level =
        options.locality ? options.relaxation[pod.assignment.relaxationStep].level : pod.unit->gang->sharedLevel;
    binding.localityLevel = cluster_.nodes.getTopology().getLevelName(level);
    binding.localityWaited = pod.pending->localityWait;
  }
  return binding;
}

Result<BindingSpec> ExtenderHandlers::beginBind(std::string_view uid, std::string_view nodeName) {
  Pod* pod = cluster_.pods.find(uid);
  if (pod == nullptr) return std::unexpected("the pod is gone, or has not been through filter");
  if (pod->is<Bound, Binding>()) {
    if (pod->assignment.node->name != nodeName) return std::unexpected("the pod is bound to another node");
    if (pod->is<Bound>()) return BindingSpec{.alreadyBound = true};
    return checkBindingRetry(cluster_, *pod).transform([&] { return sendBinding(*pod); });
  }
  if (!pod->pending) return std::unexpected("the pod has finished");
  if (pod->isPassThrough()) return BindingSpec{};

  pod->pending->managed = true;
  tracker_.reconcilePending(*pod);
  const Node* node = cluster_.nodes.find(nodeName);
  if (node == nullptr || pod->is<Unmanaged>()) return std::unexpected("the pod or the node is going away");

  const Assumed* assumed = pod->getIf<Assumed>();
  const bool ready = assumed != nullptr && assumed->passedFilter && (!pod->unit->gang || assumed->permitted);
  if (!ready || !assumptions_.followScheduler(*pod, *node)) {
    // The assumption has expired, or was made by an earlier process, or something has changed since.
    if (Result<void> agreed = negotiation_.negotiate(*pod, {{node->id}, true}); !agreed)
      return std::unexpected(agreed.error());
  }
  return sendBinding(*pod);
}

void ExtenderHandlers::finishBind(std::string_view uid, Outcome outcome) {
  Pod* pod = cluster_.pods.find(uid);
  if (pod == nullptr || !pod->is<Binding>()) return;
  const bool othersInFlight = --pod->getIf<Binding>()->requestCount > 0;
  Time& uncertainUntil = pod->pending->bindingUncertainUntil;
  if (outcome == Outcome::Unknown) uncertainUntil = cluster_.getTime() + kMaxRequestDuration;

  if (outcome == Outcome::Done) return stateMachine_.applyEvent(*pod, PodEvent::ConfirmBinding);
  if (outcome == Outcome::Gone) return tracker_.removePod(*pod);
  if (othersInFlight) return;
  cluster_.getTime() < uncertainUntil ? cluster_.pods.setTimer(*pod, uncertainUntil) : assumptions_.expire(*pod);
}

}  // namespace allot
