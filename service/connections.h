#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>

namespace allot {

// Limits the number of a server's open connections, and the total size of their request bodies. At a limit it evicts a
// connection that is waiting for its client, so that idle or slow clients cannot starve the others. Thread-safe.
class ConnectionLimiter {
 public:
  ConnectionLimiter(size_t maxConnections, size_t maxTotalBodyBytes)
      : maxConnections_(maxConnections), maxTotalBodyBytes_(maxTotalBodyBytes) {}

  // Waits up to 1 s for the connections to close, then shuts down each that is not running a handler.
  void closeAll();

 private:
  friend class ConnectionGuard;

  struct Entry {
    int socket = -1;
    std::chrono::steady_clock::time_point waitingSince;
    size_t bodyBytes = 0;
    bool inHandler = false;
    bool evicted = false;
  };

  void setBodyBytes(Entry& entry, size_t bytes);
  void evictConnection(bool largestBodyFirst);

  const size_t maxConnections_;
  const size_t maxTotalBodyBytes_;
  std::mutex mutex_;
  std::condition_variable entryRemoved_;
  std::list<Entry> entries_;
  size_t connectionCount_ = 0;  // Both totals exclude evicted connections.
  size_t totalBodyBytes_ = 0;
};

// Registers one connection with `limiter`. It must be destroyed before `socket` is closed.
class ConnectionGuard {
 public:
  ConnectionGuard(ConnectionLimiter& limiter, int socket);
  ~ConnectionGuard();
  ConnectionGuard(const ConnectionGuard&) = delete;
  ConnectionGuard& operator=(const ConnectionGuard&) = delete;

  void reserveBodyBytes(size_t bytes);
  // Between these two calls, the connection is not evicted.
  void beginHandler();
  void endHandler();

 private:
  ConnectionLimiter& limiter_;
  std::list<ConnectionLimiter::Entry>::iterator entry_;
};

}  // namespace allot
