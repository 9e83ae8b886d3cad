#include "core/placement/strategy.h"

namespace allot {
namespace {

// The node that runs the fewest pods, whatever their size.
class FewestPods : public Strategy {
 public:
  [[nodiscard]] std::string_view name() const override { return "fewest-pods"; }

  [[nodiscard]] int64_t rank(const Node& node) const override {
    return (node.allocatable[kPodSlots] - node.available[kPodSlots]).countFitting(Amount::fromUnits(1));
  }

  [[nodiscard]] int score(const Node& node, const PodClass& /*shape*/) const override {
    return static_cast<int>(kBestScore / (1 + rank(node)));
  }
};

const bool kAdded = Strategy::add(std::make_unique<FewestPods>());

}  // namespace
}  // namespace allot
