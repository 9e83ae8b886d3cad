// The FakeCluster's kube-scheduler. Unlike the real one it has no periodic retry, so a missing wake-up fails a test.

#include "fake_cluster.h"

namespace allot {
namespace {

constexpr Duration kBindingDelay = Seconds(45);
constexpr Duration kRequestTimeout = Seconds(70);

}  // namespace

bool FakeCluster::passesNodeFilters(const PodClassSpec& podClass, const NodeInfo& node) {
  const NodeConstraints& constraints = podClass.constraints;
  const auto selects = [&](const Selector& selector) { return matches(selector, node.labels, node.name); };
  const auto tolerated = [&](const Taint& taint) {
    return std::ranges::any_of(constraints.tolerations, [&](const Toleration& it) { return it.tolerates(taint); });
  };
  return node.ready && !node.cordoned && selects(constraints.nodeSelector) &&
         (constraints.affinity.empty() || std::ranges::any_of(constraints.affinity, selects)) &&
         std::ranges::all_of(node.taints, tolerated);
}

void FakeCluster::enqueue(Pod& pod) {
  if (pod.queued || !pod.isPending() || !pod.assumedOn.empty()) return;
  if (!pod.info.usesAllotScheduler || pod.info.schedulingStatus.gated || pod.info.hasOtherGates) return;
  pod.queued = true;
  schedulerQueue_.push_back(pod.info.uid);
}

void FakeCluster::retryUnschedulable() {
  for (auto& [uid, pod] : pods) enqueue(pod);
}

void FakeCluster::failAttempt(Pod& pod) {
  PodSchedulingStatus& signals = pod.info.schedulingStatus;
  const bool clears = clearsNominations && !signals.nominatedNode.empty();
  if (clears) signals.nominatedNode.clear();
  if (!std::exchange(signals.unschedulable, true) || clears) publish(pod);
  // A failed binding frees the node in kube-scheduler's cache, so it retries all pending pods.
  if (!std::exchange(pod.assumedOn, "").empty()) retryUnschedulable();
}

std::vector<std::string_view> FakeCluster::listFeasibleNodes(const Pod& pod, const std::string& onlyNode) {
  const PodClassSpec& podClass = pod.info.podClass;
  std::map<std::string_view, NamedResources> used;
  std::set<std::string_view> nodesWithSameClass;
  for (const auto& [uid, other] : pods) {
    if (&other == &pod || other.isFinished()) continue;
    std::string_view node = other.occupiesNode() ? other.info.nodeName : other.assumedOn;
    if (node.empty() && other.info.podClass.priority >= podClass.priority)
      node = other.info.schedulingStatus.nominatedNode;
    if (node.empty()) continue;
    used[node].add(other.info.podClass.request);
    if (podClass.onePerNode && other.info.podClass == podClass) nodesWithSameClass.insert(node);
  }

  std::vector<std::string_view> feasible;
  auto next = std::next(nodes.begin(), nodes.empty() ? 0 : static_cast<std::ptrdiff_t>(nextNode_ % nodes.size()));
  for (size_t seen = 0; seen < nodes.size() && feasible.size() < kNodeSampleSize; ++seen, ++nextNode_) {
    if (next == nodes.end()) next = nodes.begin();
    const NodeInfo& node = (next++)->second;
    if ((!onlyNode.empty() && node.name != onlyNode) || !passesNodeFilters(podClass, node) ||
        nodesWithSameClass.contains(node.name))
      continue;
    const NamedResources& taken = used[node.name];
    const auto fits = [&](const auto& it) { return taken[it.first] + it.second <= node.allocatable[it.first]; };
    if (std::ranges::all_of(podClass.request, fits) && !(schedulerRejects && schedulerRejects(pod, node)))
      feasible.push_back(node.name);
  }
  return feasible;
}

std::string FakeCluster::chooseNode(const Pod& pod, const std::vector<std::string_view>& feasible) {
  if (feasible.empty()) return "";
  ++filterCalls;
  std::vector<std::string_view> accepted;
  for (const size_t index : engine->filter(pod.info, feasible).accepted) accepted.push_back(feasible.at(index));
  if (accepted.size() < 2) return accepted.empty() ? "" : std::string(accepted.front());
  const std::vector<int> scores = engine->prioritize(pod.info.uid, accepted);
  return std::string(accepted[static_cast<size_t>(std::ranges::max_element(scores) - scores.begin())]);
}

bool FakeCluster::scheduleOne() {
  if (schedulerStalled || schedulerQueue_.empty()) return false;
  Pod* pod = find(schedulerQueue_.front());
  schedulerQueue_.pop_front();
  if (pod == nullptr || !pod->isPending()) return true;
  pod->queued = false;

  const std::string& nominated = pod->info.schedulingStatus.nominatedNode;
  std::string node = nominated.empty() ? "" : chooseNode(*pod, listFeasibleNodes(*pod, nominated));
  if (node.empty()) node = chooseNode(*pod, listFeasibleNodes(*pod, ""));
  if (node.empty()) {
    failAttempt(*pod);
    return true;
  }
  if (onFilterPass) onFilterPass(*pod);
  pod->assumedOn = node;
  calls_.emplace_back([this, uid = pod->info.uid, node](bool lost) {
    if (!lost) return beginBind(uid, node);
    // kube-scheduler keeps running, and sends the request to the next process.
    calls_.emplace_back([this, uid, node](bool again) { again ? sendBinding({uid}, true) : beginBind(uid, node); });
  });
  return true;
}

void FakeCluster::beginBind(const std::string& uid, const std::string& node) {
  const Result<BindingSpec> binding = engine->beginBind(uid, node);
  recordDecision("bind ", uid, " ", node, " ", binding ? binding->queue : binding.error());
  Pod* pod = find(uid);
  const bool pending = pod != nullptr && pod->isPending();
  if (!binding) return pending ? failAttempt(*pod) : void();
  if (binding->alreadyBound) return;
  if (pending) {
    if (onStart && nodes.contains(node)) onStart(*pod, nodes[node], *binding);
    pod->bindingNode = node;
    pod->bindingQueue = binding->queue;
    pod->bindingSent = true;
  }
  calls_.emplace_back([this, request = LateBinding{uid, node, *binding}](bool lost) { sendBinding(request, lost); });
}

void FakeCluster::sendBinding(const LateBinding& request, bool lost) {
  Pod* pod = find(request.uid);
  if (lost) return pod != nullptr && pod->isPending() ? failAttempt(*pod) : void();
  if (pod == nullptr) return engine->finishBind(request.uid, Outcome::Gone);

  const BindFault fault = bindFault ? bindFault(*pod) : BindFault::None;
  const bool applied = (fault == BindFault::None || fault == BindFault::LostReply) && applyBinding(request);
  if (fault == BindFault::Late) delayedBindings_.emplace(now + kBindingDelay, request);
  const bool replied = fault == BindFault::None || fault == BindFault::Rejected;
  engine->finishBind(request.uid, !replied ? Outcome::Unknown : applied ? Outcome::Done : Outcome::Rejected);
  if (!pod->isPending()) return;

  pod->bindingSent = false;
  if (!replied) pod->bindingUncertainUntil = now + kRequestTimeout;
  failAttempt(*pod);
}

bool FakeCluster::applyBinding(const LateBinding& request) {
  Pod* pod = find(request.uid);
  if (pod == nullptr || !pod->isPending()) return false;
  lastBinding = request.binding;
  pod->info.chargedQueue = request.binding.queue;
  pod->info.borrowed = request.binding.borrowed;
  bindPod(*pod, request.node);
  return true;
}

}  // namespace allot
