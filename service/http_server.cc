#include "service/http_server.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <httplib.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include <future>
#include <semaphore>

#include "service/connections.h"

namespace allot {
namespace {

// httplib::ThreadPool counts a thread as idle until it wakes. In a burst it would queue two connections for one thread,
// and the second would wait until the first closes. Submitting one at a time prevents that.
class HandoffQueue final : public httplib::TaskQueue {
 public:
  explicit HandoffQueue(size_t maxThreads) : pool_(1, maxThreads) {}

  bool enqueue(std::function<void()> task) override {
    queueSlot_.acquire();
    return pool_.enqueue([this, task = std::move(task)] {
      queueSlot_.release();
      task();
    });
  }
  void shutdown() override { pool_.shutdown(); }

 private:
  std::binary_semaphore queueSlot_{1};
  httplib::ThreadPool pool_;
};

void writeResponse(Response response, httplib::Response& out) {
  out.status = response.status;
  out.set_header("X-Content-Type-Options", "nosniff");
  if (response.status == 401) out.set_header("WWW-Authenticate", "Bearer");
  if (!response.getNextChunk) return out.set_content(std::move(response.body), response.contentType);
  out.set_chunked_content_provider(response.contentType,
                                   [getNextChunk = std::move(response.getNextChunk)](size_t, httplib::DataSink& sink) {
                                     const std::string chunk = getNextChunk();
                                     if (!chunk.empty()) return sink.write(chunk.data(), chunk.size());
                                     sink.done();
                                     return true;
                                   });
}

// Real clients send one unencoded body with a Content-Length. httplib's decoders for the rest are its least safe part.
std::expected<size_t, Response> getBodyLength(const httplib::Request& request, size_t maxBodyBytes) {
  size_t length = 0;
  if (request.has_header("Transfer-Encoding") || request.has_header("Content-Encoding") ||
      request.is_multipart_form_data() || !absl::SimpleAtoi(request.get_header_value("Content-Length", "0"), &length)) {
    return std::unexpected(Response::text(411, "send an uncompressed body with a Content-Length\n"));
  }
  if (length <= maxBodyBytes) return length;
  return std::unexpected(Response::text(
      413, absl::StrCat("Content-Length ", length, " exceeds the request body limit of ", maxBodyBytes, " bytes\n")));
}

// Repeats a BIO call that a signal interrupted. With a socket timeout, even SIGCONT does that.
int retryIfInterrupted(const auto& call) {
  while (true) {
    errno = 0;
    if (const int result = call(); result > 0 || errno != EINTR) return result;
  }
}

// A connection from which httplib can read at most `readLimit` bytes. Otherwise it would decode even a rejected body,
// to skip it. Calls block, up to the timeouts that httplib sets on each accepted socket.
class LimitedStream final : public httplib::Stream {
 public:
  // Without `tlsContext`, the connection is plain TCP.
  LimitedStream(socket_t socket, SSL_CTX* tlsContext) : socket_(socket), writer_(BIO_new_socket(socket, BIO_NOCLOSE)) {
    if (tlsContext != nullptr) writer_ = pushFilter(BIO_new_ssl(tlsContext, 0), writer_);
    reader_.reset(pushFilter(BIO_new(BIO_f_buffer()), writer_));
  }

  bool completeHandshake() {
    return retryIfInterrupted([&] { return static_cast<int>(BIO_do_handshake(writer_)); }) > 0;
  }
  [[nodiscard]] bool waitForInput(std::chrono::milliseconds timeout) const {
    pollfd input{.fd = socket_, .events = POLLIN};
    return is_readable() || ::poll(&input, 1, static_cast<int>(timeout.count())) > 0;
  }

  ssize_t read(char* data, size_t size) override {
    if (readLimit == 0) return -1;
    const int count =
        retryIfInterrupted([&] { return BIO_read(reader_.get(), data, clampToInt(std::min(size, readLimit))); });
    if (count > 0) readLimit -= static_cast<size_t>(count);
    return count;
  }
  ssize_t write(const char* data, size_t size) override {
    const int count = retryIfInterrupted([&] { return BIO_write(writer_, data, clampToInt(size)); });
    return count > 0 ? count : -1;  // httplib would repeat a write that returns 0.
  }
  [[nodiscard]] bool is_readable() const override { return BIO_ctrl_pending(reader_.get()) > 0; }
  [[nodiscard]] bool wait_readable() const override { return true; }
  [[nodiscard]] bool wait_writable() const override { return true; }
  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  [[nodiscard]] socket_t socket() const override { return socket_; }
  [[nodiscard]] time_t duration() const override { return 0; }

  size_t readLimit = 0;

