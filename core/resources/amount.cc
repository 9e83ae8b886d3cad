#include "core/resources/amount.h"

#include <absl/numeric/int128.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>

namespace allot {
namespace {

using Wide = Amount::Wide;

constexpr Wide kMaxThousandths = Wide{INT64_MAX} * 1000;
constexpr std::array<std::string_view, 6> kBinarySuffixes = {"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};

struct Scale {
  int64_t powerOfTen = 0;
  int powerOfTwo = 0;
};

std::optional<Scale> parseSuffix(std::string_view suffix) {
  if (suffix.empty()) return Scale{};
  if (const auto* found = std::ranges::find(kBinarySuffixes, suffix); found != kBinarySuffixes.end()) {
    return Scale{.powerOfTwo = 10 * static_cast<int>(found - kBinarySuffixes.begin() + 1)};
  }
  if (suffix.size() == 1) {
    const size_t index = std::string_view("num_kMGTPE").find(suffix[0]);
    if (index == std::string_view::npos || suffix[0] == '_') return std::nullopt;
    return Scale{.powerOfTen = 3 * static_cast<int64_t>(index) - 9};
  }
  int32_t exponent = 0;
  if ((suffix[0] != 'e' && suffix[0] != 'E') || !absl::SimpleAtoi(suffix.substr(1), &exponent)) return std::nullopt;
  return Scale{.powerOfTen = exponent};
}

// digits x 2^powerOfTwo x 10^powerOfTen, rounded up and capped. Decimal digits keep it exact at any length.
Wide applyScale(std::string digits, Scale scale) {
  for (int doubled = 0; doubled < scale.powerOfTwo; doubled += 10) {
    int carry = 0;
    for (char& digit : digits | std::views::reverse) {
      carry += (digit - '0') * 1024;
      digit = static_cast<char>('0' + carry % 10);
      carry /= 10;
    }
    digits.insert(0, absl::StrCat(carry));
  }
  const int64_t wholeDigits = std::ssize(digits) + scale.powerOfTen;
  Wide value = 0;
  bool remainder = false;
  for (int64_t i = 0; i < std::ssize(digits); ++i) {
    const int digit = digits[static_cast<size_t>(i)] - '0';
    if (i < wholeDigits) {
      value = std::min(kMaxThousandths, value * 10 + digit);
    } else {
      remainder |= digit != 0;
    }
  }
  for (int64_t i = 0; i < scale.powerOfTen && value != 0 && value < kMaxThousandths; ++i) value *= 10;
  return std::min(kMaxThousandths, value + (remainder ? 1 : 0));
}

}  // namespace

Amount Amount::fromNearestUnits(long double units) {
  const long double thousandths = units * 1000 + 0.5L;
  // Converting to 128 bits is a slow library call.
  return Amount(thousandths < 9e18L ? static_cast<int64_t>(thousandths) : static_cast<Wide>(thousandths));
}

Result<Amount> Amount::parse(std::string_view text) {
  std::string_view remaining = trimWhitespace(text);
  if (remaining.starts_with('-')) return std::unexpected(absl::StrCat(quote(text), " is negative"));
  if (remaining.starts_with('+')) remaining.remove_prefix(1);

  std::string digits;
  std::optional<size_t> point;
  for (; !remaining.empty(); remaining.remove_prefix(1)) {
    if (remaining[0] == '.' && !point) {
      point = digits.size();
    } else if (absl::ascii_isdigit(static_cast<unsigned char>(remaining[0]))) {
      digits += remaining[0];
    } else {
      break;
    }
  }
  std::optional<Scale> scale = parseSuffix(trimWhitespace(remaining));
  if (digits.empty() || !scale) {
    return std::unexpected(absl::StrCat(quote(text), " is not a quantity such as 2, 500m or 8Gi"));
  }
  scale->powerOfTen += 3 - static_cast<int64_t>(digits.size() - point.value_or(digits.size()));
  return Amount(applyScale(std::move(digits), *scale));
}

int64_t Amount::countFitting(Amount part, int64_t limit) const {
  return value_ <= 0 ? 0 : static_cast<int64_t>(std::min<Wide>(value_ / part.value_, limit));
}

std::string Amount::format(bool binary) const {
  if (value_ % 1000 != 0) return absl::StrFormat("%dm", absl::int128(value_));
  Wide whole = value_ / 1000;
  std::string_view suffix;
  for (const std::string_view next : kBinarySuffixes) {
    if (!binary || whole == 0 || whole % 1024 != 0) break;
    whole /= 1024;
    suffix = next;
  }
  return absl::StrFormat("%d%s", absl::int128(whole), suffix);
}

Result<Percent> Percent::parse(std::string_view text) {
  const std::string_view trimmed = trimWhitespace(text);
  if (trimmed.ends_with('%')) {
    const std::string_view number = trimWhitespace(trimmed.substr(0, trimmed.size() - 1));
    const Result<Amount> value = Amount::parse(number);
    if (value && number.find_first_not_of("0123456789.") == std::string_view::npos &&
        *value <= Amount::fromUnits(100)) {
      return Percent(static_cast<int32_t>(value->toThousandths()));
    }
  }
  return std::unexpected(absl::StrCat(quote(text), " is not a percentage from 0% to 100%"));
}

std::string Percent::format() const { return absl::StrCat(thousandths_ / 1000.0, "%"); }

}  // namespace allot
