#include "metrics/page/status_page.h"

#include <cmath>

#include "core/reports/formatting.h"
#include "core/reports/tree_order.h"
#include "metrics/page/calendar.h"

namespace allot::metrics {
namespace {

constexpr std::array kHead = {
#include "page_head.inc"
};

using QueueTreeLines = std::vector<TreeRow<QueueReport>>;

void addQueueName(Html& html, const TreeRow<QueueReport>& line) {
  html.add("<tr><th scope=row><span class=branch>", line.branch, "</span>", line.item->name, "</th>");
}

// Past 100%, the part beyond the guarantee has a colour of its own.
void addUsageBar(Html& html, const GuaranteeUsage& usage) {
  if (!usage.guaranteed.isPositive()) return html.add("<td class=faint>no guarantee</td>");
  const double fraction = usage.used.toDouble() / usage.guaranteed.toDouble();
  const double scale = 100 / std::max(1.0, fraction);
  html.add("<td><span class=bar><i style='width:", std::min(1.0, fraction) * scale,
           "%'></i><i style='width:", std::max(0.0, fraction - 1) * scale, "%'></i></span>",
           std::lround(fraction * 100), "%</td>");
}

void addQueues(Html& html, const QueueTreeLines& lines) {
  html.add(
      "<h2>Queues</h2><div class=scroll><table id=queues><thead><tr><th>Queue<th>State<th class=number>Running"
      "<th class=number>Waiting<th>Busiest resource<th class=number>Used<th class=number>Guaranteed"
      "<th>Use of guarantee</thead><tbody>");
  for (const auto& line : lines) {
    const QueueReport& queue = *line.item;
    const GuaranteeUsage usage = getGuaranteeUsage(queue, "", "");
    addQueueName(html, line);
    queue.errorMessage.empty() ? html.add("<td>", queue.state, "</td>") : html.add("<td class=bad>Not ready</td>");
    html.add("<td class=number>", queue.running, "</td><td class=number>", queue.waiting, "</td><td>", usage.resource,
             "</td><td class=number>", formatRoundedAmount(usage.resource, usage.used), "</td><td class=number>",
             formatRoundedAmount(usage.resource, usage.guaranteed), "</td>");
    addUsageBar(html, usage);
    html.add("</tr>\n");
    if (!queue.errorMessage.empty())
      html.add("<tr><td><td colspan=7 class='remark bad'>", queue.errorMessage, "</tr>\n");
    if (!usage.preemptible.empty()) {
      html.add("<tr><td><td colspan=7 class='remark'>Can be preempted: ", usage.preemptible, "</tr>\n");
    }
    for (const std::string& warning : queue.warnings) {
      html.add("<tr><td><td colspan=7 class='remark warning'>", warning, "</tr>\n");
    }
  }
  html.add("</tbody></table></div>");
}

void addHeadroomCell(Html& html, const QueueReport& queue, const PartitionReport& partition,
                     const std::string& resource) {
  const auto rows = queue.partitions.find(partition.name);
  if (rows == queue.partitions.end()) return html.add("<td class=faint>no access</td>");
  const auto row = std::ranges::find(rows->second, resource, &QueueAmounts::resource);
  if (row == rows->second.end()) return html.add("<td class=faint>–</td>");
  const double fraction = row->headroom.toDouble() / std::max(partition.capacity[resource].toDouble(), 0.001);
  html.add("<td style='--part:", fraction > 0 ? 0.1 + (0.5 * std::min(fraction, 1.0)) : 0, "' title='used ",
           formatRoundedAmount(resource, row->used), ", guaranteed ", formatRoundedAmount(resource, row->guaranteed),
           ", max ", formatRoundedAmount(resource, row->max), "'>", formatRoundedAmount(resource, row->headroom));
  if (row->reclaimable.isPositive())
    html.add(" <small>+", formatRoundedAmount(resource, row->reclaimable), " to reclaim</small>");
  html.add("</td>");
}

// The view selected by the query parameters.
struct View {
  std::vector<std::string> resources;
  std::string resource = "cpu";
  int days = 7;
};
constexpr std::array<std::pair<int, std::string_view>, 3> kTimeRanges{
    {{1, "a day"}, {7, "a week"}, {35, "five weeks"}}};

View parseView(const Request& request, const std::vector<PartitionReport>& partitions) {
  std::vector<std::string> resources{"cpu"};
  for (const PartitionReport& partition : partitions) {
    for (const auto& [name, amount] : partition.capacity) resources.push_back(name);
  }
  View view{selectPrimaryResources(std::move(resources))};
  for (const auto& [name, value] : request.query) {
    if (name == "resource" && std::ranges::contains(view.resources, value)) view.resource = value;
    for (const auto& [days, label] : kTimeRanges) {
      if (name == "days" && value == absl::StrCat(days)) view.days = days;
    }
  }
  return view;
}

void addLink(Html& html, const View& view, const std::string& resource, int days, std::string_view text) {
  html.add("<a href='?resource=", resource, "&amp;days=", days, "'");
  if (resource == view.resource && days == view.days) html.add(" aria-current=true");
  html.add(">", text, "</a>");
}

void addHeadroom(Html& html, const QueueTreeLines& lines, const std::vector<PartitionReport>& partitions,
                 const View& view) {
  const std::string& resource = view.resource;
  html.add("<div class=heading><h2>Headroom</h2><span class=faint>What each queue could start now, in</span>");
  for (const std::string& name : view.resources) addLink(html, view, name, view.days, name);
  html.add("</div><div class=scroll><table id=headroom><thead><tr><th>Queue</th>");
  for (const PartitionReport& partition : partitions) {
    html.add("<th scope=col>", partition.name, "<br><small>", formatRoundedAmount(resource, partition.free[resource]),
             " of ", formatRoundedAmount(resource, partition.capacity[resource]), " free</small></th>");
  }
  html.add("</tr></thead><tbody>");
  for (const auto& line : lines) {
    addQueueName(html, line);
    for (const PartitionReport& partition : partitions) addHeadroomCell(html, *line.item, partition, resource);
    html.add("</tr>\n");
  }
  html.add("</tbody></table></div>");
}

Response makeHtmlResponse(int status, Html body) {
  return {status, absl::StrCat(kHead[0], std::move(body).finish(), "\n"), "text/html; charset=utf-8"};
}

}  // namespace

Response renderStatusPage(SharedEngine& engine, const Request& request) {
  Html html;
  const Time now = absl::Now();
  html.add("<header><h1>Allot</h1><span class=faint>",
           absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", now, absl::UTCTimeZone()), "</span></header>");
  if (!engine.isReady()) {
    html.add("<p>Allot is still loading the cluster's state.</p>");
    return makeHtmlResponse(503, std::move(html));
  }
  const std::vector<QueueReport> queues = engine.getQueueReports();
  if (queues.empty()) {
    html.add("<p>There are no queues yet.</p>");
    return makeHtmlResponse(200, std::move(html));
  }
  const QueueTreeLines lines = sortInTreeOrder(queues);
  const std::vector<PartitionReport> partitions = engine.runQuery([](Engine& it) { return it.getPartitionReports(); });
  const View view = parseView(request, partitions);
  addQueues(html, lines);
  addHeadroom(html, lines, partitions, view);
  html.add("<div class=heading><h2>Bookings</h2><span class=faint>From now, in UTC, for</span>");
  for (const auto& [days, label] : kTimeRanges) addLink(html, view, view.resource, days, label);
  html.add("</div>");
  addCalendar(html, engine, now, view.days);
  return makeHtmlResponse(200, std::move(html));
}

}  // namespace allot::metrics
