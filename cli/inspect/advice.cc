#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cli/inspect/pod_diagnosis.h"
#include "core/resources/resources.h"

namespace allot::cli {
namespace {

using enum ReasonCode;

constexpr auto kAdvice = std::to_array<std::pair<ReasonCode, std::string_view>>({
    {InvalidPod, "Correct what the reason names, and create the pod again."},
    {UnknownQueue, "Create the queue, or correct the label allot.dev/queue on the pod or its namespace."},
    {ForbiddenQueue, "Name a leaf queue that admits the namespace, or have it added to the queue's allowedNamespaces."},
    {QueueNotReady, "Have the queue's spec corrected. The pod then starts by itself."},
    {QueueClosed, "Have the state of the queue and its ancestors set to Open, or use another queue."},
    {NoAccess, "Have a capacity entry for these nodes added to the queue and to each of its ancestors."},
    {NoNodes, "Add such nodes, or loosen allot.dev/labels, the node selector or the affinity."},
    {NoNodeFits, "Ask for less, tolerate the nodes' taints, or add larger nodes."},
    {ExceedsMax, "Ask for less, or have the max raised. Waiting will not help."},
    {QueueAtMax, "Wait for pods of that queue to end, or have its max raised."},
    {NamespaceAtMax, "Wait for pods of this namespace to end, or have maxPerNamespace raised."},
    {BehindInLine, "Wait. A higher priority goes first within the namespace."},
    {NoRoom, "Wait for room, or add nodes. A pod that fits inside its queue's guarantee takes room back by itself."},
    {Locality, "Wait for the next level to open, or widen allot.dev/relax."},
    {Reclaiming, "Wait until the time in the reason, or have the maxReclaimDelay of the other queue lowered."},
    {GangIncomplete, "Create the rest of the gang, or lower allot.dev/gang-size."},
    {GangStarting, "Wait a moment. If it lasts, see the FailedScheduling events of the gang's other pods."},
    {SchedulerRejects, "See `kubectl describe pod`: a volume, a port or a pod affinity is the usual cause."},
    {UnknownReservation, "Create the reservation in this namespace, or correct the label allot.dev/reservation."},
    {ReservationRejected, "See why with `allot calendar`, then book again."},
    {ReservationNotOpen, "Wait for its start, or create the pod without the label allot.dev/reservation."},
    {ReservationFull, "Wait for the reservation's other pods to end, or book more."},
    {ReservationEnded, "Book again, or create the pod without the label allot.dev/reservation."},
});

std::string formatLimitAdvice(const BlockingLimit& limit) {
  const auto amount = [&](Amount it) { return formatAmount(limit.resource, it); };
  const std::string raiseMaxAdvice =
      absl::StrCat(limit.perNamespace ? "a namespace's" : "the", " max in queue ", limit.queue, " raised to ",
                   amount(limit.used + limit.requested), " ", limit.resource, ".");
  if (limit.requested > limit.max)
    return absl::StrCat("Ask for at most ", amount(limit.max), ", or have ", raiseMaxAdvice);
  return absl::StrCat("Wait until ", amount(limit.used + limit.requested - limit.max), " ", limit.resource,
                      " come free in ", limit.partitions, ", or have ", raiseMaxAdvice);
}

}  // namespace

std::vector<std::string> getAdvice(const PodDiagnosis& diagnosis) {
  const std::string_view code = std::string_view(diagnosis.reason).substr(0, diagnosis.reason.find(':'));
  std::vector<std::string> advice;
  if (diagnosis.reason.contains("preemptionPolicy"))
    advice.emplace_back("Wait for room, or use a PriorityClass that may preempt.");
  if (diagnosis.reason.contains("minRuntime"))
    advice.emplace_back("Wait until the time in the reason, or have that minRuntime lowered.");
  if (diagnosis.detail && code.ends_with("Max")) {
    for (const BlockingLimit& limit : diagnosis.detail->limits) advice.push_back(formatLimitAdvice(limit));
  }
  for (const auto& [knownCode, text] : kAdvice) {
    if (advice.empty() && toString(knownCode) == code) advice.emplace_back(text);
  }
  if (diagnosis.detail && !diagnosis.detail->alternativePartitions.empty()) {
    advice.push_back(absl::StrCat("There is room for it now in ",
                                  absl::StrJoin(diagnosis.detail->alternativePartitions, ", "),
                                  ". A new pod can ask for that in allot.dev/labels."));
  }
  return advice;
}

}  // namespace allot::cli
