#include "controller/leadership.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include "kube/client/pause.h"

namespace allot::controller {
namespace {

constexpr Duration kLeasePollInterval = absl::Milliseconds(250);
constexpr Duration kLeaderPollInterval = absl::Milliseconds(50);
constexpr std::chrono::seconds kSchedulerCheckInterval{1};
// kube-scheduler is considered down after its Lease's duration without a renewal, clamped to these bounds.
constexpr Duration kMinSchedulerTimeout = absl::Seconds(10);
constexpr Duration kMaxSchedulerTimeout = absl::Minutes(1);
// After a handover, the replica that accepted it campaigns first.
constexpr std::chrono::seconds kCampaignDelayAfterHandover{3};
// Bounds how often replicas whose kube-schedulers are all down pass the Lease back and forth.
constexpr std::chrono::seconds kAcceptDelayAfterHandover{60};

std::unexpected<std::string> makeApiError(std::string_view path, const kube::ApiError& error) {
  return std::unexpected(absl::StrCat(path, ": ", error.message));
}

}  // namespace

Leadership::Leadership(LeadershipOptions options, const std::shared_ptr<kube::Connection>& connection,
                       ElectionHistory& history, std::function<bool()> isCacheSynced)
    : options_(std::move(options)),
      identity_(makeProcessIdentity(options_.podName)),
      isCacheSynced_(std::move(isCacheSynced)),
      history_(history),
      api_(connection, absl::ToChronoMilliseconds(options_.duration * 0.4)),
      thread_([this](const std::stop_token& stop) {
        std::string lastError;
        do {
          const std::string error = runIteration().error_or("");
          if (std::exchange(lastError, error) != error && !error.empty()) spdlog::warn("leadership: {}", error);
        } while (interruption_ == Interruption::None &&
                 pause(stop, term_ > 0 && lastError.empty() ? kLeaderPollInterval : kLeasePollInterval));
      }) {}

void Leadership::resign() {
  if (!thread_.joinable()) return;
  thread_.request_stop();
  thread_.join();
  if (term_ == 0) return;
  Result<void> result = setSchedulerLease(false);
  // An incomplete takeover does not release the Lease, so the next leader also waits for the fence to propagate. After
  // a restore the Lease is left to expire, so that kube-scheduler loses its own and restarts with empty caches.
  if (interruption_ == Interruption::SchedulerDown) history_.handedOverAt = Clock::now();
  const bool ownsLease = interruption_ == Interruption::None || interruption_ == Interruption::SchedulerDown;
  if (elected_.exchange(false) && ownsLease) {
    result = writeLease({.term = term_, .duration = options_.duration, .schedulerLease = options_.schedulerLease})
                 .transform([](bool) {});
  }
  if (!result) spdlog::warn("cannot hand over: {}", result.error());
}

bool Leadership::isHeld() const {
  // The remaining 30% of the duration is a margin for in-flight writes.
  const bool withinRenewDeadline =
      Clock::now() < renewedAt_.load() + absl::ToChronoMilliseconds(options_.duration * 0.7);
  return elected_ && interruption_ == Interruption::None && withinRenewDeadline;
}

std::optional<bool> Leadership::isSchedulerActive() const {
  return options_.schedulerLease.empty() ? std::nullopt : std::optional(schedulerActive_.load());
}

std::string Leadership::getLeaderUrl() const {
  const std::scoped_lock lock(mutex_);
  return leaderUrl_;
}

Result<void> Leadership::runIteration() {
  if (!joined_)
    return setSchedulerLease(false).transform([&] { joined_ = true; }).and_then([&] { return tryAcquireLease(); });
  if (term_ == 0) return tryAcquireLease();
  if (Clock::now() >= renewedAt_.load() + absl::ToChronoMilliseconds(options_.duration / 5)) return renewLease();
  if (!elected_) return takeOver();
  if (schedulerLeaseReleased_) return checkScheduler();
  if (!isCacheSynced_()) return {};
  return setSchedulerLease(true).transform([&] {
    schedulerLeaseReleased_ = true;
    schedulerRenewedAt_ = Clock::now();
  });
}

Result<void> Leadership::checkScheduler() {
  const Clock::time_point now = Clock::now();
  if (options_.schedulerLease.empty() || now < schedulerCheckedAt_ + kSchedulerCheckInterval) return {};
  const Result<kube::LeaseRecord> lease = readLease(options_.schedulerLease);
  // Without the API server, kube-scheduler cannot renew either.
  if (!lease || now > schedulerCheckedAt_ + absl::ToChronoSeconds(kMinSchedulerTimeout)) schedulerRenewedAt_ = now;
  schedulerCheckedAt_ = now;
  if (!lease) return std::unexpected(lease.error());
  if (std::exchange(schedulerLeaseVersion_, lease->resourceVersion) != lease->resourceVersion &&
      !lease->holderIdentity.empty()) {
    schedulerRenewedAt_ = now;
    schedulerActive_ = true;
  }
  const Duration timeout = std::clamp(lease->duration, kMinSchedulerTimeout, kMaxSchedulerTimeout);
  const bool down = now >= schedulerRenewedAt_ + absl::ToChronoMilliseconds(timeout);
  if (std::exchange(schedulerDown_, down) != down && down) {
    spdlog::warn("kube-scheduler has not renewed the Lease {} for {}; offering another replica to take over",
                 options_.schedulerLease, absl::FormatDuration(timeout));
  }
  if (!down) return {};
  schedulerActive_ = false;
  return renewLease();
}

Result<void> Leadership::acceptHandover() {
  if (options_.schedulerLease.empty()) return {};
  if (history_.handedOverAt && Clock::now() < *history_.handedOverAt + kAcceptDelayAfterHandover) return {};
  const std::string path = kube::makeLeasePath(options_.ownNamespace, options_.lease);
  const kube::ApiResult written =
      api_.patch(path, kube::PatchKind::Merge, kube::encodeHandoverAcceptance(record_.resourceVersion));
  if (!written && written.error().status != 409) return makeApiError(path, written.error());
  return {};
}

Result<kube::LeaseRecord> Leadership::readLease(const std::string& lease) {
  const std::string path = kube::makeLeasePath(options_.ownNamespace, lease);
  const kube::ApiResult stored = api_.get(path);
  if (!stored && stored.error().status != 404) return makeApiError(path, stored.error());
  return kube::Field::parse(stored.value_or("{}")).transform(kube::decodeLease);
}

Result<bool> Leadership::writeLease(kube::LeaseRecord record) {
  record.resourceVersion = record_.resourceVersion;
  const bool exists = !record.resourceVersion.empty();
  const std::string path = kube::makeLeasePath(options_.ownNamespace, exists ? options_.lease : "");
  const std::string body = kube::encodeLease(options_.lease, record, absl::Now());
  const Clock::time_point sentAt = Clock::now();
  const kube::ApiResult written = exists ? api_.patch(path, kube::PatchKind::Merge, body) : api_.post(path, body);
  if (!written) {
    if (written.error().status == 409 || (exists && written.error().status == 404)) return false;
    // The API server may return with restored data, so nothing is written before the next renewal.
    if (written.error().unreachable) renewedAt_ = sentAt - absl::ToChronoMilliseconds(options_.duration);
    return makeApiError(path, written.error());
  }
  return kube::Field::parse(*written).transform([&](kube::Field lease) {
    record_ = kube::decodeLease(lease);
    renewedAt_ = sentAt;
    return true;
  });
}

Result<void> Leadership::tryAcquireLease() {
  Result<kube::LeaseRecord> observed = readLease(options_.lease);
  if (!observed) return std::unexpected(observed.error());
  if (isVersionRolledBack(record_.resourceVersion, observed->resourceVersion)) {
    interruption_ = Interruption::EtcdRestored;
    return {};
  }
  history_.highestTerm = std::max(history_.highestTerm, observed->term);
  if (observed->resourceVersion != record_.resourceVersion) observedAt_ = Clock::now();
  if (observed->holderIdentity != record_.holderIdentity && !observed->holderIdentity.empty())
    spdlog::info("following {}", observed->holderIdentity);
  // If the Lease is deleted while held, wait for its duration as for one that is not renewed.
  if (observed->resourceVersion.empty()) {
    record_.resourceVersion.clear();
  } else {
    record_ = std::move(*observed);
  }
  const bool acquirable =
      record_.holderIdentity.empty() || Clock::now() >= observedAt_ + absl::ToChronoMilliseconds(record_.duration);
  {
    const std::scoped_lock lock(mutex_);
    leaderUrl_ = acquirable ? "" : record_.webhookUrl;
  }
  if (!acquirable) return record_.handover == kube::Handover::Offered ? acceptHandover() : Result<void>();
  if (history_.handedOverAt && Clock::now() < *history_.handedOverAt + kCampaignDelayAfterHandover) return {};
  // The fence keeps its term when the Lease is deleted or renamed.
  const Result<int64_t> fenceTerm = readFenceTerm(api_);
  if (!fenceTerm) return std::unexpected(fenceTerm.error());
  predecessor_ = record_;
  const int64_t term = std::max(*fenceTerm, history_.highestTerm) + 1;
  return writeLease({identity_, term, options_.duration, options_.schedulerLease, options_.webhookUrl})
      .transform([&](bool acquired) {
        if (acquired) term_ = history_.highestTerm = term;
      });
}

Result<void> Leadership::renewLease() {
  record_.handover = schedulerDown_ ? kube::Handover::Offered : kube::Handover::None;
  const Result<bool> renewed = writeLease(record_);
  if (!renewed) return std::unexpected(renewed.error());
  if (*renewed && !elected_) return {};
  if (*renewed)
    return checkFence(api_, term_).transform([&](Interruption interruption) { interruption_ = interruption; });
  // The response to an earlier renewal was lost, or the Lease was edited or deleted.
  return readLease(options_.lease).transform([&](const kube::LeaseRecord& observed) {
    if (isVersionRolledBack(record_.resourceVersion, observed.resourceVersion)) {
      interruption_ = Interruption::EtcdRestored;
    } else if (!observed.resourceVersion.empty() && observed.holderIdentity != identity_) {
      interruption_ = Interruption::LeadershipLost;
    } else if (schedulerDown_ && observed.handover == kube::Handover::Accepted) {
      interruption_ = Interruption::SchedulerDown;
    }
    record_.resourceVersion = observed.resourceVersion;
  });
}

Result<void> Leadership::takeOver() {
  if (!fencedAt_) {
    // A leader that is paused between its last check and a bind would send that bind when it resumes.
    if (Result<void> applied = applyFence(api_, term_); !applied) return applied;
    if (!predecessor_.schedulerLease.empty()) {
      const std::string path = kube::makeLeasePath(options_.ownNamespace, predecessor_.schedulerLease);
      const kube::ApiResult occupied =
          api_.patch(path, kube::PatchKind::Merge, kube::encodeSchedulerLease(predecessor_.schedulerLease, false));
      if (!occupied && occupied.error().status != 404) return makeApiError(path, occupied.error());
    }
    fencedAt_ = Clock::now();
  }
  if (!predecessor_.holderIdentity.empty() && Clock::now() < *fencedAt_ + kFencePropagationDelay) return {};
  spdlog::info("leading in term {} as {}", term_.load(), identity_);
  elected_ = true;
  return {};
}

Result<void> Leadership::setSchedulerLease(bool released) {
  if (options_.schedulerLease.empty()) return {};
  const std::string path = kube::makeLeasePath(options_.ownNamespace, options_.schedulerLease);
  const kube::ApiResult applied =
      api_.patch(path, kube::PatchKind::Apply,
                 kube::encodeSchedulerLease(options_.schedulerLease, released, options_.podName, options_.podUid));
  if (!applied) return makeApiError(path, applied.error());
  return {};
}

}  // namespace allot::controller
