#pragma once

#include <optional>
#include <string>

namespace allot::kube {

struct Url {
  bool isHttps = false;
  bool hasUserInfo = false;
  std::string host;  // An IPv6 address is in brackets.
  std::string port;  // The scheme's default if the URL has none.
  std::string path;  // Without a trailing slash.
};

// Splits http[s]://[userInfo@]host[:port][/path] with libcurl's parser.
std::optional<Url> parseUrl(const std::string& text);

}  // namespace allot::kube
