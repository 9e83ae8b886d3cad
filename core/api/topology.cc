#include "core/api/topology.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace allot {

Result<Topology> Topology::parse(std::string_view text) {
  Topology topology;
  for (const std::string_view part : splitList(text, ",;\n")) {
    const auto assignment = splitAssignment(part);
    if (!assignment) return std::unexpected(assignment.error());
    const auto [name, nodeLabel] = *assignment;
    if (topology.find(name, {Level::Node, Level::Partition, Level::Any})) {
      return std::unexpected(absl::StrCat("there already is a level ", quote(name)));
    }
    if (topology.levels_.size() == kMaxLevels)
      return std::unexpected(absl::StrCat("more than ", kMaxLevels, " levels"));
    topology.levels_.push_back(
        {static_cast<Level>(topology.levels_.size() + 1), absl::AsciiStrToLower(name), std::string(nodeLabel)});
  }
  return topology;
}

std::string_view Topology::getLevelName(Level level) const {
  if (level == Level::Node) return "node";
  if (level == Level::Partition) return "partition";
  if (level == Level::Any) return "any";
  return levels_[std::to_underlying(level) - 1U].name;
}

Result<Level> Topology::find(std::string_view name, std::initializer_list<Level> alsoAllowed) const {
  std::vector<Level> allowed = alsoAllowed;
  for (const NamedLevel& named : levels_) allowed.push_back(named.level);
  std::ranges::sort(allowed);
  std::vector<std::string_view> names;
  for (const Level level : allowed) {
    if (absl::EqualsIgnoreCase(names.emplace_back(this->getLevelName(level)), trimWhitespace(name))) return level;
  }
  return std::unexpected(absl::StrCat(quote(name), " is not one of the levels ", absl::StrJoin(names, ", ")));
}

}  // namespace allot
