#include "core/api/placement_options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace allot {
namespace {

constexpr Duration kDefaultStepDelay = absl::Seconds(3);

std::unexpected<std::string> makeKeyError(std::string_view key, const auto&... cause) {
  return std::unexpected(absl::StrCat("allot.dev/", key, ": ", cause...));
}

// "node=n1,n2;rack=r1". A new level starts at each "=", so either separator does for both jobs.
Result<std::vector<TopologyDomain>> parseDomains(std::string_view text, const Topology& topology) {
  std::vector<TopologyDomain> domains;
  size_t names = 0;
  for (std::string_view name : splitList(text, ",;\n")) {
    if (name.contains('=') || domains.empty()) {
      const auto assignment = splitAssignment(name);
      if (!assignment) return std::unexpected(absl::StrCat("expected a place such as node=n1,n2, not ", quote(name)));
      const Result<Level> level = topology.find(assignment->first, {Level::Node});
      if (!level) return std::unexpected(level.error());
      if (domains.empty() || domains.back().level != *level) domains.push_back({*level});
      name = assignment->second;
    }
    for (const std::string_view word : splitList(name, " \t")) {
      if (++names > PlacementOptions::kMaxDomainNames) {
        return std::unexpected(absl::StrCat("more than ", PlacementOptions::kMaxDomainNames, " names"));
      }
      // Node names are always lower case; label values need not be.
      domains.back().names.push_back(domains.back().level == Level::Node ? absl::AsciiStrToLower(word)
                                                                         : std::string(word));
    }
  }
  return domains;
}

Result<RelaxationPolicy> parseRelax(std::string_view text, Level from, const Topology& topology) {
  RelaxationPolicy steps;
  if (absl::EqualsIgnoreCase(trimWhitespace(text), "never")) return steps;
  for (const std::string_view part : splitList(text, ",;\n")) {
    const auto assignment = splitAssignment(part);
    if (!assignment)
      return std::unexpected(absl::StrCat("expected never, or steps such as rack=10s, not ", quote(part)));
    const Result<Level> level = topology.find(assignment->first, {Level::Any});
    if (!level) return std::unexpected(level.error());
    if (*level <= from) {
      return std::unexpected(
          absl::StrCat(topology.getLevelName(*level), " is not wider than ", topology.getLevelName(from)));
    }
    if (std::ranges::contains(steps, *level, &RelaxationStep::level)) {
      return std::unexpected(absl::StrCat(topology.getLevelName(*level), " is given twice"));
    }
    const Result<Duration> after = parseDuration(assignment->second);
    if (!after) return std::unexpected(after.error());
    steps.push_back({*level, *after});
  }
  std::ranges::sort(steps, {}, &RelaxationStep::level);
  if (const auto early = std::ranges::is_sorted_until(steps, {}, &RelaxationStep::opensAfter); early != steps.end()) {
    return std::unexpected(absl::StrCat(topology.getLevelName(early->level), " would open before the narrower ",
                                        topology.getLevelName(std::prev(early)->level)));
  }
  return steps;
}

RelaxationPolicy makeRelaxation(Level first, const RelaxationPolicy& steps) {
  RelaxationPolicy relaxation{{first}};
  std::ranges::copy_if(steps, std::back_inserter(relaxation),
                       [&](const RelaxationStep& step) { return step.level > first; });
  return relaxation;
}

RelaxationPolicy makeDefaultRelaxation(Level first, const Topology& topology) {
  RelaxationPolicy relaxation{{first}};
  const auto addLevel = [&](Level level) {
    relaxation.push_back({level, relaxation.back().opensAfter + kDefaultStepDelay});
  };
  for (const Topology::NamedLevel& named : topology.getLevels()) {
    if (named.level > first) addLevel(named.level);
  }
  addLevel(Level::Any);
  return relaxation;
}

Result<void> parseGang(const PodKeys& keys, const Topology& topology, PlacementOptions& options) {
  if (keys.gang.empty()) {
    if (keys.gangSize.empty() && keys.gangWithin.empty()) return {};
    return makeKeyError(keys.gangSize.empty() ? "gang-within" : "gang-size", "needs the label allot.dev/gang");
  }
  if (keys.gangSize.empty()) return makeKeyError("gang", "needs the annotation allot.dev/gang-size");
  if (!absl::SimpleAtoi(keys.gangSize, &options.gangSize) || options.gangSize < 1 ||
      options.gangSize > PlacementOptions::kMaxGangSize) {
    return makeKeyError("gang-size", quote(keys.gangSize), " is not a whole number from 1 to ",
                        PlacementOptions::kMaxGangSize);
  }
  if (keys.gangWithin.empty()) return {};
  const Result<Level> level = topology.find(keys.gangWithin, {Level::Node, Level::Partition});
  if (!level) return makeKeyError("gang-within", level.error());
  options.gangRelaxation = {{*level}};
  return {};
}

Result<void> parseLocality(const PodKeys& keys, const Topology& topology, PlacementOptions& options) {
  Result<std::vector<TopologyDomain>> avoid = parseDomains(keys.avoid, topology);
  if (!avoid) return makeKeyError("avoid", avoid.error());
  options.avoid = std::move(*avoid);

  Result<std::vector<TopologyDomain>> requested = parseDomains(keys.locality, topology);
  if (!requested) return makeKeyError("locality", requested.error());
  if (requested->size() > 1) return makeKeyError("locality", "takes one level; allot.dev/relax opens the wider ones");
  if (requested->empty()) return {};
  options.locality = std::move(requested->front());
  options.relaxation = makeDefaultRelaxation(options.locality->level, topology);

  const auto isAvoided = [&](const std::string& name) {
    return std::ranges::any_of(options.avoid, [&](const TopologyDomain& domain) {
      return domain.level == options.locality->level && std::ranges::contains(domain.names, name);
    });
  };
  if (std::ranges::all_of(options.locality->names, isAvoided)) {
    return makeKeyError("avoid", "rules out every place that allot.dev/locality names");
  }
  return {};
}

}  // namespace

