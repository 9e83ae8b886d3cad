#pragma once

#include "core/api/reports.h"
#include "core/cluster/cluster.h"

namespace allot {

std::vector<PartitionReport> makePartitionReports(const Cluster& cluster);
std::vector<LabelReport> makeLabelReports(const Cluster& cluster);

}  // namespace allot
