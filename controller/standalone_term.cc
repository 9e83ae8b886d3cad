#include "controller/standalone_term.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "controller/admission_objects.h"
#include "kube/client/pause.h"
#include "kube/objects/encode.h"

namespace allot::controller {
namespace {

constexpr std::string_view kHeartbeatAnnotation = "allot.dev/heartbeat";
constexpr std::chrono::seconds kHeartbeatTimeout{4};
constexpr std::chrono::seconds kHeartbeatLifetime{10};
constexpr Duration kStandalonePollInterval = absl::Milliseconds(50);
constexpr Duration kStandaloneRetryInterval = absl::Milliseconds(250);

const std::string& getFenceBindingPath() {
  static const std::string kPath = makeFenceObjects(0).back().path;
  return kPath;
}

std::string formatRelease(int64_t term) { return absl::StrCat("released ", term); }

}  // namespace

Result<StandaloneTerm::Heartbeat> StandaloneTerm::readHeartbeat(kube::Api& api) {
  const kube::ApiResult stored = api.get(getFenceBindingPath());
  if (!stored && stored.error().status != 404) {
    return std::unexpected(absl::StrCat(getFenceBindingPath(), ": ", stored.error().message));
  }
  return kube::Field::parse(stored.value_or("{}")).transform([](kube::Field binding) {
    const kube::Field metadata = binding["metadata"];
    return Heartbeat{metadata["annotations"][kHeartbeatAnnotation].asString(), metadata["resourceVersion"].asString()};
  });
}

StandaloneTerm::StandaloneTerm(const std::shared_ptr<kube::Connection>& connection, ElectionHistory& history)
    : identity_(makeProcessIdentity("")),
      history_(history),
      api_(connection, kHeartbeatTimeout),
      thread_([this](const std::stop_token& stop) {
        std::string lastError;
        do {
          const std::string error = runIteration().error_or("");
          if (std::exchange(lastError, error) != error && !error.empty()) {
            spdlog::warn("cannot maintain the fence, which --no-fence would turn off: {}", error);
          }
        } while (interruption_ == Interruption::None &&
                 pause(stop, lastError.empty() ? kStandalonePollInterval : kStandaloneRetryInterval));
      }) {}

void StandaloneTerm::resign() {
  if (!thread_.joinable()) return;
  thread_.request_stop();
  thread_.join();
  if (!elected_.exchange(false) || interruption_ != Interruption::None) return;
  if (const Result<bool> written = writeHeartbeat(formatRelease(term_)); !written) {
    spdlog::warn("cannot release the fence: {}", written.error());
  }
}

bool StandaloneTerm::isHeld() const {
  return elected_ && interruption_ == Interruption::None && Clock::now() < renewedAt_.load() + kHeartbeatLifetime;
}

Result<void> StandaloneTerm::runIteration() {
  if (term_ == 0) return beginTerm();
  if (Clock::now() >= renewedAt_.load() + kHeartbeatInterval) return renewHeartbeat();
  if (!elected_ && Clock::now() >= effectiveAt_) {
    spdlog::info("deciding in term {} as {}", term_.load(), identity_);
    elected_ = true;
  }
  return {};
}

Result<void> StandaloneTerm::beginTerm() {
  const Result<int64_t> storedTerm = readFenceTerm(api_);
  if (!storedTerm) return std::unexpected(storedTerm.error());
  const Result<Heartbeat> previous = readHeartbeat(api_);
  if (!previous) return std::unexpected(previous.error());
  const int64_t previousTerm = std::max(*storedTerm, history_.highestTerm);
  if (Result<void> applied = applyFence(api_, previousTerm + 1); !applied) return applied;
  const bool mayHaveWritesInFlight = previousTerm != 0 && previous->text != formatRelease(previousTerm);
  effectiveAt_ = Clock::now() + (mayHaveWritesInFlight ? kFencePropagationDelay : std::chrono::seconds());
  return writeHeartbeat(absl::StrCat(identity_, " 0")).transform([&](bool written) {
    if (written) term_ = history_.highestTerm = previousTerm + 1;
  });
}

Result<void> StandaloneTerm::renewHeartbeat() {
  const Result<bool> written = writeHeartbeat(absl::StrCat(identity_, " ", ++heartbeatCount_));
  if (!written) return std::unexpected(written.error());
  if (*written)
    return checkFence(api_, term_).transform([&](Interruption interruption) { interruption_ = interruption; });
  return readHeartbeat(api_).transform([&](const Heartbeat& stored) {
    if (stored.resourceVersion.empty() || isVersionRolledBack(resourceVersion_, stored.resourceVersion)) {
      interruption_ = Interruption::EtcdRestored;
    } else if (!stored.text.empty() && !stored.text.starts_with(identity_)) {
      interruption_ = Interruption::LeadershipLost;
    }
    resourceVersion_ = stored.resourceVersion;  // The response to an earlier heartbeat may have been lost.
  });
}

Result<bool> StandaloneTerm::writeHeartbeat(const std::string& text) {
  nlohmann::json metadata{{"annotations", {{kHeartbeatAnnotation, text}}}};
  if (!resourceVersion_.empty()) metadata["resourceVersion"] = resourceVersion_;
  const Clock::time_point sentAt = Clock::now();
  const kube::ApiResult written = api_.patch(getFenceBindingPath(), kube::PatchKind::Merge,
                                             kube::serializeJson({{"metadata", std::move(metadata)}}));
  if (!written) {
    if (written.error().status == 409 || written.error().status == 404) return false;
    // The API server may return with restored data, so nothing is written before the next heartbeat.
    if (written.error().unreachable) renewedAt_ = sentAt - kHeartbeatLifetime;
    return std::unexpected(absl::StrCat(getFenceBindingPath(), ": ", written.error().message));
  }
  return kube::Field::parse(*written).transform([&](kube::Field binding) {
    resourceVersion_ = binding["metadata"]["resourceVersion"].asString();
    renewedAt_ = sentAt;
    return true;
  });
}

}  // namespace allot::controller
