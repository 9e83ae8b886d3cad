#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/text.h"

namespace allot {

// A quantity of one resource, in exact thousandths of its unit (a core, a byte, a device). Parsing caps a quantity at
// 2^63 units, so sums over any realistic number of pods stay far inside 128 bits. It is packed because padding next to
// a ResourceId would be a third of the accounting's memory.
class [[gnu::packed, gnu::aligned(4)]] Amount {
 public:
  __extension__ using Wide = __int128;

  constexpr Amount() = default;
  static constexpr Amount fromThousandths(Wide count) { return Amount(count); }
  static constexpr Amount fromUnits(Wide count) { return Amount(count * 1000); }
  // The amount nearest to `units`, a fractional share that is not negative.
  static Amount fromNearestUnits(long double units);

  // A Kubernetes quantity that is not negative. Parts below a thousandth round up, as in the API server.
  static Result<Amount> parse(std::string_view text);

  [[nodiscard]] constexpr Wide toThousandths() const { return value_; }
  [[nodiscard]] long double toUnits() const { return static_cast<long double>(value_) / 1000; }
  [[nodiscard]] double toDouble() const { return static_cast<double>(value_) / 1000; }
  [[nodiscard]] constexpr bool isPositive() const { return value_ > 0; }
  [[nodiscard]] constexpr Amount roundDown() const { return Amount(value_ - (value_ % 1000)); }
  [[nodiscard]] constexpr Amount roundUp() const { return Amount(value_ + 999).roundDown(); }
  // How many times `part` fits in this amount, at most `limit`. `part` is positive.
  [[nodiscard]] int64_t countFitting(Amount part, int64_t limit = INT32_MAX) const;
  // A Kubernetes quantity, with a binary suffix where that is exact and `binary` is set.
  [[nodiscard]] std::string format(bool binary = false) const;

  constexpr Amount& operator+=(Amount other) { return *this = *this + other; }
  constexpr Amount& operator-=(Amount other) { return *this = *this - other; }
  friend constexpr Amount operator+(Amount a, Amount b) { return Amount(a.value_ + b.value_); }
  friend constexpr Amount operator-(Amount a, Amount b) { return Amount(a.value_ - b.value_); }
  friend constexpr Amount operator*(Amount a, int64_t multiplier) { return Amount(a.value_ * multiplier); }
  friend constexpr auto operator<=>(Amount, Amount) = default;
  template <class H>
  friend H AbslHashValue(H state, Amount amount) {
    return H::combine(std::move(state), static_cast<uint64_t>(amount.value_));
  }

 private:
  constexpr explicit Amount(Wide value) : value_(value) {}
  Wide value_ = 0;
};

// From 0% to 100%, in steps of 0.001%.
class Percent {
 public:
  constexpr Percent() = default;
  static constexpr Percent getHundredPercent() { return Percent(kHundredPercent); }
  static Result<Percent> parse(std::string_view text);

  [[nodiscard]] Amount applyTo(Amount amount) const {
    return Amount::fromThousandths(amount.toThousandths() * thousandths_ / kHundredPercent);
  }
  [[nodiscard]] long double toFraction() const { return static_cast<long double>(thousandths_) / kHundredPercent; }
  [[nodiscard]] std::string format() const;
  friend constexpr auto operator<=>(Percent, Percent) = default;

 private:
  static constexpr int32_t kHundredPercent = 100'000;
  constexpr explicit Percent(int32_t steps) : thousandths_(steps) {}
  int32_t thousandths_ = 0;
};

}  // namespace allot
