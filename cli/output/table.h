#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace allot::cli {

using Row = std::vector<std::string>;

// Aligned columns on standard output, as kubectl prints them.
void printTable(const std::vector<Row>& rows);

// Prints to standard error, so that standard output stays machine-readable.
void printNote(std::string_view text);

// Replaces control characters, so that text from a cluster or a file cannot inject terminal escape sequences.
std::string sanitizeText(std::string_view text);

// A bar of `width` cells, filled to `fraction`, which is clamped to [0, 1].
std::string renderBar(double fraction, int width);

// Returns GPU for nvidia.com/gpu, or the full name if another of `resources` has the same suffix.
std::string formatResourceHeading(std::string_view resource, const std::vector<std::string>& resources);

}  // namespace allot::cli
