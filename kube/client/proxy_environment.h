#pragma once

#include <string>

namespace allot::kube {

// The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY select for `serverUrl`, by the rules of Go and so of kubectl.
// Empty for a direct connection, which loopback always gets. libcurl's own rules differ: it ignores HTTP_PROXY and
// the ports in NO_PROXY, and proxies loopback.
std::string findEnvironmentProxy(const std::string& serverUrl);

}  // namespace allot::kube
