#include "kube/client/channel.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <simdjson.h>

namespace allot::kube {

HttpResult Channel::send(const HttpRequest& request) {
  const auto credential = connection_->credentials.getCredential();
  if (!credential) return std::unexpected(HttpError{credential.error()});
  const Credential& usedCredential = **credential;
  auto result = sendWithCredential(usedCredential, request);
  if (!result && result.error().untrusted) {
    connection_->reloadCaPem();
    if (connection_->getCaPem() == caPem_) return result;
    client_.reset();
    result = sendWithCredential(usedCredential, request);
  }
  if (!result || result->status != 401) return result;

  const auto refreshed = connection_->credentials.getCredential(&usedCredential);
  if (!refreshed)
    return HttpResponse{.status = 401, .body = "Unauthorized, and no new credentials: " + refreshed.error()};
  if ((*refreshed)->token == usedCredential.token && (*refreshed)->certificatePem == usedCredential.certificatePem)
    return result;
  return sendWithCredential(**refreshed, request);
}

HttpResult Channel::sendWithCredential(const Credential& credential, HttpRequest request) {
  const Config& config = connection_->config;
  if (!client_ || certificatePem_ != credential.certificatePem) {
    HttpOptions options{config.tls, timeout_, config.proxyUrl};
    options.tls.caPem = caPem_ = connection_->getCaPem();
    options.tls.certificatePem = certificatePem_ = credential.certificatePem;
    options.tls.keyPem = credential.keyPem;
    client_ = std::make_unique<HttpClient>(config.server, options);
  }
  request.headers.emplace_back("Accept", "application/json");
  request.headers.emplace_back("User-Agent", connection_->options.userAgent);
  // Like kubectl, never send a token without TLS.
  if (!credential.token.empty() && config.server.starts_with("https://"))
    request.headers.emplace_back("Authorization", "Bearer " + credential.token);
  return client_->send(request);
}

ApiResult toApiResult(HttpResult result) {
  if (!result) {
    HttpError& error = result.error();
    return std::unexpected(ApiError{.message = std::move(error.message), .unreachable = !error.sent});
  }
  if (result->status / 100 == 2) return std::move(result->body);
  simdjson::dom::parser parser;
  std::string_view statusMessage;
  std::string message = parser.parse(result->body)["message"].get(statusMessage) == simdjson::SUCCESS
                            ? std::string(statusMessage)
                            : absl::StrCat("HTTP ", result->status, ": ", result->body.substr(0, 300));
  absl::StripTrailingAsciiWhitespace(&message);
  return std::unexpected(ApiError{result->status, std::move(message), std::move(result->body)});
}

}  // namespace allot::kube
