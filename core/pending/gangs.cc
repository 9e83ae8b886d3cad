#include "core/pending/gangs.h"

#include <absl/strings/str_cat.h>

namespace allot {

GangCounts countMembers(const Gang& gang) {
  GangCounts counts;
  for (const Pod* member : gang.members) {
    counts.size = std::max(counts.size, member->podClass->options->gangSize);
    if (member->isActive() || member->isDeferredVictim() || member->is<Succeeded>()) {
      ++counts.started;
    } else if (member->isAwaitingPermit() || member->is<Preempting>()) {
      ++counts.assigned;
      counts.passedFilter += member->is<Assumed>() && !member->isAwaitingFilter() ? 1 : 0;
    } else if (member->is<Assumed, Binding>()) {
      ++counts.permitted;
    }
  }
  return counts;
}

Reason makeGangIncompleteReason(const PodClass& member) {
  return {ReasonCode::GangIncomplete, absl::StrCat("its gang needs ", member.options->gangSize, " pods to start")};
}

std::expected<PodGroup, Reason> getNextGroup(const SchedulingUnit& unit) {
  Pod* head = unit.getHead();
  const PodClass& first = *head->podClass;
  if (first.resolved.rejection) return std::unexpected(*first.resolved.rejection);
  if (!unit.gang) return PodGroup{head};

  PodGroup queued;
  for (const ClassPlacement& placement : unit.placements) {
    if (placement.queuedPods.empty()) continue;
    const PodClass& podClass = placement.getClass();
    if (podClass.resolved.rejection) return std::unexpected(*podClass.resolved.rejection);
    if (podClass.resolved.queue != first.resolved.queue || podClass.options->gangSize != first.options->gangSize ||
        podClass.options->gangRelaxation != first.options->gangRelaxation) {
      return std::unexpected(Reason{ReasonCode::InvalidPod,
                                    "the pods of its gang differ in queue, gang-size, "
                                    "gang-within or the relax that goes with it"});
    }
    queued.insert(queued.end(), placement.queuedPods.begin(), placement.queuedPods.end());
  }

  const GangCounts counts = countMembers(*unit.gang);
  if (counts.assigned > 0) return std::unexpected(Reason{ReasonCode::GangStarting, "other pods of its gang go first"});
  const auto neededCount = static_cast<size_t>(std::max(1, counts.size - counts.started - counts.permitted));
  if (queued.size() < neededCount) return std::unexpected(makeGangIncompleteReason(first));

  // With surplus members, those whose assumptions have expired are left out.
  std::ranges::sort(queued, {},
                    [](const Pod* pod) { return std::tie(pod->pending->expiryCount, pod->created, pod->serial); });
  queued.resize(neededCount);
  // The hardest to place go first, while there is most choice.
  std::ranges::stable_sort(queued, std::greater(), [](const Pod* pod) {
    const PodClass& podClass = *pod->podClass;
    return std::tuple{podClass.devices, podClass.request[kCpu], podClass.request[kMemory],
                      ~podClass.nodes->tolerated.size(), podClass.serial};
  });
  return queued;
}

Resources sumRequests(const PodGroup& group) {
  Resources total;
  for (const Pod* pod : group) total.add(pod->podClass->request);
  return total;
}

std::vector<Level> listOpenLevels(const PodGroup& group, Time now) {
  const SchedulingUnit& unit = *group.front()->unit;
  const RelaxationPolicy& relaxation = group.front()->podClass->options->gangRelaxation;
  std::vector<Level> levels(countOpenSteps(relaxation, unit.getLocalityWait(*unit.getHead(), now)));
  for (size_t step = 0; step < levels.size(); ++step) levels[step] = relaxation[step].level;
  return levels;
}

std::vector<std::optional<NodeSet>> listDomains(const Cluster& cluster, const PodGroup& group, Level level,
                                                UsageView view) {
  if (level == Level::Any) return {std::nullopt};
  const Nodes& nodes = cluster.nodes;
  for (const Pod* member : group.front()->unit->gang->members) {
    if (member->isDeferredVictim() || (member->isAssigned() && !member->releasing && !member->terminating)) {
      return {nodes.expandToLevel({member->assignment.node->id}, level)};
    }
  }

  const Resources total = sumRequests(group);
  std::vector<std::pair<std::pair<Amount, Amount>, NodeSet>> candidates;
  const auto addIfLargeEnough = [&](const NodeSet& domain) {
    Resources available;
    std::pair<Amount, Amount> sortKey;
    for (const NodeId id : domain) {
      const Node& node = nodes[id];
      if (!node.isUsable()) continue;
      available.add(node.getAvailable(view).getPositivePart());
      sortKey = {sortKey.first + node.availableDevices, sortKey.second + node.available[kCpu]};
    }
    if (available.canFit(total)) candidates.emplace_back(sortKey, domain);
  };
  if (level == Level::Node) {
    for (const NodeId id : group.front()->podClass->nodes->tolerated) addIfLargeEnough({id});
  } else if (level == Level::Partition) {
    for (const PartitionId partition : cluster.partitions.getExistingPartitions())
      addIfLargeEnough(nodes.getPool(partition).nodes);
  } else {
    for (const auto& [name, domain] : nodes.getDomains(level)) addIfLargeEnough(domain);
  }

  std::ranges::stable_sort(candidates, {}, [](const auto& entry) { return entry.first; });
  std::vector<std::optional<NodeSet>> domains;
  domains.reserve(candidates.size());
  for (auto& [sortKey, domain] : candidates) domains.emplace_back(std::move(domain));
  return domains;
}

}  // namespace allot
