#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/time.h"
#include "core/resources/amount.h"

namespace allot {

// A guarantee or a max for one resource.
using QuotaBound = std::variant<Amount, Percent>;

// By resource name, where "all" stands for every resource not named.
using NamedQuotaBounds = std::vector<std::pair<std::string, QuotaBound>>;

struct CapacitySpec {
  std::string labels;
  NamedQuotaBounds guaranteed;
  NamedQuotaBounds max;

  bool operator==(const CapacitySpec&) const = default;
};

enum class QueueState { Open, Closed, Observe };

// The limits on one namespace's reservations, as percentages of the queue's guarantee.
struct ReservationLimits {
  Percent max = Percent::getHundredPercent();
  Percent average = Percent::getHundredPercent();
  Duration averageOver = absl::Hours(24);

  bool operator==(const ReservationLimits&) const = default;
};

struct QueueSpec {
  std::string name;
  std::string parent;
  std::vector<std::string> allowedNamespaces;
  std::vector<CapacitySpec> capacity;
  std::string defaultLabels;
  QueueState state = QueueState::Open;
  Percent maxPerNamespace = Percent::getHundredPercent();
  bool borrowIdlePartitions = true;
  Duration minRuntime;
  std::optional<ReservationLimits> reservations;
  int32_t priority = 0;
  std::optional<Duration> maxReclaimDelay;
  std::optional<int32_t> maxPodPriority;
  std::optional<Duration> defaultRuntime;
  std::optional<Duration> maxRuntime;
  bool deleted = false;      // it exists only until its last pod ends
  std::string errorMessage;  // why the object could not be read

  bool operator==(const QueueSpec&) const = default;
};

}  // namespace allot
