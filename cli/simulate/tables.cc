#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <iostream>

#include "cli/output/table.h"
#include "cli/simulate/results.h"
#include "core/reports/formatting.h"
#include "core/reports/tree_order.h"

namespace allot::cli {
namespace {

std::string formatOptionalDuration(std::optional<Duration> duration) {
  return duration ? formatRoundedDuration(*duration) : "-";
}

// Returns the cells of `before`, each followed by that of `after` if they differ.
Row mergeComparisonRows(Row before, const Row& after) {
  before.resize(std::max(before.size(), after.size()), "-");
  for (size_t i = 0; i < before.size(); ++i) {
    const std::string other = i < after.size() ? after[i] : "-";
    if (other != before[i]) absl::StrAppend(&before[i], " → ", other);
  }
  return before;
}

Row makeQueueRow(const SimulationResults& run, const std::string& name, const std::vector<std::string>& resources,
                 bool hasReservations) {
  const auto found = std::ranges::find(run.queues, name, &QueueResults::name);
  if (found == run.queues.end() && name != run.total.name) return {};
  const QueueResults& queue = found == run.queues.end() ? run.total : *found;
  Row row{absl::StrCat(queue.pods),
          absl::StrCat(queue.started),
          absl::StrCat(queue.finished),
          absl::StrCat(queue.evictions),
          formatOptionalDuration(queue.medianWait),
          formatOptionalDuration(queue.p95Wait),
          formatOptionalDuration(queue.maxWait)};
  if (hasReservations)
    row.push_back(queue.reservations > 0 ? absl::StrCat(queue.reservationsMet, " of ", queue.reservations) : "-");
  for (const std::string& resource : resources) {
    const auto utilisation = queue.utilisation.find(resource);
    row.push_back(utilisation == queue.utilisation.end() ? "-" : absl::StrFormat("%.1f%%", utilisation->second * 100));
  }
  return row;
}

void printQueueResults(const std::vector<SimulationResults>& runs) {
  std::vector<QueueResults> queues = runs.back().queues;
  for (const QueueResults& queue : runs.front().queues) {
    if (!std::ranges::contains(queues, queue.name, &QueueResults::name)) queues.push_back(queue);
  }
  queues.push_back(runs.back().total);
  std::vector<std::string> resources;
  for (const QueueResults* total : {&runs.front().total, &runs.back().total}) {
    for (const auto& [resource, utilisation] : total->utilisation) resources.push_back(resource);
  }
  resources = selectPrimaryResources(std::move(resources));

  std::vector<Row> rows{{"QUEUE", "PODS", "STARTED", "FINISHED", "EVICTIONS", "WAIT P50", "P95", "MAX"}};
  const bool hasReservations = runs.front().total.reservations + runs.back().total.reservations > 0;
  if (hasReservations) rows[0].emplace_back("BOOKINGS MET");
  for (const std::string& resource : resources) rows[0].push_back(formatResourceHeading(resource, resources));
  for (const auto& [queue, depth, branch] : sortInTreeOrder(queues)) {
    Row row = mergeComparisonRows(makeQueueRow(runs.front(), queue->name, resources, hasReservations),
                                  makeQueueRow(runs.back(), queue->name, resources, hasReservations));
    row.insert(row.begin(), branch + queue->name);
    rows.push_back(std::move(row));
  }
  printTable(rows);
}

void printPendingPods(const SimulationResults& run, std::string_view titleSuffix) {
  std::map<std::pair<std::string, ReasonCode>, std::pair<int64_t, const PodResult*>> groups;
  for (const PodResult& pod : run.pods) {
    if (pod.waiting) ++groups.try_emplace({pod.queue, pod.waiting->code}, 0, &pod).first->second.first;
  }
  if (groups.empty()) return;
  std::vector<Row> rows{{"QUEUE", "PODS", "SUCH AS", "REASON"}};
  for (const auto& [key, group] : groups) {
    const auto& [count, pod] = group;
    rows.push_back(
        {pod->queue.empty() ? "(none)" : pod->queue, absl::StrCat(count), pod->name, pod->waiting->format()});
  }
  std::cout << "\nStill waiting at the end" << titleSuffix << ":\n";
  printTable(rows);
}

void printMissedReservations(const SimulationResults& run, std::string_view titleSuffix) {
  std::vector<Row> rows{{"RESERVATION", "AT", "CAUSE"}};
  for (const ReservationResult& reservation : run.reservations) {
    if (!reservation.problem.empty())
      rows.push_back({reservation.key, formatRoundedDuration(reservation.opened), reservation.problem});
  }
  if (rows.size() == 1) return;
  std::cout << "\nBookings not met" << titleSuffix << ":\n";
  printTable(rows);
}

void printPods(const SimulationResults& run, std::string_view titleSuffix) {
  std::vector<Row> rows{{"POD", "QUEUE", "SUBMITTED", "STARTED", "FINISHED", "EVICTIONS", "PARTITION", "NODE"}};
  for (const PodResult& pod : run.pods) {
    rows.push_back({pod.name, pod.queue, formatRoundedDuration(pod.submitted), formatOptionalDuration(pod.started),
                    formatOptionalDuration(pod.finished), absl::StrCat(pod.evictions),
                    pod.partition.empty() ? "-" : pod.partition, pod.node.empty() ? "-" : pod.node});
  }
  std::cout << "\nPods" << titleSuffix << ":\n";
  printTable(rows);
}

}  // namespace

void printResults(const std::vector<SimulationResults>& runs, bool withPods) {
  std::cout << "Simulated time: "
            << mergeComparisonRows({formatRoundedDuration(runs.front().span)},
                                   {formatRoundedDuration(runs.back().span)})[0]
            << "\n\n";
  printQueueResults(runs);
  for (const SimulationResults& run : runs) {
    const std::string_view titleSuffix = runs.size() == 1 ? "" : &run == runs.data() ? ", before" : ", after";
    printPendingPods(run, titleSuffix);
    printMissedReservations(run, titleSuffix);
    if (withPods) printPods(run, titleSuffix);
  }
}

}  // namespace allot::cli
