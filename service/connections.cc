#include "service/connections.h"

#include <sys/socket.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace allot {

using Clock = std::chrono::steady_clock;

ConnectionGuard::ConnectionGuard(ConnectionLimiter& limiter, int socket) : limiter_(limiter) {
  const std::scoped_lock lock(limiter_.mutex_);
  entry_ = limiter_.entries_.insert(limiter_.entries_.end(), {socket, Clock::now()});
  if (++limiter_.connectionCount_ > limiter_.maxConnections_) limiter_.evictConnection(false);
}

ConnectionGuard::~ConnectionGuard() {
  const std::scoped_lock lock(limiter_.mutex_);
  limiter_.setBodyBytes(*entry_, 0);
  if (!entry_->evicted) --limiter_.connectionCount_;
  limiter_.entries_.erase(entry_);
  limiter_.entryRemoved_.notify_all();
}

void ConnectionGuard::reserveBodyBytes(size_t bytes) {
  const std::scoped_lock lock(limiter_.mutex_);
  if (!entry_->evicted) limiter_.setBodyBytes(*entry_, bytes);
  while (limiter_.totalBodyBytes_ > limiter_.maxTotalBodyBytes_) limiter_.evictConnection(true);
}

void ConnectionGuard::beginHandler() {
  const std::scoped_lock lock(limiter_.mutex_);
  entry_->inHandler = true;
}

void ConnectionGuard::endHandler() {
  const std::scoped_lock lock(limiter_.mutex_);
  entry_->inHandler = false;
  entry_->waitingSince = Clock::now();
  limiter_.setBodyBytes(*entry_, 0);
}

void ConnectionLimiter::closeAll() {
  std::unique_lock lock(mutex_);
  entryRemoved_.wait_for(lock, std::chrono::seconds(1), [&] { return entries_.empty(); });
  for (const Entry& entry : entries_) {
    if (!entry.inHandler) ::shutdown(entry.socket, SHUT_RDWR);
  }
}

void ConnectionLimiter::setBodyBytes(Entry& entry, size_t bytes) {
  totalBodyBytes_ = totalBodyBytes_ - std::exchange(entry.bodyBytes, bytes) + bytes;
}

// There is always a candidate: the connection that has just exceeded the limit.
void ConnectionLimiter::evictConnection(bool largestBodyFirst) {
  auto candidates =
      entries_ | std::views::filter([](const Entry& entry) { return !entry.inHandler && !entry.evicted; });
  const auto now = Clock::now();
  Entry& victim = *std::ranges::max_element(candidates, {}, [&](const Entry& entry) {
    return std::pair{largestBodyFirst ? entry.bodyBytes : 0, now - entry.waitingSince};
  });
  ::shutdown(victim.socket, SHUT_RDWR);
  victim.evicted = true;
  setBodyBytes(victim, 0);
  --connectionCount_;
}

}  // namespace allot
