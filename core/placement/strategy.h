#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/cluster/nodes.h"
#include "core/cluster/pod_class.h"

namespace allot {

// A way to choose among the nodes that a pod fits. Each lives in one file under strategies/.
class Strategy {
 public:
  static constexpr int kBestScore = 10;

  virtual ~Strategy() = default;

  // The value of allot.dev/placement that selects it.
  [[nodiscard]] virtual std::string_view name() const = 0;
  // The fitting node of least rank wins. Every partition keeps its nodes sorted by this, so it cannot depend on the
  // pod.
  [[nodiscard]] virtual int64_t rank(const Node& node) const = 0;
  // No node of a lesser rank can fit the pod.
  [[nodiscard]] virtual int64_t leastRankFor(const PodClass& /*podClass*/) const { return INT64_MIN; }
  // Whether a node that kube-scheduler offers is acceptable instead of the best one, which saves a second attempt.
  [[nodiscard]] virtual bool willDo(const Node& offered, const Node& best, const PodClass& /*podClass*/) const {
    return rank(offered) <= rank(best);
  }
  // Whether most nodes are acceptable, so that a sample of them nearly always has one.
  [[nodiscard]] virtual bool tolerant() const { return false; }
  // From 0 to kBestScore. kube-scheduler adds it to its own scores for pods that have preferences.
  [[nodiscard]] virtual int score(const Node& node, const PodClass& podClass) const = 0;

  // Call it in the initializer of a constant at namespace scope.
  static bool add(std::unique_ptr<Strategy> strategy);
  static const Strategy& get(StrategyId id) { return *getRegistry()[std::to_underlying(id)]; }
  // By StrategyId.
  static std::vector<NodeRanking> listRankings();

 private:
  static std::vector<std::unique_ptr<Strategy>>& getRegistry();
};

}  // namespace allot
