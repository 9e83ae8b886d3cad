#include "cli/output/documents.h"

#include <iostream>
#include <nlohmann/json.hpp>

#include "kube/client/yaml.h"
#include "kube/objects/encode.h"
#include "metrics/json_encoding.h"

namespace allot::cli {
namespace {

using metrics::encodeAmount;
using metrics::encodeAmounts;
using nlohmann::json;

void printInFormat(std::string_view format, const json& document) {
  const std::string text = document.dump(2, ' ', false, json::error_handler_t::replace);
  std::cout << (format == "json" ? text + "\n" : kube::toYaml(json::parse(text)));
}

json toJson(std::optional<Duration> duration) { return duration ? json(absl::ToDoubleSeconds(*duration)) : json(); }

json toJson(const std::optional<PlanningFailure>& failure) {
  if (!failure) return nullptr;
  json encoded{{"reason", failure->reason}, {"message", failure->message}};
  if (failure->earliestFit) encoded["earliestFit"] = formatSecond(*failure->earliestFit);
  return encoded;
}

json toJson(const ReservationReport& report) {
  json encoded{{"name", report.name},
               {"namespace", report.namespaceName},
               {"phase", report.admission.generation != 0 ? toString(report.phase) : ""},
               {"refusal", toJson(report.admission.rejection)},
               {"risk", toJson(report.risk)},
               {"allocations", json::array()}};
  if (!report.admission.accepted) return encoded;
  for (const Allocation& it : report.admission.accepted->allocations) {
    encoded["allocations"].push_back({{"stage", it.stage},
                                      {"start", formatSecond(it.span.start)},
                                      {"end", formatSecond(it.span.end)},
                                      {"partition", it.partition},
                                      {"count", it.count},
                                      {"pod", encodeAmounts(it.pod)}});
  }
  return encoded;
}

json toJson(const QueueResults& queue) {
  return {{"name", queue.name},
          {"parent", queue.parent},
          {"pods", queue.pods},
          {"started", queue.started},
          {"finished", queue.finished},
          {"evictions", queue.evictions},
          {"wait", {{"p50", toJson(queue.medianWait)}, {"p95", toJson(queue.p95Wait)}, {"max", toJson(queue.maxWait)}}},
          {"bookings", queue.reservations},
          {"bookingsMet", queue.reservationsMet},
          {"utilisation", queue.utilisation},
          {"stillWaiting", queue.stillWaiting}};
}

json toJson(const SimulationResults& results, bool withPods) {
  json encoded{{"seconds", toJson(results.span)}, {"total", toJson(results.total)}, {"queues", json::array()}};
  for (const QueueResults& queue : results.queues) encoded["queues"].push_back(toJson(queue));
  encoded["bookings"] = json::array();
  for (const auto& [key, queue, opened, problem] : results.reservations) {
    encoded["bookings"].push_back({{"name", key}, {"queue", queue}, {"opened", toJson(opened)}, {"problem", problem}});
  }
  if (!withPods) return encoded;
  encoded["pods"] = json::array();
  for (const PodResult& pod : results.pods) {
    encoded["pods"].push_back({{"name", pod.name},
                               {"namespace", pod.namespaceName},
                               {"queue", pod.queue},
                               {"submitted", toJson(pod.submitted)},
                               {"started", toJson(pod.started)},
                               {"finished", toJson(pod.finished)},
                               {"evictions", pod.evictions},
                               {"node", pod.node},
                               {"partition", pod.partition},
                               {"waiting", pod.waiting ? pod.waiting->format() : ""}});
  }
  return encoded;
}

}  // namespace

void printDocument(std::string_view format, const std::vector<QueueReport>& queues) {
  json items = json::array();
  for (const QueueReport& queue : queues) {
    json partitions = json::object();
    for (const auto& [partition, rows] : queue.partitions) {
      for (const QueueAmounts& row : rows) {
        for (const QueueAmountField& amountField : kQueueAmountFields) {
          partitions[partition][amountField.name][row.resource] = encodeAmount(row.*amountField.field);
        }
      }
    }
    items.push_back({{"name", queue.name},
                     {"parent", queue.parent},
                     {"state", queue.state},
                     {"problem", queue.errorMessage},
                     {"warnings", queue.warnings},
                     {"running", queue.running},
                     {"waiting", queue.waiting},
                     {"partitions", std::move(partitions)}});
  }
  printInFormat(format, {{"queues", std::move(items)}});
}

void printDocument(std::string_view format, const std::vector<PartitionReport>& partitions) {
  json items = json::array();
  for (const PartitionReport& partition : partitions) {
    items.push_back({{"name", partition.name},
                     {"exclusive", partition.exclusive},
                     {"nodes", partition.nodes},
                     {"capacity", encodeAmounts(partition.capacity)},
                     {"free", encodeAmounts(partition.free)},
                     {"reserved", encodeAmounts(partition.reserved)}});
  }
  printInFormat(format, {{"partitions", std::move(items)}});
}

void printDocument(std::string_view format, const Headroom& headroom) {
  json document = metrics::encodeHeadroom(headroom);
  if (headroom.total.empty()) document.erase("total");  // A Queue's status has none.
  printInFormat(format, document);
}

void printDocument(std::string_view format, const PodDiagnosis& diagnosis) {
  json document{{"name", diagnosis.name},   {"namespace", diagnosis.namespaceName}, {"state", diagnosis.state},
                {"queue", diagnosis.queue}, {"reason", diagnosis.reason},           {"advice", diagnosis.advice}};
  if (const std::optional<Explanation>& detail = diagnosis.detail) {
    document["path"] = detail->path;
    document["partitions"] = detail->partitions;
    document["limits"] = json::array();
    for (const BlockingLimit& limit : detail->limits) {
      document["limits"].push_back({{"queue", limit.queue},
                                    {"perNamespace", limit.perNamespace},
                                    {"resource", limit.resource},
                                    {"over", limit.partitions},
                                    {"max", encodeAmount(limit.max)},
                                    {"used", encodeAmount(limit.used)},
                                    {"asked", encodeAmount(limit.requested)}});
    }
    if (detail->overall) {
      document["line"] = {{"queue", {{"place", detail->inQueue->position}, {"of", detail->inQueue->total}}},
                          {"overall", {{"place", detail->overall->position}, {"of", detail->overall->total}}}};
    }
  }
  printInFormat(format, document);
}

void printDocument(std::string_view format, const std::vector<Finding>& findings) {
  json items = json::array();
  for (const Finding& finding : findings) {
    items.push_back({{"file", finding.file},
                     {"object", finding.object},
                     {"severity", finding.error ? "error" : "warning"},
                     {"message", finding.message}});
  }
  printInFormat(format, {{"findings", std::move(items)}});
}

void printDocument(std::string_view format, const ReservationReport& reservation) {
  printInFormat(format, toJson(reservation));
}

void printDocument(std::string_view format, const std::vector<ReservationReport>& reservations) {
  json items = json::array();
  for (const ReservationReport& reservation : reservations) items.push_back(toJson(reservation));
  printInFormat(format, {{"reservations", std::move(items)}});
}

void printDocument(std::string_view format, const std::vector<SimulationResults>& runs, bool withPods) {
  printInFormat(format, runs.size() == 1
                            ? toJson(runs[0], withPods)
                            : json{{"before", toJson(runs[0], withPods)}, {"after", toJson(runs[1], withPods)}});
}

}  // namespace allot::cli
