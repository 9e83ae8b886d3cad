#include "kube/client/proxy_environment.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>
#include <spdlog/spdlog.h>

#include <array>
#include <climits>

#include "kube/client/url.h"

namespace allot::kube {
namespace {

std::string readProxyVariable(const std::string& upperCaseName) {
  for (const std::string& name : {upperCaseName, absl::AsciiStrToLower(upperCaseName)}) {
    if (const char* value = std::getenv(name.c_str()); value != nullptr && *value != '\0') return value;
  }
  return "";
}

// The 4 or 16 bytes of an IP address, which may be in brackets. Empty for any other text.
std::string parseIpAddress(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  const bool isIpv6 = text.contains(':');
  std::array<char, sizeof(in6_addr)> bytes{};
  if (inet_pton(isIpv6 ? AF_INET6 : AF_INET, std::string(text).c_str(), bytes.data()) != 1) return "";
  return {bytes.data(), isIpv6 ? sizeof(in6_addr) : sizeof(in_addr)};
}

bool isInNetwork(std::string_view host, std::string_view cidr) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(cidr, '/');
  const std::string address = parseIpAddress(host);
  const std::string network = parseIpAddress(parts.first);
  size_t prefixLength = 0;
  if (address.empty() || address.size() != network.size() || !absl::SimpleAtoi(parts.second, &prefixLength) ||
      prefixLength > address.size() * CHAR_BIT) {
    return false;
  }
  for (size_t bit = 0; bit < prefixLength; ++bit) {
    const auto difference = static_cast<unsigned char>(address[bit / CHAR_BIT] ^ network[bit / CHAR_BIT]);
    if ((difference & (0x80U >> (bit % CHAR_BIT))) != 0) return false;
  }
  return true;
}

// `entry` is "*", a CIDR, or an address or domain with an optional port. A leading dot matches only subdomains.
bool matchesNoProxyEntry(const Url& server, std::string_view entry) {
  if (entry == "*") return true;
  if (entry.contains('/')) return isInNetwork(server.host, entry);
  if (parseIpAddress(entry).empty()) absl::ConsumeSuffix(&entry, absl::StrCat(":", server.port));
  if (const std::string address = parseIpAddress(server.host); !address.empty())
    return address == parseIpAddress(entry);
  if (entry.starts_with("*.")) entry.remove_prefix(1);
  if (entry.starts_with('.')) return server.host.ends_with(entry);
  return !entry.empty() && (server.host == entry || server.host.ends_with(absl::StrCat(".", entry)));
}

}  // namespace

std::string findEnvironmentProxy(const std::string& serverUrl) {
  const std::optional<Url> server = parseUrl(absl::AsciiStrToLower(serverUrl));
  if (!server) return "";
  const std::string variable = server->isHttps ? "HTTPS_PROXY" : "HTTP_PROXY";
  std::string proxy = readProxyVariable(variable);
  if (proxy.empty() || server->host == "localhost") return "";
  const std::string exclusions = "127.0.0.0/8,::1," + absl::AsciiStrToLower(readProxyVariable("NO_PROXY"));
  for (const std::string_view entry : absl::StrSplit(exclusions, ',')) {
    if (matchesNoProxyEntry(*server, absl::StripAsciiWhitespace(entry))) return "";
  }
  if (!proxy.contains("://")) proxy.insert(0, "http://");
  if (proxy.starts_with("http://")) return proxy;
  spdlog::warn("${} is not an http:// proxy, which is the only supported kind; connecting directly", variable);
  return "";
}

}  // namespace allot::kube
