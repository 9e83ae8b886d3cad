#include "core/partitions/expression.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

namespace allot {
namespace {

using Kind = Expression::Kind;

bool isNameCharacter(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '-' || c == '.' || c == '_';
}

class Parser {
 public:
  explicit Parser(std::string_view text) : remaining_(text) { advance(); }

  Result<Expression> parseAll() {
    Result<Expression> expression = parseBinary(Kind::Or, 0);
    if (expression && !token_.empty()) return makeSyntaxError("&& or ||");
    return expression;
  }

 private:
  void advance() {
    remaining_ = trimWhitespace(remaining_);
    auto length = static_cast<size_t>(std::ranges::find_if_not(remaining_, isNameCharacter) - remaining_.begin());
    if (length == 0) length = remaining_.starts_with("&&") || remaining_.starts_with("||") ? 2 : 1;
    // Label names are object names, which are always lower case.
    token_ = absl::AsciiStrToLower(remaining_.substr(0, length));
    remaining_.remove_prefix(token_.size());
  }

  bool consumeToken(std::string_view symbol, std::string_view word = {}) {
    if (token_.empty() || (token_ != symbol && token_ != word)) return false;
    advance();
    return true;
  }

  [[nodiscard]] std::unexpected<std::string> makeSyntaxError(std::string_view expectedToken) const {
    return std::unexpected(
        absl::StrCat("expected ", expectedToken, ", found ", token_.empty() ? "the end" : quote(token_)));
  }

  Result<Expression> parseBinary(Kind kind, int depth) {
    Expression joined{.kind = kind};
    do {
      Result<Expression> operand = kind == Kind::Or ? parseBinary(Kind::And, depth) : parseUnary(depth);
      if (!operand) return operand;
      joined.operands.push_back(std::move(*operand));
    } while (kind == Kind::Or ? consumeToken("||", "or") : consumeToken("&&", "and"));
    if (joined.operands.size() == 1) return std::move(joined.operands.front());
    return joined;
  }

  Result<Expression> parseUnary(int depth) {
    if (depth > Expression::kMaxDepth) {
      return std::unexpected(absl::StrCat("nested more than ", Expression::kMaxDepth, " deep"));
    }
    if (consumeToken("!", "not")) {
      return parseUnary(depth + 1).transform(
          [](Expression operand) { return Expression{.kind = Kind::Not, .operands = {std::move(operand)}}; });
    }
    if (consumeToken("(")) {
      Result<Expression> inner = parseBinary(Kind::Or, depth + 1);
      if (inner && !consumeToken(")")) return makeSyntaxError("&&, || or )");
      return inner;
    }
    if (consumeToken("*")) return Expression{.kind = Kind::Everything};
    if (consumeToken("default")) return Expression{.kind = Kind::Default};
    if (token_.empty() || !isNameCharacter(token_[0]) || token_ == "and" || token_ == "or")
      return makeSyntaxError("a label");
    Expression label{.kind = Kind::Label, .label = token_};
    advance();
    return label;
  }

  std::string_view remaining_;
  std::string token_;
};

}  // namespace

Result<Expression> Expression::parse(std::string_view text) {
  if (text.size() > kMaxLength) return std::unexpected(absl::StrCat("longer than ", kMaxLength, " characters"));
  return Parser(text).parseAll().transform_error(
      [&](const std::string& error) { return absl::StrCat(quote(text), ": ", error); });
}

}  // namespace allot
