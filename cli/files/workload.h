#pragma once

// The simulator's workload file. docs/cli.md describes its columns.

#include <variant>

#include "core/api/objects.h"

namespace allot::cli {

// One row: `count` identical pods.
struct WorkloadRow {
  size_t line = 0;
  std::string name;
  PodClassSpec podClass;  // its namespace is empty if the row names none
  int64_t count = 1;
  std::variant<Duration, Time> submit;  // an offset from the start, or an absolute time
  Duration duration = absl::InfiniteDuration();
};

struct Workload {
  std::vector<WorkloadRow> rows;
  std::vector<std::string> warnings;
};

// Uses the first of `separators` that yields a header row.
Result<Workload> parseWorkload(std::string_view text, std::string_view separators);

// Such as 2027-03-01T20:00:00Z or 2027-03-01 20:00. Without an offset it is in UTC.
Result<Time> parseDate(std::string_view text);
// Accepts a date as above, or a duration from `now`.
Result<Time> parseDateOrOffset(std::string_view text, Time now);

}  // namespace allot::cli
