#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/text.h"

namespace allot {

// A label expression such as `(a100 || h100) && !spot`.
class Expression {
 public:
  static constexpr size_t kMaxLength = 4096;
  static constexpr int kMaxDepth = 32;

  enum class Kind { Label, Default, Everything, Not, And, Or };

  // Checks syntax only. PartitionMap checks that the labels exist.
  static Result<Expression> parse(std::string_view text);

  Kind kind = Kind::Default;
  std::string label;
  std::vector<Expression> operands;
};

}  // namespace allot
