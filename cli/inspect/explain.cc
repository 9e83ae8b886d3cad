#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "cli/inspect/cluster_client.h"
#include "cli/output/documents.h"
#include "cli/output/table.h"
#include "kube/client/http.h"
#include "kube/objects/decode.h"
#include "kube/objects/names.h"

namespace allot::cli {
namespace {

// Returns an empty string for a pod that is pending in Allot.
std::string describeNonPendingState(const PodInfo& pod, std::string_view partition) {
  if (pod.phase == PodPhase::Succeeded || pod.phase == PodPhase::Failed) return "Ended";
  if (pod.deletionDeadline) return "Being deleted";
  if (!pod.nodeName.empty()) {
    return absl::StrCat("On node ", pod.nodeName, partition.empty() ? ", not placed by a queue" : " in partition ",
                        partition, pod.borrowed ? ", on borrowed room that is reclaimed first" : "");
  }
  if (pod.hasOtherGates) return "Held by a scheduling gate that is not Allot's";
  if (!pod.usesAllotScheduler && !pod.schedulingStatus.gated)
    return "Left to another scheduler: its schedulerName is not allot";
  return "";
}

void addDetail(ClusterClient& client, const PodInfo& pod, PodDiagnosis& diagnosis) {
  const auto engine = client.loadLocalEngine();
  if (!engine) return printNote("the limits' figures and the place in line are left out: " + engine.error());
  diagnosis.detail = (*engine)->explain(pod.uid);
  if (!diagnosis.detail) return;
  diagnosis.queue = diagnosis.detail->report.queue;
  // The server's reason takes precedence, because only the server knows kube-scheduler's rejections and its own
  // evictions.
  if (!diagnosis.reason.empty()) return;
  if (diagnosis.detail->report.reason) {
    diagnosis.reason = diagnosis.detail->report.reason->format();
  } else {
    diagnosis.advice.emplace_back("Allot's rules let it start now. If it does not, check that Allot is running.");
  }
}

void printDiagnosis(const PodDiagnosis& diagnosis) {
  std::vector<Row> rows;
  const auto addRow = [&](std::string_view heading, const std::string& text) {
    if (!text.empty()) rows.push_back({std::string(heading), text});
  };
  const Explanation detail = diagnosis.detail.value_or(Explanation());
  addRow("Pod:", absl::StrCat(diagnosis.namespaceName, "/", diagnosis.name));
  addRow("Queue:", detail.path.empty() ? diagnosis.queue : absl::StrJoin(detail.path, " > "));
  addRow("State:", diagnosis.state);
  addRow("Asks for:", absl::StrJoin(detail.partitions, ", "));
  addRow("Reason:", diagnosis.reason);
  for (const BlockingLimit& limit : detail.limits) {
    const auto amount = [&](Amount it) { return formatAmount(limit.resource, it); };
    addRow(&limit == detail.limits.data() ? "Blocked by:" : "",
           absl::StrCat(limit.perNamespace ? "this namespace in " : "",
                        limit.queue == diagnosis.queue ? "" : "ancestor ", "queue ", limit.queue, ", which uses ",
                        amount(limit.used), " of its max of ", amount(limit.max), " ", limit.resource, " in ",
                        limit.partitions, "; ", amount(limit.requested), " more are asked for"));
  }
  if (detail.overall) {
    addRow("In line:", absl::StrCat(detail.inQueue->position, " of ", detail.inQueue->total, " in its queue; ",
                                    detail.overall->position, " of ", detail.overall->total, " for these partitions"));
  }
  for (const std::string& advice : diagnosis.advice)
    addRow(&advice == diagnosis.advice.data() ? "What would help:" : "", advice);
  printTable(rows);
}

}  // namespace

Result<void> explainPod(const CommonFlags& common, std::string_view name) {
  for (const std::string_view kind : {"pod/", "pods/", "po/"}) absl::ConsumePrefix(&name, kind);
  if (name.empty()) return std::unexpected("name a pod");
  Result<ClusterClient> client = ClusterClient::open(common);
  if (!client) return std::unexpected(client.error());
  const Result<kube::Field> object = client->getObject(
      absl::StrCat("/api/v1/namespaces/", kube::urlEscape(client->getNamespace()), "/pods/", kube::urlEscape(name)));
  if (!object) return std::unexpected(object.error());

  const PodInfo pod = kube::decodePod(*object);
  PodDiagnosis diagnosis{
      pod.name, pod.podClass.namespaceName,
      describeNonPendingState(pod, (*object)["metadata"]["annotations"][kube::kPartition].asStringView()),
      pod.chargedQueue};
  if (diagnosis.state.empty()) {
    diagnosis.state = "Waiting";
    diagnosis.queue = pod.podClass.keys.queue;
    diagnosis.reason = pod.schedulingStatus.waitingReason;
    addDetail(*client, pod, diagnosis);
    if (!diagnosis.reason.empty()) diagnosis.advice = getAdvice(diagnosis);
  }
  common.output.empty() ? printDiagnosis(diagnosis) : printDocument(common.output, diagnosis);
  return {};
}

}  // namespace allot::cli
