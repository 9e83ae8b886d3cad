#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/text.h"

namespace allot {

struct ListenAddress {
  std::string host;
  uint16_t port = 0;

  // "host:port", "[::1]:port", or ":port" for every interface, with both IPv4 and IPv6.
  static Result<ListenAddress> parse(std::string_view text);
  [[nodiscard]] bool isLoopback() const;
};

struct Request {
  const std::string& body;
  const std::multimap<std::string, std::string>& query;
  std::string_view clientAddress;  // An IPv4 address is never mapped into IPv6.
  std::string_view authorization;  // The header's value.
};

struct Response {
  int status = 200;
  std::string body;
  std::string contentType = "application/json";
  // Replaces `body` if that is too large to buffer. Returns an empty string after the last chunk.
  std::function<std::string()> getNextChunk;

  static Response text(int status, std::string body) { return {status, std::move(body), "text/plain; charset=utf-8"}; }
};

struct Route {
  enum class Method { Get, Post };
  Method method{};
  std::string path;
  std::function<Response(const Request&)> handler;
};

struct ServerIdentity {
  std::string certificatePem;
  std::string keyPem;
  std::string clientCaPem;  // If set, every client must present a certificate that it signed.

  bool operator==(const ServerIdentity&) const = default;
};

struct ServerOptions {
  ListenAddress address;
  size_t maxBodyBytes = 0;
  size_t maxConnections = 256;
  int idleSeconds = 10;
  std::optional<ServerIdentity> tls;
  // If set, maps each request's path to a route's. Without a result, the request gets a 403 and its body is not read.
  std::function<std::optional<std::string>(std::string_view path)> authorizePath;
};

// Serves each connection on a thread of its own, so that a slow call delays no other. Stops when destroyed.
class HttpServer {
 public:
  static Result<std::unique_ptr<HttpServer>> listen(const ServerOptions& options, const std::vector<Route>& routes);
  ~HttpServer();

  // For new connections. The server must have been started with TLS.
  Result<void> replaceIdentity(const ServerIdentity& identity);

 private:
  struct Listener;
  explicit HttpServer(std::unique_ptr<Listener> listener);
  std::unique_ptr<Listener> listener_;
};

}  // namespace allot
