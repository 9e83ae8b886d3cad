#include "core/partitions/affinity.h"

#include "core/api/selector_limits.h"

namespace allot {
namespace {

using Kind = Expression::Kind;
using Terms = std::optional<std::vector<Selector>>;

constexpr size_t kMaxTerms = 8;

Terms intersectTerms(const Terms& left, const Terms& right) {
  if (!left || !right || left->size() * right->size() > kMaxTerms) return std::nullopt;
  std::vector<Selector> terms;
  for (const Selector& first : *left) {
    for (const Selector& second : *right) {
      Selector& term = terms.emplace_back(first);
      term.insert(term.end(), second.begin(), second.end());
    }
  }
  return SelectorLimits::isWithinLimits(terms) ? Terms(std::move(terms)) : std::nullopt;
}

Terms uniteTerms(Terms left, const Terms& right) {
  if (!left || !right || left->size() + right->size() > kMaxTerms) return std::nullopt;
  left->insert(left->end(), right->begin(), right->end());
  return left;
}

Terms translateLabel(const NodeLabelSpec& label, bool negated) {
  if (!label.errorMessage.empty()) return std::nullopt;
  if (!negated) return std::vector<Selector>{label.selector};
  Terms terms = std::vector<Selector>();
  for (const Requirement& requirement : label.selector) {
    const std::optional<Requirement> opposite = requirement.getNegation();
    if (!opposite) return std::nullopt;
    terms = uniteTerms(terms, std::vector<Selector>{{*opposite}});
  }
  return terms;
}

Terms translate(const Expression& expression, bool negated, const PartitionMap& partitions) {
  // `default` may borrow other nodes, and its meaning shifts with every new NodeLabel.
  if (expression.kind == Kind::Default || expression.kind == Kind::Everything) return std::nullopt;
  if (expression.kind == Kind::Label)
    return translateLabel(partitions.getLabels().find(expression.label)->spec, negated);
  if (expression.kind == Kind::Not) return translate(expression.operands.front(), !negated, partitions);

  const bool isConjunction = (expression.kind == Kind::And) != negated;
  Terms terms = std::vector<Selector>(isConjunction ? 1 : 0);
  for (const Expression& operand : expression.operands) {
    const Terms part = translate(operand, negated, partitions);
    terms = isConjunction ? intersectTerms(terms, part) : uniteTerms(terms, part);
  }
  return terms;
}

}  // namespace

Terms buildAffinity(const Expression& expression, const std::vector<Selector>& terms, const PartitionMap& partitions) {
  const Terms added = translate(expression, false, partitions);
  // To Kubernetes, an empty term matches no node.
  if (!added || added->empty() || std::ranges::any_of(*added, &Selector::empty)) return std::nullopt;
  return intersectTerms(terms.empty() ? std::vector<Selector>(1) : terms, added);
}

}  // namespace allot
