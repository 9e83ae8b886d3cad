#include "fixtures.h"

namespace allot::sandbox {
namespace {

using Locality = ClusterTest;
using Preferences = ClusterTest;

Manifest makeRackNode(const std::string& name, std::string_view rack, std::string_view zone = "z1") {
  return makeNode(name, "cpu=1",
                  absl::StrCat("topology.kubernetes.io/rack=", rack, ",topology.kubernetes.io/zone=", zone));
}

Manifest makeLocalityPod(const std::string& name, const std::string& locality, const std::string& relax) {
  return makePod(name)
      .withQueue("team")
      .withAnnotation("allot.dev/locality", locality)
      .withAnnotation("allot.dev/relax", relax);
}

TEST_F(Locality, RequiredLocalityWaitsForItsNodeInLargeCluster) {
  create(makeNode("n", "cpu=1").replicate(1000), makeOpenQueue("team"));
  startAllot();
  create(makeLocalityPod("first", "node=n-777", "never"), makeLocalityPod("second", "node=n-777", "never"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["first"].node == "n-777" &&
                             pods["second"].getWaitingReason().starts_with("Locality"));
  ASSERT_REMAINS_TRUE(pods["second"].isPending());
  cluster.completePod(makePod("first"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["second"].node, "n-777");
}

TEST_F(Locality, RelaxationStepsApplyInOrder) {
  create(makeRackNode("home", "r1"), makeRackNode("rack", "r1"), makeRackNode("shunned", "r1"),
         makeRackNode("zone", "r2"), makeRackNode("far", "r3", "z2"), makeOpenQueue("team"));
  startAllot();
  const auto created = Clock::now();
  for (const char* name : {"a", "b", "c", "d"}) {
    create(makeLocalityPod(name, "node=home", "rack=1s, zone=2s, any=3s")
               .withAnnotation("allot.dev/avoid", "node=shunned"));
  }
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 4);
  for (const auto& [name, target, relaxAfter] :
       {std::tuple{"a", "home", 0s}, {"b", "rack", 1s}, {"c", "zone", 2s}, {"d", "far", 3s}}) {
    EXPECT_EQ(pods[name].node, target);
    EXPECT_GE(*pods[name].boundAt - created, relaxAfter) << "a relaxation step applied early";
  }
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_locality_wait_seconds_count"), 4);
  EXPECT_GE(allot.getMetric("allot_locality_wait_seconds_sum", {{"level", "zone"}}), 2);
}

TEST_F(Locality, AvoidOverridesRelaxationAndRequiredLocalityUsesOnlyNamedNodes) {
  create(makeRackNode("h00", "r0"), makeRackNode("h01", "r0"), makeRackNode("h10", "r1"), makeRackNode("h11", "r1"),
         makeOpenQueue("team"), makePod("on-h00").onNode("h00"), makePod("on-h10").onNode("h10"));
  startAllot();
  create(makeLocalityPod("p-hard", "node=h00,h10", "never"),
         makeLocalityPod("p-node", "node=h10", "rack=0s").withAnnotation("allot.dev/avoid", "node=h11"),
         makeLocalityPod("p-rack", "node=h10", "rack=0s").withAnnotation("allot.dev/avoid", "rack=r1"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "", "p-"), 3);
  ASSERT_REMAINS_TRUE(pods.countBound("p-") == 0);
  cluster.completePod(makePod("on-h10"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["p-hard"].node, "h10");
  EXPECT_EQ(pods.countBound("p-"), 1);
}

TEST_F(Locality, WaitingForQuotaDoesNotAdvanceRelaxation) {
  const Manifest team = makeOpenQueue("team", "[{labels: default, max: {cpu: 0}}]");
  create(makeRackNode("home", "r1"), makeRackNode("far", "r2"), team, makePod("squatter").onNode("home"));
  startAllot();
  create(makeLocalityPod("p", "node=home", "any=1500ms"));
  ASSERT_TRUE(remainsTrue([&] { return pods.countBound("p") == 0; }, 2s));
  const auto raised = Clock::now();
  cluster.patch(team, "spec: {capacity: []}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["p"].node, "far");
  EXPECT_GE(*pods["p"].boundAt - raised, 1500ms);
}

TEST_F(Locality, LevelsComeFromTheTopologyFlag) {
  create(makeNode("a", "cpu=1", "example.com/row=1"), makeNode("b", "cpu=1", "example.com/row=2"),
         makeOpenQueue("team"));
  startAllot({.flags = {"--topology", "row=example.com/row"}});
  create(makeLocalityPod("p", "Row = 2", "never"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["p"].node, "b");
}

TEST_F(Preferences, PreferredNodeAffinityTakesEffect) {
  create(makeNode("n").replicate(5), makeNode("liked", "cpu=8", "disk=ssd"), makeOpenQueue("team"),
         makePod("busy", "cpu=4").onNode("liked"));
  startAllot();
  create(makePod("p")
             .withQueue("team")
             .withSpec(R"(
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 50, preference: {matchExpressions: [{key: disk, operator: In, values: [ssd]}]}})")
             .replicate(3));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsByNode(pods, "p"), testing::ElementsAre(testing::Pair("liked", 3)));
}

TEST_F(Preferences, DeploymentIsSpreadOverZones) {
  create(makeNode("a", "cpu=64", "topology.kubernetes.io/zone=a").replicate(8),
         makeNode("b", "cpu=64", "topology.kubernetes.io/zone=b").replicate(2), makeOpenQueue("team"));
  startAllot();
  create(makeDeployment(makePod("web").withQueue("team"), 4));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 4);
  EXPECT_EQ(pods.countBound([](const PodState& pod) { return pod.node.starts_with("b-"); }), 2);
}

}  // namespace
}  // namespace allot::sandbox
