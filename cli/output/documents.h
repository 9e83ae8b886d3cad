#pragma once

// The output of -o json and -o yaml. Amounts are numbers of cores, bytes or devices, and durations are seconds.

#include "cli/files/manifests.h"
#include "cli/inspect/pod_diagnosis.h"
#include "cli/simulate/results.h"
#include "core/api/reports.h"

namespace allot::cli {

void printDocument(std::string_view format, const std::vector<QueueReport>& queues);
void printDocument(std::string_view format, const std::vector<PartitionReport>& partitions);
void printDocument(std::string_view format, const Headroom& headroom);
void printDocument(std::string_view format, const PodDiagnosis& diagnosis);
void printDocument(std::string_view format, const std::vector<Finding>& findings);
void printDocument(std::string_view format, const ReservationReport& reservation);
void printDocument(std::string_view format, const std::vector<ReservationReport>& reservations);
// One run, or two to compare.
void printDocument(std::string_view format, const std::vector<SimulationResults>& runs, bool withPods);

}  // namespace allot::cli
