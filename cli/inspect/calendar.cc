#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <iostream>

#include "cli/files/workload.h"
#include "cli/inspect/cluster_client.h"
#include "cli/output/documents.h"
#include "cli/output/table.h"
#include "core/reports/formatting.h"
#include "core/reports/timeline_rows.h"
#include "kube/objects/names.h"
#include "kube/objects/read_status.h"

namespace allot::cli {
namespace {

constexpr int64_t kCellCount = 48;
constexpr int64_t kCellsPerTick = 12;

// A span fills each cell whose midpoint it contains, and always the cell of its own midpoint.
std::string renderTimeline(const TimelineRow& timelineRow, Span view) {
  const auto getCellIndex = [&](WholeSeconds second) { return (second - view.start) * kCellCount / view.getLength(); };
  std::string cells;
  for (int64_t cell = 0; cell < kCellCount; ++cell) {
    const WholeSeconds midpoint = view.start + ((2 * cell + 1) * view.getLength() / (2 * kCellCount));
    const bool reserved = std::ranges::any_of(timelineRow.spans, [&](Span span) {
      return span.contains(midpoint) ||
             getCellIndex(std::max(span.start, view.start) + (span.getOverlap(view) / 2)) == cell;
    });
    cells += reserved ? "█" : "·";
  }
  return cells;
}

void printCalendar(const std::vector<ReservationReport>& reports, Span view) {
  std::vector<TimelineRow> timelineRows;
  std::string messages;
  for (const ReservationReport& report : reports) {
    const size_t previousRowCount = timelineRows.size();
    addTimelineRows(report, view, timelineRows);
    std::string message = getStatusMessage(report);
    if (message.empty() && timelineRows.size() == previousRowCount && report.phase != ReservationPhase::Completed) {
      message = report.admission.accepted ? "booked outside this view" : "not judged yet; is Allot running?";
    }
    if (!message.empty())
      absl::StrAppend(&messages, report.namespaceName, "/", report.name, ": ", sanitizeText(message), "\n");
  }
  sortByStart(timelineRows);
  std::string axis;
  for (int64_t cell = 0; cell < kCellCount; cell += kCellsPerTick) {
    axis.resize(static_cast<size_t>(cell), ' ');
    axis += "|+" + formatRoundedDuration(absl::Seconds(view.getLength()) * cell / kCellCount);
  }
  std::vector<Row> rows{{"RESERVATION", "PHASE", "PARTITION", "PODS", "START", axis}};
  for (const TimelineRow& timelineRow : timelineRows) {
    rows.push_back({timelineRow.key, timelineRow.atRisk ? "AtRisk" : std::string(toString(timelineRow.phase)),
                    timelineRow.partition, timelineRow.pods, formatSecond(timelineRow.spans.front().start),
                    renderTimeline(timelineRow, view)});
  }
  timelineRows.empty() ? printNote("nothing is booked in this view") : printTable(rows);
  std::cout << (messages.empty() || timelineRows.empty() ? "" : "\n") << messages;
}

}  // namespace

Result<void> showCalendar(const CommonFlags& common, const CalendarFlags& flags) {
  const Result<Time> from = parseDateOrOffset(flags.from, absl::Now());
  if (!from) return std::unexpected("--from: " + from.error());
  const Result<Duration> length = parseDuration(flags.length);
  if (!length || *length < absl::Minutes(1) || *length > absl::Hours(24 * 3660)) {
    return std::unexpected("--for: " + length.error_or("it must be from a minute to ten years"));
  }
  Result<ClusterClient> client = ClusterClient::open(common);
  if (!client) return std::unexpected(client.error());
  std::vector<ReservationReport> reports;
  const std::string path = flags.allNamespaces ? std::string(kube::kReservationsPath) : client->getReservationsPath();
  return client->listObjects(path, [&](kube::Field it) { reports.push_back(kube::readReservationStatus(it)); })
      .transform([&] {
        const Span view{absl::ToUnixSeconds(*from), absl::ToUnixSeconds(*from + *length)};
        common.output.empty() ? printCalendar(reports, view) : printDocument(common.output, reports);
      });
}

}  // namespace allot::cli
