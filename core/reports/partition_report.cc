#include "core/reports/partition_report.h"

#include "core/reports/headroom.h"

namespace allot {

std::vector<PartitionReport> makePartitionReports(const Cluster& cluster) {
  const PartitionSet exclusive = cluster.partitions.getExclusivePartitions();
  std::vector<PartitionReport> reports;
  for (const PartitionId id : cluster.partitions.getExistingPartitions()) {
    reports.emplace_back(cluster.partitions[id].name, exclusive.contains(id), cluster.partitions[id].nodes,
                         cluster.resources.toNamedResources(cluster.nodes.getCapacities().getUsable(id)),
                         cluster.resources.toNamedResources(cluster.nodes.getPool(id).available),
                         cluster.resources.toNamedResources(getReservedResources(cluster, id)));
  }
  std::ranges::sort(reports, {}, &PartitionReport::name);
  return reports;
}

std::vector<LabelReport> makeLabelReports(const Cluster& cluster) {
  const PartitionMap& partitions = cluster.partitions;
  std::vector<LabelReport> reports;
  for (const PartitionMap::Label& label : partitions.getLabels()) {
    if (!label.defined) continue;
    LabelReport& report = reports.emplace_back(label.name, label.spec.errorMessage);
    for (const PartitionId id : (label.partitions & partitions.getExistingPartitions())) {
      report.nodes += partitions[id].nodes;
      report.partitions.push_back(partitions[id].name);
    }
    std::ranges::sort(report.partitions);
  }
  return reports;
}

}  // namespace allot
