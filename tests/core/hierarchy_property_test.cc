// Random queue trees on one partition, checked against an independent model of guarantees.

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include <random>

#include "fake_cluster.h"

namespace allot {
namespace {

constexpr int kGpusPerNode = 4;

class RandomHierarchy : public FakeCluster {
 public:
  explicit RandomHierarchy(uint64_t seed) : random_(seed) {
    const int nodeCount = 2 + pickBelow(5);
    addNodes("n", nodeCount, absl::StrCat("cpu=64,gpu=", kGpusPerNode));
    addChildren("", nodeCount * kGpusPerNode, 0);
  }

  void submitRandomJob(bool asGang) {
    const int count = asGang ? 2 + pickBelow(5) : 1 + pickBelow(8);
    Workload workload{.namespaceName = pickLeaf(), .request = "cpu=1,gpu=1", .count = count};
    if (asGang) workload.keys = {.gang = "owner", .gangSize = absl::StrCat(count)};
    const Job job = submit(workload);
    if (asGang) gangSizes[job] = count;
  }

  // Replaces a leaf by a new one with the same parent and guarantee, as an admin would.
  void renameRandomLeaf() {
    const std::string namespaceName = pickLeaf();
    QueueSpec spec = queues.at(namespaces.at(namespaceName));
    const std::string oldName = std::exchange(spec.name, spec.name + "r");
    // Without a guarantee at first, so that the siblings' do not shrink meanwhile.
    setQueue({.name = spec.name, .parent = spec.parent});
    guarantees_[spec.name] = guarantees_[oldName];
    if (pickBelow(2) == 0) runUntilIdle();
    setNamespace(namespaceName, spec.name);
    removeQueue(oldName);
    setQueue(spec);
  }

  [[nodiscard]] std::vector<std::string> getPath(std::string queue) const {
    std::vector<std::string> path;
    for (; !queue.empty(); queue = queues.at(queue).parent) path.insert(path.begin(), queue);
    return path;
  }

  [[nodiscard]] std::vector<std::string> getPath(const Pod& pod) const {
    return getPath(namespaces.at(pod.info.podClass.namespaceName));
  }

  [[nodiscard]] int countRunningInQueue(const std::string& queue, bool withTerminating = false) const {
    return static_cast<int>(std::ranges::count_if(pods, [&](const auto& entry) {
      const Pod& pod = entry.second;
      return pod.occupiesNode() && (withTerminating || !pod.info.deletionDeadline) &&
             std::ranges::contains(getPath(pod), queue);
    }));
  }

  [[nodiscard]] bool mayPreempt(const Pod& preemptor, const Pod& victim) const {
    const std::vector<std::string> own = getPath(preemptor);
    const std::vector<std::string> other = getPath(victim);
    const auto [branch, victimBranch] = std::ranges::mismatch(own, other);
    if (branch == own.end() || countRunningInQueue(*branch) >= guarantees_.at(*branch)) return false;
    const auto isOver = [&](const std::string& queue) { return countRunningInQueue(queue) > guarantees_.at(queue); };
    const auto isAtMax = [&](const std::string& queue) {
      return maxes.contains(queue) && countRunningInQueue(queue) >= maxes.at(queue);
    };
    return std::all_of(victimBranch, other.end(), isOver) && std::none_of(branch, own.end(), isAtMax);
  }

  int pickBelow(int bound) { return static_cast<int>(random_() % static_cast<uint64_t>(bound)); }

  std::map<std::string, int> maxes;
  std::map<Job, int> gangSizes;

 private:
  void addChildren(const std::string& parent, int available, int depth) {
    for (int i = 0, count = 2 + pickBelow(2); i < count; ++i) {
      const std::string name = absl::StrCat(parent.empty() ? "q" : parent, i);
      const int guaranteed = guarantees_[name] = i + 1 == count ? available : pickBelow(available + 1);
      available -= guaranteed;
      const bool isParent = depth < 2 && pickBelow(2) == 0;
      std::string max;
      if (isParent && pickBelow(2) == 0) max = absl::StrCat("gpu=", maxes[name] = guaranteed + pickBelow(4));
      setQueue({.name = name,
                .parent = parent,
                .capacity = {makeCapacity("default", absl::StrCat("gpu=", guaranteed), max)}});
      isParent ? addChildren(name, guaranteed, depth + 1) : leaves_.push_back(name);
    }
  }

  std::string pickLeaf() { return leaves_.at(static_cast<size_t>(pickBelow(static_cast<int>(leaves_.size())))); }

  std::mt19937_64 random_;
  std::map<std::string, int> guarantees_;
  std::vector<std::string> leaves_;
};

TEST(HierarchyProperties, GuaranteesHoldInSteadyStateAndNoMaxIsExceededAcrossReorganisation) {
  int evictionCount = 0;
  for (uint64_t seed = 1; seed <= 120; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    RandomHierarchy cluster(seed);
    cluster.onStart = [&](const FakeCluster::Pod& pod, const NodeInfo&, const BindingSpec&) {
      for (const std::string& queue : cluster.getPath(pod)) {
        if (cluster.maxes.contains(queue)) {
          EXPECT_LT(cluster.countRunningInQueue(queue, true), cluster.maxes.at(queue)) << queue;
        }
      }
    };
    cluster.onEviction = [&](const FakeCluster::Pod& victim) {
      ++evictionCount;
      EXPECT_TRUE(std::ranges::any_of(
          cluster.pods, [&](const auto& it) { return it.second.isPending() && cluster.mayPreempt(it.second, victim); }))
          << victim.info.uid << " is evicted without an eligible preemptor";
    };

    for (int round = 0; round < 6; ++round) {
      cluster.submitRandomJob(false);
      cluster.runFor(Minutes(1));
      if (cluster.pickBelow(3) == 0) cluster.renameRandomLeaf();
      if (cluster.pickBelow(4) == 0) cluster.restart();
      const int evictionsBefore = cluster.evictions;
      cluster.runFor(Minutes(1));
      ASSERT_EQ(cluster.evictions, evictionsBefore) << "a reorganisation or a restart has evicted pods";

      std::set<std::string> checkedNamespaces;
      for (const auto& [uid, waiting] : cluster.pods) {
        if (!waiting.isPending() || !checkedNamespaces.insert(waiting.info.podClass.namespaceName).second) continue;
        for (const auto& [otherUid, running] : cluster.pods) {
          ASSERT_FALSE(running.occupiesNode() && cluster.mayPreempt(waiting, running))
              << uid << " waits beside " << otherUid;
        }
      }
    }
  }
  EXPECT_GT(evictionCount, 100);
}

TEST(HierarchyProperties, NoGangIsPartialAfterRestartAtAnyStep) {
  int evictionCount = 0;
  for (uint64_t seed = 1; seed <= 200; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    RandomHierarchy cluster(seed);
    for (int round = 0; round < 6; ++round) {
      cluster.submitRandomJob(true);
      for (int callCount = cluster.pickBelow(14); callCount > 0; --callCount) {
        while (cluster.deliverEvent()) {
        }
        cluster.engine->decide();
        cluster.collectRequests();
        if (!cluster.completeCall(static_cast<size_t>(cluster.pickBelow(3)))) cluster.scheduleOne();
      }
      cluster.restart();
      cluster.runFor(Minutes(3));
      for (const auto& [job, size] : cluster.gangSizes) ASSERT_THAT(cluster.countRunning(job), testing::AnyOf(0, size));
    }
    evictionCount += cluster.evictions;
  }
  EXPECT_GT(evictionCount, 100);
}

}  // namespace
}  // namespace allot