 private:
  static int clampToInt(size_t size) { return static_cast<int>(std::min<size_t>(size, INT_MAX)); }
  static BIO* pushFilter(BIO* filter, BIO* next) {
    if (filter == nullptr || next == nullptr) throw std::bad_alloc();
    return BIO_push(filter, next);
  }

  const socket_t socket_;
  BIO* writer_;  // The rest of reader_'s chain, which owns it.
  std::unique_ptr<BIO, decltype(&BIO_free_all)> reader_{nullptr, BIO_free_all};
};

std::string getPeerAddress(socket_t socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  if (::getpeername(socket, address, &length) == 0)
    ::getnameinfo(address, length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return std::string(absl::StripPrefix(host.data(), "::ffff:"));
}

// Closing a socket with unread input resets the connection, and the client would not receive the error response.
void discardInput(socket_t socket) {
  ::shutdown(socket, SHUT_WR);
  std::array<char, 16384> buffer{};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (std::chrono::steady_clock::now() < deadline && ::recv(socket, buffer.data(), buffer.size(), 0) > 0) {
  }
}

// "::" also accepts IPv4, but a kernel can be built or booted without IPv6.
const char* getWildcardHost() {
  const int probe = ::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return "0.0.0.0";
  ::close(probe);
  return "::";
}

// Replaces httplib's keep-alive loop. That loop exposes no socket by which to evict a client, has no limit on the size
// of the request head, and reads on after a rejected request.
class BoundedServer final : public httplib::Server {
 public:
  explicit BoundedServer(const ServerOptions& options)
      : connections(options.maxConnections, options.maxBodyBytes * kMaxConcurrentFullBodies),
        largeBodyBytes_(options.maxBodyBytes / 128),
        authorizePath_(options.authorizePath) {}

  // SSLServer::update_certs_pem is no substitute: it drops the chain, and a mismatched key breaks the live context.
  Result<void> setIdentity(const ServerIdentity& tls) {
    auto owner = std::make_shared<httplib::SSLServer>(httplib::SSLServer::PemMemory{
        tls.certificatePem.c_str(), tls.certificatePem.size(), tls.keyPem.c_str(), tls.keyPem.size(),
        tls.clientCaPem.empty() ? nullptr : tls.clientCaPem.c_str(), tls.clientCaPem.size(), nullptr});
    if (!owner->is_valid()) return std::unexpected("the certificate or its key cannot be read, or they do not match");
    auto* context = static_cast<SSL_CTX*>(owner->tls_context());
    SSL_CTX_set_num_tickets(context, 0);     // The API server opens many connections in a burst, and resumes none.
    SSL_CTX_set_quiet_shutdown(context, 1);  // Sending close_notify could block on a client that is not reading.
    const std::scoped_lock lock(tlsMutex_);
    tlsContext_ = {std::move(owner), context};
    return {};
  }

  Response runHandler(const Route& route, const Request& request) {
    currentConnection->beginHandler();
    const absl::Cleanup endHandler = [] { currentConnection->endHandler(); };
    if (request.body.size() <= largeBodyBytes_) return route.handler(request);
    // Parsing allocates many times the body's size, and a thread keeps that memory until it exits.
    largeBodySlots_.acquire();
    const absl::Cleanup releaseSlot = [&] { largeBodySlots_.release(); };
    return std::async(std::launch::async, route.handler, request).get();
  }

  ConnectionLimiter connections;

 private:
  static constexpr size_t kMaxConcurrentFullBodies = 8;
  static constexpr size_t kMaxHeadBytes = 32768;
  static constexpr std::chrono::milliseconds kStopCheckInterval{200};
  static inline thread_local ConnectionGuard* currentConnection = nullptr;

  bool process_and_close_socket(socket_t socket) override {
    const absl::Cleanup closeSocket = [socket] { ::close(socket); };
    ConnectionGuard guard(connections, socket);
    currentConnection = &guard;
    const absl::Cleanup resetThreadState = [] {
      currentConnection = nullptr;
      ERR_clear_error();
    };
    const std::shared_ptr<SSL_CTX> tlsContext = getTlsContext();
    LimitedStream stream(socket, tlsContext.get());
    if (tlsContext && !stream.completeHandshake()) return false;
    const std::string clientAddress = getPeerAddress(socket);

    for (bool closing = false; !closing && waitForRequest(stream); closing |= isStopping()) {
      bool rejected = true;  // Stays set if httplib cannot parse the head.
      const auto checkHead = [&](httplib::Request& request) {
        const auto length = getBodyLength(request, payload_max_length_);
        if (authorizePath_) request.path = authorizePath_(request.path).value_or("");
        rejected = !length || request.path.empty();
        stream.readLimit = rejected ? 0 : *length;
        guard.reserveBodyBytes(stream.readLimit);
        request.ranges.clear();
      };
      stream.readLimit = kMaxHeadBytes;
      if (!process_request(stream, clientAddress, 0, "", 0, false, closing, checkHead)) return false;
      // Unread body bytes must not be parsed as the next request.
      if (rejected || stream.readLimit > 0) {
        discardInput(socket);
        break;
      }
    }
    return true;
  }

  [[nodiscard]] bool waitForRequest(const LimitedStream& stream) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(keep_alive_timeout_sec_);
    while (!stream.waitForInput(kStopCheckInterval)) {
      if (isStopping() || std::chrono::steady_clock::now() > deadline) return false;
    }
    return true;
  }

  [[nodiscard]] bool isStopping() const { return svr_sock_ == INVALID_SOCKET; }

  std::shared_ptr<SSL_CTX> getTlsContext() {
    const std::scoped_lock lock(tlsMutex_);
    return tlsContext_;
  }

  const size_t largeBodyBytes_;
  const decltype(ServerOptions::authorizePath) authorizePath_;
  std::counting_semaphore<> largeBodySlots_{2};
  std::mutex tlsMutex_;
  std::shared_ptr<SSL_CTX> tlsContext_;  // Null for plain HTTP.
};

}  // namespace

Result<ListenAddress> ListenAddress::parse(std::string_view text) {
  text = trimWhitespace(text);
  const size_t colon = text.rfind(':');
  uint32_t port = 0;
  if (colon == std::string_view::npos || !absl::SimpleAtoi(text.substr(colon + 1), &port) || port == 0 ||
      port > UINT16_MAX) {
    return std::unexpected(absl::StrCat(quote(text), " is not an address such as 127.0.0.1:8888 or :8080"));
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return ListenAddress{std::string(host.empty() ? getWildcardHost() : host), static_cast<uint16_t>(port)};
}

bool ListenAddress::isLoopback() const {
  in_addr address{};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET);
}

struct HttpServer::Listener {
  explicit Listener(const ServerOptions& options) : server(options) {}

