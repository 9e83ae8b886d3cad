#include "kube/client/credentials.h"

#include <absl/strings/ascii.h>
#include <spdlog/spdlog.h>

#include "kube/client/certificate.h"

namespace allot::kube {
namespace {

using SystemClock = std::chrono::system_clock;

constexpr auto kFileReloadInterval = std::chrono::minutes(1);
constexpr auto kRetryDelay = std::chrono::seconds(5);

std::expected<Credential, std::string> loadCredential(const Identity& identity) {
  if (identity.exec) return runExecPlugin(*identity.exec);
  Credential credential{identity.token, identity.certificatePem, identity.keyPem};
  for (const auto& [file, value] : {std::pair{&identity.tokenFile, &credential.token},
                                    {&identity.certificateFile, &credential.certificatePem},
                                    {&identity.keyFile, &credential.keyPem}}) {
    if (file->empty()) continue;
    const auto text = readFile(*file);
    if (!text) return std::unexpected(text.error());
    *value = absl::StripAsciiWhitespace(*text);
    if (value->empty()) return std::unexpected(*file + " is empty");
    credential.refreshAt = SystemClock::now() + kFileReloadInterval;
  }
  return credential;
}

// A certificate and its key are two files, which can mismatch during a rotation.
std::expected<Credential, std::string> checkCredential(Credential credential) {
  if (credential.certificatePem.empty()) return credential;
  if (const auto checked = checkClientKeyPair({credential.certificatePem, credential.keyPem}); !checked)
    return std::unexpected(checked.error());
  return credential;
}

}  // namespace

Credentials::Result Credentials::getCredential(const Credential* rejected) {
  const auto getCached = [&] {
    const std::scoped_lock lock(mutex_);
    return cached_;
  };
  const auto isUsable = [&](const auto& credential) { return credential && credential.get() != rejected; };

  auto previous = getCached();
  if (isUsable(previous) && SystemClock::now() < previous->refreshAt) return previous;
  std::unique_lock refreshLock(refreshMutex_, std::try_to_lock);
  if (!refreshLock) {
    if (isUsable(previous)) return previous;
    refreshLock.lock();
  }
  if (auto newer = getCached(); newer != previous) return newer;

  auto refreshed = loadCredential(identity_).and_then(checkCredential);
  if (!refreshed) {
    if (!isUsable(previous)) return std::unexpected(refreshed.error());
    spdlog::warn("keeping the previous credentials: {}", refreshed.error());
    refreshed = *previous;
    refreshed->refreshAt = SystemClock::now() + kRetryDelay;
  }
  const std::scoped_lock lock(mutex_);
  cached_ = std::make_shared<const Credential>(*std::move(refreshed));
  return cached_;
}

}  // namespace allot::kube
