// The numbers are those of the tests of Apache Hadoop YARN's CapacityScheduler, in cpus where those have gigabytes.
// A comment says where Allot differs on purpose.

#include "fixtures.h"

namespace allot::sandbox {
namespace {

using testing::ElementsAre;
using testing::Pair;

Manifest makeGuaranteedQueue(const std::string& name, std::string_view labels, int percent,
                             std::string_view extraFields = "") {
  return makeOpenQueue(name, absl::StrCat("[{labels: '", labels, "', guaranteed: {cpu: ", percent, "%}}]"),
                       extraFields);
}

Manifest makeLabelledNode(const std::string& label, int cpus) {
  return makeNode(label, absl::StrCat("cpu=", cpus, ",pods=500"), "kind=" + label);
}

Manifest makePartitionLabel(const std::string& label, bool exclusive) {
  return makeNodeLabel(label, "kind=" + label, exclusive);
}

Manifest makeParallelJob(const Manifest& member, int count) { return makeJob(member, count, count); }

class CapacitySchedulerCases : public ClusterTest {
 protected:
  void waitForPendingCount(int count) {
    ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_queue_pods", {{"state", "waiting"}}), count);
  }
  void resizeNode(const std::string& name, int cpus) {
    cluster.patch(makeNode(name), absl::StrCat("status: {allocatable: {cpu: ", cpus, "}}"), "status");
  }
  void startDeployment(const Manifest& member, int count) {
    create(makeDeployment(member, count));
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(member.getName()), count);
  }
};

TEST_F(CapacitySchedulerCases, PodLabelsOverrideQueueDefaultLabels) {
  create(makeLabelledNode("x", 8), makeLabelledNode("y", 8), makeLabelledNode("plain", 8),
         makePartitionLabel("x", true), makePartitionLabel("y", true),
         makeOpenQueue("a", "[{labels: default, guaranteed: {cpu: 10%}}, {labels: x, guaranteed: {cpu: 100%}}]",
                       "defaultLabels: x"));
  startAllot();
  create(makeParallelJob(makePod("driver").withQueue("a"), 1),
         makeParallelJob(makePod("plain").withQueue("a").withLabelExpression("default"), 2),
         makeParallelJob(makePod("labelled").withQueue("a").withLabelExpression("x"), 6));
  // A guarantee is not a limit, so the second plain pod starts too.
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsByNode(pods), ElementsAre(Pair("plain", 2), Pair("x", 7)));
}

TEST_F(CapacitySchedulerCases, PodsBorrowOnlyOnceTheirOwnPartitionIsFull) {
  create(makeLabelledNode("x", 10), makeLabelledNode("plain", 10), makePartitionLabel("x", false),
         makeGuaranteedQueue("a", "*", 50), makeGuaranteedQueue("b", "default", 50));
  startAllot();
  create(makeParallelJob(makePod("few").withQueue("b"), 7));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsByNode(pods), ElementsAre(Pair("plain", 7)));
  create(makeParallelJob(makePod("many").withQueue("b"), 44));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsByNode(pods), ElementsAre(Pair("plain", 10), Pair("x", 10)));
}

TEST_F(CapacitySchedulerCases, PodsRequestingPartitionPrecedeOlderHigherPriorityBorrowers) {
  create(makeLabelledNode("y", 0), makeLabelledNode("plain", 0), makePartitionLabel("y", false),
         makeGuaranteedQueue("b", "*", 100));
  cluster.apply(
      parseManifest("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}"));
  startAllot();
  create(makeParallelJob(makePod("borrower").withQueue("b").withSpec("priorityClassName: urgent"), 8));
  waitForPendingCount(8);
  create(makeParallelJob(makePod("asker").withQueue("b").withLabelExpression("y"), 8));
  waitForPendingCount(16);
  resizeNode("y", 8);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("asker"), 8);
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 0 && pods.countBound() == 8);
  resizeNode("plain", 100);
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsByNode(pods, "borrower"), ElementsAre(Pair("plain", 8)));
}

TEST_F(CapacitySchedulerCases, MaxAppliesToBorrowers) {
  create(makeLabelledNode("x", 10), makePartitionLabel("x", false),
         makeOpenQueue("a", "[{labels: x, guaranteed: {cpu: 50%}, max: {cpu: 50%}}]"));
  startAllot();
  const Manifest borrowers = makeParallelJob(makePod("p").withQueue("a"), 10);
  create(borrowers);
  // YARN would place all ten.
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound() == 5 && countPodsWithReason(pods, "QueueAtMax") == 5);
  const auto getBorrowed = [&] { return allot.getMetric("allot_queue_borrowed", {{"resource", "cpu"}}); };
  EXPECT_EQ(getBorrowed(), 5);
  cluster.remove(borrowers);
  ASSERT_MATCHES_WITHIN_TIMEOUT(getBorrowed(), 0);
}

