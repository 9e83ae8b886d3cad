#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace allot::controller {

struct AdmissionOptions {
  std::string url;
  std::string caPem;
  std::string ownNamespace;
  // Alternative to `url`: a Service in `ownNamespace`.
  std::string service;
  uint16_t port = 0;
  // The first segment of every webhook's path, and the seed that replicas derive it from. Both or neither are empty.
  std::string token;
  std::string tokenSeed;
};

// On each webhook configuration.
inline constexpr std::string_view kTokenSeedAnnotation = "allot.dev/webhook-seed";

struct AdmissionObject {
  std::string path;
  std::string body;  // for a server-side apply
};

// The webhook configurations, the admission policy "allot", and its bindings.
std::vector<AdmissionObject> makeAdmissionObjects(const AdmissionOptions& options);

// The admission policy "allot-leader", which rejects the binds and evictions of earlier terms.
std::vector<AdmissionObject> makeFenceObjects(int64_t term);

}  // namespace allot::controller
