#pragma once

#include <absl/base/prefetch.h>

#include <memory>
#include <span>

#include "core/api/reservation.h"
#include "core/base/box.h"

namespace allot {

// Amounts over time, stored as the points at which they change.
template <class Key>
class Timeline {
 public:
  // A negative `multiplier` undoes an earlier call exactly.
  void add(Span span, const auto& amounts, int64_t multiplier) {
    if (span.getLength() <= 0) return;
    const size_t first = splitAt(span.start);
    const size_t last = splitAt(span.end);
    for (size_t i = first; i < last; ++i) {
      auto& pointAmounts = points_[i].amounts;
      if (pointAmounts == nullptr) pointAmounts.emplace();
      for (const auto& [key, amount] : amounts) pointAmounts->add(key, amount * multiplier);
      if (pointAmounts->empty()) pointAmounts.reset();
    }
    mergeWithPrevious(last);
    mergeWithPrevious(first);
  }

  // Calls `visit(step, amounts)` for each non-empty step that overlaps `span`. Steps are not clipped to `span`.
  void forEach(Span span, const auto& visit) const {
    const size_t first = std::max<size_t>(findNextIndex(span.start), 1);
    size_t fetched = first - 1;
    for (size_t i = first; i < points_.size() && points_[i - 1].at < span.end; ++i) {
      // A large plan is mostly out of the cache.
      for (; fetched < std::min(i + kPrefetchDistance, points_.size()) && points_[fetched].at < span.end; ++fetched) {
        if (points_[fetched].amounts == nullptr) continue;
        const auto bytes = std::as_bytes(std::span(points_[fetched].amounts.get(), 1));
        for (size_t at = 0; at < bytes.size(); at += 64) absl::PrefetchToLocalCache(&bytes[at]);
      }
      const Point& point = points_[i - 1];
      if (point.amounts != nullptr) visit(Span{point.at, points_[i].at}, *point.amounts);
    }
  }

  [[nodiscard]] Amounts<Key> getPeak(Span span) const {
    Amounts<Key> maximum;
    forEach(span, [&](Span, const Amounts<Key>& amounts) { maximum.setToMax(amounts); });
    return maximum;
  }

  [[nodiscard]] bool empty() const { return points_.empty(); }

 private:
  static constexpr size_t kPrefetchDistance = 8;

  // Small, so that a search stays in the cache and an insertion moves little.
  struct Point {
    WholeSeconds at = 0;
    Box<Amounts<Key>> amounts;  // null if all are zero
  };

  [[nodiscard]] size_t findNextIndex(WholeSeconds at) const {
    return static_cast<size_t>(std::ranges::upper_bound(points_, at, {}, &Point::at) - points_.begin());
  }
  size_t splitAt(WholeSeconds at) {
    const size_t next = findNextIndex(at);
    if (next > 0 && points_[next - 1].at == at) return next - 1;
    Box<Amounts<Key>> amounts = next > 0 ? points_[next - 1].amounts : Box<Amounts<Key>>();

    points_.insert(points_.begin() + static_cast<std::ptrdiff_t>(next), {at, std::move(amounts)});
    return next;
  }
  void mergeWithPrevious(size_t index) {
    const Amounts<Key>* current = points_[index].amounts.get();
    const Amounts<Key>* previous = index > 0 ? points_[index - 1].amounts.get() : nullptr;
    if (current == nullptr || previous == nullptr ? current == previous : *current == *previous) {
      points_.erase(points_.begin() + static_cast<std::ptrdiff_t>(index));
    }
  }

  std::vector<Point> points_;  // each applies until the next; the last is empty
};

}  // namespace allot
