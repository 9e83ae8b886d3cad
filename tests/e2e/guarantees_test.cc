#include "command_line.h"

namespace allot::sandbox {
namespace {

class Guarantees : public ClusterTest {
 protected:
  static Manifest makeBudget(std::string_view spec) {
    return parseManifest(
               "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard, namespace: default}}")
        .withSpec("selector: {matchLabels: {app: guest}}")
        .withSpec(spec);
  }

  // The queue "guest" fills one node, all of which is guaranteed to the queue "owner".
  void startBorrower(const Manifest& workload, int podCount, std::string_view borrowerFields = "") {
    create(makeGpuNode("n"), makeGpuQueue("owner", 8), makeGpuQueue("guest", 0, borrowerFields));
    startAllot();
    create(workload);
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady("guest"), podCount);
  }

  void createWithPriorityClass(const Manifest& pod, std::string_view fields) {
    cluster.apply(parseManifest(absl::StrCat(
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: special}, ", fields, "}")));
    ASSERT_TRUE_WITHIN_TIMEOUT(cluster.tryCreate(pod.withSpec("priorityClassName: special")));
  }

  int getFailedPodCount(const Manifest& job) { return cluster.get(job).value("/status/failed"_json_pointer, 0); }

  Command withKubeconfig(Command args) {
    args.insert(args.end(), {"--kubeconfig", controlPlane.getKubeconfigPath()});
    return args;
  }
};

class JobPreemption : public Guarantees, public testing::WithParamInterface<const char*> {};

TEST_P(JobPreemption, CountsNoFailureAndCausesNoBackOff) {
  const Manifest guest = makeIndexedJob(makeGpuPod("guest").withQueue("guest"), 8).withSpec(GetParam());
  startBorrower(guest, 8);
  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound());
  EXPECT_EQ(pods.countEvicted(), 8);
  cluster.completePod(makePod("owner"));

  // After 8 failures, the Job's back-off would be 10 minutes.
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("guest"), 8);
  EXPECT_EQ(getFailedPodCount(guest), 0);
  EXPECT_THAT(cluster.listEvents(guest),
              testing::Contains(testing::AllOf(StartsWith("Preempted: "), HasSubstr("queue owner"))).Times(1));
  EXPECT_EQ(allot.getMetric("allot_api_writes_total", {{"kind", "evict"}, {"outcome", "done"}, {"queue", "guest"}}), 8);
}

INSTANTIATE_TEST_SUITE_P(
    Specs, JobPreemption,
    testing::Values("backoffLimit: 6", "template: {spec: {restartPolicy: OnFailure}}",
                    "podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}"));

TEST_F(Guarantees, PreemptingPartOfALargeJobLeavesTheRestRunning) {
  create(makeNode("n", "cpu=76").replicate(2), makeOpenQueue("owner", "[{labels: default, guaranteed: {cpu: 16}}]"),
         makeOpenQueue("guest"));
  startAllot();
  const Manifest sweep = makeIndexedJob(makePod("guest").withQueue("guest"), 200);
  create(sweep);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady("guest"), 152);
  create(makePod("owner", "cpu=16").withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound() && pods.countPending("guest") == 64);
  ASSERT_REMAINS_TRUE(pods.countBound("guest") == 136);
  EXPECT_EQ(getFailedPodCount(sweep), 0);
}

TEST_F(Guarantees, ParentGuaranteeAllowsPreemptionForAnyChildQueue) {
  create(makeGpuNode("n"), makeGpuQueue("product", 4), makeGpuQueue("serve", 3, "parent: product"),
         makeGpuQueue("ci", 1, "parent: product"), makeGpuQueue("research", 4));
  startAllot();
  create(makeGpuPod("research").withQueue("research").replicate(8));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 8);
  create(makeGpuPod("serve").withQueue("serve").replicate(6));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("serve") == 4 && pods.countBound("research") == 4);
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 4);

  create(makeGpuPod("ci").withQueue("ci"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["ci"].isBound());
  EXPECT_EQ(pods.countBound("serve"), 3);
  EXPECT_EQ(pods.countBound("research"), 4);
}

TEST_F(Guarantees, ParentWithinGuaranteeIsNotPreemptedByAnotherSubtree) {
  create(makeGpuNode("n"), makeGpuQueue("east", 4), makeGpuQueue("east-a", 1, "parent: east"), makeGpuQueue("west", 4),
         makeGpuQueue("west-a", 2, "parent: west"), makeGpuQueue("west-b", 2, "parent: west"));
  startAllot();
  create(makeGpuPod("west-a").withQueue("west-a").replicate(4), makeGpuPod("east").withQueue("east-a").replicate(4));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 8);
  create(makeGpuPod("west-b").withQueue("west-b").replicate(2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("west-b"), 2);
  EXPECT_EQ(pods.countBound("east"), 4);
  EXPECT_EQ(pods.countBound("west"), 4);
}

