#include "sandbox/ports.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <random>

#include "sandbox/error.h"

namespace allot::sandbox {

int allocatePort() {
  // Below the ephemeral port range, so a port is still free when its server restarts.
  constexpr unsigned kFirstPort = 12000;
  constexpr unsigned kPortCount = 20000;
  static std::atomic<unsigned> next = std::random_device()() % kPortCount;
  for (unsigned attempt = 0; attempt < kPortCount; ++attempt) {
    const auto port = static_cast<uint16_t>(kFirstPort + next++ % kPortCount);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int probe = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const bool isFree = ::bind(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    ::close(probe);
    if (isFree) return port;
  }
  throw Error("no loopback port is free");
}

std::string formatLoopbackAddress(int port) { return "127.0.0.1:" + std::to_string(port); }

}  // namespace allot::sandbox
