#include "kube/objects/status.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include "kube/objects/encode.h"

namespace allot::kube {
namespace {

using nlohmann::json;
using AmountMember = Amount QueueAmounts::*;

json encodeReadyCondition(const std::string& problem, const StoredStatus& stored, Time now) {
  return encodeCondition("Ready", problem.empty(), problem.empty() ? "Valid" : "Invalid", problem, stored, now);
}

// For a column of `kubectl get`: devices, cpu and memory, rounded.
std::string formatSummaryColumn(const std::vector<QueueAmounts>& rows, AmountMember member) {
  std::vector<std::string> parts;
  for (const QueueAmounts& row : rows) {
    const double amount = (row.*member).toDouble();
    if (amount <= 0) continue;
    if (isDevice(row.resource)) {
      parts.insert(parts.begin(), absl::StrCat(row.resource.substr(row.resource.find('/') + 1), "=", amount));
    } else if (row.resource == "cpu") {
      parts.push_back(absl::StrCat("cpu=", amount));
    } else if (row.resource == "memory") {
      const double gibibytes = amount / (1U << 30U);
      parts.push_back(absl::StrFormat("mem=%.*fGi", gibibytes < 10 ? 1 : 0, gibibytes));
    }
  }
  return parts.empty() ? "-" : absl::StrJoin(parts, ",");
}

EncodedStatus makeStatusPatch(json status, const StoredStatus& stored) {
  status["observedGeneration"] = stored.generation;
  const size_t digest = computeDigest(status);
  return {serializeJson({{"status", std::move(status)}}), digest};
}

}  // namespace

size_t computeDigest(const json& status) { return std::hash<std::string>()(serializeJson(status)); }

json encodeCondition(const std::string& type, bool isTrue, std::string_view reason, std::string_view message,
                     const StoredStatus& stored, Time now) {
  const std::string status = isTrue ? "True" : "False";
  const auto previous = stored.conditions.find(type);
  const bool unchanged = previous != stored.conditions.end() && previous->second.status == status;
  return {{"type", type},
          {"status", status},
          {"reason", reason},
          {"message", message},
          {"observedGeneration", stored.generation},
          {"lastTransitionTime", unchanged ? previous->second.lastTransitionTime : formatTime(now)}};
}

StoredStatus decodeStatus(Field object) {
  StoredStatus stored{object["metadata"]["generation"].asInteger().value_or(0),
                      computeDigest(json::parse(object["status"].toJson()))};
  stored.isGenerationObserved = object["status"]["observedGeneration"].asInteger() == stored.generation;
  for (const Field condition : object["status"]["conditions"].getItems()) {
    stored.conditions[condition["type"].asString()] = {condition["status"].asString(),
                                                       condition["lastTransitionTime"].asString()};
  }
  return stored;
}

EncodedStatus encodeStatus(const QueueReport& report, const StoredStatus& stored, Time now) {
  const bool honoured = report.warnings.empty();
  json status{{"state", report.state},
              {"running", report.running},
              {"waiting", report.waiting},
              {"partitions", json::array()},
              {"conditions",
               {encodeReadyCondition(report.errorMessage, stored, now),
                encodeCondition("Honoured", honoured, honoured ? "AsWritten" : "NotAsWritten",
                                absl::StrJoin(report.warnings, "; "), stored, now)}}};
  for (const auto& [name, member, description] : kQueueAmountFields) {
    if (name != "borrowed" && name != "pending" && name != "reclaimable" && name != "preemptible")
      status["summary"][name] = formatSummaryColumn(report.total, member);
  }
  for (const auto& [partition, rows] : report.partitions) {
    json entry{{"name", partition}};
    for (const auto& [name, member, description] : kQueueAmountFields) {
      for (const QueueAmounts& row : rows) {
        // Zero amounts are omitted, except for limits.
        const bool included = (row.*member).isPositive() || name == "max" || name == "headroom";
        if (included) entry[name][row.resource] = formatAmount(row.resource, row.*member);
      }
    }
    status["partitions"].push_back(std::move(entry));
  }
  return makeStatusPatch(std::move(status), stored);
}

EncodedStatus encodeStatus(const LabelReport& report, const StoredStatus& stored, Time now) {
  return makeStatusPatch({{"nodes", report.nodes},
                          {"partitions", report.partitions},
                          {"conditions", json::array({encodeReadyCondition(report.errorMessage, stored, now)})}},
                         stored);
}

}  // namespace allot::kube
