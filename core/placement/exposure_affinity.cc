#include "core/placement/exposure_affinity.h"

#include "core/cluster/request_resolution.h"
#include "core/partitions/affinity.h"

namespace allot {

bool selectsNodes(const PodClass& podClass) {
  const NodeConstraints& constraints = podClass.spec->constraints;
  return podClass.devices.isPositive() || !constraints.nodeSelector.empty() || !constraints.affinity.empty();
}

std::optional<std::vector<Selector>> getExposureAffinity(const Cluster& cluster, const PodClass& podClass) {
  const PartitionSet usable = podClass.resolved.getAllPartitions();
  const PartitionSet forbidden = podClass.nodes->partitions - usable;
  const Result<Expression> requested = getLabelExpression(cluster, podClass, podClass.resolved.queue);
  // Affinity is permanent, and the pod's own selector may yet come to stand for the partitions that it matches.
  if (forbidden.empty() || !requested || (usable.empty() && selectsNodes(podClass))) return std::nullopt;

  const std::vector<Selector>& ownTerms = podClass.spec->constraints.affinity;
  std::optional<std::vector<Selector>> terms;
  if (getRequestedPartitions(cluster, podClass, *requested) == cluster.partitions.evaluate(*requested)) {
    terms = buildAffinity(*requested, ownTerms, cluster.partitions);
  }
  if (terms && !podClass.spec->keys.labels.empty()) return std::nullopt;  // The webhook has added it.
  if (!terms) {
    // `default` has no selector, so the labels that only forbidden partitions carry are excluded instead.
    LabelSet labels;
    // Others are left in, since the pod must be able to borrow there once its queue allows that.
    for (const PartitionId partition : (forbidden & cluster.partitions.getExclusivePartitions()))
      labels |= cluster.partitions[partition].labels;
    for (const PartitionId partition : usable) labels -= cluster.partitions[partition].labels;
    for (const LabelSet& pool : cluster.partitions.listMatchingEmptyPools(*requested)) labels -= pool;
    if (labels.empty()) return std::nullopt;
    Expression anyLabel{.kind = Expression::Kind::Or};
    for (const LabelId label : labels)
      anyLabel.operands.push_back({Expression::Kind::Label, cluster.partitions.getLabels()[label].name});
    terms =
        buildAffinity({.kind = Expression::Kind::Not, .operands = {std::move(anyLabel)}}, ownTerms, cluster.partitions);
  }
  // The API server lets a gated pod's terms gain requirements, but not change in number.
  return terms && (ownTerms.empty() || terms->size() == ownTerms.size()) ? terms : std::nullopt;
}

}  // namespace allot
