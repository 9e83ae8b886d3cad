#pragma once

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <string>

namespace allot::metrics {

// Markup is accepted only as a string literal. Every other string is escaped, so user input cannot inject markup.
class Html {
 public:
  template <class... Parts>
  void add(const Parts&... parts) {
    (appendPart(parts), ...);
  }

  std::string finish() && { return std::move(text_); }

 private:
  template <class Part>
  void appendPart(const Part& part) {
    if constexpr (std::is_array_v<Part> || std::is_arithmetic_v<Part>) {
      absl::StrAppend(&text_, part);
    } else {
      text_ +=
          absl::StrReplaceAll(part, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
    }
  }

  std::string text_;
};

}  // namespace allot::metrics
