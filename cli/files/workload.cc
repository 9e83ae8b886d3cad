#include "cli/files/workload.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <functional>
#include <map>

#include "cli/files/csv.h"

namespace allot::cli {
namespace {

constexpr int64_t kMaxWorkloadPods = 2'000'000;
constexpr Duration kMaxWorkloadDuration = absl::Hours(24 * 365 * 20);

using ColumnParser = std::function<Result<void>(WorkloadRow&, const std::string&)>;

// Seconds, h:mm:ss as a spreadsheet shows them, or a duration with units.
Result<Duration> parseWorkloadDuration(const std::string& text) {
  const std::vector<std::string_view> clockParts = absl::StrSplit(text, ':');
  std::string withUnits = text;
  if (clockParts.size() == 3) withUnits = absl::StrCat(clockParts[0], "h", clockParts[1], "m", clockParts[2], "s");
  double seconds = 0;
  const Result<Duration> duration =
      absl::SimpleAtod(text, &seconds) && seconds >= 0 ? absl::Seconds(seconds) : parseDuration(withUnits);
  if (!duration)
    return std::unexpected(absl::StrCat(quote(text), " is not a time such as 90 (seconds), 1h30m or 1:30:00"));
  if (*duration > kMaxWorkloadDuration) return std::unexpected(absl::StrCat(quote(text), " is more than 20 years"));
  return duration;
}

Result<int32_t> parseInteger(const std::string& text, int32_t minimum) {
  // Data frames write 2.0 for 2. "2.000" is rejected, because its dot may be a thousands separator.
  const size_t suffixLength = text.ends_with(".0") ? 2 : text.ends_with(".00") ? 3 : 0;
  int32_t value = 0;
  if (absl::SimpleAtoi(text.substr(0, text.size() - suffixLength), &value) && value >= minimum) return value;
  return std::unexpected(absl::StrCat(quote(text), " is not a whole number", minimum >= 0 ? " such as 1000" : ""));
}

ColumnParser makeResourceParser(std::string name) {
  return [name = std::move(name)](WorkloadRow& row, const std::string& text) -> Result<void> {
    const Result<Amount> amount = Amount::parse(text);
    if (!amount) return std::unexpected(amount.error());
    if (name == "memory" && amount->isPositive() && *amount < Amount::fromUnits(4 << 20)) {
      return std::unexpected(absl::StrCat(quote(text), " would be only that many bytes; add a unit such as Mi or Gi"));
    }
    if (isDevice(name) && *amount != amount->roundDown()) {
      return std::unexpected(absl::StrCat(quote(text), " is not a whole number of devices"));
    }
    row.podClass.request.add(name, *amount);
    return {};
  };
}

ColumnParser makeStringParser(auto getField) {
  return [getField](WorkloadRow& row, const std::string& text) {
    *getField(row) = text;
    return Result<void>();
  };
}

ColumnParser makePodKeyParser(std::string PodKeys::* field) {
  return makeStringParser([field](WorkloadRow& row) { return &(row.podClass.keys.*field); });
}

Result<void> parseSubmitTime(WorkloadRow& row, const std::string& text) {
  const bool date = text.find_first_of("-/", 1) != std::string::npos && !text.contains("e-") && !text.contains("E-");
  return date ? parseDate(text).transform([&](Time at) { row.submit = at; })
              : parseWorkloadDuration(text).transform([&](Duration offset) { row.submit = offset; });
}

const std::map<std::string_view, ColumnParser>& getColumnParsers() {
  using Row = WorkloadRow;
  using Text = const std::string;
  static const std::map<std::string_view, ColumnParser> kColumns = {
      {"name", makeStringParser([](Row& row) { return &row.name; })},
      {"namespace", makeStringParser([](Row& row) { return &row.podClass.namespaceName; })},
      {"submit", parseSubmitTime},
      {"duration",
       [](Row& row, Text& text) { return parseWorkloadDuration(text).transform([&](auto it) { row.duration = it; }); }},
      {"deadline",
       [](Row& row, Text& text) {
         return parseWorkloadDuration(text).transform([&](auto it) { row.podClass.maxLifetime = it; });
       }},
      {"count", [](Row& row, Text& text) { return parseInteger(text, 0).transform([&](int it) { row.count = it; }); }},
      {"priority",
       [](Row& row, Text& text) {
         return parseInteger(text, INT32_MIN).transform([&](int it) { row.podClass.priority = it; });
       }},
      {"gang-size",
       [](Row& row, Text& text) {
         return parseInteger(text, 1).transform([&](int it) { row.podClass.keys.gangSize = absl::StrCat(it); });
       }},
      {"cpu", makeResourceParser("cpu")},
      {"memory", makeResourceParser("memory")},
      {"ephemeral-storage", makeResourceParser("ephemeral-storage")},
      {"gpu", makeResourceParser("nvidia.com/gpu")},
      {"queue", makePodKeyParser(&PodKeys::queue)},
      {"labels", makePodKeyParser(&PodKeys::labels)},
      {"locality", makePodKeyParser(&PodKeys::locality)},
      {"relax", makePodKeyParser(&PodKeys::relax)},
      {"avoid", makePodKeyParser(&PodKeys::avoid)},
      {"placement", makePodKeyParser(&PodKeys::placement)},
      {"gang", makePodKeyParser(&PodKeys::gang)},
      {"gang-within", makePodKeyParser(&PodKeys::gangWithin)},
      {"reclaim", makePodKeyParser(&PodKeys::reclaim)},
      {"reservation", makePodKeyParser(&PodKeys::reservation)},
  };
  return kColumns;
}

std::string normalizeColumnName(std::string_view heading) {
  if (heading.starts_with("allot.dev/")) return std::string(heading.substr(heading.find('/') + 1));
  if (heading.contains('/')) return std::string(heading);
  return absl::StrReplaceAll(absl::AsciiStrToLower(heading), {{"_", "-"}, {" ", "-"}});
}

// An exported file can have title rows before the header.
bool isHeader(const CsvRecord& record) {
  return std::ranges::any_of(record.cells, [](const std::string& cell) {
    return normalizeColumnName(cell) == "queue" || normalizeColumnName(cell) == "namespace";
  });
}

Result<std::vector<CsvRecord>> parseCsvWithHeader(std::string_view text, std::string_view separators) {
  std::optional<std::string> firstError;
  for (const char separator : separators) {
    Result<std::vector<CsvRecord>> records = parseCsv(text, separator);
    if (records && std::ranges::any_of(*records, isHeader)) return records;
    if (!records && !firstError) firstError = records.error();
  }
  return std::unexpected(
      firstError.value_or("no header names a column queue or namespace; if there is one, give --separator"));
}

// Returns one parser per column, null for an ignored column.
Result<std::vector<ColumnParser>> readHeader(const CsvRecord& header, std::vector<std::string>& warnings) {
  std::vector<std::string_view> knownNames;
  for (const auto& column : getColumnParsers()) knownNames.push_back(column.first);
  std::vector<ColumnParser> parsers;
  std::vector<std::string> seenNames;
  for (const std::string& heading : header.cells) {
    const std::string name = normalizeColumnName(heading);
    const auto column = getColumnParsers().find(name);
    parsers.push_back(column != getColumnParsers().end() ? column->second
                      : isDevice(name)                   ? makeResourceParser(name)
                                                         : nullptr);
    if (!parsers.back()) {
      if (!name.empty())
        warnings.push_back(absl::StrCat("column ", quote(heading), " is ignored", formatSuggestion(name, knownNames)));
      continue;
    }
    const std::string canonicalName = name == "nvidia.com/gpu" ? "gpu" : name;
    if (std::ranges::contains(seenNames, canonicalName)) {
      return std::unexpected(absl::StrCat("line ", header.line, ": column ", quote(heading), " is there twice"));
    }
    seenNames.push_back(canonicalName);
  }
  return parsers;
}

Result<WorkloadRow> readRow(const CsvRecord& record, const CsvRecord& header,
                            const std::vector<ColumnParser>& parsers) {
  WorkloadRow row{record.line, absl::StrCat("line-", record.line)};
  for (size_t i = 0; i < record.cells.size(); ++i) {
    if (record.cells[i].empty()) continue;
    if (i >= parsers.size())
      return std::unexpected("it has more cells than the header; quote text that has a separator");
    if (const Result<void> read = parsers[i] ? parsers[i](row, record.cells[i]) : Result<void>(); !read) {
      return std::unexpected(absl::StrCat(header.cells[i], ": ", read.error()));
    }
  }
  PodKeys& keys = row.podClass.keys;
  if (keys.queue.empty() && row.podClass.namespaceName.empty())
    return std::unexpected("it names no queue or namespace");
  if (row.podClass.request.empty()) return std::unexpected("it asks for no cpu, memory or device");
  if (!keys.gangSize.empty() && keys.gang.empty()) keys.gang = absl::StrCat("line-", record.line);
  row.podClass.request.set("pods", Amount::fromUnits(1));
  return row;
}

}  // namespace

Result<Time> parseDate(std::string_view text) {
  const std::string normalized = absl::StrReplaceAll(trimWhitespace(text), {{"T", " "}});
  for (const char* format : {"%E4Y-%m-%d %H:%M:%E*S%Ez", "%E4Y-%m-%d %H:%M:%E*S", "%E4Y-%m-%d %H:%M", "%E4Y-%m-%d"}) {
    Time time;
    if (absl::ParseTime(format, normalized, &time, nullptr) && time != kInfiniteFuture && time != kInfinitePast)
      return time;
  }
  return std::unexpected(absl::StrCat(quote(text), " is not a date such as 2027-03-01T20:00:00Z or 2027-03-01 20:00"));
}

Result<Time> parseDateOrOffset(std::string_view text, Time now) {
  if (const Result<Duration> offset = parseDuration(text)) return now + *offset;
  return parseDate(text).transform_error(
      [](const std::string& error) { return error + ", or a time from now such as 2h"; });
}

Result<Workload> parseWorkload(std::string_view text, std::string_view separators) {
  const Result<std::vector<CsvRecord>> records = parseCsvWithHeader(text, separators);
  if (!records) return std::unexpected(records.error());
  const auto header = std::ranges::find_if(*records, isHeader);
  Workload workload;
  const Result<std::vector<ColumnParser>> parsers = readHeader(*header, workload.warnings);
  if (!parsers) return std::unexpected(parsers.error());
  int64_t podCount = 0;
  for (const CsvRecord& record : std::ranges::subrange(header + 1, records->end())) {
    if (record.cells == header->cells) continue;  // Concatenated files repeat the header.
    Result<WorkloadRow> row = readRow(record, *header, *parsers);
    podCount += row ? row->count : 0;
    if (podCount > kMaxWorkloadPods) row = std::unexpected(absl::StrCat("more than ", kMaxWorkloadPods, " pods"));
    if (!row) return std::unexpected(absl::StrCat("line ", record.line, ": ", row.error()));
    workload.rows.push_back(std::move(*row));
  }
  if (workload.rows.empty()) return std::unexpected("there are no rows under the header");
  return workload;
}

}  // namespace allot::cli
