#pragma once

#include <string>
#include <vector>

#include "core/api/selector.h"
#include "core/base/ids.h"
#include "core/partitions/expression.h"

namespace allot {

struct NodeLabelSpec {
  std::string name;
  Selector selector;
  bool exclusive = true;
  std::string errorMessage;  // why the object could not be read; such a label selects no node

  bool operator==(const NodeLabelSpec&) const = default;
};

inline constexpr PartitionId kDefaultPartition{0};

// NodeLabels, the partitions that they divide the nodes into, and the evaluation of expressions over those.
class PartitionMap {
 public:
  struct Label {
    LabelId id{};
    std::string name;
    bool defined = false;
    NodeLabelSpec spec;
    PartitionSet partitions;
  };
  struct Partition {
    PartitionId id{};
    std::string name;
    LabelSet labels;
    size_t nodes = 0;
  };

  PartitionMap();

  // Both return whether anything changed. The caller then classifies every node again.
  bool setLabel(NodeLabelSpec spec);
  bool removeLabel(std::string_view name);

  PartitionId classifyNode(const Labels& nodeLabels);
  // For a partition that is known only by name, and may have no nodes.
  PartitionId intern(std::string_view name) { return partitions_.intern(name).id; }
  void updateNodeCount(PartitionId partition, bool added);

  [[nodiscard]] const Partition& operator[](PartitionId id) const { return partitions_[id]; }
  [[nodiscard]] const NamedTable<LabelId, Label>& getLabels() const { return labels_; }
  [[nodiscard]] const PartitionSet& getExistingPartitions() const { return existing_; }
  [[nodiscard]] PartitionSet getExclusivePartitions() const;
  // Changes whenever an expression's result or the set of exclusive partitions may have changed.
  [[nodiscard]] uint64_t getVersion() const { return version_; }

  // Parses, and checks that every label exists.
  [[nodiscard]] Result<Expression> parse(std::string_view text) const;
  [[nodiscard]] PartitionSet evaluate(const Expression& expression) const;

  // For pools that have no nodes yet: label sets that would match, and whether one does.
  [[nodiscard]] std::vector<LabelSet> listMatchingEmptyPools(const Expression& expression) const;
  [[nodiscard]] bool wouldMatch(const Expression& expression, const LabelSet& labels) const;

 private:
  [[nodiscard]] const Label* findDefinedLabel(std::string_view name) const;
  [[nodiscard]] Result<void> checkLabels(const Expression& expression) const;
  void collectRequestedLabels(const Expression& expression, bool negated, LabelSet& requested) const;

  NamedTable<LabelId, Label> labels_;
  NamedTable<PartitionId, Partition> partitions_;
  PartitionSet existing_;
  uint64_t version_ = 0;
};

}  // namespace allot
