#include "core/api/selector.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

namespace allot {

Labels::Labels(std::initializer_list<std::pair<std::string_view, std::string_view>> labels) {
  for (const auto& [key, value] : labels) add(key, value);
}

void Labels::add(std::string_view key, std::string_view value) { absl::StrAppend(&text_, "\n", key, "=", value); }

std::optional<std::string_view> Labels::find(std::string_view key) const {
  for (std::string_view remaining = text_; !remaining.empty();) {
    const std::string_view label = remaining.substr(1, remaining.find('\n', 1) - 1);
    if (label.size() > key.size() && label[key.size()] == '=' && label.starts_with(key)) {
      return label.substr(key.size() + 1);
    }
    remaining.remove_prefix(label.size() + 1);
  }
  return std::nullopt;
}

bool Requirement::matches(std::optional<std::string_view> value) const {
  const bool listed = value && std::ranges::contains(values, *value);
  int64_t number = 0;
  int64_t bound = 0;
  const auto parseNumbers = [&] {
    return value && values.size() == 1 && absl::SimpleAtoi(*value, &number) && absl::SimpleAtoi(values[0], &bound);
  };
  switch (op) {
    case Operator::In:
      return listed;
    case Operator::NotIn:
      return !listed;
    case Operator::Exists:
      return value.has_value();
    case Operator::DoesNotExist:
      return !value;
    case Operator::Gt:
      return parseNumbers() && number > bound;
    case Operator::Lt:
      return parseNumbers() && number < bound;
  }
  return false;
}

std::optional<Requirement> Requirement::getNegation() const {
  switch (op) {
    case Operator::In:
      return Requirement{key, Operator::NotIn, values};
    case Operator::NotIn:
      return Requirement{key, Operator::In, values};
    case Operator::Exists:
      return Requirement{key, Operator::DoesNotExist, {}};
    case Operator::DoesNotExist:
      return Requirement{key, Operator::Exists, {}};
    case Operator::Gt:
    case Operator::Lt:
      break;
  }
  return std::nullopt;
}

bool matches(const Selector& selector, const Labels& labels, std::string_view nodeName) {
  return std::ranges::all_of(selector, [&](const Requirement& requirement) {
    return requirement.matches(requirement.key == Requirement::kNodeName ? nodeName : labels.find(requirement.key));
  });
}

}  // namespace allot
