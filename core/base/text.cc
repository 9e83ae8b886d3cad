#include "core/base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <numeric>

namespace allot {
namespace {

constexpr size_t kMaxQuoteLength = 80;

size_t getEditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, size_t{0});
  for (const char character : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced =
          diagonal + (absl::ascii_tolower(static_cast<unsigned char>(character)) == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view trimWhitespace(std::string_view text) { return absl::StripAsciiWhitespace(text); }

std::vector<std::string_view> splitList(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts = absl::StrSplit(text, absl::ByAnyChar(separators), absl::SkipWhitespace());
  std::ranges::transform(parts, parts.begin(), trimWhitespace);
  return parts;
}

Result<std::pair<std::string_view, std::string_view>> splitAssignment(std::string_view text) {
  const std::vector<std::string_view> sides = splitList(text, "=");
  if (sides.size() != 2) return std::unexpected(absl::StrCat("expected name=value, not ", quote(text)));
  return std::pair{sides[0], sides[1]};
}

std::string quote(std::string_view text) {
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kMaxQuoteLength)),
                      text.size() > kMaxQuoteLength ? "..." : "", "\"");
}

std::string formatSuggestion(std::string_view text, const std::vector<std::string_view>& known) {
  if (known.empty()) return "";
  text = text.substr(0, kMaxQuoteLength);
  const auto distance = [&](std::string_view name) { return std::pair{getEditDistance(text, name), name}; };
  return absl::StrCat("; did you mean ", quote(std::ranges::min(known, {}, distance)), "?");
}

Result<Duration> parseDuration(std::string_view text) {
  std::string compact = absl::AsciiStrToLower(text);
  std::erase_if(compact, absl::ascii_isspace);
  Duration duration;
  if (!absl::ParseDuration(compact, &duration) || duration < Duration() || duration == absl::InfiniteDuration()) {
    return std::unexpected(absl::StrCat(quote(text), " is not a duration such as 30s, 5m or 1h30m"));
  }
  return duration;
}

bool matchesGlob(std::string_view pattern, std::string_view text) {
  const std::vector<std::string_view> pieces = absl::StrSplit(pattern, '*');
  if (pieces.size() == 1) return pattern == text;
  if (!text.starts_with(pieces.front())) return false;
  text.remove_prefix(pieces.front().size());
  for (size_t i = 1; i + 1 < pieces.size(); ++i) {
    const size_t position = text.find(pieces[i]);
    if (position == std::string_view::npos) return false;
    text.remove_prefix(position + pieces[i].size());
  }
  return text.ends_with(pieces.back());
}

}  // namespace allot
