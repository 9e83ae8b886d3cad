#include "core/queues/queue_tree.h"

#include <absl/strings/str_cat.h>

namespace allot {
namespace {

QuotaBounds compileBounds(const NamedQuotaBounds& named, ResourceNames& resources) {
  QuotaBounds bounds;
  for (const auto& [name, bound] : named) {
    if (name == "all") {
      bounds.others = bound;
    } else {
      bounds.named.emplace_back(resources.intern(name), bound);
    }
  }
  return bounds;
}

template <class T>
std::optional<T> getLowest(const std::optional<T>& a, const std::optional<T>& b) {
  return a && b ? std::min(a, b) : std::max(a, b);
}

Result<void> compileSpec(Queue& queue, const PartitionMap& partitions, ResourceNames& resources) {
  if (!queue.spec.errorMessage.empty()) return std::unexpected(queue.spec.errorMessage);
  if (!trimWhitespace(queue.spec.defaultLabels).empty()) {
    Result<Expression> labels = partitions.parse(queue.spec.defaultLabels);
    if (!labels) return std::unexpected(absl::StrCat("defaultLabels: ", labels.error()));
    queue.defaultLabels = std::move(*labels);
  }
  PartitionSet guaranteed;
  for (const CapacitySpec& spec : queue.spec.capacity) {
    Result<Expression> labels = partitions.parse(spec.labels);
    if (!labels) return std::unexpected(absl::StrCat("capacity[", queue.entries.size(), "].labels: ", labels.error()));
    CapacityEntry& entry = queue.entries.emplace_back();
    entry.labels = std::move(*labels);
    entry.partitions = partitions.evaluate(entry.labels);
    entry.guaranteed = compileBounds(spec.guaranteed, resources);
    entry.max = compileBounds(spec.max, resources);
    if (!entry.guaranteed.empty() && !queue.draining) entry.guarantees = entry.partitions - guaranteed;
    guaranteed |= entry.guarantees;
    queue.access |= entry.partitions;
  }
  return {};
}

}  // namespace

const QuotaBound* QuotaBounds::find(ResourceId resource) const {
  for (const auto& [id, bound] : named) {
    if (id == resource) return &bound;
  }
  return others ? &*others : nullptr;
}

const CapacityEntry* Queue::findGuaranteeEntry(PartitionId partition) const {
  for (const CapacityEntry& entry : entries) {
    if (entry.guarantees.contains(partition)) return &entry;
  }
  return nullptr;
}

bool Queue::admitsNamespace(std::string_view namespaceName, std::string_view namespaceQueue) const {
  return namespaceQueue == name || std::ranges::any_of(spec.allowedNamespaces, [&](const std::string& pattern) {
           return matchesGlob(trimWhitespace(pattern), namespaceName);
         });
}

QueueTree::QueueTree() {
  queues_.intern("(root)");  // No queue can have these names.
  intern("(none)");
}

QueueId QueueTree::intern(std::string_view name) {
  Queue& queue = queues_.intern(name);
  if (queue.path.empty()) queue.path = {queue.id};
  return queue.id;
}

bool QueueTree::set(QueueSpec spec) {
  Queue& queue = queues_[intern(spec.name)];
  if (queue.defined && queue.spec == spec) return false;
  queue.defined = true;
  queue.spec = std::move(spec);
  return true;
}

bool QueueTree::remove(std::string_view name) {
  Queue* queue = queues_.find(name);
  if (queue == nullptr || !queue->defined) return false;
  queue->defined = false;
  queue->spec = {};
  return true;
}

const Queue* QueueTree::find(std::string_view name) const {
  const Queue* queue = queues_.find(name);
  return queue != nullptr && queue->defined ? queue : nullptr;
}

std::string QueueTree::formatNotFoundError(std::string_view name) const {
  std::vector<std::string_view> known;
  for (const Queue& queue : queues_) {
    if (queue.defined) known.push_back(queue.name);
  }
  return absl::StrCat("there is no queue ", quote(name), formatSuggestion(name, known));
}

std::expected<std::vector<QueueId>, QueueTree::PathError> QueueTree::resolvePath(const Queue& queue) const {
  std::vector<QueueId> path{queue.id};
  for (const Queue* current = &queue; !current->spec.parent.empty();) {
    const Queue* parent = find(current->spec.parent);
    if (parent == nullptr) {
      return std::unexpected(
          PathError{absl::StrCat("parent of ", current->name, ": ", formatNotFoundError(current->spec.parent)), true});
    }
    if (std::ranges::contains(path, parent->id)) {
      return std::unexpected(PathError{absl::StrCat("parents form a cycle through queue ", parent->name)});
    }
    if (path.size() == kMaxDepth) {
      return std::unexpected(PathError{absl::StrCat("nested more than ", kMaxDepth, " deep")});
    }
    path.insert(path.begin(), parent->id);
    current = parent;
  }
  return path;
}

std::vector<QueueId> QueueTree::compile(const PartitionMap& partitions, ResourceNames& resources) {
  for (Queue& queue : queues_) queue.children.clear();
  std::vector<QueueId> moved;
  for (Queue& queue : queues_) {
    if (queue.id == kRootQueue) continue;
    auto linked = resolvePath(queue);
    queue.errorMessage = linked ? "" : linked.error().message;
    queue.invalidPath = !linked && !linked.error().missingParent;
    std::vector<QueueId> path = std::move(linked).value_or(std::vector{queue.id});
    if (path != queue.path) moved.push_back(queue.id);
    queue.parent = path.size() > 1 ? path[path.size() - 2] : kRootQueue;
    queue.path = std::move(path);
    queues_[queue.parent].children.push_back(queue.id);
  }
  queues_[kRootQueue].access = partitions.getExistingPartitions();
  for (const QueueId child : queues_[kRootQueue].children) compileSubtree(queues_[child], partitions, resources);
  queues_[kNoQueue].access = partitions.getExistingPartitions() - partitions.getExclusivePartitions();
  return moved;
}

void QueueTree::compileSubtree(Queue& queue, const PartitionMap& partitions, ResourceNames& resources) {
  const Queue& parent = queues_[queue.parent];
  queue.entries.clear();
  queue.access = {kDefaultPartition};
  queue.defaultLabels = parent.defaultLabels;
  queue.state = queue.spec.state == QueueState::Open || parent.state == QueueState::Closed ? parent.state  //
                                                                                           : queue.spec.state;
  queue.mayBorrow = parent.mayBorrow && queue.spec.borrowIdlePartitions;
  queue.minRuntime = std::max(parent.minRuntime, queue.spec.minRuntime);
  queue.maxReclaimDelay = getLowest(parent.maxReclaimDelay, queue.spec.maxReclaimDelay);
  queue.maxPodPriority = getLowest(parent.maxPodPriority, queue.spec.maxPodPriority);
  queue.maxRuntime = getLowest(parent.maxRuntime, queue.spec.maxRuntime);
  queue.defaultRuntime = queue.spec.defaultRuntime ? queue.spec.defaultRuntime : parent.defaultRuntime;
  queue.draining = parent.draining || queue.spec.deleted;

  if (queue.errorMessage.empty()) queue.errorMessage = compileSpec(queue, partitions, resources).error_or("");
  if (queue.errorMessage.empty() && !parent.errorMessage.empty()) {
    queue.errorMessage = absl::StrCat("its parent ", parent.name, " is not ready");
  }
  if (!queue.errorMessage.empty()) queue.entries.clear();
  queue.access &= parent.access;
  // A guarantee that an ancestor's missing access makes unusable must not dilute the usable part.
  for (CapacityEntry& entry : queue.entries) entry.guarantees &= queue.access;

  for (const QueueId child : queue.children) compileSubtree(queues_[child], partitions, resources);
  queue.leaf = std::ranges::all_of(queue.children, [&](QueueId child) { return queues_[child].draining; });
}

}  // namespace allot
