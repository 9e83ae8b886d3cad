#pragma once

#include <string>
#include <vector>

#include "core/base/text.h"

namespace allot::cli {

struct CsvRecord {
  size_t line = 0;  // of the record's first cell
  std::vector<std::string> cells;
};

// RFC 4180, in UTF-8. Cells are trimmed, no-break spaces become spaces, and records with no text are dropped.
Result<std::vector<CsvRecord>> parseCsv(std::string_view text, char separator);

}  // namespace allot::cli
