#pragma once

#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <string>

#include "sandbox/error.h"

namespace allot::sandbox {

inline sockaddr_in makeLoopbackAddress(int port) {
  return {AF_INET, htons(static_cast<uint16_t>(port)), {htonl(INADDR_LOOPBACK)}};
}

// One end of a loopback connection, for tests that control every byte.
class Socket {
 public:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  // Connects to the port of an http or https URL on loopback.
  explicit Socket(const std::string& url) : Socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const sockaddr_in address = makeLoopbackAddress(std::stoi(url.substr(url.rfind(':') + 1)));
    const timeval timeout{.tv_sec = 30};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
      ::setsockopt(descriptor_, SOL_SOCKET, option, &timeout, sizeof timeout);
    if (::connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw Error("cannot connect to " + url);
    if (!url.starts_with("https:")) return;
    static const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> kContext(SSL_CTX_new(TLS_client_method()),
                                                                            SSL_CTX_free);
    tls_.reset(SSL_new(kContext.get()));
    SSL_set_fd(tls_.get(), descriptor_);
    if (SSL_connect(tls_.get()) != 1) throw Error("no TLS handshake with " + url);
  }
  ~Socket() { ::close(descriptor_); }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  // Returns whether all of `bytes` was sent.
  bool send(std::string_view bytes) {
    return (tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
                 : ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL)) == std::ssize(bytes);
  }

  // The next bytes received. Empty once the connection is closed.
  std::string receive() {
    std::array<char, 16384> buffer{};
    const ssize_t count = tls_ ? SSL_read(tls_.get(), buffer.data(), buffer.size())
                               : ::recv(descriptor_, buffer.data(), buffer.size(), 0);
    return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
  }

  // May be called from another thread.
  void shutdown() const { ::shutdown(descriptor_, SHUT_RDWR); }

 private:
  const int descriptor_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
};

}  // namespace allot::sandbox
