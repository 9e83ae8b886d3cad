#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>
#include <vector>

namespace allot::sandbox {

// Lenient readers for watched objects: a missing field reads as empty.
using JsonField = simdjson::simdjson_result<simdjson::dom::element>;

inline std::string getString(JsonField field) {
  std::string_view value;
  return field.get(value) == simdjson::SUCCESS ? std::string(value) : std::string();
}

inline std::vector<simdjson::dom::element> getArrayItems(JsonField field) {
  std::vector<simdjson::dom::element> items;
  simdjson::dom::array array;
  if (field.get(array) == simdjson::SUCCESS)
    for (const auto item : array) items.push_back(item);
  return items;
}

}  // namespace allot::sandbox