TEST_F(Guarantees, DisruptionBudgetDelaysPreemptionOnlyUntilMaxReclaimDelay) {
  const Manifest guest = makeIndexedJob(makeGpuPod("guest", 4).withQueue("guest"), 2);
  startBorrower(guest, 2);
  const Manifest budget = makeBudget("minAvailable: 2");
  create(budget);
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(budget).value("/status/currentHealthy"_json_pointer, 0), 2);
  create(makeGpuPod("owner", 4).withQueue("owner").replicate(2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "Reclaiming", "owner"), 2);
  EXPECT_THAT(runAllotJson(withKubeconfig({"explain", "owner-0"})).value("reason", ""),
              HasSubstr("PodDisruptionBudget protects them until 20"));
  for (const PodState& victim : pods.list("guest")) {
    ASSERT_MATCHES_WITHIN_TIMEOUT(
        cluster.listEvents(makePod(victim.name)),
        testing::Contains(StartsWith("PreemptionNotice: It will be preempted for a pod of queue owner")));
  }
  const std::string reason = pods["owner-0"].getWaitingReason();
  allot.restart();
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 0 && pods["owner-0"].getWaitingReason() == reason);

  cluster.patch(makeQueue("guest"), "spec: {maxReclaimDelay: 3s}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("owner"), 2);
  EXPECT_EQ(pods.countEvicted("guest"), 2);
  EXPECT_EQ(getFailedPodCount(guest), 0);
}

TEST_F(Guarantees, BudgetWithMaxUnavailableZeroIsOverridden) {
  startBorrower(makeDeployment(makeGpuPod("guest", 8).withQueue("guest"), 1), 1, "maxReclaimDelay: 2s");
  const Manifest budget = makeBudget("maxUnavailable: 0");
  create(budget);
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(budget).value("/status/currentHealthy"_json_pointer, 0), 1);
  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound());
  EXPECT_TRUE(pods.list(&PodState::evicted).at(0).annotations.contains("allot.dev/preemption-notice"));
}

TEST_F(Guarantees, MaxReclaimDelayCapsAGracePeriod) {
  const Manifest slow =
      makeGpuPod("guest", 4).withQueue("guest").stopAfter("8760h").withSpec("terminationGracePeriodSeconds: 31536000");
  startBorrower(slow, 1, "maxReclaimDelay: 3s");
  create(slow.withName("guest-deleted"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 2);
  cluster.remove(makePod("guest-deleted"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["guest-deleted"].terminating);

  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound());
  EXPECT_THAT(cluster.listEvents(makePod("owner")), testing::Contains(HasSubstr("their grace period ends by 20")));
}

TEST_F(Guarantees, ReasonNamesMinRuntime) {
  startBorrower(makeGpuPod("guest", 8).withQueue("guest"), 1, "minRuntime: 1h");
  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["owner"].getWaitingReason(),
                                HasSubstr("minRuntime protects the pods that it could preempt, the first until 20"));
}

class UnreadyBorrowers : public Guarantees, public testing::WithParamInterface<const char*> {};

TEST_P(UnreadyBorrowers, ArePreemptedIfTheirBudgetAllows) {
  startBorrower(makeDeployment(makeGpuPod("guest", 4).withQueue("guest"), 2), 2);
  const std::string unready = getFirstBoundPodName(pods);
  ASSERT_TRUE(cluster.getApi().patch(cluster.getPath(makePod(unready)) + "/status", kube::PatchKind::Strategic,
                                     R"({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})"));
  const Manifest budget = makeBudget(GetParam());
  create(budget);
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(budget).value("/status/currentHealthy"_json_pointer, 0), 1);
  ASSERT_EQ(cluster.get(budget)["status"]["disruptionsAllowed"], 0);

  create(makeGpuPod("owner", 4).withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound());
  EXPECT_TRUE(pods[unready].evicted);
  EXPECT_EQ(pods.countEvicted(), 1);
}

INSTANTIATE_TEST_SUITE_P(Policies, UnreadyBorrowers,
                         testing::Values("minAvailable: 1",
                                         "{minAvailable: 2, unhealthyPodEvictionPolicy: AlwaysAllow}"));

