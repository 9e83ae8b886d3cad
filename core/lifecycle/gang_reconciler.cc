#include "core/lifecycle/gang_reconciler.h"

#include <absl/strings/str_cat.h>

namespace allot {
namespace {

constexpr Duration kPartialGangTimeout = absl::Minutes(1);
constexpr Duration kReplacementRecheckInterval = absl::Seconds(1);

// After a restart: a gang that lost members has younger replacements, one interrupted while binding does not.
bool isBindingForFirstTime(const Gang& gang, const GangCounts& counts) {
  if (std::ranges::none_of(gang.members, [](const Pod* member) { return member->pending != nullptr; })) return false;
  if (counts.permitted > 0) return counts.started == 0;
  Time lastStart = kInfinitePast;
  for (const Pod* member : gang.members) {
    if (!member->pending) lastStart = std::max(lastStart, member->started);
  }
  return std::ranges::count_if(gang.members, [&](const Pod* it) { return it->created <= lastStart; }) >= counts.size;
}

}  // namespace

// Assignments that counted on members which have since left would start only part of the gang.
void GangReconciler::requeueIfTooFew(const Gang& gang) {
  const GangCounts counts = countMembers(gang);
  if (counts.started + counts.permitted + counts.assigned >= counts.size) return;
  for (Pod* member : gang.members) {
    if (member->is<Preempting>() || member->isAwaitingPermit()) stateMachine_.requeue(*member);
  }
}

Time GangReconciler::evictBoundMembers(const Gang& gang, const std::string& message) {
  Time next = kInfiniteFuture;
  for (Pod* member : gang.members) {
    if (member->is<Bound>())
      next = std::min(next, evictions_.evictIfAllowed(*member, EvictionCause::PartialGang, message));
  }
  return next;
}

// A restart or a rejection can leave marked members running.
Time GangReconciler::completeInterruptedEviction(const Gang& gang, const GangCounts& counts) {
  const auto isMarkedButActive = [](const Pod* member) { return member->isActive() && member->getDisruption().marked; };
  if (std::ranges::none_of(gang.members, isMarkedButActive)) return kInfiniteFuture;
  if (counts.started < counts.size) {
    // Replacements that are starting may complete it again.
    if (counts.permitted + counts.assigned > 0) return cluster_.getTime() + kReplacementRecheckInterval;
    return evictBoundMembers(gang, "Evicted because other pods of its gang were");
  }
  for (Pod* member : gang.members) {
    if (isMarkedButActive(member)) evictions_.unmark(*member);
  }
  return kInfiniteFuture;
}

void GangReconciler::reconcile(SchedulingUnit& unit) {
  const Time now = cluster_.getTime();
  Gang& gang = *unit.gang;
  requeueIfTooFew(gang);
  const GangCounts counts = countMembers(gang);
  const bool anyStarting = counts.started + counts.permitted > 0;
  if (counts.started >= counts.size) gang.wasComplete = true;
  if (!anyStarting) gang.wasComplete = false;

  const bool exempt =
      std::ranges::any_of(gang.members, [&](const Pod* member) { return isProtectedByQueue(cluster_, *member); });

  if (gang.wasComplete || !anyStarting || exempt) {
    gang.bindDeadline = kInfiniteFuture;
  } else if (gang.bindDeadline == kInfiniteFuture && isBindingForFirstTime(gang, counts)) {
    gang.bindDeadline = now + kPartialGangTimeout;
  } else if (gang.bindDeadline <= now && counts.permitted > 0) {
    gang.bindDeadline = now + kAssumptionTimeout;
  }

  gang.reviewAt = gang.bindDeadline;
  if (gang.bindDeadline <= now) {
    gang.reviewAt = evictBoundMembers(gang, absl::StrCat("Evicted because only ", counts.started, " of the ",
                                                         counts.size, " pods of its gang could be bound"));
  } else if (!exempt) {
    gang.reviewAt = std::min(gang.reviewAt, completeInterruptedEviction(gang, counts));
  }
  gang.needsReplacement = counts.started < counts.size && std::ranges::any_of(gang.members, &Pod::isActive);
  units_.updateTimer(unit);
}

}  // namespace allot
