#include "core/cluster/config_changes.h"

namespace allot {

void ConfigChanges::addQueue(const Queue& queue) {
  queues_.insert(queue.id);
  formerParents_.insert(queue.parent);
}

void ConfigChanges::clear(const Cluster& cluster) {
  *this = {};
  partitionsVersion_ = cluster.partitions.getVersion();
  matchVersion_ = cluster.nodes.getMatchVersion();
}

bool ConfigChanges::isEmpty(const Cluster& cluster) const {
  return !affectsQueues(cluster) && namespaces_.empty() && matchVersion_ == cluster.nodes.getMatchVersion();
}

bool ConfigChanges::affectsQueues(const Cluster& cluster) const {
  return !queues_.empty() || partitionsVersion_ != cluster.partitions.getVersion();
}

std::function<bool(const PodClass&)> ConfigChanges::makeClassPredicate(const Cluster& cluster) const {
  if (partitionsVersion_ != cluster.partitions.getVersion()) return [](const PodClass&) { return true; };
  // A parent matters because only leaves run pods.
  IdSet<QueueId> queues = formerParents_;
  for (const QueueId id : queues_) queues.insert(cluster.queues[id].parent);
  const auto isEdited = [&](QueueId id) { return queues_.contains(id); };
  for (const Queue& queue : cluster.queues) {
    const bool invalid = queue.id != kNoQueue && !queue.isReady();
    if (invalid || std::ranges::any_of(queue.path, isEdited)) queues.insert(queue.id);
  }
  return [this, queues = std::move(queues)](const PodClass& podClass) {
    return podClass.resolved.rejection || queues.contains(podClass.resolved.queue) ||
           podClass.nodes->changedAt > matchVersion_ ||
           (!namespaces_.empty() && namespaces_.contains(podClass.spec->namespaceName));
  };
}

}  // namespace allot
