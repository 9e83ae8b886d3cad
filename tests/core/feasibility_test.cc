// checkFit, checkQuota and TentativeState. Each option that makes one caller's check differ from another's has a test.

#include <random>

#include "accounting_audit.h"
#include "core/engine/engine_state.h"
#include "core/feasibility/quota.h"
#include "reservation_cluster.h"

namespace allot {
namespace {

// One node of 8 cpu. The queue "team" has a max of 6.
class Feasibility : public testing::Test, protected ReservationCluster {
 protected:
  Feasibility() {
    addNode("n", "cpu=8");
    setQueue({.name = "team", .capacity = {makeCapacity("default", "cpu=6", "cpu=6")}});
    setQueue({.name = "other"});
  }

  [[nodiscard]] const Cluster& getCluster() const { return engine->getState().cluster; }
  [[nodiscard]] NodeId getNodeId() const { return getCluster().nodes.find("n")->id; }
  allot::Pod& getPod(Job job, size_t index = 0) { return *getCluster().pods.find(listPods(job).at(index)->info.uid); }

  // A pod that stays behind another gate, so that it has a class but takes nothing.
  const PodClass& makeClass(const std::string& request, const std::function<void(PodClassSpec&)>& edit = {}) {
    return *getPod(launch({.namespaceName = "team",
                           .request = request,
                           .edit =
                               [edit](PodInfo& pod) {
                                 pod.hasOtherGates = true;
                                 if (edit) edit(pod.podClass);
                               }}))
                .podClass;
  }

