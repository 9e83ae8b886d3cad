#pragma once

#include <absl/strings/str_format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <vector>

namespace allot::bench {

inline double getPercentile(std::vector<double> values, double percent) {
  std::ranges::sort(values);
  const auto rank = static_cast<size_t>(std::ceil(percent / 100 * static_cast<double>(values.size())));
  return values.at(std::max<size_t>(rank, 1) - 1);
}

inline double getMedian(const std::vector<double>& values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  return (sorted.at((sorted.size() - 1) / 2) + sorted.at(sorted.size() / 2)) / 2;
}

inline double toMilliseconds(std::chrono::duration<double, std::milli> duration) { return duration.count(); }

double measureMilliseconds(auto&& work) {
  const auto startTime = std::chrono::steady_clock::now();
  work();
  return toMilliseconds(std::chrono::steady_clock::now() - startTime);
}

template <class... Values>
void print(const absl::FormatSpec<Values...>& format, const Values&... values) {
  std::puts(absl::StrFormat(format, values...).c_str());
  std::fflush(stdout);
}

}  // namespace allot::bench
