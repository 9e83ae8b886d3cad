#pragma once

#include <expected>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/time.h"

namespace allot {

// A value, or a user-facing error message that names the cause.
template <class T>
using Result = std::expected<T, std::string>;

std::string_view trimWhitespace(std::string_view text);

// The trimmed, non-empty parts between any of `separators`.
std::vector<std::string_view> splitList(std::string_view text, std::string_view separators);

// "key=value" with both sides trimmed and not empty.
Result<std::pair<std::string_view, std::string_view>> splitAssignment(std::string_view text);

// Quotes, escapes and truncates user input for use in a message.
std::string quote(std::string_view text);

// `; did you mean "gpu"?` for the closest of `known`, or an empty string if `known` is empty.
std::string formatSuggestion(std::string_view text, const std::vector<std::string_view>& known);

// Such as "90s" or "1h 30m"; never negative.
Result<Duration> parseDuration(std::string_view text);

// `*` in `pattern` matches any sequence of characters.
bool matchesGlob(std::string_view pattern, std::string_view text);

}  // namespace allot
