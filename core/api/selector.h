#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allot {

// An object's Kubernetes labels, in one string, since there can be as many as pods.
class Labels {
 public:
  Labels() = default;
  Labels(std::initializer_list<std::pair<std::string_view, std::string_view>> labels);

  void add(std::string_view key, std::string_view value);
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;
  bool operator==(const Labels&) const = default;

 private:
  std::string text_;  // each label as "\nkey=value"; neither part can hold those two characters
};

struct Requirement {
  enum class Operator { In, NotIn, Exists, DoesNotExist, Gt, Lt };
  // The key that stands for a node's name. It is no valid label key.
  static constexpr std::string_view kNodeName = "@name";

  std::string key;
  Operator op = Operator::In;
  std::vector<std::string> values;

  [[nodiscard]] bool matches(std::optional<std::string_view> value) const;
  // Gt and Lt have no opposite.
  [[nodiscard]] std::optional<Requirement> getNegation() const;

  bool operator==(const Requirement&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const Requirement& requirement) {
    return H::combine(std::move(state), requirement.key, requirement.op, requirement.values);
  }
};

// Matches when all of its requirements do, so an empty one matches everything.
using Selector = std::vector<Requirement>;

bool matches(const Selector& selector, const Labels& labels, std::string_view nodeName = {});

}  // namespace allot
