#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/files/workload.h"
#include "cli/inspect/cluster_client.h"
#include "cli/offline_engine.h"
#include "cli/output/documents.h"
#include "cli/output/table.h"
#include "core/reports/timeline_rows.h"
#include "kube/objects/encode.h"
#include "kube/objects/read_status.h"
#include "kube/objects/reservation.h"

namespace allot::cli {
namespace {

using nlohmann::json;

constexpr Duration kAdmissionTimeout = absl::Seconds(30);

Result<json> makeReservationManifest(const BookFlags& flags) {
  const Result<NamedResources> pod = parseResources(flags.pod);
  if (!pod) return std::unexpected("--pod: " + pod.error());
  json stage{{"count", flags.count}, {"duration", flags.duration}, {"pod", json::object()}};
  for (const auto& [resource, amount] : *pod) stage["pod"][resource] = formatAmount(resource, amount);
  if (!flags.labels.empty()) stage["labels"] = flags.labels;
  if (flags.gangSize != 0) stage["gangSize"] = flags.gangSize;

  json spec{{"queue", flags.queue}, {"prefer", flags.prefer}, {"atEnd", flags.atEnd}, {"stages", json::array({stage})}};
  const Time now = absl::Now();
  for (const auto& [name, text] : {std::pair{"earliest", flags.earliest}, {"deadline", flags.deadline}}) {
    if (text.empty()) continue;
    const Result<Time> time = parseDateOrOffset(text, now);
    if (!time) return std::unexpected(absl::StrCat("--", name, ": ", time.error()));
    spec[name] = formatSecond(ceilToSecond(*time));
  }
  if (!flags.cron.empty())
    spec["repeat"] = {{"cron", flags.cron}, {"timeZone", flags.timeZone}, {"window", flags.window}};
  return json{{"apiVersion", "allot.dev/v1alpha1"},
              {"kind", "Reservation"},
              {"metadata", {{"name", flags.name}}},
              {"spec", std::move(spec)}};
}

Result<ReservationReport> admitLocally(ClusterClient& client, ReservationInfo info) {
  const auto engine = client.loadLocalEngine();
  if (!engine) {
    return std::unexpected(absl::StrCat(engine.error(),
                                        "\nA dry run reads the whole cluster. A real booking does not, and names the "
                                        "earliest start if it is rejected."));
  }
  const std::string key = makeReservationKey(info.namespaceName, info.name);
  info.created = absl::Now();
  (*engine)->setReservation(std::move(info));
  runUntilIdle(**engine, absl::Now());
  return (*engine)->getReservationReport(key).value();
}

Result<ReservationReport> waitForAdmission(ClusterClient& client, const ReservationInfo& info) {
  const std::string path = kube::makeReservationPath(info.namespaceName, info.name);
  for (const Time timeoutAt = absl::Now() + kAdmissionTimeout; absl::Now() < timeoutAt;
       absl::SleepFor(absl::Milliseconds(100))) {
    const Result<ReservationReport> report = client.getObject(path).transform(kube::readReservationStatus);
    if (report && report->admission.generation == 0) continue;
    if (!report || report->admission.accepted) return report;
    // A rejected reservation reserves nothing, and its name would conflict with a retry.
    const kube::ApiResult removed =
        client.getApi().remove(path, kube::serializeJson({{"preconditions", {{"uid", info.uid}}}}));
    if (!removed) printNote("the rejected reservation could not be deleted: " + removed.error().message);
    return report;
  }
  return std::unexpected("the reservation is created, but has not been judged yet; is Allot running?");
}

void printAcceptance(const ReservationReport& report, bool dryRun) {
  constexpr size_t kMaxPrintedAllocations = 10;
  const std::vector<Allocation>& allocations = report.admission.accepted->allocations;
  std::vector<Row> rows{{"START", "END", "PARTITION", "PODS"}};
  for (const Allocation& it : std::span(allocations).first(std::min(allocations.size(), kMaxPrintedAllocations))) {
    rows.push_back({formatSecond(it.span.start), formatSecond(it.span.end), it.partition, absl::StrCat(it.count)});
  }
  std::cout << (dryRun ? "It would be accepted. Nothing was booked.\n"
                       : absl::StrCat("Booked. Label its pods allot.dev/reservation=", report.name, ".\n"));
  printTable(rows);
  if (allocations.size() > kMaxPrintedAllocations)
    std::cout << "and " << allocations.size() - kMaxPrintedAllocations << " more\n";
}

}  // namespace

Result<void> bookReservation(const CommonFlags& common, BookFlags flags) {
  Result<ClusterClient> client = ClusterClient::open(common);
  if (!client) return std::unexpected(client.error());
  const Result<std::string> queue = flags.queue.empty() ? client->getNamespaceQueue() : flags.queue;
  if (!queue) return std::unexpected(queue.error());
  flags.queue = *queue;
  const Result<json> manifest = makeReservationManifest(flags);
  if (!manifest) return std::unexpected(manifest.error());

  // The API server validates a dry run too, and fills in the defaults.
  const std::string path = client->getReservationsPath();
  const kube::ApiResult created =
      client->getApi().post(path + (flags.dryRun ? "?dryRun=All" : ""), kube::serializeJson(*manifest));
  if (!created) return std::unexpected(formatApiError(created.error(), path));
  const Result<ReservationReport> report =
      kube::Field::parse(*created).transform(kube::decodeReservation).and_then([&](const ReservationInfo& info) {
        return flags.dryRun ? admitLocally(*client, info) : waitForAdmission(*client, info);
      });
  if (!report) return std::unexpected(report.error());
  if (!common.output.empty()) printDocument(common.output, *report);
  if (!report->admission.accepted) return std::unexpected(sanitizeText(getStatusMessage(*report)));
  if (common.output.empty()) printAcceptance(*report, flags.dryRun);
  return {};
}

}  // namespace allot::cli
