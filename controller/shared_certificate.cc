#include "controller/shared_certificate.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <nlohmann/json.hpp>

#include "kube/objects/encode.h"

namespace allot::controller {
namespace {

constexpr int kMaxSecretWriteAttempts = 3;

std::string readSecretKey(kube::Field secret, std::string_view key) {
  std::string text;
  return absl::Base64Unescape(secret["data"][key].asStringView(), &text) ? text : "";
}

}  // namespace

Result<SharedCertificate> ensureSharedCertificate(kube::Api& api, std::string_view namespaceName,
                                                  std::string_view secret, const std::string& host, Duration validity) {
  const std::string collection = absl::StrCat("/api/v1/namespaces/", namespaceName, "/secrets");
  const std::string path = absl::StrCat(collection, "/", secret);
  for (int attempt = 1;; ++attempt) {
    const kube::ApiResult read = api.get(path);
    if (!read && read.error().status != 404) {
      return std::unexpected(absl::StrCat("cannot read ", path, ": ", read.error().message));
    }
    const kube::Field stored = kube::Field::parse(read.value_or("{}")).value_or(kube::Field());
    SharedCertificate existing{{readSecretKey(stored, "tls.crt"), readSecretKey(stored, "tls.key")},
                               readSecretKey(stored, "ca.crt")};
    const auto info = kube::readCertificate(existing.pair.certificatePem);
    if (info && std::ranges::contains(info->names, host) && !existing.pair.keyPem.empty() &&
        existing.bundlePem.contains(existing.pair.certificatePem) &&
        absl::FromChrono(info->notAfter) > absl::Now() + validity / 2) {
      return existing;
    }

    const auto pair = kube::makeSelfSignedCertificate({host}, absl::ToChronoSeconds(validity));
    if (!pair) return std::unexpected(pair.error());
    SharedCertificate renewed{*pair, pair->certificatePem + (info ? existing.pair.certificatePem : "")};
    const std::string body = kube::serializeJson(
        {{"metadata", {{"name", secret}, {"resourceVersion", stored["metadata"]["resourceVersion"].asStringView()}}},
         {"data",
          {{"tls.crt", absl::Base64Escape(pair->certificatePem)},
           {"tls.key", absl::Base64Escape(pair->keyPem)},
           {"ca.crt", absl::Base64Escape(renewed.bundlePem)}}}});
    const kube::ApiResult written = read ? api.patch(path, kube::PatchKind::Merge, body) : api.post(collection, body);
    if (written) return renewed;
    if (written.error().status != 409 || attempt == kMaxSecretWriteAttempts) {
      return std::unexpected(absl::StrCat("cannot write ", path, ": ", written.error().message));
    }
  }
}

}  // namespace allot::controller
