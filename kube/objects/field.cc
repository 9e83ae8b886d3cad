#include "kube/objects/field.h"

#include <absl/strings/str_cat.h>

namespace allot::kube {
namespace {

// A little more than the API server accepts.
constexpr size_t kMaxDepth = 10'240;

simdjson::dom::element getEmptyElement(std::string_view kind) {
  static simdjson::dom::parser parser;
  static const simdjson::dom::element kEmptyValues = parser.parse(std::string(R"({"array": [], "object": {}})"));
  return kEmptyValues[kind];
}

}  // namespace

Result<Field> Field::parse(std::string_view json) {
  thread_local simdjson::dom::parser parser;
  if (parser.max_depth() != kMaxDepth && parser.allocate(json.size(), kMaxDepth) != simdjson::SUCCESS) {
    return std::unexpected("there is no memory to read the body");
  }
  simdjson::dom::element root;
  if (const simdjson::error_code error = parser.parse(json.data(), json.size()).get(root)) {
    return std::unexpected(absl::StrCat("the body is not JSON: ", simdjson::error_message(error)));
  }
  return Field(root);
}

std::optional<Time> Field::asTime() const {
  Time time;
  if (!absl::ParseTime(absl::RFC3339_full, asStringView(), &time, nullptr)) return std::nullopt;
  // absl::ParseTime also accepts "infinite-future" and years of any length, which would overflow sums of seconds.
  const int64_t year = absl::ToCivilYear(time, absl::UTCTimeZone()).year();
  return year >= 0 && year <= 9999 ? std::optional(time) : std::nullopt;
}

std::string Field::toJson() const { return element_ ? simdjson::minify(*element_) : "null"; }

simdjson::dom::array Field::getItems() const {
  static const simdjson::dom::array kEmpty = getEmptyElement("array");
  return getAs<simdjson::dom::array>().value_or(kEmpty);
}

simdjson::dom::object Field::getMembers() const {
  static const simdjson::dom::object kEmpty = getEmptyElement("object");
  return getAs<simdjson::dom::object>().value_or(kEmpty);
}

}  // namespace allot::kube
