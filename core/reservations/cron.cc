#include "core/reservations/cron.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <array>

namespace allot {
namespace {

struct Field {
  std::string_view name;
  size_t min = 0;
  size_t max = 0;
  std::string_view names;  // for the values from `min` on
};

constexpr std::array<Field, 5> kFields{{{"minute", 0, 59},
                                        {"hour", 0, 23},
                                        {"day of the month", 1, 31},
                                        {"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"},
                                        {"day of the week", 0, 7, "sun mon tue wed thu fri sat"}}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kMacros{{{"@hourly", "0 * * * *"},
                                                                                {"@daily", "0 0 * * *"},
                                                                                {"@midnight", "0 0 * * *"},
                                                                                {"@weekly", "0 0 * * 0"},
                                                                                {"@monthly", "0 0 1 * *"}}};

std::optional<size_t> parseValue(std::string_view text, const Field& field) {
  const std::vector<std::string_view> names = splitList(field.names, " ");
  if (const auto name = std::ranges::find(names, text); name != names.end()) {
    return field.min + static_cast<size_t>(name - names.begin());
  }
  size_t value = 0;
  if (!absl::SimpleAtoi(text, &value) || value < field.min || value > field.max) return std::nullopt;
  return value;
}

// One of *, 5, 1-5, */15, 5/15 and 1-5/2.
bool addRange(std::string_view text, const Field& field, std::bitset<64>& values) {
  const std::pair<std::string_view, std::string_view> stepped = absl::StrSplit(text, absl::MaxSplits('/', 1));
  size_t step = 1;
  if (text.contains('/') && (!absl::SimpleAtoi(stepped.second, &step) || step == 0 || step > field.max)) return false;
  std::optional<size_t> first = field.min;
  std::optional<size_t> last = field.max;
  if (stepped.first != "*" && stepped.first != "?") {
    const std::pair<std::string_view, std::string_view> ends = absl::StrSplit(stepped.first, absl::MaxSplits('-', 1));
    first = parseValue(ends.first, field);
    if (stepped.first.contains('-')) {
      last = ends.second == "sun" && first > 0U ? parseValue("7", field) : parseValue(ends.second, field);
    } else if (!text.contains('/')) {
      last = first;
    }
  }
  if (!first || !last || *first > *last) return false;
  for (size_t value = *first; value <= *last; value += step) values.set(value);
  return true;
}

}  // namespace

Result<Cron> Cron::parse(std::string_view text) {
  std::string lower = absl::AsciiStrToLower(trimWhitespace(text));
  for (const auto& [name, expansion] : kMacros) {
    if (lower == name) lower = expansion;
  }
  const std::vector<std::string_view> parts = splitList(lower, " \t");
  if (parts.size() != kFields.size()) {
    return std::unexpected(absl::StrCat(quote(text), " is not five fields such as \"0 20 * * 1-5\""));
  }
  Cron cron;
  const std::array values{&cron.minutes_, &cron.hours_, &cron.days_, &cron.months_, &cron.weekdays_};
  for (size_t i = 0; i < parts.size(); ++i) {
    const Field& field = kFields[i];
    for (const std::string_view range : absl::StrSplit(parts[i], ',')) {
      if (addRange(range, field, *values[i])) continue;
      return std::unexpected(
          absl::StrCat(quote(range), " is not a valid ", field.name, " (", field.min, " to ", field.max, ")"));
    }
  }
  if (cron.weekdays_[7]) cron.weekdays_.set(0);
  const auto isRestricted = [](std::string_view part) { return !part.starts_with('*') && !part.starts_with('?'); };
  cron.eitherDay_ = isRestricted(parts[2]) && isRestricted(parts[4]);
  return cron;
}

bool Cron::matches(absl::CivilDay day) const {
  const bool byDate = days_[static_cast<size_t>(day.day())];
  const bool byWeekday = weekdays_[(static_cast<size_t>(absl::GetWeekday(day)) + 1) % 7];
  return months_[static_cast<size_t>(day.month())] && (eitherDay_ ? byDate || byWeekday : byDate && byWeekday);
}

std::vector<WholeSeconds> Cron::listOccurrences(absl::TimeZone zone, Span span, size_t maxCount) const {
  std::vector<WholeSeconds> found;
  const absl::CivilDay last = absl::ToCivilDay(absl::FromUnixSeconds(span.end), zone);
  for (absl::CivilDay day = absl::ToCivilDay(absl::FromUnixSeconds(span.start - 1), zone); day <= last; ++day) {
    if (!matches(day)) continue;
    for (size_t minute = 0; minute < size_t{24} * 60; ++minute) {
      if (!hours_[minute / 60] || !minutes_[minute % 60]) continue;
      const absl::TimeZone::TimeInfo time = zone.At(absl::CivilMinute(day) + static_cast<int64_t>(minute));
      const WholeSeconds at =
          absl::ToUnixSeconds(time.kind == absl::TimeZone::TimeInfo::SKIPPED ? time.trans : time.pre);
      if (!span.contains(at) || (!found.empty() && at <= found.back())) continue;
      if (found.size() == maxCount) return found;
      found.push_back(at);
    }
  }
  return found;
}

}  // namespace allot
