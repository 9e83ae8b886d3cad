#pragma once

#include "core/reservations/supply.h"

namespace allot {

// How many more pods one constraint allows during a span, and how far the span must move for that count to grow.
struct ConstraintResult {
  int64_t pods = 0;
  WholeSeconds laterStart = Span::kInfinite;
  WholeSeconds earlierEnd = -Span::kInfinite;
  ResourceId resource{};  // the limiting resource
  WholeSeconds at = 0;    // when it is limiting
};

// Evaluates one constraint for pods of one size, up to `maxPods` of them.
class ConstraintEvaluator {
 public:
  ConstraintEvaluator(Supply& supply, const CapacityConstraint& constraint, PodSizeId pod, WholeSeconds duration,
                      int64_t maxPods);

  // The result for an empty calendar, which is an upper bound on every other result.
  [[nodiscard]] const ConstraintResult& getUpperBound() const { return upperBound_; }
  [[nodiscard]] ConstraintResult evaluate(Span span) const;
  // Whether an evaluation costs more than one comparison per change point.
  [[nodiscard]] bool isExpensive() const {
    return constraint_.kind == CapacityConstraint::Kind::Nodes ||
           constraint_.kind == CapacityConstraint::Kind::NamespaceAverage;
  }

 private:
  [[nodiscard]] ConstraintResult evaluateAmounts(Span span) const;
  [[nodiscard]] ConstraintResult evaluateNodes(Span span) const;
  [[nodiscard]] ConstraintResult evaluateAverage(Span span) const;

  Supply& supply_;
  const CapacityConstraint& constraint_;
  const Resources& pod_;
  ConstraintResult upperBound_;
};

}  // namespace allot
