#include "cli/files/csv.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>

namespace allot::cli {

Result<std::vector<CsvRecord>> parseCsv(std::string_view text, char separator) {
  if (text.contains('\0')) return std::unexpected("it is not UTF-8 text; save it as \"CSV UTF-8\"");
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  std::vector<CsvRecord> records;
  size_t line = 1;
  CsvRecord record{line};
  std::string cell;
  bool quoted = false;
  for (size_t i = 0; i <= text.size(); ++i) {
    const char character = i < text.size() ? text[i] : '\n';
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (character == '\r' && next == '\n') continue;
    const bool endsLine = character == '\n' || character == '\r';
    line += endsLine ? 1 : 0;
    if (character == '"' && quoted && next == '"') {
      cell += text[++i];
    } else if (character == '"' && (quoted || trimWhitespace(cell).empty())) {
      quoted = !quoted;
    } else if (quoted || (character != separator && !endsLine)) {
      cell += character;
    } else {
      record.cells.emplace_back(trimWhitespace(absl::StrReplaceAll(cell, {{"\u00A0", " "}})));
      cell.clear();
      if (!endsLine) continue;
      if (!std::ranges::all_of(record.cells, &std::string::empty)) records.push_back(std::move(record));
      record = {line};
    }
  }
  if (quoted) return std::unexpected(absl::StrCat("line ", record.line, ": a quote is never closed"));
  return records;
}

}  // namespace allot::cli
