#include "core/partitions/partition_map.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace allot {
namespace {

using Kind = Expression::Kind;

// Set algebra over `universe`, where `leaf` gives the members for a label or for `default`.
PartitionSet evaluateOver(const Expression& expression, const PartitionSet& universe, const auto& leaf) {
  PartitionSet result = expression.kind == Kind::Or ? PartitionSet() : universe;
  if (expression.kind == Kind::Label || expression.kind == Kind::Default) result &= leaf(expression);
  for (const Expression& operand : expression.operands) {
    const PartitionSet part = evaluateOver(operand, universe, leaf);
    if (expression.kind == Kind::And) result &= part;
    if (expression.kind == Kind::Or) result |= part;
    if (expression.kind == Kind::Not) result -= part;
  }
  return result;
}

}  // namespace

PartitionMap::PartitionMap() { partitions_.intern("default"); }

bool PartitionMap::setLabel(NodeLabelSpec spec) {
  Label& label = labels_.intern(spec.name);
  if (label.defined && label.spec == spec) return false;
  label.defined = true;
  label.spec = std::move(spec);
  ++version_;
  return true;
}

bool PartitionMap::removeLabel(std::string_view name) {
  Label* label = labels_.find(name);
  if (label == nullptr || !label->defined) return false;
  label->defined = false;
  ++version_;
  return true;
}

PartitionId PartitionMap::classifyNode(const Labels& nodeLabels) {
  LabelSet matched;
  std::vector<std::string_view> names;
  for (const Label& label : labels_) {
    if (!label.defined || !label.spec.errorMessage.empty() || !matches(label.spec.selector, nodeLabels)) continue;
    matched.insert(label.id);
    names.push_back(label.name);
  }
  if (names.empty()) return kDefaultPartition;
  std::ranges::sort(names);
  Partition& partition = partitions_.intern(absl::StrJoin(names, "+"));
  partition.labels = matched;
  for (const LabelId label : matched) labels_[label].partitions.insert(partition.id);
  return partition.id;
}

void PartitionMap::updateNodeCount(PartitionId partition, bool added) {
  size_t& nodes = partitions_[partition].nodes;
  nodes = added ? nodes + 1 : nodes - 1;
  if (existing_.contains(partition) == (nodes > 0)) return;
  existing_.set(partition, nodes > 0);
  ++version_;
}

PartitionSet PartitionMap::getExclusivePartitions() const {
  PartitionSet exclusive;
  for (const Label& label : labels_) {
    if (label.defined && label.spec.exclusive) exclusive |= label.partitions;
  }
  return exclusive & existing_;
}

const PartitionMap::Label* PartitionMap::findDefinedLabel(std::string_view name) const {
  const Label* label = labels_.find(name);
  return label != nullptr && label->defined ? label : nullptr;
}

Result<void> PartitionMap::checkLabels(const Expression& expression) const {
  if (expression.kind == Kind::Label && findDefinedLabel(expression.label) == nullptr) {
    std::vector<std::string_view> known{"default"};
    for (const Label& label : labels_) {
      if (label.defined) known.push_back(label.name);
    }
    return std::unexpected(
        absl::StrCat("there is no NodeLabel ", quote(expression.label), formatSuggestion(expression.label, known)));
  }
  for (const Expression& operand : expression.operands) {
    if (Result<void> checked = checkLabels(operand); !checked) return checked;
  }
  return {};
}

Result<Expression> PartitionMap::parse(std::string_view text) const {
  return Expression::parse(text).and_then(
      [&](Expression expression) { return checkLabels(expression).transform([&] { return std::move(expression); }); });
}

PartitionSet PartitionMap::evaluate(const Expression& expression) const {
  return evaluateOver(expression, existing_, [&](const Expression& leaf) {
    if (leaf.kind == Kind::Default) return PartitionSet{kDefaultPartition};
    const Label* label = findDefinedLabel(leaf.label);
    return label != nullptr ? label->partitions : PartitionSet();
  });
}

bool PartitionMap::wouldMatch(const Expression& expression, const LabelSet& labels) const {
  const PartitionSet hypothetical{PartitionId{}};
  const auto evaluateLeaf = [&](const Expression& leaf) {
    const Label* label = findDefinedLabel(leaf.label);
    const bool matched = leaf.kind == Kind::Default ? labels.empty() : label != nullptr && labels.contains(label->id);
    return matched ? hypothetical : PartitionSet();
  };
  return !evaluateOver(expression, hypothetical, evaluateLeaf).empty();
}

void PartitionMap::collectRequestedLabels(const Expression& expression, bool negated, LabelSet& requested) const {
  if (const Label* label = findDefinedLabel(expression.label); label != nullptr && !negated)
    requested.insert(label->id);
  for (const Expression& operand : expression.operands) {
    collectRequestedLabels(operand, negated != (expression.kind == Kind::Not), requested);
  }
}

std::vector<LabelSet> PartitionMap::listMatchingEmptyPools(const Expression& expression) const {
  // Trying every subset of labels would be exponential. Pools carry no label, one, or all that were asked for.
  std::vector<LabelSet> pools;
  const auto addIfMatching = [&](const LabelSet& labels) {
    for (const PartitionId partition : existing_) {
      if (partitions_[partition].labels == labels) return;
    }
    if (wouldMatch(expression, labels)) pools.push_back(labels);
  };
  addIfMatching({});
  for (const Label& label : labels_) {
    if (label.defined) addIfMatching({label.id});
  }
  LabelSet requested;
  collectRequestedLabels(expression, false, requested);
  if (pools.empty()) addIfMatching(requested);
  return pools;
}

}  // namespace allot
