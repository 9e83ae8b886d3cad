#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <iostream>
#include <set>

#include "cli/offline_engine.h"
#include "cli/output/documents.h"
#include "cli/output/table.h"
#include "core/reports/timeline_rows.h"
#include "core/reservations/request.h"
#include "kube/objects/decode.h"

namespace allot::cli {
namespace {

bool hasKind(const std::vector<Manifest>& manifests, std::string_view kind) {
  return std::ranges::contains(manifests, kind, &Manifest::kind);
}

class ManifestChecker {
 public:
  ManifestChecker(Engine& engine, const std::vector<Manifest>& manifests)
      : engine_(engine), hasNodes_(hasKind(manifests, "Node")) {
    engine_.setTime(absl::Now());
    loadManifests(engine_, manifests);
    for (const Manifest& manifest : manifests) {
      if (manifest.kind != "Namespace") continue;
      if (!kube::decodeNamespace(*kube::Field::parse(manifest.json)).queue.empty())
        namespacesWithQueue_.insert(manifest.name);
    }
    runUntilIdle(engine_, absl::Now());
    queueSummary_ = engine_.summarizeQueues();
    labels_ = engine_.getLabelReports();
  }

  void checkManifest(const Manifest& manifest) {
    manifest_ = &manifest;
    for (const std::string& error : manifest.errors) addFinding(true, error);
    if (!manifest.errors.empty()) return;
    if (manifest.kind == "Queue") checkQueue(*engine_.getQueueReport(manifest.name, queueSummary_));
    if (manifest.kind == "NodeLabel") checkLabel(*std::ranges::find(labels_, manifest.name, &LabelReport::name));
    if (manifest.kind == "Reservation") {
      checkReservation(*engine_.getReservationReport(makeReservationKey(manifest.namespaceName, manifest.name)));
    }
    // A bound pod has already passed admission.
    if (manifest.pod && (manifest.pod->nodeName.empty() || manifest.pod->uid.empty())) checkPod(*manifest.pod);
  }

  std::vector<Finding> findings;

 private:
  void addFinding(bool isError, const std::string& message) {
    if (!message.empty()) findings.emplace_back(manifest_->file, manifest_->getDisplayName(), isError, message);
  }

  void checkQueue(const QueueReport& queue) {
    addFinding(true, queue.errorMessage);
    if (!hasNodes_) return;
    for (const std::string& warning : queue.warnings) addFinding(false, warning);
  }

  void checkLabel(const LabelReport& label) {
    addFinding(true, label.errorMessage);
    if (hasNodes_ && label.errorMessage.empty() && label.nodes == 0) addFinding(false, "it selects no node");
  }

  void checkReservation(const ReservationReport& report) {
    const std::optional<PlanningFailure>& rejection = report.admission.rejection;
    if (rejection && (rejection->reason == "Invalid" || rejection->reason == kNotSetUp))
      return addFinding(true, rejection->message);
    if (hasNodes_) addFinding(false, getStatusMessage(report));
  }

  void checkPod(const PodInfo& pod) {
    using enum ReasonCode;
    // The webhook is not called for a pod without a queue, so such a pod may set nodeName.
    PodInfo submitted = pod;
    if (pod.podClass.keys.queue.empty() && !namespacesWithQueue_.contains(pod.podClass.namespaceName))
      submitted.nodeName.clear();
    const AdmissionResponse admission = engine_.admit(std::move(submitted), true);
    if (admission.rejection) return addFinding(true, admission.rejection->format());
    if (!admission.gate) return;
    const ReasonCode code = admission.gate->code;
    if (code == UnknownQueue || code == QueueNotReady || code == UnknownReservation)
      return addFinding(true, admission.gate->format());
    if (code == QueueClosed ||
        (hasNodes_ && std::ranges::contains(std::array{NoAccess, NoNodes, NoNodeFits, ExceedsMax}, code))) {
      addFinding(false, "it would wait with " + admission.gate->format());
    }
  }

  Engine& engine_;
  bool hasNodes_;
  std::set<std::string> namespacesWithQueue_;  // namespaces with a queue label
  QueueSummary queueSummary_;
  std::vector<LabelReport> labels_;
  const Manifest* manifest_ = nullptr;
};

}  // namespace

Result<void> checkManifests(const CommonFlags& common, const std::vector<std::string>& files) {
  const auto engine = makeEngine(common);
  if (!engine) return std::unexpected(engine.error());
  const Result<std::vector<Manifest>> manifests = readManifests(files, common.namespaceName);
  if (!manifests) return std::unexpected(sanitizeText(manifests.error()));
  if (manifests->empty()) return std::unexpected("the files have no object that matters to Allot");

  ManifestChecker checker(**engine, *manifests);
  for (const Manifest& manifest : *manifests) checker.checkManifest(manifest);
  const auto errorCount = std::ranges::count(checker.findings, true, &Finding::error);
  if (common.output.empty()) {
    for (const auto& [file, object, error, message] : checker.findings) {
      std::cout << sanitizeText(absl::StrCat(file, ": ", object, error ? ": error: " : ": warning: ", message)) << '\n';
    }
    if (errorCount == 0)
      std::cout << "No errors in " << manifests->size() << (manifests->size() == 1 ? " object\n" : " objects\n");
  } else {
    printDocument(common.output, checker.findings);
  }
  if (errorCount == 0) return {};
  if (!hasKind(*manifests, "NodeLabel") || !hasKind(*manifests, "Queue")) {
    printNote(
        "only these files are known; to add a cluster's objects, pipe `kubectl get nodelabels,queues,ns -o yaml` to -f "
        "-");
  }
  return std::unexpected(absl::StrCat(errorCount, errorCount == 1 ? " error" : " errors"));
}

}  // namespace allot::cli