  [[nodiscard]] FitResult checkNode(const PodClass& podClass, FitOptions options = {}) const {
    options.countsPods = true;
    return checkFit(TentativeState(getCluster()), podClass, getNodeId(), options);
  }
};

TEST_F(Feasibility, ReportsShortfallAndPodCount) {
  launch({.namespaceName = "other", .request = "cpu=3"});
  EXPECT_EQ(checkNode(makeClass("cpu=2")).podCount, 2);
  const FitResult result = checkNode(makeClass("cpu=6"));
  EXPECT_EQ(result.status, FitResult::Status::Unschedulable);
  EXPECT_EQ(result.failedFilter, FitFilter::NodeResources);
  EXPECT_EQ(result.shortfall, (Resources{{kCpu, Amount::fromUnits(1)}}));
}

TEST_F(Feasibility, ConstraintFailuresAreUnresolvableAndNameTheirFilter) {
  const PodClass& podClass = makeClass("cpu=1");
  const NodeSet none;
  const NodeSet all{getNodeId()};
  EXPECT_EQ(checkNode(podClass, {.localNodes = &none}).failedFilter, FitFilter::Locality);
  EXPECT_EQ(checkNode(podClass, {.domain = &none}).failedFilter, FitFilter::Domain);
  EXPECT_EQ(checkNode(podClass, {.rejectedNodes = &all}).failedFilter, FitFilter::SchedulerRejection);
  EXPECT_TRUE(checkNode(podClass, {.localNodes = &all, .domain = &all, .rejectedNodes = &none}).fits());

  editNode("n", [](NodeInfo& node) { node.cordoned = true; });
  EXPECT_EQ(checkNode(podClass).failedFilter, FitFilter::NodeCondition);
  editNode("n", [](NodeInfo& node) { node.taints = {{"repair", "", "NoSchedule"}}; });
  EXPECT_EQ(checkNode(podClass).failedFilter, FitFilter::NodeSelection);
  EXPECT_EQ(checkNode(podClass).status, FitResult::Status::Unresolvable);
}

TEST_F(Feasibility, OnePerNodeConflictsOnlyWithPodsThatTheViewCounts) {
  const Job job = launch({.namespaceName = "team", .edit = [](PodInfo& pod) { pod.podClass.onePerNode = true; }});
  const PodClass& podClass = *getPod(job).podClass;
  EXPECT_EQ(checkNode(podClass).failedFilter, FitFilter::PodAntiAffinity);
  EXPECT_EQ(checkNode(podClass, {.view = UsageView::Empty}).podCount, 1);

  TentativeState state(getCluster());
  state.removePod(getPod(job));
  EXPECT_TRUE(checkFit(state, podClass, getNodeId(), {}).fits());
}

TEST_F(Feasibility, UsageViewSelectsThePodsThatCount) {
  launch({.namespaceName = "other", .request = "cpu=1", .boundTo = "n", .edit = [](PodInfo& pod) {
            pod.podClass.exempt = true;
          }});
  launch({.namespaceName = "other", .request = "cpu=6"});
  const Job preemptor = launch({.namespaceName = "team", .request = "cpu=4"});
  ASSERT_TRUE(getPod(preemptor).is<Preempting>());

  const PodClass& podClass = makeClass("cpu=1");
  const auto countQuota = [&](UsageView view) {
    return checkQuota(TentativeState(getCluster()), podClass, kDefaultPartition, {.view = view, .countsPods = true})
        .podCount;
  };
  using enum UsageView;
  for (const auto& [view, onNode, inQuota] :
       {std::tuple{All, 0, 2}, {WithoutPreemptors, 1, 6}, {WithoutReleasing, 3, 2}, {Empty, 7, 6}}) {
    EXPECT_EQ(checkNode(podClass, {.view = view}).podCount, onNode) << std::to_underlying(view);
    EXPECT_EQ(countQuota(view), inQuota) << std::to_underlying(view);
  }
}

TEST_F(Feasibility, AdjustmentChangesAvailableResources) {
  const Resources planned{{kCpu, Amount::fromUnits(-5)}};
  EXPECT_EQ(checkNode(makeClass("cpu=1"), {.adjustment = &planned}).podCount, 3);
}

TEST_F(Feasibility, BackfillReservationBindsOnlyNewPodsThatWouldDelayItsOwner) {
  launch({.namespaceName = "other", .request = "cpu=2", .edit = [](PodInfo& pod) {
            pod.podClass.maxLifetime = Minutes(5);
          }});
  launch({.namespaceName = "other", .request = "cpu=8"});
  launch({.namespaceName = "other", .request = "cpu=1"});
  ASSERT_EQ(getCluster().nodes[getNodeId()].reservations.size(), 1);

  const Requester requester;
  const PodClass& endless = makeClass("cpu=1");
  const PodClass& brief = makeClass("cpu=1", [](PodClassSpec& spec) { spec.maxLifetime = Minutes(1); });
  EXPECT_FALSE(checkNode(endless, {&requester}).fits());
  EXPECT_TRUE(checkNode(endless, {.requester = &requester, .reservations = ReservationScope::AdvanceOnly}).fits());
  EXPECT_TRUE(checkNode(brief, {&requester}).fits());
  EXPECT_FALSE(checkNode(brief).fits()) << "without a requester, nothing that is reserved can be used";
}

TEST_F(Feasibility, AdvanceReservationBindsNodeAndQuota) {
  reserve(makeSpec(0, 600, {makeStage("cpu=5", 1, 1, Seconds(600))}));
  runFor(origin - now - Minutes(1));
  const Requester requester;
  const PodClass& podClass = makeClass("cpu=2");
  EXPECT_EQ(checkNode(podClass, {.requester = &requester, .reservations = ReservationScope::AdvanceOnly}).podCount, 1);
  EXPECT_EQ(checkNode(podClass, {.reservations = ReservationScope::None}).podCount, 4);

  const TentativeState state(getCluster());
  EXPECT_TRUE(checkQuota(state, podClass, kDefaultPartition, {}).fits());
  EXPECT_EQ(checkQuota(state, podClass, kDefaultPartition, {.requester = &requester}).status,
            QuotaResult::Status::Reserved);
}

TEST_F(Feasibility, PlannedUsageCountsAgainstQuota) {
  const PodClass& podClass = makeClass("cpu=4");
  const TentativeState state(getCluster());
  QuotaOptions options;
  EXPECT_TRUE(planQuotaUsage(state, podClass, podClass.getTenant(), options));
  const QuotaResult result = checkQuota(state, podClass, kDefaultPartition, options);
  EXPECT_EQ(result.status, QuotaResult::Status::OverLimit);
  EXPECT_EQ(result.limit.value().amount, Amount::fromUnits(6));
}

TEST_F(Feasibility, NestedTentativeStatesMatchTheSameChangesMadeToACopy) {
  addNodes("m", 5, "cpu=8");
  const Job running = launch({.namespaceName = "other", .request = "cpu=2", .count = 12});
  const PodClass& podClass = makeClass("cpu=1");
  const std::string stateBefore = describeState(*engine);

  for (uint64_t seed = 0; seed < 50; ++seed) {
    std::mt19937_64 random(seed);
    EngineState copy(engine->getState());
    Cluster& expected = copy.cluster;
    std::deque<TentativeState> states;
    states.emplace_back(getCluster());
    for (size_t index = 0; index < 12; ++index) {
      if (random() % 3 == 0) states.emplace_back(&states.back());
      allot::Pod& pod = getPod(running, index);
      allot::Pod& copiedPod = *expected.pods.find(pod.getUid());
      const uint64_t choice = random() % 3;
      if (choice == 0) {
        states.back().evictPod(pod);
        expected.setReleasing(copiedPod, true);
      } else if (choice == 1) {
        states.back().removePod(pod);
        expected.unassignPod(copiedPod);
      } else {
        const Node& node = getCluster().nodes[static_cast<NodeId>(random() % 6)];
        states.back().addHypotheticalPod(*pod.podClass, pod.queue, node.id, false);
        allot::Pod& added = expected.pods.add(absl::StrCat("added-", index), "");
        added.podClass = copiedPod.podClass;
        added.queue = pod.queue;
        expected.assignPod(added, {&expected.nodes[node.id]});
      }

      const TentativeState& actual = states.back();
      const Limit limit{pod.queue, kCpu, {kDefaultPartition}};
      for (const UsageView view : {UsageView::All, UsageView::WithoutReleasing}) {
        ASSERT_EQ(actual.getUsage(limit, "", view), TentativeState(expected).getUsage(limit, "", view)) << seed;
        for (const Node& node : expected.nodes)
          ASSERT_EQ(actual.getNode(node.id).getAvailable(view), node.getAvailable(view)) << seed;
      }
      ASSERT_EQ(actual.getGuarantees().getRemaining(pod.queue, kDefaultPartition, kCpu),
                expected.guarantees.getRemaining(pod.queue, kDefaultPartition, kCpu))
          << seed;
      const RankedNodes& ranked =
          expected.nodes.getPool(kDefaultPartition).ranked[std::to_underlying(podClass.strategy)];
      ASSERT_EQ(actual.findFirstNode(kDefaultPartition, podClass.strategy, INT64_MIN, [](NodeId) { return true; }),
                ranked.begin()->second)
          << seed;
    }
  }
  EXPECT_EQ(describeState(*engine), stateBefore);
  EXPECT_EQ(auditAccounting(*engine), "");
}

TEST_F(Feasibility, ExplainNamesAPartitionWhoseNodeIsOnlyPartlyReserved) {
  addLabel("spare");
  addNode("s", "cpu=8", {{"spare", "yes"}});
  setQueue({.name = "team", .capacity = {makeCapacity("default", "", "cpu=0"), makeCapacity("spare", "cpu=8")}});
  reserve(makeSpec(0, 600, {makeStage("cpu=5", 1, 1, Seconds(600), "spare")}));
  runFor(origin - now - Minutes(1));
  ASSERT_THAT(engine->listReservedNodes(), testing::ElementsAre("s"));

  const auto listAlternatives = [&](const std::string& request) {
    const Job job = launch({.namespaceName = "team", .request = request});
    return engine->explain(listPods(job)[0]->info.uid).value().alternativePartitions;
  };
  EXPECT_THAT(listAlternatives("cpu=3"), testing::ElementsAre("spare"));
  EXPECT_THAT(listAlternatives("cpu=4"), testing::IsEmpty());
}

TEST_F(Feasibility, PreemptorReplansWhenAConflictingPodIsBoundToItsNode) {
  addNode("m", "cpu=8");
  setQueue({.name = "team", .capacity = {makeCapacity("default", "cpu=8")}});
  launch({.namespaceName = "other", .request = "cpu=8", .count = 2});
  Workload workload{
      .namespaceName = "team", .request = "cpu=2", .edit = [](PodInfo& pod) { pod.podClass.onePerNode = true; }};
  const Job preemptor = launch(workload);
  ASSERT_TRUE(getPod(preemptor).is<Preempting>());

  workload.boundTo = getPod(preemptor).assignment.node->name;
  launch(workload);
  runFor(Minutes(1));
  EXPECT_THAT(listNodes(preemptor), testing::ElementsAre(testing::Ne(workload.boundTo)));
}

}  // namespace
}  // namespace allot
