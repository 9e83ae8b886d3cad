#include "metrics/page/calendar.h"

#include "core/reports/timeline_rows.h"

namespace allot::metrics {
namespace {

double getOffsetPercent(WholeSeconds second, Span view) {
  return 100.0 * static_cast<double>(std::clamp(second, view.start, view.end) - view.start) /
         static_cast<double>(view.getLength());
}

void addAxis(Html& html, Span view, int days) {
  const WholeSeconds step = WholeSeconds{3600} * (days == 1 ? 4 : days <= 7 ? 24 : 24 * 7);
  for (WholeSeconds tick = (view.start / step + 1) * step; getOffsetPercent(tick, view) < 92; tick += step) {
    html.add("<span style='left:", getOffsetPercent(tick, view), "%'>",
             absl::FormatTime(days == 1 ? "%H:%M" : "%b %e", absl::FromUnixSeconds(tick), absl::UTCTimeZone()),
             "</span>");
  }
}

void addTimelineRow(Html& html, const TimelineRow& row, Span view) {
  html.add("<tr><th scope=row>", row.key, "</th><td>", row.queue, "</td><td>", row.partition, "</td><td class=remark>",
           row.pods, "</td>");
  row.atRisk ? html.add("<td class='track bad'>") : html.add("<td class=track>");
  for (const Span span : row.spans) {
    html.add("<i style='left:", getOffsetPercent(span.start, view),
             "%;width:", getOffsetPercent(span.end, view) - getOffsetPercent(span.start, view), "%' title='",
             formatSecond(span.start), " to ", formatSecond(span.end), "'></i>");
  }
  html.add("</td></tr>\n");
}

}  // namespace

void addCalendar(Html& html, SharedEngine& engine, Time now, int days) {
  const Span view{absl::ToUnixSeconds(now), absl::ToUnixSeconds(now + absl::Hours(24 * days))};
  std::vector<TimelineRow> rows;
  std::map<std::string, std::string> risks;
  // Locks once per reservation, so that a large calendar does not block scheduling.
  for (const std::string& key : engine.runQuery([](Engine& it) { return it.listReservationKeys(); })) {
    const auto report = engine.runQuery([&](Engine& it) { return it.getReservationReport(key); });
    if (!report) continue;
    addTimelineRows(*report, view, rows);
    if (report->risk) risks[key] = getStatusMessage(*report);
  }
  sortByStart(rows);
  if (rows.empty()) {
    html.add("<p class=faint>Nothing is booked in this time.</p>");
  } else {
    html.add(
        "<div class=scroll><table id=calendar><thead><tr><th>Reservation<th>Queue<th>Partition<th>Pods<th "
        "class=track>");
    addAxis(html, view, days);
    html.add("</thead><tbody>");
    for (const TimelineRow& row : rows) addTimelineRow(html, row, view);
    html.add("</tbody></table></div>");
  }
  for (const auto& [key, message] : risks) html.add("<p class='remark bad'>", key, " is ", message, "</p>");
}

}  // namespace allot::metrics
