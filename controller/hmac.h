#pragma once

#include <absl/strings/escaping.h>
#include <openssl/hmac.h>

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>

namespace allot::controller {

// The first 128 bits of HMAC-SHA-256, in hexadecimal.
inline std::string computeHmac(std::string_view key, std::string_view message) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data(), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL cannot compute HMAC-SHA-256");
  }
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), 16});
}

}  // namespace allot::controller