size_t countOpenSteps(const RelaxationPolicy& relaxation, Duration elapsed) {
  return static_cast<size_t>(
      std::ranges::upper_bound(relaxation, std::max(elapsed, Duration()), {}, &RelaxationStep::opensAfter) -
      relaxation.begin());
}

Result<StrategyId> findStrategy(std::string_view name, std::span<const std::string> strategyNames) {
  for (size_t i = 0; i < strategyNames.size(); ++i) {
    if (absl::EqualsIgnoreCase(strategyNames[i], trimWhitespace(name))) return static_cast<StrategyId>(i);
  }
  return std::unexpected(absl::StrCat(quote(name), " is not one of ", absl::StrJoin(strategyNames, ", ")));
}

Result<PlacementOptions> PlacementOptions::parse(const PodKeys& keys, const Topology& topology,
                                                 std::span<const std::string> strategyNames) {
  if (!keys.errorMessage.empty()) return std::unexpected(keys.errorMessage);
  PlacementOptions options;
  if (auto parsed = parseGang(keys, topology, options); !parsed) return std::unexpected(parsed.error());
  if (auto parsed = parseLocality(keys, topology, options); !parsed) return std::unexpected(parsed.error());

  if (!keys.relax.empty()) {
    const Level narrowest = std::min(options.relaxation.front().level, options.gangRelaxation.front().level);
    if (narrowest == Level::Any) return makeKeyError("relax", "needs allot.dev/locality or allot.dev/gang-within");
    const Result<RelaxationPolicy> steps = parseRelax(keys.relax, narrowest, topology);
    if (!steps) return makeKeyError("relax", steps.error());
    options.relaxation = makeRelaxation(options.relaxation.front().level, *steps);
    options.gangRelaxation = makeRelaxation(options.gangRelaxation.front().level, *steps);
  }
  if (!keys.placement.empty()) {
    const Result<StrategyId> strategy = findStrategy(keys.placement, strategyNames);
    if (!strategy) return makeKeyError("placement", strategy.error());
    options.strategy = *strategy;
  }
  options.preemptedLast = absl::EqualsIgnoreCase(trimWhitespace(keys.reclaim), "last");
  if (!keys.reclaim.empty() && !options.preemptedLast)
    return makeKeyError("reclaim", "can only be last, not ", quote(keys.reclaim));
  return options;
}

}  // namespace allot