  BoundedServer server;
  std::jthread thread;
};

HttpServer::HttpServer(std::unique_ptr<Listener> listener) : listener_(std::move(listener)) {}

HttpServer::~HttpServer() {
  listener_->server.stop();
  listener_->server.connections.closeAll();
}

Result<std::unique_ptr<HttpServer>> HttpServer::listen(const ServerOptions& options, const std::vector<Route>& routes) {
  auto listener = std::make_unique<Listener>(options);
  BoundedServer& server = listener->server;
  if (options.tls) {
    if (const Result<void> result = server.setIdentity(*options.tls); !result) return std::unexpected(result.error());
  }

  // Evicted connections keep their threads until they have closed.
  server.new_task_queue = [maxThreads = options.maxConnections * 2] { return new HandoffQueue(maxThreads); };
  server.set_tcp_nodelay(true);
  server.set_keep_alive_max_count(SIZE_MAX);
  server.set_keep_alive_timeout(options.idleSeconds);
  server.set_payload_max_length(options.maxBodyBytes);
  // The default, SO_REUSEPORT, would let a second Allot share the port unnoticed.
  server.set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  server.set_pre_routing_handler([limit = options.maxBodyBytes](const httplib::Request& in, httplib::Response& out) {
    const auto length = getBodyLength(in, limit);
    if (length && !in.path.empty()) return httplib::Server::HandlerResponse::Unhandled;
    writeResponse(length.error_or(Response::text(403, "the path has no valid token\n")), out);
    return httplib::Server::HandlerResponse::Handled;
  });
  server.set_exception_handler(
      [](const httplib::Request&, httplib::Response& response, const std::exception_ptr& exception) {
        try {
          std::rethrow_exception(exception);
        } catch (const std::exception& error) {
          spdlog::error("a request failed: {}", error.what());
        }
        writeResponse(Response::text(500, "internal error\n"), response);
      });
  for (const Route& route : routes) {
    const httplib::Server::Handler handler = [&server, route](const httplib::Request& in, httplib::Response& out) {
      const std::string authorization = in.get_header_value("Authorization");
      writeResponse(server.runHandler(route, {in.body, in.params, in.remote_addr, authorization}), out);
    };
    route.method == Route::Method::Get ? server.Get(route.path, handler) : server.Post(route.path, handler);
  }

  const ListenAddress& address = options.address;
  if (!server.bind_to_port(address.host, address.port)) {
    return std::unexpected(
        absl::StrCat("cannot listen on ", address.host, ":", address.port, ": ", std::strerror(errno)));
  }
  listener->thread = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(listener)));
}

Result<void> HttpServer::replaceIdentity(const ServerIdentity& identity) {
  return listener_->server.setIdentity(identity);
}

}  // namespace allot