TEST_F(Guarantees, CpuThatStrandsAnotherQueuesGpusIsPreemptedAndCannotBeReserved) {
  create(makeGpuNode("n").replicate(4), makeGpuQueue("hog", 4), makeGpuQueue("other", 28));
  startAllot();
  const auto createReservation = [&](const std::string& name, int cpu) {
    return cluster.create(
        parseManifest(absl::StrCat("{apiVersion: allot.dev/v1alpha1, kind: Reservation, metadata: {name: ", name,
                                   ", namespace: default}, spec: {queue: hog, stages: [{pod: {cpu: ", cpu,
                                   ", nvidia.com/gpu: 1}, count: 4, duration: 1h}]}}")));
  };
  const Manifest stranding{createReservation("stranding", 64)};
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(stranding, "Accepted").value("message", ""),
                                HasSubstr("without stranding the devices"));
  const Manifest proportional{createReservation("proportional", 8)};
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(proportional, "Accepted").value("status", ""), "True");
  cluster.remove(proportional);

  create(makePod("hog", "cpu=64,nvidia.com/gpu=1").withQueue("hog").replicate(4));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 4);
  create(makePod("other", "cpu=32,nvidia.com/gpu=8").withQueue("other"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["other"].isBound());
  EXPECT_EQ(pods.countEvicted(), 1);
}

TEST_F(Guarantees, PodThatNeverPreemptsEvictsNothingInAnotherQueue) {
  startBorrower(makeDeployment(makeGpuPod("guest").withQueue("guest"), 8), 8);
  createWithPriorityClass(makeGpuPod("owner", 2).withQueue("owner"), "value: 0, preemptionPolicy: Never");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["owner"].getWaitingReason(), HasSubstr("preemptionPolicy: Never"));
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 0);
}

TEST_F(Guarantees, SurplusGangMemberIsEvictedAlone) {
  create(makeNode("n", "cpu=8"), makeOpenQueue("owner", "[{labels: default, guaranteed: {cpu: 4}}]"),
         makeOpenQueue("guest"));
  startAllot();
  create(withGang(makePod("guest").withQueue("guest"), "elastic", 3).replicate(8));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 8);
  create(makePod("owner").withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["owner"].isBound());
  ASSERT_REMAINS_TRUE(pods.countEvicted() == 1);
}

TEST_F(Guarantees, GangsReplacementGetsTheNodeThatReturnsFromADrain) {
  create(makeGpuNode("n").replicate(2), makeOpenQueue("team"));
  startAllot();
  create(makeDeployment(withGang(makeGpuPod("gang", 8).withQueue("team"), "owner", 2), 2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 2);
  const json older = cluster.create(makeGpuPod("older", 8).withQueue("team"));
  // Ages are compared in whole seconds.
  ASSERT_TRUE_WITHIN_TIMEOUT(
      json::parse(cluster.tryCreate(makePod("clock"), true).value())["metadata"]["creationTimestamp"] >
      older["metadata"]["creationTimestamp"]);

  ASSERT_EQ(controlPlane.runKubectl({"drain", "n-0"}).exitCode, 0);
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "NoRoom", "gang"), 1);
  ASSERT_EQ(controlPlane.runKubectl({"uncordon", "n-0"}).exitCode, 0);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("gang"), 2);
  EXPECT_TRUE(pods["older"].isPending());
}

TEST_F(Guarantees, PodStuckOnAnUnreachableNodeIsNoLongerCharged) {
  create(makeGpuNode("lost"), makeOpenQueue("team", "[{labels: default, max: {nvidia.com/gpu: 8}}]"));
  startAllot();
  const Manifest stuck = makeGpuPod("stuck", 8)
                             .withQueue("team")
                             .withAnnotation(kUnreachable, "true")
                             .withSpec("terminationGracePeriodSeconds: 1");
  create(stuck);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 1);
  cluster.patch(makeNode("lost"), "status: {conditions: [{type: Ready, status: Unknown}]}", "status");
  create(makeGpuNode("spare"), makeGpuPod("replacement", 8).withQueue("team"));
  cluster.remove(stuck);
  ASSERT_REMAINS_TRUE(pods.countBound("replacement") == 0);

  EXPECT_TRUE(waitUntilMatches([&] { return pods["replacement"].node; }, "spare", 90s));
  EXPECT_TRUE(pods["stuck"].isBound());
}