TEST_F(CapacitySchedulerCases, CapacityGoesToRequestersThenBorrowersWithAccessThenOthers) {
  create(makeLabelledNode("x", 0), makePartitionLabel("x", false), makeGuaranteedQueue("a", "x", 30),
         makeGuaranteedQueue("b", "x", 70), makeOpenQueue("c"), makeOpenQueue("d"));
  startAllot();
  const auto addCpuAndExpectBound = [&](int pendingCount, const std::string& expectedPod) {
    waitForPendingCount(pendingCount);
    resizeNode("x", pods.countBound() + 1);
    ASSERT_TRUE_WITHIN_TIMEOUT(pods[expectedPod].isBound()) << expectedPod;
  };
  create(makePod("a1").withQueue("a").withLabelExpression("x"), makePod("b1").withQueue("b").withLabelExpression("x"));
  addCpuAndExpectBound(2, "b1");
  create(makePod("b2").withQueue("b").withLabelExpression("x"));
  addCpuAndExpectBound(2, "a1");
  cluster.remove(makePod("b2"));
  create(makePod("a2").withQueue("a"), makePod("b3").withQueue("b"));
  addCpuAndExpectBound(2, "b3");
  addCpuAndExpectBound(1, "a2");
  // Age breaks the ties between c and d, where YARN orders by name.
  create(makePod("c1").withQueue("c"), makePod("c2").withQueue("c"), makePod("d1").withQueue("d"),
         makePod("d2").withQueue("d"), makePod("b4").withQueue("b"));
  addCpuAndExpectBound(5, "b4");
  addCpuAndExpectBound(4, "c1");
  addCpuAndExpectBound(3, "d1");
  addCpuAndExpectBound(2, "c2");
  EXPECT_EQ(pods.countEvicted(), 0);
}

TEST_F(CapacitySchedulerCases, ParentMaxLimitsSumOfChildren) {
  // The case has no preemption.
  create(
      makeLabelledNode("x", 24), makePartitionLabel("x", true),
      makeQueue("a",
                "{defaultLabels: x, minRuntime: 1h, capacity: [{labels: x, guaranteed: {cpu: 50%}, max: {cpu: 50%}}]}"),
      makeGuaranteedQueue("a1", "x", 50, "parent: a"), makeGuaranteedQueue("a2", "x", 50, "parent: a"));
  startAllot();
  create(makePod("a1-driver").withQueue("a1"), makePod("a1", "cpu=4").withQueue("a1").replicate(2),
         makePod("a2-driver", "cpu=2").withQueue("a2"));
  create(makeParallelJob(makePod("a2-worker", "cpu=2").withQueue("a2"), 2));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound() == 4 &&
                             countPodsWithReason(pods, "QueueAtMax: queue a has", "a2-worker") == 2);
}

TEST_F(CapacitySchedulerCases, BorrowersAreEvictedFirstRegardlessOfAge) {
  create(makeLabelledNode("x", 100), makePartitionLabel("x", false), makeGuaranteedQueue("a", "x", 50),
         makeGuaranteedQueue("b", "x", 50));
  startAllot();
  startDeployment(makePod("driver").withQueue("a").withLabelExpression("x").withAnnotation("allot.dev/reclaim", "last"),
                  1);
  startDeployment(makePod("borrower").withQueue("a"), 20);
  startDeployment(makePod("asker").withQueue("a").withLabelExpression("x"), 79);
  create(makeParallelJob(makePod("owner").withQueue("b").withLabelExpression("x"), 100));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("owner"), 50);
  EXPECT_THAT((std::array{pods.countEvicted("driver"), pods.countEvicted("borrower"), pods.countEvicted("asker")}),
              ElementsAre(0, 20, 30));
}

TEST_F(CapacitySchedulerCases, NewestPodsAreEvictedFirstAndDriversLast) {
  create(makeLabelledNode("plain", 100), makeGuaranteedQueue("a", "default", 20),
         makeGuaranteedQueue("b", "default", 80));
  startAllot();
  const auto countEvictionsByApp = [&] {
    std::vector<int> counts;
    counts.reserve(5);
    for (int app = 1; app <= 5; ++app) counts.push_back(pods.countEvicted(absl::StrCat("app", app)));
    return counts;
  };
  for (int app = 1; app <= 5; ++app) {
    startDeployment(
        makePod(absl::StrCat("app", app, "-driver")).withQueue("a").withAnnotation("allot.dev/reclaim", "last"), 1);
    startDeployment(makePod(absl::StrCat("app", app, "-worker")).withQueue("a"), 19);
  }
  create(makeParallelJob(makePod("owner").withQueue("b"), 100));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("owner"), 80);
  EXPECT_THAT(countEvictionsByApp(), ElementsAre(4, 19, 19, 19, 19));

  for (const auto& [name, percent] : {std::pair{"a", 3}, {"b", 97}})
    cluster.apply(makeGuaranteedQueue(name, "default", percent));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("owner"), 97);
  EXPECT_THAT(countEvictionsByApp(), ElementsAre(19, 19, 19, 20, 20));
}

