#include "core/reservations/constraint_evaluator.h"

namespace allot {
namespace {

// More pods fit only once the span has moved past every most constrained step.
void tightenResult(ConstraintResult& result, int64_t maxPods, const ConstraintResult& step) {
  if (step.pods >= maxPods || step.pods > result.pods) return;
  if (step.pods < result.pods) result = step;
  result.laterStart = std::max(result.laterStart, step.laterStart);
  result.earlierEnd = std::min(result.earlierEnd, step.earlierEnd);
}

// The running total of one resource over time.
class Integral {
 public:
  Integral(const Timeline<ResourceId>& timeline, ResourceId resource, Span span) {
    Amount total;
    timeline.forEach(span, [&](Span step, const Resources& amounts) {
      steps.push_back({step, amounts[resource], total});
      total += amounts[resource] * step.getLength();
    });
  }

  [[nodiscard]] Amount getTotalUntil(WholeSeconds second) const {
    const auto next = std::ranges::upper_bound(steps, second, {}, [](const Step& step) { return step.span.start; });
    if (next == steps.begin()) return {};
    const Step& step = *std::prev(next);
    return step.before + step.amount * (std::min(second, step.span.end) - step.span.start);
  }

  struct Step {
    Span span;
    Amount amount;
    Amount before;
  };
  std::vector<Step> steps;
};

}  // namespace

ConstraintEvaluator::ConstraintEvaluator(Supply& supply, const CapacityConstraint& constraint, PodSizeId pod,
                                         WholeSeconds duration, int64_t maxPods)
    : supply_(supply), constraint_(constraint), pod_(supply.calendar[pod]), upperBound_{maxPods} {
  if (constraint.kind != CapacityConstraint::Kind::Nodes) {
    const WholeSeconds window = std::max<WholeSeconds>(1, constraint.averageOver);
    for (const auto& [resource, limit] : constraint.limits) {
      const int64_t pods = (limit * window).countFitting(pod_[resource] * std::min(duration, window));
      if (pods < upperBound_.pods) upperBound_ = {.pods = pods, .resource = resource};
    }
    return;
  }
  const std::vector<NodeClass>& nodes = supply.getNodeClasses(*constraint.over.begin());
  upperBound_.pods = countPackable(nodes, {&pod_, maxPods});
  if (nodes.empty()) return;
  upperBound_.resource = std::ranges::min(pod_, {}, [&](const Resources::Entry& entry) {
                           return nodes.back().size[entry.first].toDouble() / entry.second.toDouble();
                         }).first;
}

ConstraintResult ConstraintEvaluator::evaluate(Span span) const {
  ConstraintResult result = constraint_.kind == CapacityConstraint::Kind::Nodes              ? evaluateNodes(span)
                            : constraint_.kind == CapacityConstraint::Kind::NamespaceAverage ? evaluateAverage(span)
                                                                                             : evaluateAmounts(span);
  result.at = std::max(result.at, span.start);
  return result;
}

ConstraintResult ConstraintEvaluator::evaluateAmounts(Span span) const {
  ConstraintResult result = upperBound_;
  constraint_.reserved->forEach(span, [&](Span step, const Resources& reserved) {
    for (const auto& [resource, limit] : constraint_.limits) {
      const Amount available = limit - reserved[resource];
      if (available >= pod_[resource] * (result.pods + 1)) continue;
      tightenResult(result, upperBound_.pods,
                    {available.countFitting(pod_[resource]), step.end, step.start, resource, step.start});
    }
  });
  return result;
}

ConstraintResult ConstraintEvaluator::evaluateNodes(Span span) const {
  const PartitionId partition = *constraint_.over.begin();
  const std::vector<NodeClass>& nodes = supply_.getNodeClasses(partition);
  ConstraintResult result = evaluateAmounts(span);
  const auto toPodSizeCounts = [&](const Amounts<PodSizeId>& reserved) {
    PodSizeCounts pods;
    for (const auto& [size, count] : reserved) {
      pods.push_back({&supply_.calendar[size], static_cast<int64_t>(count.toThousandths())});
    }
    return pods;
  };
  // One packing of the peak count of each size usually decides all steps.
  const Timeline<PodSizeId>& timeline = supply_.calendar.getReservedPods(partition);
  if (canPack(nodes, toPodSizeCounts(timeline.getPeak(span)), {&pod_, result.pods})) return result;
  timeline.forEach(span, [&](Span step, const Amounts<PodSizeId>& reserved) {
    const int64_t fitCount = countPackableWith(nodes, toPodSizeCounts(reserved), {&pod_, result.pods});
    if (fitCount < result.pods) result = {fitCount, step.end, step.start, upperBound_.resource, step.start};
  });
  return result;
}

ConstraintResult ConstraintEvaluator::evaluateAverage(Span span) const {
  const WholeSeconds length = constraint_.averageOver;
  ConstraintResult result = upperBound_;
  for (const auto& [resource, limit] : constraint_.limits) {
    const Integral integral(*constraint_.reserved, resource, {span.start - length, span.end + length});
    // The window with the highest usage starts or ends at a change point.
    const auto evaluateWindowsAt = [&](WholeSeconds edge) {
      for (const Span window : {Span{edge, edge + length}, Span{edge - length, edge}}) {
        const WholeSeconds overlap = window.getOverlap(span);
        if (overlap == 0) continue;
        const Amount available =
            limit * length - (integral.getTotalUntil(window.end) - integral.getTotalUntil(window.start));
        const int64_t pods = available.countFitting(pod_[resource] * overlap);
        const WholeSeconds allowed =
            available.countFitting(pod_[resource] * (pods + 1));  // the overlap at which one more would fit
        tightenResult(result, upperBound_.pods,
                      {pods, window.end - allowed, window.start + allowed, resource, window.start});
      }
    };
    evaluateWindowsAt(span.start);
    evaluateWindowsAt(span.end);
    for (const Integral::Step& step : integral.steps) {
      evaluateWindowsAt(step.span.start);
      evaluateWindowsAt(step.span.end);
    }
  }
  return result;
}

}  // namespace allot
