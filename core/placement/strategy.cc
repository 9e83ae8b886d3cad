#include "core/placement/strategy.h"

namespace allot {

std::vector<std::unique_ptr<Strategy>>& Strategy::getRegistry() {
  static std::vector<std::unique_ptr<Strategy>> strategies;
  return strategies;
}

bool Strategy::add(std::unique_ptr<Strategy> strategy) {
  getRegistry().push_back(std::move(strategy));
  return true;
}

std::vector<NodeRanking> Strategy::listRankings() {
  std::vector<NodeRanking> rankings;
  for (const auto& strategy : getRegistry()) {
    rankings.push_back({std::string(strategy->name()), std::bind_front(&Strategy::rank, strategy.get())});
  }
  return rankings;
}

}  // namespace allot
