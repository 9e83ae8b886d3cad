#pragma once

#include <simdjson.h>

#include <optional>
#include <string>
#include <string_view>

#include "core/base/text.h"

namespace allot::kube {

// A value in a parsed JSON document. One that is absent, null or of another type reads as empty, as in Kubernetes.
class Field {
 public:
  Field() = default;
  Field(simdjson::dom::element element) {
    if (!element.is_null()) element_ = element;
  }

  // The result is valid until this thread's next call.
  static Result<Field> parse(std::string_view json);

  explicit operator bool() const { return element_.has_value(); }
  Field operator[](std::string_view key) const {
    simdjson::dom::element member;
    return element_ && (*element_)[key].get(member) == simdjson::SUCCESS ? Field(member) : Field();
  }

  [[nodiscard]] std::string_view asStringView() const { return getAs<std::string_view>().value_or(""); }
  [[nodiscard]] std::string asString() const { return std::string(asStringView()); }
  [[nodiscard]] std::optional<int64_t> asInteger() const { return getAs<int64_t>(); }
  [[nodiscard]] std::optional<bool> asBoolean() const { return getAs<bool>(); }
  [[nodiscard]] std::optional<Time> asTime() const;
  [[nodiscard]] bool isArray() const { return element_ && element_->is_array(); }
  [[nodiscard]] std::string toJson() const;
  // A string's text or a number's digits.
  [[nodiscard]] std::string asScalarString() const { return element_ && element_->is_number() ? toJson() : asString(); }

  [[nodiscard]] simdjson::dom::array getItems() const;
  [[nodiscard]] simdjson::dom::object getMembers() const;
  [[nodiscard]] bool hasItems() const { return getItems().begin() != getItems().end(); }

 private:
  template <class T>
  [[nodiscard]] std::optional<T> getAs() const {
    T value{};
    return element_ && element_->get(value) == simdjson::SUCCESS ? std::optional(value) : std::nullopt;
  }

  std::optional<simdjson::dom::element> element_;
};

}  // namespace allot::kube
