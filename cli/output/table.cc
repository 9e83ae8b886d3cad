#include "cli/output/table.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>
#include <iostream>

namespace allot::cli {
namespace {

size_t getDisplayWidth(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80; }));
}

}  // namespace

std::string sanitizeText(std::string_view text) {
  std::string sanitized(text);
  for (size_t i = 0; i < sanitized.size(); ++i) {
    const auto byte = static_cast<unsigned char>(sanitized[i]);
    if (absl::ascii_iscntrl(byte)) sanitized[i] = '?';
    // U+0080 to U+009F are control characters too.
    if (i > 0 && sanitized[i - 1] == '\xC2' && byte >= 0x80 && byte < 0xA0) sanitized[i - 1] = sanitized[i] = '?';
  }
  return sanitized;
}

void printTable(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], getDisplayWidth(sanitizeText(row[i])));
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = sanitizeText(row[i]);
      line.append(cell).append(widths[i] - getDisplayWidth(cell) + 3, ' ');
    }
    std::cout << absl::StripTrailingAsciiWhitespace(line) << '\n';
  }
}

void printNote(std::string_view text) { std::cerr << "allot: " << sanitizeText(text) << '\n'; }

std::string renderBar(double fraction, int width) {
  const auto filled = std::lround(std::clamp(fraction, 0.0, 1.0) * width);
  std::string text;
  for (int i = 0; i < width; ++i) text += i < filled ? "█" : "░";
  return text;
}

std::string formatResourceHeading(std::string_view resource, const std::vector<std::string>& resources) {
  const auto getSuffix = [](std::string_view name) { return name.substr(name.find('/') + 1); };
  return absl::AsciiStrToUpper(std::ranges::count(resources, getSuffix(resource), getSuffix) > 1 ? resource
                                                                                                 : getSuffix(resource));
}

}  // namespace allot::cli
