#pragma once

#include <chrono>
#include <expected>
#include <memory>
#include <mutex>
#include <string>

#include "kube/client/config.h"

namespace allot::kube {

struct Credential {
  std::string token;
  std::string certificatePem;
  std::string keyPem;
  std::chrono::system_clock::time_point refreshAt = std::chrono::system_clock::time_point::max();
};

// Caches an identity's credential, and refreshes it from its files or its plugin. Thread-safe.
class Credentials {
 public:
  using Result = std::expected<std::shared_ptr<const Credential>, std::string>;

  explicit Credentials(Identity identity) : identity_(std::move(identity)) {}

  // Refreshes the credential if it is `rejected`, unless another thread already has.
  Result getCredential(const Credential* rejected = nullptr);

 private:
  const Identity identity_;
  std::mutex refreshMutex_;  // Lets one thread refresh, while the others use the previous credential.
  std::mutex mutex_;
  std::shared_ptr<const Credential> cached_;
};

std::expected<Credential, std::string> runExecPlugin(const ExecPlugin& plugin);

}  // namespace allot::kube
