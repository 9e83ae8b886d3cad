#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <cmath>
#include <iostream>

#include "cli/inspect/cluster_client.h"
#include "cli/output/documents.h"
#include "cli/output/table.h"
#include "core/reports/formatting.h"
#include "core/reports/tree_order.h"
#include "kube/objects/names.h"
#include "kube/objects/read_status.h"

namespace allot::cli {
namespace {

Result<void> checkNames(const std::vector<QueueReport>& queues, const QueuesFlags& flags) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> partitions;
  std::vector<std::string_view> resources;
  for (const QueueReport& queue : queues) {
    names.push_back(queue.name);
    for (const auto& [partition, rows] : queue.partitions) {
      partitions.push_back(partition);
      for (const QueueAmounts& row : rows) resources.push_back(row.resource);
    }
  }
  for (const auto& [errorPrefix, flagValue, knownNames] : {std::tuple{"there is no queue ", &flags.root, &names},
                                                           {"no queue has a partition ", &flags.partition, &partitions},
                                                           {"no queue has a resource ", &flags.resource, &resources}}) {
    if (flagValue->empty() || std::ranges::contains(*knownNames, *flagValue)) continue;
    return std::unexpected(absl::StrCat(errorPrefix, quote(*flagValue), formatSuggestion(*flagValue, *knownNames)));
  }
  return {};
}

std::vector<QueueReport> filterQueues(const std::vector<QueueReport>& queues, const QueuesFlags& flags) {
  std::vector<QueueReport> filtered;
  std::optional<size_t> rootDepth;
  for (const auto& [queue, depth, branch] : sortInTreeOrder(queues)) {
    if (rootDepth && depth <= *rootDepth) break;
    if (queue->name == flags.root) rootDepth = depth;
    if (!rootDepth && !flags.root.empty()) continue;
    auto& partitions = filtered.emplace_back(*queue).partitions;
    std::erase_if(partitions, [&](const auto& it) { return !flags.partition.empty() && it.first != flags.partition; });
    for (auto& [name, rows] : partitions) {
      std::erase_if(rows, [&](const auto& it) { return !flags.resource.empty() && it.resource != flags.resource; });
    }
  }
  return filtered;
}

std::string formatGuaranteeUsage(const GuaranteeUsage& usage) {
  if (!usage.guaranteed.isPositive()) return "-";
  const double fraction = usage.used.toDouble() / usage.guaranteed.toDouble();
  return absl::StrFormat("%s %3.0f%%", renderBar(fraction, 16), std::round(fraction * 100));
}

void printTree(const std::vector<QueueReport>& queues, const QueuesFlags& flags) {
  std::vector<Row> rows{
      {"QUEUE", "STATE", "RUNNING", "WAITING", "RESOURCE", "USED", "GUARANTEED", "USE OF GUARANTEE", "PREEMPTIBLE"}};
  std::string messages;
  for (const auto& [queue, depth, branch] : sortInTreeOrder(queues)) {
    const GuaranteeUsage usage = getGuaranteeUsage(*queue, flags.partition, flags.resource);
    rows.push_back({branch + queue->name, queue->errorMessage.empty() ? queue->state : "NotReady",
                    absl::StrCat(queue->running), absl::StrCat(queue->waiting), usage.resource,
                    formatRoundedAmount(usage.resource, usage.used),
                    formatRoundedAmount(usage.resource, usage.guaranteed), formatGuaranteeUsage(usage),
                    usage.preemptible.empty() ? "-" : usage.preemptible});
    if (!queue->errorMessage.empty())
      absl::StrAppend(&messages, queue->name, ": ", sanitizeText(queue->errorMessage), "\n");
    for (const std::string& warning : queue->warnings) {
      absl::StrAppend(&messages, queue->name, ": ", sanitizeText(warning), "\n");
    }
  }
  printTable(rows);
  if (!messages.empty()) std::cout << '\n' << messages;
}

}  // namespace

Result<void> showQueues(const CommonFlags& common, const QueuesFlags& flags) {
  std::vector<QueueReport> queues;
  return ClusterClient::open(common)
      .and_then([&](ClusterClient client) {
        return client.listObjects(kube::kQueuesPath,
                                  [&](kube::Field it) { queues.push_back(kube::readQueueStatus(it)); });
      })
      .and_then([&] { return checkNames(queues, flags); })
      .transform([&] {
        if (!common.output.empty()) return printDocument(common.output, filterQueues(queues, flags));
        queues.empty() ? printNote("there are no queues") : printTree(filterQueues(queues, flags), flags);
      });
}

}  // namespace allot::cli
