#include "kube/objects/lease.h"

#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "kube/objects/encode.h"

namespace allot::kube {
namespace {

using nlohmann::json;

constexpr std::string_view kSchedulerLeaseAnnotation = "allot.dev/scheduler-lease";
constexpr std::string_view kWebhookUrlAnnotation = "allot.dev/webhook-url";
constexpr std::string_view kHandoverAnnotation = "allot.dev/handover";

nlohmann::json encodeHandover(Handover handover) {
  switch (handover) {
    case Handover::Offered:
      return "offered";
    case Handover::Accepted:
      return "accepted";
    case Handover::None:
      break;
  }
  return "";
}

Handover decodeHandover(std::string_view text) {
  return text == "offered" ? Handover::Offered : text == "accepted" ? Handover::Accepted : Handover::None;
}

std::string serializeLease(json metadata, json spec) {
  return serializeJson({{"apiVersion", "coordination.k8s.io/v1"},
                        {"kind", "Lease"},
                        {"metadata", std::move(metadata)},
                        {"spec", std::move(spec)}});
}

}  // namespace

std::string makeLeasePath(std::string_view namespaceName, std::string_view name) {
  return absl::StrCat("/apis/coordination.k8s.io/v1/namespaces/", namespaceName, "/leases", name.empty() ? "" : "/",
                      name);
}

bool isLeaderLease(Field lease) {
  return static_cast<bool>(lease["metadata"]["annotations"][kSchedulerLeaseAnnotation]);
}

LeaseRecord decodeLease(Field lease) {
  const Field spec = lease["spec"];
  const Field metadata = lease["metadata"];
  return {spec["holderIdentity"].asString(),
          spec["leaseTransitions"].asInteger().value_or(0),
          absl::Seconds(spec["leaseDurationSeconds"].asInteger().value_or(0)),
          metadata["annotations"][kSchedulerLeaseAnnotation].asString(),
          metadata["annotations"][kWebhookUrlAnnotation].asString(),
          metadata["resourceVersion"].asString(),
          decodeHandover(metadata["annotations"][kHandoverAnnotation].asStringView())};
}

std::string encodeLease(std::string_view name, const LeaseRecord& record, Time now) {
  return serializeLease({{"name", name},
                         {"resourceVersion", record.resourceVersion},
                         {"annotations",
                          {{kSchedulerLeaseAnnotation, record.schedulerLease},
                           {kWebhookUrlAnnotation, record.webhookUrl},
                           {kHandoverAnnotation, encodeHandover(record.handover)}}}},
                        {{"holderIdentity", record.holderIdentity},
                         {"leaseTransitions", record.term},
                         {"leaseDurationSeconds", absl::ToInt64Seconds(absl::Ceil(record.duration, absl::Seconds(1)))},
                         {"renewTime", absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", now, absl::UTCTimeZone())}});
}

std::string encodeHandoverAcceptance(std::string_view resourceVersion) {
  return serializeLease({{"resourceVersion", resourceVersion},
                         {"annotations", {{kHandoverAnnotation, encodeHandover(Handover::Accepted)}}}},
                        json::object());
}

std::string encodeSchedulerLease(std::string_view name, bool released, std::string_view podName,
                                 std::string_view podUid) {
  json metadata{{"name", name}};
  if (!podUid.empty()) {
    metadata["ownerReferences"].push_back({{"apiVersion", "v1"}, {"kind", "Pod"}, {"name", podName}, {"uid", podUid}});
  }
  // A candidate waits for the Lease's leaseDurationSeconds, regardless of its own configuration.
  return serializeLease(std::move(metadata), {{"holderIdentity", released ? "" : "standing-by"},
                                              {"leaseDurationSeconds", released ? 1 : INT32_MAX}});
}

}  // namespace allot::kube
