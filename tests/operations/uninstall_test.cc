#include "installation.h"

namespace allot::sandbox {
namespace {

using Uninstall = Installation;

TEST_F(Uninstall, WorksWithTheServerDown) {
  install("{replicas: 1, leaseDuration: 4s}");
  cluster.createAll({makeNode("n"), makeNamespace("team", "team"),
                     makeQueue("team", "{capacity: [{labels: default, max: {cpu: 1}}]}")});
  startReplicas();
  const auto makePlainPod = [](const std::string& name) {
    return makePod(name).inNamespace("team").withSpec("schedulerName: null");
  };
  const auto countGatedPods = [&] {
    return pods.countPending([](const PodState& pod) { return std::ranges::contains(pod.gates, "allot.dev/queue"); });
  };
  cluster.create(makeDeployment(makePlainPod("web"), 3));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("web") == 1 && countGatedPods() == 2);
  cluster.create(makePlainPod("bare").withSpec("schedulingGates: [{name: example.com/other}]"));
  cluster.createAll(
      {makeOpenQueue("booker", "[{labels: default, guaranteed: {cpu: 2}}]"), makeReservation("b", "booker", 2)});
  const auto getNodeAnnotations = [&] {
    return cluster.get(makeNode("n"))["metadata"].value("annotations", json::object()).dump();
  };
  ASSERT_MATCHES_WITHIN_TIMEOUT(getNodeAnnotations(), HasSubstr("scale-down-disabled"));
  EXPECT_THAT(uninstallAllot().err, HasSubstr("still runs"));

  replicas[0].kill();
  ASSERT_EQ(runHelm({"uninstall", "allot"}).exitCode, 0);
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makePlainPod("new"))), HasSubstr("failed calling webhook"));
  EXPECT_THAT(uninstallAllot({"--dry-run"}).out, HasSubstr("Would lift 3 gates"));
  EXPECT_EQ(countGatedPods(), 3);

  const CommandResult output = uninstallAllot();
  ASSERT_EQ(output.exitCode, 0) << output.err;
  EXPECT_THAT(output.out, testing::AllOf(HasSubstr("Lifted 3 gates"), HasSubstr("team/bare  no owner"),
                                         HasSubstr("ReplicaSet/web-")));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countGatedPods(), 0);
  EXPECT_EQ(getNodeAnnotations(), "{}");
  EXPECT_THAT(pods["bare"].gates, testing::ElementsAre("example.com/other"));
  EXPECT_EQ(
      controlPlane
          .runKubectl({"get", "-o", "name",
                       "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,"
                       "validatingadmissionpolicybindings"})
          .out,
      "");

  const Scheduler defaultScheduler(controlPlane);
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.tryCreate(makePlainPod("new")));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("new"), 1);
  EXPECT_EQ(pods["new"].schedulerName, "default-scheduler");
  EXPECT_EQ(pods.count([](const PodState& pod) { return pod.name.starts_with("web") && pod.hasEnded(); }), 0);
  EXPECT_THAT(uninstallAllot().out, StartsWith("Lifted 0 gates"));
}

}  // namespace
}  // namespace allot::sandbox
