#include "core/protocol/pod_admission.h"

#include <absl/strings/str_cat.h>

#include "core/cluster/request_resolution.h"
#include "core/feasibility/quota.h"
#include "core/partitions/affinity.h"

namespace allot {
namespace {

// Long enough for a slow admission chain. A resize that a later step rejects is charged no longer than this.
constexpr Duration kResizeTimeout = absl::Seconds(30);

}  // namespace

std::optional<Reason> PodAdmission::assumeProvisionally(PodInfo info, bool dryRun) {
  info.uid = absl::StrCat("admitted/", cluster_.takeSerial());
  info.created = cluster_.getTime();
  // The API server drops these from a new pod only after admission.
  info.schedulingStatus = {};
  info.phase = PodPhase::Pending;
  info.deletionDeadline.reset();
  Pod& pod = *tracker_.setPod(std::move(info), PodSource::Admission);
  scheduler_.runCycle();

  std::optional<Reason> reason;
  if (!pod.is<Assumed>()) reason = getWaitingReason(cluster_, pod);
  reason || dryRun ? tracker_.removePod(pod) : tracker_.expectAdmittedPod(pod);
  return reason;
}

AdmissionResponse PodAdmission::admit(PodInfo info, bool dryRun, bool mayAssume) {
  using enum ReasonCode;
  const PodClass& submitted = cluster_.podClasses.intern(info.podClass);
  AdmissionResponse response;
  if (info.podClass.maxLifetime == absl::InfiniteDuration()) response.activeDeadline = submitted.resolved.deadline;
  if (response.activeDeadline) info.podClass.setDeadline(*response.activeDeadline);
  const PodClass& podClass = response.activeDeadline ? cluster_.podClasses.intern(info.podClass) : submitted;
  const ResolvedRequest& resolved = podClass.resolved;
  if (resolved.passThrough) return {.passThrough = true};

  if (!podClass.options) return {.rejection = Reason{InvalidPod, podClass.options.error()}};
  if (resolved.rejection && (resolved.rejection->code == InvalidPod || resolved.rejection->code == ForbiddenQueue)) {
    return {.rejection = resolved.rejection};
  }
  if (!info.nodeName.empty()) {
    return {.rejection = Reason{InvalidPod,
                                "spec.nodeName would bypass the queue's limits; use the annotations "
                                "allot.dev/locality: node=NAME and allot.dev/relax: never"}};
  }
  if (!podClass.spec->keys.labels.empty()) {
    const Result<Expression> expression = getLabelExpression(cluster_, podClass, resolved.queue);
    if (!expression) return {.rejection = Reason{InvalidPod, expression.error()}};
    response.affinity = buildAffinity(*expression, podClass.spec->constraints.affinity, cluster_.partitions);
  }

  if (resolved.rejection) {
    response.gate = resolved.rejection;
  } else if (resolved.queue == kNoQueue) {
    response.gate = getLabelUnseenReason();
  } else if (podClass.options->gangSize > 0) {
    response.gate = makeGangIncompleteReason(podClass);
  } else if (info.hasOtherGates || !mayAssume) {
    // Its other gates may stay for long.
    response.gate = Reason{BehindInLine, "its turn has yet to come"};
  } else {
    response.gate = assumeProvisionally(std::move(info), dryRun);
  }
  return response;
}

Result<void> PodAdmission::admitResize(const PodInfo& info, bool dryRun) {
  const Pod* pod = cluster_.pods.find(info.uid);
  if (pod == nullptr || !pod->is<Bound, Binding>()) {
    if (info.nodeName.empty()) return {};  // A pending pod is evaluated again in its new size.
    return std::unexpected("Allot has not seen the pod start yet; try again");
  }
  if (pod->queue == kNoQueue || cluster_.queues[pod->queue].state == QueueState::Observe) return {};

  // An earlier resize may be in progress. Whichever of the two is stored, the larger must fit.
  PodClassSpec growth{info.podClass.namespaceName,
                      (info.podClass.request - pod->podClass->spec->request).getPositivePart()};
  Pod* earlier = cluster_.pods.find(makeResizeUid(info.uid));
  const NamedResources counted = earlier != nullptr ? earlier->podClass->spec->request : NamedResources();
  const Resources extra = cluster_.resources.intern((growth.request - counted).getPositivePart());
  if (const auto limit =
          checkQuota(TentativeState(cluster_), {pod->queue, growth.namespaceName}, extra, pod->getPartition(), {})
              .limit) {
    return std::unexpected(
        absl::StrCat("the resize would pass the max for ", cluster_.resources.getName(limit->resource), " of queue ",
                     cluster_.queues[limit->queue].name, " in ", describePartitions(cluster_, limit->partitions)));
  }
  if (dryRun || extra.empty()) return {};

  growth.request.setToMax(counted);
  growth.exempt = true;  // It is never queued.
  if (earlier != nullptr) tracker_.removePod(*earlier);
  Pod& resize = *tracker_.setPod({.uid = makeResizeUid(info.uid), .podClass = std::move(growth)}, PodSource::Admission);
  resize.queue = pod->queue;
  stateMachine_.applyEvent(resize, PodEvent::ReserveResize, pod->assignment);
  cluster_.pods.setTimer(resize, cluster_.getTime() + kResizeTimeout);
  return {};
}

}  // namespace allot