TEST_F(Guarantees, QueuePriorityDecidesWhoseGuaranteeShrinksInADrain) {
  create(makeGpuNode("n").replicate(5), makeGpuQueue("production", 24, "priority: 10"), makeGpuQueue("batch", 11));
  startAllot();
  const auto getGuarantee = [&](const std::string& name) {
    return allot.getMetric("allot_queue_guaranteed", {{"queue", name}, {"resource", "nvidia.com/gpu"}});
  };
  cluster.patch(makeNode("n-0"), "spec: {unschedulable: true}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(getGuarantee("batch"), 8);
  EXPECT_EQ(getGuarantee("production"), 24);

  create(makeGpuPod("batch").withQueue("batch").replicate(21));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 21);
  create(makeGpuPod("production").withQueue("production").replicate(24));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("production"), 24);
  EXPECT_EQ(pods.countBound("batch"), 8);
}

TEST_F(Guarantees, HeadroomCountsWhatFitsAfterPreemption) {
  create(makeGpuNode("h100", "model=h100").replicate(6), makeNodeLabel("h100", "model=h100"),
         makeOpenQueue("guest", "[{labels: h100}]"),
         makeOpenQueue("owner", "[{labels: h100, guaranteed: {nvidia.com/gpu: 32}}]"));
  startAllot();
  create(makeGpuPod("guest", 4).withQueue("guest").withLabel("app", "guest").replicate(12));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 12);

  const json headroom = allot.getHeadroom({{"queue", "owner"}, {"fits", "nvidia.com/gpu=8"}});
  EXPECT_EQ(headroom["fits"], 0);
  EXPECT_EQ(headroom["fitsAfterPreemption"], 4);
  EXPECT_THAT(runAllot(withKubeconfig({"headroom", "owner", "--fits", "nvidia.com/gpu=8"})).out,
              HasSubstr("Pods that fit: 0\nPods that fit after preemption: 4\n"));
  EXPECT_EQ(pods.countEvicted(), 0);

  const Manifest budget = makeBudget("minAvailable: 12");
  create(budget);
  ASSERT_MATCHES_WITHIN_TIMEOUT(runAllot(withKubeconfig({"headroom", "owner", "--fits", "nvidia.com/gpu=8"})).out,
                                HasSubstr("after preemption: 0\n"));
  cluster.remove(budget);

  create(makeGpuPod("owner", 8).withQueue("owner").replicate(5));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("owner"), 4);
  ASSERT_REMAINS_TRUE(pods.countBound("owner") == 4);
}

TEST_F(Guarantees, QueuesTableShowsOveruseInOnePartition) {
  create(makeGpuNode("h100", "model=h100").replicate(3), makeGpuNode("a100", "model=a100"),
         makeNodeLabel("h100", "model=h100"), makeNodeLabel("a100", "model=a100"),
         makeOpenQueue(
             "team",
             "[{labels: h100, guaranteed: {nvidia.com/gpu: 13}}, {labels: a100, guaranteed: {nvidia.com/gpu: 7}}]"));
  startAllot();
  create(makeGpuPod("p").withQueue("team").withLabelExpression("h100").replicate(19));
  ASSERT_MATCHES_WITHIN_TIMEOUT(runAllot(withKubeconfig({"queues"})).out,
                                testing::ContainsRegex("95% +6 nvidia.com/gpu in h100 \\(146%\\)"));
  EXPECT_THAT(allot.fetch("/").body, HasSubstr("Can be preempted: 6 nvidia.com/gpu in h100 (146%)"));
}

TEST_F(Guarantees, LocalityClockContinuesAfterARestart) {
  create(makeNode("near", "cpu=1"), makeNode("far"), makeOpenQueue("team"), makePod("blocker").onNode("near"));
  startAllot();
  const Manifest local = makePod("local")
                             .withQueue("team")
                             .withAnnotation("allot.dev/locality", "node=near")
                             .withAnnotation("allot.dev/relax", "any=1h");
  create(local);
  ASSERT_TRUE_WITHIN_TIMEOUT(!pods["local"].getAnnotation("allot.dev/locality-clock").empty());
  const std::string origin = pods["local"].getAnnotation("allot.dev/locality-clock");
  allot.restart();
  ASSERT_TRUE(remainsTrue(
      [&] { return pods["local"].getAnnotation("allot.dev/locality-clock") == origin && pods["local"].isPending(); },
      2s));

  // As if Allot had been down for the rest of the hour.
  allot.kill();
  cluster.patch(local, "metadata: {annotations: {allot.dev/locality-clock: '2020-01-01T00:00:00Z'}}");
  allot.restart();
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["local"].node, "far");
}

}  // namespace
}  // namespace allot::sandbox
