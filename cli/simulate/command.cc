#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <iostream>

#include "cli/offline_engine.h"
#include "cli/output/documents.h"
#include "cli/output/table.h"
#include "cli/simulate/scenario.h"
#include "cli/user_commands.h"

namespace allot::cli {
namespace {

// Shown on a terminal after 500 ms, and erased on destruction.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (shown_) std::cerr << "\r\x1b[K";
  }

  void showProgress(double fraction) {
    if (!isTerminal_ || absl::Now() < nextUpdateTime_) return;
    nextUpdateTime_ = absl::Now() + absl::Milliseconds(100);
    shown_ = true;
    std::cerr << absl::StrFormat("\rSimulating %s %3.0f%%", renderBar(fraction, 30), fraction * 100);
  }

 private:
  const bool isTerminal_ = isatty(STDERR_FILENO) == 1;
  Time nextUpdateTime_ = absl::Now() + absl::Milliseconds(500);
  bool shown_ = false;
};

Result<Workload> readWorkload(const SimulateFlags& flags) {
  if (flags.workload.empty()) return Workload();
  const std::string separator = flags.separator == "tab" || flags.separator == "\\t" ? "\t" : flags.separator;
  if (separator.size() > 1) return std::unexpected("--separator takes one character, or tab");
  const Result<std::string> text = readInput(flags.workload);
  if (!text) return std::unexpected(text.error());
  Result<Workload> workload = parseWorkload(*text, separator.empty() ? ",;\t" : separator);
  if (!workload) return std::unexpected(absl::StrCat(flags.workload, ": ", workload.error()));
  for (const std::string& warning : workload->warnings) printNote(absl::StrCat(flags.workload, ": ", warning));
  return workload;
}

Result<Time> getStartTime(const SimulateFlags& flags, const Workload& workload) {
  if (!flags.start.empty())
    return parseDate(flags.start).transform_error([](const auto& error) { return "--start: " + error; });
  Time earliest = kInfiniteFuture;
  for (const WorkloadRow& row : workload.rows) {
    if (const Time* date = std::get_if<Time>(&row.submit)) earliest = std::min(earliest, *date);
  }
  return earliest != kInfiniteFuture ? earliest : absl::FromUnixSeconds(absl::ToUnixSeconds(absl::Now()));
}

Result<std::vector<SimulationResults>> runSimulations(const CommonFlags& common, const SimulateFlags& flags) {
  const Result<Duration> until = parseDuration(flags.until);
  if (!until && !flags.until.empty()) return std::unexpected("--until: " + until.error());
  const Result<Workload> workload = readWorkload(flags);
  if (!workload) return std::unexpected(workload.error());
  const Result<Time> start = getStartTime(flags, *workload);
  if (!start) return std::unexpected(start.error());

  std::vector<std::vector<std::string>> configurations{flags.before};
  if (!flags.after.empty()) configurations.push_back(flags.after);
  std::vector<SimulationResults> runs;
  for (std::vector<std::string>& files : configurations) {
    files.insert(files.begin(), flags.files.begin(), flags.files.end());
    const auto newEngine = makeEngine(common);
    if (!newEngine) return std::unexpected(newEngine.error());
    Engine& engine = **newEngine;
    Result<Scenario> scenario = readManifests(files, common.namespaceName).and_then([&](const auto& manifests) {
      return prepareScenario(engine, manifests, *workload, *start);
    });
    if (!scenario) return std::unexpected(scenario.error());
    if (until) scenario->until = *until;
    ProgressBar progress;
    runs.push_back(runSimulation(engine, *scenario, [&](double fraction) {
      progress.showProgress((static_cast<double>(runs.size()) + fraction) / static_cast<double>(configurations.size()));
    }));
  }
  return runs;
}

}  // namespace

Result<void> simulate(const CommonFlags& common, const SimulateFlags& flags) {
  return runSimulations(common, flags)
      .transform_error(sanitizeText)
      .transform([&](const std::vector<SimulationResults>& runs) {
        common.output.empty() ? printResults(runs, flags.pods) : printDocument(common.output, runs, flags.pods);
      });
}

}  // namespace allot::cli
