#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/api/objects.h"
#include "core/api/topology.h"

namespace allot {

// The index of a placement strategy in the list of all strategies.
enum class StrategyId : uint32_t {};

Result<StrategyId> findStrategy(std::string_view name, std::span<const std::string> strategyNames);

// Some nodes, racks or zones, by name.
struct TopologyDomain {
  Level level{};
  std::vector<std::string> names;
};

struct RelaxationStep {
  Level level = Level::Any;
  Duration opensAfter;

  bool operator==(const RelaxationStep&) const = default;
};

// From the narrowest level, which is open from the start, to the widest.
using RelaxationPolicy = std::vector<RelaxationStep>;

size_t countOpenSteps(const RelaxationPolicy& relaxation, Duration elapsed);

// A pod's placement keys, checked and parsed.
struct PlacementOptions {
  static constexpr int32_t kMaxGangSize = 10'000;
  static constexpr size_t kMaxDomainNames = 1000;

  std::optional<TopologyDomain> locality;
  RelaxationPolicy relaxation{RelaxationStep{}};
  std::vector<TopologyDomain> avoid;
  std::optional<StrategyId> strategy;                 // if the pod names one
  int32_t gangSize = 0;                               // 0 outside a gang
  RelaxationPolicy gangRelaxation{RelaxationStep{}};  // what the gang must share
  bool preemptedLast = false;

  static Result<PlacementOptions> parse(const PodKeys& keys, const Topology& topology,
                                        std::span<const std::string> strategyNames);
};

}  // namespace allot
