#pragma once

#include <string>

namespace allot::bench {

struct Settings {
  std::string crds;
  int runs = 5;      // pairs of alternating runs behind each ratio
  double scale = 1;  // of the numbers of nodes and pods

  [[nodiscard]] int scaleCount(int count) const { return std::max(1, static_cast<int>(count * scale)); }
};

// Each prints its rows, and throws if Allot gave a wrong result. docs/performance.md has the methods.
void benchmarkThroughput(const Settings& settings, int nodes);
void benchmarkWorkloads(const Settings& settings);
void benchmarkPlacement(const Settings& settings);
void benchmarkTrace(const Settings& settings, const std::string& directory);
void benchmarkBacklog(const Settings& settings);
void benchmarkWakeupLatency(const Settings& settings);
void benchmarkRequestLatency(const Settings& settings);
void benchmarkScale(const Settings& settings);
void benchmarkStartup(const Settings& settings);
void benchmarkDecisions(const Settings& settings);
void benchmarkReservations(const Settings& settings);

}  // namespace allot::bench
