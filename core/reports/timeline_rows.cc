#include "core/reports/timeline_rows.h"

#include <absl/strings/str_cat.h>

#include <map>

namespace allot {

void addTimelineRows(const ReservationReport& report, Span view, std::vector<TimelineRow>& rows) {
  if (!report.admission.accepted) return;
  std::map<std::tuple<std::string_view, std::string_view, int64_t>, size_t> rowIndexes;
  for (const Allocation& it : report.admission.accepted->allocations) {
    if (it.span.getOverlap(view) == 0) continue;
    const auto [entry, inserted] = rowIndexes.try_emplace({it.stage, it.partition, it.count}, rows.size());
    if (inserted) {
      rows.emplace_back(makeReservationKey(report.namespaceName, report.name), report.admission.accepted->spec.queue,
                        it.partition, absl::StrCat(it.count, " × ", formatResources(it.pod)), report.phase,
                        report.risk.has_value());
    }
    std::vector<Span>& spans = rows[entry->second].spans;
    spans.insert(std::ranges::upper_bound(spans, it.span), it.span);
  }
}

void sortByStart(std::vector<TimelineRow>& rows) {
  std::ranges::stable_sort(rows, {}, [](const TimelineRow& row) { return std::tie(row.spans.front().start, row.key); });
}

std::string getStatusMessage(const ReservationReport& report) {
  if (report.risk) return "at risk: " + report.risk->message;
  const std::optional<PlanningFailure>& rejection = report.admission.rejection;
  if (!rejection) return "";
  return absl::StrCat(report.admission.accepted ? "its last edit was refused: " : "rejected: ", rejection->message,
                      rejection->earliestFit ? "; the earliest start is " + formatSecond(*rejection->earliestFit) : "");
}

}  // namespace allot
