#include "kube/client/url.h"

#include <curl/curl.h>

#include <memory>

namespace allot::kube {

std::optional<Url> parseUrl(const std::string& text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle(curl_url(), curl_url_cleanup);
  if (curl_url_set(handle.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) return std::nullopt;
  const auto getPart = [&](CURLUPart part) {
    char* value = nullptr;
    if (curl_url_get(handle.get(), part, &value, CURLU_DEFAULT_PORT) != CURLUE_OK) return std::string();
    return std::string(std::unique_ptr<char, decltype(&curl_free)>(value, curl_free).get());
  };
  const std::string scheme = getPart(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return std::nullopt;
  Url url{.isHttps = scheme == "https",
          .hasUserInfo = !getPart(CURLUPART_USER).empty() || !getPart(CURLUPART_PASSWORD).empty(),
          .host = getPart(CURLUPART_HOST),
          .port = getPart(CURLUPART_PORT),
          .path = getPart(CURLUPART_PATH)};
  if (url.path.ends_with('/')) url.path.pop_back();
  return url;
}

}  // namespace allot::kube
