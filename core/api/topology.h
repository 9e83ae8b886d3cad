#pragma once

#include <string>
#include <vector>

#include "core/base/text.h"

namespace allot {

// The level of a topology domain. The levels given by --topology lie between Node and Partition, narrowest first.
enum class Level : uint8_t { Node = 0, Partition = 254, Any = 255 };

class Topology {
 public:
  static constexpr std::string_view kDefault = "rack=topology.kubernetes.io/rack,zone=topology.kubernetes.io/zone";
  static constexpr size_t kMaxLevels = 8;

  struct NamedLevel {
    Level level{};
    std::string name;
    std::string nodeLabel;
  };

  static Result<Topology> parse(std::string_view text);

  [[nodiscard]] const std::vector<NamedLevel>& getLevels() const { return levels_; }
  [[nodiscard]] std::string_view getLevelName(Level level) const;
  // One of the named levels, or of `alsoAllowed`.
  [[nodiscard]] Result<Level> find(std::string_view name, std::initializer_list<Level> alsoAllowed) const;

 private:
  std::vector<NamedLevel> levels_;
};

}  // namespace allot
