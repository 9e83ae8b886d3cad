// etcd is restored from a snapshot under a running Allot.

#include "fixtures.h"

namespace allot::sandbox {
namespace {

// A restore leaves every other client's watches stale, so this control plane is not shared and has no kubelets.
class EtcdRestore : public testing::TestWithParam<bool> {
 protected:
  void TearDown() override {
    if (HasFailure()) std::cout << readLastLines(allot.getLogPath(), 40) << "\n";
  }

  bool isBound(const std::string& name) { return cluster.get(makePod(name))["spec"].contains("nodeName"); }
  void deletePod(const std::string& name) {
    getOrThrow(cluster.getApi().remove(cluster.getPath(makePod(name)), R"({"gracePeriodSeconds": 0})"), name);
  }

  ControlPlane controlPlane{{.controllers = false, .kubelets = false}};
  Cluster cluster{controlPlane.connect()};
  AllotServer allot{controlPlane};
};
INSTANTIATE_TEST_SUITE_P(, EtcdRestore, testing::Bool(),
                         [](const auto& info) { return info.param ? "WithLease" : "Standalone"; });

TEST_P(EtcdRestore, IsDetectedAndMaxIsEnforced) {
  cluster.installCrds("crds");
  cluster.createAll({makeNode("n", "cpu=16"), makeOpenQueue("team", "[{labels: default, max: {cpu: 4}}]")});
  allot.start({.flags = GetParam() ? Command{"--namespace=kube-public", "--lease=allot", "--lease-duration=4s",
                                             "--webhook-secret=allot"}
                                   : Command()});
  Scheduler scheduler(controlPlane, allot.getSchedulerConfig());
  cluster.create(makePod("old", "cpu=4").withQueue("team"));
  ASSERT_TRUE_WITHIN_TIMEOUT(isBound("old"));
  cluster.create(makePod("waiter", "cpu=4").withQueue("team"));
  const std::string snapshot = controlPlane.saveEtcdSnapshot();

  // The snapshot is at least one heartbeat old, and the revision gets far ahead of it.
  const auto getHeartbeats = [&] {
    return cluster.list("/apis/coordination.k8s.io/v1/namespaces/kube-public/leases").dump() +
           cluster.list("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings").dump();
  };
  const std::string heartbeats = getHeartbeats();
  deletePod("old");
  ASSERT_TRUE_WITHIN_TIMEOUT(isBound("waiter"));
  deletePod("waiter");
  cluster.createAll(makePod("filler").withSpec("schedulerName: nobody").replicate(100));
  ASSERT_TRUE_WITHIN_TIMEOUT(getHeartbeats() != heartbeats);
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_queue_used", {{"resource", "cpu"}}), 0);

  controlPlane.restoreEtcdSnapshot(snapshot);
  scheduler.start();  // Kubernetes' own components must be restarted after a restore.
  ASSERT_TRUE(isBound("old"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(readText(allot.getLogPath()), HasSubstr("etcd was restored"));
  ASSERT_TRUE_WITHIN_TIMEOUT(allot.fetch("/metrics").body.contains("\nallot_leader 1"));
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.tryCreate(makePod("new", "cpu=4").withQueue("team")));
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_queue_pods", {{"state", "waiting"}}), 2);
  EXPECT_EQ(allot.getMetric("allot_queue_used", {{"resource", "cpu"}}), 4);
  ASSERT_REMAINS_TRUE(!isBound("waiter") && !isBound("new"));

  deletePod("old");
  ASSERT_TRUE_WITHIN_TIMEOUT(isBound("waiter"));
  EXPECT_FALSE(isBound("new"));
  EXPECT_EQ(allot.stop(), 0);
}

}  // namespace
}  // namespace allot::sandbox
