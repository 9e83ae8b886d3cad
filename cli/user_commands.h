#pragma once

// The subcommands for cluster users, and their unparsed flags.

#include <string>
#include <vector>

#include "core/api/reports.h"
#include "core/api/topology.h"
#include "core/base/text.h"

namespace allot::cli {

// kubectl's standard flags, and those that must match `allot serve`.
struct CommonFlags {
  std::string kubeconfig;
  std::string context;
  std::string namespaceName;
  std::string output;  // json, yaml, or empty for text
  std::string topology{Topology::kDefault};
  std::string horizon;
};

struct QueuesFlags {
  std::string root;
  std::string partition;
  std::string resource;
};
Result<void> showQueues(const CommonFlags& common, const QueuesFlags& flags);
Result<void> showPartitions(const CommonFlags& common);
Result<void> showHeadroom(const CommonFlags& common, HeadroomQuery query);
Result<void> explainPod(const CommonFlags& common, std::string_view name);

struct CalendarFlags {
  bool allNamespaces = false;
  std::string from = "0s";
  std::string length = "48h";
};
Result<void> showCalendar(const CommonFlags& common, const CalendarFlags& flags);

struct BookFlags {
  std::string name;
  std::string queue;
  std::string labels;
  std::string pod;
  int count = 1;
  int gangSize = 0;
  std::string duration;
  std::string earliest;
  std::string deadline;
  std::string cron;
  std::string timeZone = "UTC";
  std::string window;
  std::string prefer = "Early";
  std::string atEnd = "Release";
  bool dryRun = false;
};
Result<void> bookReservation(const CommonFlags& common, BookFlags flags);

Result<void> checkManifests(const CommonFlags& common, const std::vector<std::string>& files);

struct SimulateFlags {
  std::vector<std::string> files;
  std::vector<std::string> before;
  std::vector<std::string> after;
  std::string workload;
  std::string separator;
  std::string start;
  std::string until;
  bool pods = false;
};
Result<void> simulate(const CommonFlags& common, const SimulateFlags& flags);

}  // namespace allot::cli
