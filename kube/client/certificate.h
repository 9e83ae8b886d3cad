#pragma once

#include <chrono>
#include <expected>
#include <string>
#include <string_view>
#include <vector>

namespace allot::kube {

struct KeyPair {
  std::string certificatePem;
  std::string keyPem;
};

struct CertificateInfo {
  std::chrono::system_clock::time_point notAfter;
  std::vector<std::string> names;  // DNS names and IP addresses.
};

// A P-256 certificate for `names` (DNS names or IP addresses) that serves as its own CA bundle.
// Its common name is the first name, which is also the user that an API server sees when a client presents it.
std::expected<KeyPair, std::string> makeSelfSignedCertificate(const std::vector<std::string>& names,
                                                              std::chrono::seconds validity);

// Fails unless `pair.keyPem` is the unencrypted key of the first certificate in `pair.certificatePem`.
std::expected<void, std::string> checkClientKeyPair(const KeyPair& pair);

// Parses the first certificate in `pem`.
std::expected<CertificateInfo, std::string> readCertificate(std::string_view pem);

}  // namespace allot::kube
