#include "cli/identity_reloader.h"

#include <spdlog/spdlog.h>

#include "kube/client/certificate.h"
#include "kube/client/files.h"
#include "kube/client/pause.h"

namespace allot::cli {

IdentityReloader::IdentityReloader(HttpServer& server, IdentityFiles files, ServerIdentity current)
    : server_(server),
      files_(std::move(files)),
      current_(std::move(current)),
      thread_([this](const std::stop_token& stop) {
        std::string lastError;
        do {
          const std::string error = reloadIdentity().error_or("");
          if (std::exchange(lastError, error) != error && !error.empty()) {
            spdlog::warn("keeping the previous contents of {}: {}", files_.certificate, error);
          }
        } while (pause(stop, absl::Seconds(1)));
      }) {}

Result<void> IdentityReloader::reloadIdentity() {
  const auto certificate = kube::readFile(files_.certificate);
  const auto key = kube::readFile(files_.key);
  const auto clientCa = kube::readFile(files_.clientCa);
  for (const auto* file : {&certificate, &key, &clientCa}) {
    if (!*file) return std::unexpected(file->error());
  }
  ServerIdentity next{*certificate, *key, *clientCa};
  if (next == current_) return {};
  // With an empty CA file, the server would require no client certificate.
  if (!kube::readCertificate(next.clientCaPem)) return std::unexpected(files_.clientCa + " holds no PEM certificate");
  return server_.replaceIdentity(next).transform([&] {
    current_ = std::move(next);
    spdlog::info("reloaded {}", files_.certificate);
  });
}

}  // namespace allot::cli
