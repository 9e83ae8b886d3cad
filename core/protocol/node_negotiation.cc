#include "core/protocol/node_negotiation.h"

#include "core/placement/placer.h"
#include "core/placement/strategy.h"

namespace allot {
namespace {

enum class NegotiationOutcome { Agreed, Redirect, NoFeasibleNode, AssumptionInvalid };

// Changes `assignment` to a feasible node, or to the node that kube-scheduler should try next.
NegotiationOutcome matchFeasibleNodes(const Cluster& cluster, Pod& pod, const FeasibleNodes& feasible,
                                      NodeAssignment& assignment) {
  using enum NegotiationOutcome;
  const ClassPlacement& placement = *pod.pending->placement;
  const PodClass& podClass = *pod.podClass;
  TentativeState state(cluster);
  state.removePod(pod);
  const ReassignmentSearch search(cluster, pod);
  const bool valid = confirmAssignment(state, placement, assignment, search.get());
  if (valid && feasible.nodes.contains(assignment.node->id)) return Agreed;

  const NodeSet feasibleInDomain = search.restrictToDomain(feasible.nodes);
  NodeSearch amongFeasible = search.get();
  amongFeasible.domain = &feasibleInDomain;
  if (!valid || feasible.complete || feasible.nominated == assignment.node->name) {
    // A limit that no longer allows the pod sends it back to the queue, where others may be ahead.
    if (podClass.resolved.rejection ||
        !checkQuota(state, podClass, pod.getPartition(), {UsageView::WithoutPreemptors}).fits())
      return AssumptionInvalid;

    const NodeId formerNode = assignment.node->id;
    pod.pending->rejectedNodes.set(formerNode, valid);
    const auto next = findAssignment(state, placement, feasible.complete ? amongFeasible : search.get());
    if (!next) {
      // kube-scheduler may just be behind on a deletion, so the pod stays Assumed until that expires.
      pod.pending->rejectedNodes.erase(formerNode);
      return valid ? NoFeasibleNode : AssumptionInvalid;
    }
    assignment = *next;
    if (feasible.nodes.contains(assignment.node->id)) return Agreed;
  }

  const Node* other = placement.chooseNode(state, assignment.node->partition, assignment.relaxationStep, amongFeasible);
  if (other == nullptr) return Redirect;
  const Strategy& strategy = Strategy::get(podClass.strategy);
  if (!isScoredByScheduler(cluster, pod) &&
      !strategy.willDo(state.getNode(other->id), state.getNode(assignment.node->id), podClass))
    return Redirect;
  assignment.node = other;
  return Agreed;
}

std::unexpected<std::string> makeGangStartingError() {
  return std::unexpected(
      Reason{ReasonCode::GangStarting, "it waits for the rest of its gang to pass kube-scheduler"}.format());
}

}  // namespace

Result<void> NodeNegotiation::negotiate(Pod& pod, const FeasibleNodes& feasible) {
  PendingPod& pending = *pod.pending;
  if (pod.is<Queued>() && !(pending.rejectedNodes & feasible.nodes).empty()) {
    // kube-scheduler no longer rejects them.
    pending.rejectedNodes -= feasible.nodes;
    unschedulable_.activate(*pod.unit);
  }
  if (pod.is<Queued>() && (pending.expiryCount > 0 || pending.feasibleNodes)) {
    assumptions_.resumeAfterExpiry(pod, feasible.complete ? std::optional(feasible.nodes) : std::nullopt);
  }

  for (int attempt = 0; attempt < 2; ++attempt) {
    scheduler_.runCycle();
    if (!pod.is<Assumed>()) return std::unexpected(getWaitingReason(cluster_, pod).format());
    assumptions_.onFilterCalled(pod);
    if (pod.unit->gang && pod.isAwaitingPermit()) {
      assumptions_.passEquivalentMembers(pod, feasible.nodes);
      if (!pod.isAwaitingFilter() && !assumptions_.passFilter(pod)) return makeGangStartingError();
    }

    pending.feasibleNodes.reset();
    NodeAssignment assignment = pod.assignment;
    const NegotiationOutcome outcome = matchFeasibleNodes(cluster_, pod, feasible, assignment);
    const bool moved = assignment.node != pod.assignment.node;
    assumptions_.movePod(pod, assignment);
    switch (outcome) {
      case NegotiationOutcome::Agreed:
        // A nomination for another node would reserve resources there in kube-scheduler's cache.
        if (moved && PodPatchQueue::hasNomination(pod)) patches_.enqueue(pod, WritePriority::Urgent);
        // A planned nomination is needless once the pod is here, since only a gang comes a second time.
        if (moved || (!pod.unit->gang && pending.signals.nominatedNode.empty()))
          PodPatchQueue::setNomination(pod, false);
        PodPatchQueue::setRetry(pod, false);
        if (!assumptions_.passFilter(pod)) return makeGangStartingError();
        return {};
      case NegotiationOutcome::Redirect:
        PodPatchQueue::setNomination(pod, true);
        patches_.enqueue(pod, WritePriority::Urgent);
        return std::unexpected(std::string(kRedirectedMessage));
      case NegotiationOutcome::NoFeasibleNode:
        return std::unexpected("Allot has no room for it on the nodes that kube-scheduler accepts");
      case NegotiationOutcome::AssumptionInvalid:
        stateMachine_.requeue(pod);
    }
  }
  return std::unexpected(std::string(kRedirectedMessage));
}

NodeSet NodeNegotiation::listAlternatives(const Pod& pod, const FeasibleNodes& feasible) const {
  const TentativeState state(cluster_);
  const ReassignmentSearch search(cluster_, pod);
  const FitOptions options = pod.pending->placement->getFitOptions(pod.assignment.relaxationStep, search.get());
  const PartitionSet partitions =
      pod.queue == kNoQueue ? pod.podClass->resolved.partitions : PartitionSet{pod.getPartition()};
  NodeSet nodes{pod.assignment.node->id};
  for (const NodeId id : feasible.nodes) {
    if (partitions.contains(cluster_.nodes[id].partition) && checkFit(state, *pod.podClass, id, options).fits())
      nodes.insert(id);
  }
  return nodes;
}

}  // namespace allot
