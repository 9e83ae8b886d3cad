// The commands that show available resources: `partitions` by partition, and `headroom` for one queue.

#include <absl/strings/str_cat.h>

#include <iostream>

#include "cli/inspect/cluster_client.h"
#include "cli/output/documents.h"
#include "cli/output/table.h"
#include "core/reports/formatting.h"
#include "kube/client/http.h"
#include "kube/objects/names.h"
#include "kube/objects/read_status.h"

namespace allot::cli {
namespace {

void printPartitions(const std::vector<PartitionReport>& partitions) {
  std::vector<std::string> resources;
  for (const PartitionReport& partition : partitions) {
    for (const auto& [resource, amount] : partition.capacity) resources.push_back(resource);
  }
  resources = selectPrimaryResources(std::move(resources));
  std::vector<Row> rows{{"PARTITION", "EXCLUSIVE", "NODES"}};
  for (const std::string& resource : resources) rows[0].push_back("FREE " + formatResourceHeading(resource, resources));
  rows[0].emplace_back("KEPT FOR SOMEONE");
  for (const PartitionReport& partition : partitions) {
    Row& row =
        rows.emplace_back(Row{partition.name, partition.exclusive ? "yes" : "no", absl::StrCat(partition.nodes)});
    NamedResources reserved;
    for (const std::string& resource : resources) {
      const Amount capacity = partition.capacity[resource];
      row.push_back(capacity.isPositive() ? absl::StrCat(formatRoundedAmount(resource, partition.free[resource]),
                                                         " of ", formatRoundedAmount(resource, capacity))
                                          : "-");
      reserved.add(resource, partition.reserved[resource]);
    }
    row.push_back(reserved.empty() ? "-" : formatResources(reserved));
  }
  printTable(rows);
}

void printHeadroom(const Headroom& headroom) {
  std::vector<std::string> resources;
  for (const auto& [partition, amounts] : headroom.partitions) {
    for (const auto& [resource, amount] : amounts) resources.push_back(resource);
  }
  resources = selectPrimaryResources(std::move(resources));
  std::vector<Row> rows{{"PARTITION"}};
  for (const std::string& resource : resources) rows[0].push_back(formatResourceHeading(resource, resources));
  const auto addRow = [&](const std::string& name, const Headroom::AmountsByResource& amounts) {
    Row& row = rows.emplace_back(Row{name});
    for (const std::string& it : resources)
      row.push_back(amounts.contains(it) ? formatRoundedAmount(it, amounts.at(it)) : "-");
  };
  for (const auto& [partition, amounts] : headroom.partitions) addRow(partition, amounts);
  if (!headroom.total.empty() && headroom.partitions.size() > 1) addRow("(together)", headroom.total);
  headroom.partitions.empty() ? printNote("no partition matches") : printTable(rows);
  if (headroom.fits) std::cout << "\nPods that fit: " << *headroom.fits << '\n';
  if (headroom.fitsAfterPreemption)
    std::cout << "Pods that fit after preemption: " << *headroom.fitsAfterPreemption << '\n';
}

Result<Headroom> readHeadroomFromStatus(ClusterClient& client, const std::string& name) {
  const Result<kube::Field> object = client.getObject(absl::StrCat(kube::kQueuesPath, "/", kube::urlEscape(name)));
  if (!object) return std::unexpected(object.error());
  const QueueReport queue = kube::readQueueStatus(*object);
  if (!queue.errorMessage.empty()) printNote(absl::StrCat("queue ", name, " is not ready: ", queue.errorMessage));
  for (const std::string& warning : queue.warnings) printNote(absl::StrCat("queue ", name, ": ", warning));
  Headroom headroom;
  for (const auto& [partition, rows] : queue.partitions) {
    for (const QueueAmounts& row : rows) headroom.partitions[partition][row.resource] = row.headroom;
  }
  return headroom;
}

Result<Headroom> computeHeadroomLocally(ClusterClient& client, const HeadroomQuery& query) {
  const auto engine = client.loadLocalEngine();
  if (!engine) {
    return std::unexpected(absl::StrCat(
        engine.error(), "\nWithout a question such as --labels or --fits, headroom needs only to read the queue."));
  }
  return (*engine)->getHeadroom(query).transform_error([](const QueryError& error) { return error.message; });
}

}  // namespace

Result<void> showPartitions(const CommonFlags& common) {
  return ClusterClient::open(common)
      .and_then(&ClusterClient::loadLocalEngine)
      .transform([&](const std::unique_ptr<Engine>& engine) {
        const std::vector<PartitionReport> partitions = engine->getPartitionReports();
        if (!common.output.empty()) return printDocument(common.output, partitions);
        partitions.empty() ? printNote("there are no nodes") : printPartitions(partitions);
      });
}

Result<void> showHeadroom(const CommonFlags& common, HeadroomQuery query) {
  Result<ClusterClient> client = ClusterClient::open(common);
  if (!client) return std::unexpected(client.error());
  query.namespaceName = common.namespaceName;
  if (query.queue.empty()) {
    const Result<std::string> queue = client->getNamespaceQueue();
    if (!queue) return std::unexpected(queue.error());
    query.queue = *queue;
    query.namespaceName = client->getNamespace();
  }
  const bool isUnfiltered = query.labels.empty() && query.fits.empty() && query.locality.empty() &&
                            query.avoid.empty() && query.at.empty() && query.length.empty();
  return (isUnfiltered ? readHeadroomFromStatus(*client, query.queue) : computeHeadroomLocally(*client, query))
      .transform([&](const Headroom& headroom) {
        common.output.empty() ? printHeadroom(headroom) : printDocument(common.output, headroom);
      });
}

}  // namespace allot::cli
