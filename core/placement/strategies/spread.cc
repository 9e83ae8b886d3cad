#include <cmath>

#include "core/placement/strategy.h"

namespace allot {
namespace {

// The least loaded node.
class Spread : public Strategy {
 public:
  [[nodiscard]] std::string_view name() const override { return "spread"; }

  [[nodiscard]] int64_t rank(const Node& node) const override { return std::llround(node.load * 1e9); }

  [[nodiscard]] bool willDo(const Node& offered, const Node& best, const PodClass& /*shape*/) const override {
    return offered.load <= best.load + kTolerance;
  }

  [[nodiscard]] bool tolerant() const override { return true; }

  [[nodiscard]] int score(const Node& node, const PodClass& /*shape*/) const override {
    return static_cast<int>((1 - node.load) * kBestScore);
  }

 private:
  // Among thousands of nodes, requiring the least loaded one would cost most pods a second attempt.
  static constexpr double kTolerance = 0.25;
};

const bool kAdded = Strategy::add(std::make_unique<Spread>());

}  // namespace
}  // namespace allot
