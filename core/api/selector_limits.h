#pragma once

#include <span>

#include "core/api/selector.h"

namespace allot {

// How large a tenant's selector or affinity may be. The API server allows far more, and each is matched many times.
struct SelectorLimits {
  static constexpr size_t kRequirements = 128;
  static constexpr size_t kValues = 5000;

  static bool isWithinLimits(std::span<const Selector> terms) {
    size_t requirements = 0;
    size_t values = 0;
    for (const Selector& term : terms) {
      requirements += term.size();
      for (const Requirement& requirement : term) values += requirement.values.size();
    }
    return requirements <= kRequirements && values <= kValues;
  }
  static bool isWithinLimits(const Selector& selector) { return isWithinLimits(std::span(&selector, 1)); }
};

}  // namespace allot
