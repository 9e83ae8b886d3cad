#include <csignal>

#include "fixtures.h"

namespace allot::sandbox {
namespace {

class Gangs : public WebhookModeTest {};
INSTANTIATE_TEST_SUITE_P(, Gangs, testing::Bool(), getWebhookModeName);
using Gang = ClusterTest;

Manifest makeGangPod(const std::string& name, const std::string& gang, int size) {
  return withGang(makePod(name).withQueue("team"), gang, size);
}

TEST_P(Gangs, GangsThatDoNotFitTogetherRunSequentially) {
  create(makeNode("n", "cpu=3").replicate(3), makeOpenQueue("team"));
  start();
  for (int i = 0; i < 6; ++i) {
    for (const std::string gang : {"a", "b"}) create(makeGangPod(absl::StrCat(gang, i), gang, 6).runFor("1s"));
    if (i == 4) {
      ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "GangIncomplete"), 10);
    }
  }
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countSucceeded(), 12);
  // Three of the second gang would have fitted beside the first all along.
  Clock::time_point firstEnd = Clock::time_point::max();
  for (const PodState& first : pods.list("a")) firstEnd = std::min(firstEnd, *first.endedAt);
  for (const PodState& second : pods.list("b")) EXPECT_GE(*second.boundAt, firstEnd);
}

TEST_P(Gangs, MemberRejectedByKubeSchedulerBlocksOnlyItsGang) {
  create(makeNode("n", "cpu=3"), makeOpenQueue("team"));
  start();
  create(makeGangPod("gang-good", "g", 3).replicate(2),
         makeGangPod("gang-bad", "g", 3).withSpec("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"));
  create(makePod("other", "cpu=3").withQueue("team").runFor("1ms"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countSucceeded("other") == 1 && countPodsWithReason(pods, "SchedulerRejects") == 3);
  EXPECT_EQ(pods.getPeakBoundCount("gang"), 0);

  cluster.remove(makePod("gang-bad"));
  create(makeGangPod("gang-spare", "g", 3));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("gang"), 3);
}

TEST_F(Gang, KillingAllotWhileItBindsLeavesNoPartialGang) {
  create(makeNode("n", "cpu=50").replicate(4), makeOpenQueue("team"));
  startAllot();
  create(makeGangPod("gang", "g", 200).replicate(199));
  std::jthread killer([&] {
    if (waitUntil([&] { return pods.countBound() > 0; })) allot.getProcess().signal(SIGKILL);
  });
  create(makeGangPod("gang-last", "g", 200));
  killer.join();
  ASSERT_LT(pods.countBound(), 200);
  allot.restart();
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 200);
}

TEST_F(Gang, MixedPodClassesAndReplacementShareOneRack) {
  const auto makeNodeInRack = [](const std::string& rack) {
    return makeGpuNode(rack, "topology.kubernetes.io/rack=" + rack);
  };
  create(makeNodeInRack("r1").replicate(1), makeNodeInRack("r2").replicate(3), makeNodeInRack("r3").replicate(1),
         makeOpenQueue("team"));
  startAllot();
  const auto withinRack = [](const Manifest& manifest) {
    return withGang(manifest.withQueue("team"), "run", 3).withAnnotation("allot.dev/gang-within", "rack");
  };
  create(withinRack(makePod("launcher")), makeDeployment(withinRack(makeGpuPod("worker", 8)), 2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 3);
  ASSERT_TRUE(cluster.evict(makePod(getFirstBoundPodName(pods, "worker"))));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.count() == 4 && pods.countReady() == 3 && pods.countPending() == 0);
  for (const PodState& pod : pods.list()) EXPECT_THAT(pod.node, StartsWith("r2-"));
}

TEST_F(Gang, SpansRacksOnlyWhenRelaxAllows) {
  create(makeNode("a", "cpu=1", "topology.kubernetes.io/rack=r1"),
         makeNode("b", "cpu=1", "topology.kubernetes.io/rack=r2"), makeOpenQueue("team"));
  startAllot();
  const auto withinRack = [](const std::string& name) {
    return makeGangPod(name, name, 2).withAnnotation("allot.dev/gang-within", "rack");
  };
  create(withinRack("hard").replicate(2), withinRack("soft").withAnnotation("allot.dev/relax", "any=1s").replicate(2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("soft"), 2);
  EXPECT_EQ(pods.getPeakBoundCount("hard"), 0);
}

TEST_F(Gang, IsNotStarvedBySinglePods) {
  create(makeNode("n", "cpu=4").replicate(2), makeOpenQueue("team"));
  startAllot();
  create(makeJob(makePod("small").withQueue("team").runFor("700ms"), 12, 100'000));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countSucceeded("small") > 4);
  create(makeGangPod("gang", "g", 7).replicate(7));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("gang"), 7);
  EXPECT_EQ(pods.countEvicted(), 0);
}

TEST_F(Gang, MembersWithAntiAffinityGetSeparateNodes) {
  create(makeGpuNode("n").replicate(3), makeOpenQueue("team"));
  startAllot();
  create(withGang(makeGpuPod("p").withQueue("team").withLabel("app", "mpi"), "g", 3)
             .withSpec(R"(
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: mpi}}})")
             .replicate(3));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsByNode(pods).size(), 3);
}

TEST_F(Gang, PreemptsAndIsPreemptedAtomically) {
  create(makeGpuNode("n").replicate(2), makeOpenQueue("guest"),
         makeOpenQueue("team", "[{labels: default, guaranteed: {nvidia.com/gpu: 8}}]"));
  startAllot();
  create(makeDeployment(withGang(makeGpuPod("guest", 4).withQueue("guest"), "owner", 4), 4));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 4);
  create(makeJob(withGang(makeGpuPod("team", 2).withQueue("team"), "owner", 2), 2, 2));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("team") == 2 && pods.countEvicted() == 4 &&
                             pods.countPending("guest") == 4);
  ASSERT_REMAINS_TRUE(pods.countBound("guest") == 0);
}

}  // namespace
}  // namespace allot::sandbox
