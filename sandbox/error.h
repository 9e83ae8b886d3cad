#pragma once

#include <expected>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace allot::sandbox {

// Unlike the rest of Allot, the sandbox throws: a test, benchmark or demo whose setup fails can only report it and
// exit.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

template <typename T, typename E>
T getOrThrow(std::expected<T, E> result, std::string_view context) {
  if (result) return *std::move(result);
  if constexpr (requires { result.error().message; })
    throw Error(std::string(context) + ": " + result.error().message);
  else
    throw Error(std::string(context) + ": " + result.error());
}

}  // namespace allot::sandbox
