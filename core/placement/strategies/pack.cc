#include <cmath>

#include "core/placement/strategy.h"

namespace allot {
namespace {

// The node with the fewest free devices, then the least free cpu, so that whole nodes stay free for large pods.
class Pack : public Strategy {
 public:
  [[nodiscard]] std::string_view name() const override { return "pack"; }

  [[nodiscard]] int64_t rank(const Node& node) const override {
    return packRank(node.availableDevices, node.available[kCpu]);
  }

  [[nodiscard]] int64_t leastRankFor(const PodClass& podClass) const override {
    return packRank(podClass.devices, podClass.request[kCpu]);
  }

  [[nodiscard]] bool willDo(const Node& offered, const Node& best, const PodClass& podClass) const override {
    return podClass.devices.isPositive() ? offered.availableDevices <= best.availableDevices
                                         : rank(offered) <= rank(best);
  }

  [[nodiscard]] int score(const Node& node, const PodClass& podClass) const override {
    const double filled =
        podClass.devices.isPositive() ? podClass.devices.toDouble() / node.availableDevices.toDouble() : node.load;
    return static_cast<int>(std::ceil(std::min(filled, 1.0) * kBestScore));
  }

 private:
  static int64_t packRank(Amount devices, Amount cpu) {
    const int64_t count = devices.countFitting(Amount::fromUnits(1));
    // At the cap, more devices would not raise the rank, so neither may cpu.
    return count << 32 | (count == INT32_MAX ? 0 : cpu.countFitting(Amount::fromThousandths(1)));
  }
};

const bool kAdded = Strategy::add(std::make_unique<Pack>());

}  // namespace
}  // namespace allot
