#include <thread>

#include "accounting_audit.h"
#include "fake_cluster.h"

namespace allot {
namespace {

using Snapshots = FakeClusterTest;

TEST_F(Snapshots, CopiesRunAheadOnOtherThreadsWithoutAffectingTheSource) {
  addNode("n", "cpu=4");
  setQueue({.name = "team"});
  const Job first = launch({.namespaceName = "team", .request = "cpu=4"});
  const Job second = launch({.namespaceName = "team", .request = "cpu=4"});
  const std::string runningUid = listPods(first)[0]->info.uid;
  const std::string queuedUid = listPods(second)[0]->info.uid;
  const std::string stateBefore = describeState(*engine);

  std::array<std::map<std::string, std::string>, 2> assignments;
  {
    std::vector<std::jthread> threads;
    threads.reserve(assignments.size());
    for (auto& assigned : assignments) {
      threads.emplace_back([&, snapshot = engine->takeSnapshot()] {
        Engine ahead(snapshot);
        ahead.removePod(runningUid);
        ahead.decide();
        assigned = getAssignedNodes(ahead);
      });
    }
    engine->decide();
  }

  for (const auto& assigned : assignments) EXPECT_THAT(assigned, testing::ElementsAre(testing::Pair(queuedUid, "n?")));
  EXPECT_EQ(describeState(*engine), stateBefore);
  EXPECT_EQ(auditAccounting(*engine), "");
}

TEST_F(Snapshots, CopyOutlivesTheEngineAndIgnoresItsLaterEvents) {
  addNode("n", "cpu=4");
  setQueue({.name = "team"});
  const Job job = launch({.namespaceName = "team", .count = 6});
  const std::string stateBefore = describeState(*engine);
  std::optional<Snapshot> original = engine->takeSnapshot();
  const Snapshot copy = *original;
  original.reset();
  erase(job);
  engine.reset();

  EXPECT_EQ(describeState(Engine(copy)), stateBefore);
  EXPECT_EQ(auditAccounting(Engine(copy)), "");
}

}  // namespace
}  // namespace allot
