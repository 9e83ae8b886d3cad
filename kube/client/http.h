#pragma once

#include <chrono>
#include <expected>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allot::kube {

struct TlsOptions {
  std::string caPem;       // The only roots to trust. Empty: the system's.
  std::string serverName;  // The name to send as SNI and to verify, if it is not the URL's host.
  std::string certificatePem;
  std::string keyPem;
  bool insecure = false;

  bool operator==(const TlsOptions&) const = default;
};

struct HttpOptions {
  TlsOptions tls;
  std::chrono::milliseconds timeout = std::chrono::seconds(30);  // For each wait on the network.
  std::string proxyUrl;                        // http://[user:password@]host[:port]. Empty: a direct connection.
  size_t maxResponseBytes = size_t{1} << 30U;  // For a body that is not passed to a receiver.
};

struct HttpRequest {
  std::string method = "GET";
  std::string path;  // Sent as given: escape its parts with urlEscape.
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
  // If set, receives the body of a 200 response in chunks, and must not throw. Returning false ends the request.
  std::function<bool(std::string_view)> receiver;
  std::stop_token stop;  // Cancels the request from another thread.
};

struct HttpResponse {
  int status = 0;
  std::string body;
  std::string contentType;
  std::string retryAfter;
};

struct HttpError {
  std::string message;
  bool sent = false;  // Whether the server may have seen the request.
  bool timedOut = false;
  bool untrusted = false;  // Whether the server's certificate failed verification.
};

using HttpResult = std::expected<HttpResponse, HttpError>;

// One kept-alive connection to `url` (http[s]://host[:port][/prefix]). It serves one request at a time.
// If a reused connection closes before the response, a GET is sent again. No other method is ever sent twice.
class HttpClient {
 public:
  explicit HttpClient(const std::string& url, const HttpOptions& options = {});
  ~HttpClient();

  HttpResult get(std::string path);
  HttpResult post(std::string path, std::string body, std::string contentType = "application/json");
  HttpResult send(const HttpRequest& request);

  // Why no request can succeed, such as a malformed URL or key. Empty if the client is usable.
  [[nodiscard]] const std::string& getConfigError() const;

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

// Percent-encodes a path segment or a query value.
std::string urlEscape(std::string_view text);

// Appends `parameters` ("a=1&b=2") to a path that may have a query already.
std::string withQuery(std::string_view path, std::string_view parameters);

}  // namespace allot::kube