struct QueueScenario {
  std::string name;
  int guaranteed = 0;  // percent
  int running = 0;
  int arriving = 0;
  int expectedEvictions = 0;
  std::string extraFields;  // fields of its queue
};

struct PreemptionScenario {
  std::string name;
  std::vector<QueueScenario> queues;
};

void PrintTo(const PreemptionScenario& scenario, std::ostream* out) {
  *out << scenario.name;
}  // NOLINT(*-identifier-naming)

class VictimSelection : public ClusterTest, public testing::WithParamInterface<PreemptionScenario> {};

TEST_P(VictimSelection, EvictsExpectedPodsInFullCluster) {
  const std::vector<QueueScenario>& queues = GetParam().queues;
  int size = 0;
  int pendingCount = 0;
  int expectedEvictions = 0;
  for (const QueueScenario& queue : queues) {
    create(makeGuaranteedQueue(queue.name, "default", queue.guaranteed, queue.extraFields));
    size += queue.running;
    pendingCount += queue.arriving;
    expectedEvictions += queue.expectedEvictions;
  }
  create(makeLabelledNode("plain", size));
  startAllot();
  for (const QueueScenario& queue : queues) {
    if (queue.running > 0) create(makeDeployment(makePod(queue.name + "-old").withQueue(queue.name), queue.running));
  }
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), size);
  for (const QueueScenario& queue : queues) {
    if (queue.arriving > 0) create(makeParallelJob(makePod(queue.name + "-new").withQueue(queue.name), queue.arriving));
  }
  const auto isStillRunning = [](const PodState& pod) { return pod.ready && !pod.evicted; };
  const auto isExpectedState = [&] {
    return pods.countEvicted() == expectedEvictions && pods.count(isStillRunning) == size &&
           pods.countPending() == pendingCount;
  };
  ASSERT_TRUE_WITHIN_TIMEOUT(isExpectedState());
  ASSERT_REMAINS_TRUE(isExpectedState());
  for (const QueueScenario& queue : queues)
    EXPECT_EQ(pods.countEvicted(queue.name + "-"), queue.expectedEvictions) << queue.name;
}

const std::string kMinRuntimeField = "minRuntime: 1h";

INSTANTIATE_TEST_SUITE_P(
    CapacitySchedulerCases, VictimSelection,
    testing::Values(
        PreemptionScenario{"QueueFurthestOverGuarantee", {{"a", 40, 0, 10}, {"b", 40, 60}, {"c", 20, 40, 0, 10}}},
        PreemptionScenario{"OnlyUpToPreemptorGuarantee",
                           {{"a", 10, 30, 20, 10}, {"b", 40, 60, 5}, {"c", 20, 10, 20}, {"d", 30}}},
        // YARN does not preempt from a queue until it is 10% over.
        PreemptionScenario{"WithNoDeadZone", {{"a", 40, 36, 10}, {"b", 40, 43, 0, 3}, {"c", 20, 21, 0, 1}}},
        PreemptionScenario{"BothQueuesUntilOveruseIsEqual",
                           {{"a", 55, 0, 10}, {"b", 25, 54, 0, 4}, {"c", 20, 46, 0, 6}}},
        PreemptionScenario{"SkipsQueueWithMinRuntime",
                           {{"a", 55, 0, 10}, {"b", 25, 54, 0, 0, kMinRuntimeField}, {"c", 20, 46, 0, 10}}},
        PreemptionScenario{"FirstUnderParentOverGuarantee",
                           {{"a", 50},
                            {"b", 50, 60, 0, 10, "parent: a"},
                            {"c", 50, 50, 0, 0, "parent: a"},
                            {"d", 50},
                            {"e", 10, 90, 0, 0, "parent: d"},
                            {"f", 90, 0, 10, 0, "parent: d"}}},
        PreemptionScenario{"ThenASibling",
                           {{"a", 50},
                            {"b", 50, 60, 0, 0, "parent: a, " + kMinRuntimeField},
                            {"c", 50, 50, 0, 0, "parent: a"},
                            {"d", 50},
                            {"e", 10, 90, 0, 10, "parent: d"},
                            {"f", 90, 0, 10, 0, "parent: d"}}},
        PreemptionScenario{"NoneBetweenQueuesOverGuarantee", {{"a", 40, 55, 10}, {"b", 40, 45, 10}, {"c", 20}}},
        PreemptionScenario{"NoneForQueueAtGuarantee", {{"a", 80}, {"b", 10, 90, 50}, {"c", 10, 10, 50}}}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace allot::sandbox
