#include "core/queues/validation.h"

#include <absl/strings/str_cat.h>

namespace allot {
namespace {

bool isOperational(const Queue& queue) { return queue.isReady() && !queue.draining; }

// Returns an error in `spec` that does not depend on other objects, or an empty string.
std::string findSyntaxError(const QueueSpec& spec) {
  if (!spec.errorMessage.empty()) return spec.errorMessage;
  for (size_t i = 0; i < spec.capacity.size(); ++i) {
    const Result<Expression> labels = Expression::parse(spec.capacity[i].labels);
    if (!labels) return absl::StrCat("capacity[", i, "].labels: ", labels.error());
  }
  if (!trimWhitespace(spec.defaultLabels).empty()) {
    const Result<Expression> labels = Expression::parse(spec.defaultLabels);
    if (!labels) return absl::StrCat("defaultLabels: ", labels.error());
  }
  if (spec.defaultRuntime && spec.maxRuntime && spec.defaultRuntime > spec.maxRuntime) {
    return "defaultRuntime is longer than maxRuntime";
  }
  return "";
}

// Applies one change to a copy of the configuration, and compares the two.
class ConfigValidator {
 public:
  ConfigValidator(const QueueTree& queues, PartitionMap partitions, ResourceNames resources,
                  absl::FunctionRef<bool(QueueId)> hasPods)
      : before_(queues),
        after_(queues),
        partitions_(std::move(partitions)),
        resources_(std::move(resources)),
        hasPods_(hasPods) {}

  ValidationResult operator()(const QueueSpec& spec) {
    if (std::string error = findSyntaxError(spec); !error.empty()) return {std::move(error)};
    if (!after_.set(spec)) return {};
    after_.compile(partitions_, resources_);

    const Queue& queue = *after_.find(spec.name);
    if (queue.invalidPath) return {absl::StrCat(queue.errorMessage, "; choose another parent")};
    if (const Queue* stopped = findStoppedQueue()) {
      return {absl::StrCat("this would stop queue ", stopped->name, ": ", describeProblem(*stopped),
                           " (correct the field, or first create the object that it references)")};
    }
    if (const Queue* parent = before_.find(spec.parent); parent != nullptr && isOperational(*parent) && parent->leaf &&
                                                         !after_[parent->id].leaf && hasPods_(parent->id)) {
      return {absl::StrCat("this would stop queue ", parent->name, ": it has pods, and only a queue without children ",
                           "runs pods (first move its namespaces to another queue, or choose another parent)")};
    }
    if (spec.deleted) return {};
    if (isOperational(queue)) return {.warning = describeLostAccess()};
    return {.warning = absl::StrCat("queue ", queue.name, " starts no pod yet: ", describeProblem(queue))};
  }

  ValidationResult operator()(const QueueDeletion& deletion) {
    const Queue* queue = before_.find(deletion.name);
    if (queue == nullptr) return {};
    for (const QueueId child : queue->children) {
      if (!isOperational(before_[child])) continue;
      return {absl::StrCat("this would stop its child queue ", before_[child].name,
                           " (first delete its children, or give them another parent)")};
    }
    if (!hasPods_(queue->id)) return {};
    return {.warning = absl::StrCat("queue ", queue->name,
                                    " has pods: it starts no more, and drains until the last one ends")};
  }

  ValidationResult operator()(const NodeLabelSpec& spec) const { return {spec.errorMessage}; }

  ValidationResult operator()(const NodeLabelDeletion& deletion) {
    if (!partitions_.removeLabel(deletion.name)) return {};
    after_.compile(partitions_, resources_);
    const Queue* stopped = findStoppedQueue();
    if (stopped == nullptr) return {};
    return {absl::StrCat("this would stop queue ", stopped->name, ", which references NodeLabel ", deletion.name,
                         " (first remove it from the queue's capacity and defaultLabels)")};
  }

 private:
  static std::string describeProblem(const Queue& queue) {
    return queue.errorMessage.empty() ? "its parent is being deleted" : queue.errorMessage;
  }

  // Withdrawing access is a valid edit, but easy to make by accident on an ancestor.
  [[nodiscard]] std::string describeLostAccess() const {
    for (const Queue& old : before_) {
      if (!isOperational(old) || !old.leaf || !hasPods_(old.id)) continue;
      const PartitionSet lost = old.access - after_[old.id].access;
      if (lost.empty()) continue;
      return absl::StrCat("queue ", old.name, " has pods and loses access to partition ",
                          partitions_[*lost.begin()].name, ", so no new pod of it starts there");
    }
    return "";
  }

  // The topmost one, whose problem names the cause.
  [[nodiscard]] const Queue* findStoppedQueue() const {
    const Queue* topmost = nullptr;
    for (const Queue& old : before_) {
      if (!isOperational(old) || isOperational(after_[old.id]) || after_[old.id].spec.deleted) continue;
      if (topmost == nullptr || old.path.size() < topmost->path.size()) topmost = &old;
    }
    return topmost != nullptr ? &after_[topmost->id] : nullptr;
  }

  const QueueTree& before_;
  QueueTree after_;
  PartitionMap partitions_;
  ResourceNames resources_;
  absl::FunctionRef<bool(QueueId)> hasPods_;
};

}  // namespace

ValidationResult validateConfigChange(const ConfigChange& change, const QueueTree& queues,
                                      const PartitionMap& partitions, const ResourceNames& resources,
                                      absl::FunctionRef<bool(QueueId)> hasPods) {
  return std::visit(ConfigValidator(queues, partitions, resources, hasPods), change);
}

}  // namespace allot
