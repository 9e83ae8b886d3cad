#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "core/cluster/pod.h"

namespace allot {

// PodDisruptionBudgets. The API server enforces them anyway; knowing them avoids evicting half of a plan in vain.
class DisruptionBudgets {
  struct Entry {
    DisruptionBudgetInfo info;
    int evictionCount = 0;  // since its status last arrived
  };

 public:
  // Evictions that are planned but not made, by budget. Invalid after set() or remove().
  using PlannedEvictions = absl::flat_hash_map<const Entry*, int>;

  void set(DisruptionBudgetInfo info);
  void remove(std::string_view namespaceName, const std::string& name);

  // Counts an eviction (1), or takes it back (-1), until the budget's own status catches up.
  void countEviction(const Pod& pod, int change);
  void planEviction(const Pod& pod, int change, PlannedEvictions& planned) const;

  [[nodiscard]] bool allowsEviction(const Pod& pod, const PlannedEvictions& planned) const;

 private:
  absl::flat_hash_map<std::string, std::map<std::string, Entry>> byNamespace_;
};

}  // namespace allot
