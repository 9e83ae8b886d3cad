#pragma once

#include <bitset>

#include "core/api/reservation.h"

namespace allot {

// The five fields of a crontab line, or a name such as @daily.
class Cron {
 public:
  static Result<Cron> parse(std::string_view text);

  // The first `maxCount` times in `span` at which the local time in `zone` matches. A time that a UTC offset change
  // skips occurs at the change, and one that it repeats occurs only the first time.
  [[nodiscard]] std::vector<WholeSeconds> listOccurrences(absl::TimeZone zone, Span span, size_t maxCount) const;

 private:
  using Values = std::bitset<64>;

  [[nodiscard]] bool matches(absl::CivilDay day) const;

  Values minutes_;
  Values hours_;
  Values days_;
  Values months_;
  Values weekdays_;
  bool eitherDay_ = false;  // as in cron: when both day fields are restricted, one match is enough
};

}  // namespace allot
