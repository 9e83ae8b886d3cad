#include <atomic>
#include <csignal>

#include "fixtures.h"
#include "proxy.h"

namespace allot::sandbox {
namespace {

class EvictionCrash : public ClusterTest {
 protected:
  static bool isEviction(const kube::HttpRequest& request) {
    return request.path.contains("/eviction") && !request.path.contains("dryRun");
  }

  // Lets `passingCount` evictions through, and kills Allot at the next one.
  void killAtEviction(int passingCount) {
    proxy.setFaultRule([this, passingCount, pid = allot.getProcess().getPid()](const kube::HttpRequest& request) {
      if (!isEviction(request) || evictionCount_++ < passingCount) return Fault::None;
      if (evictionCount_ == passingCount + 1) ::kill(pid, SIGKILL);
      return Fault::LostRequest;
    });
  }

  void restartWithoutFaults() {
    proxy.setFaultRule();
    allot.restart();
  }

  // A Job of one pod fills the node.
  void startGuestJob() {
    create(makeGpuNode("n"), makeGpuQueue("owner", 8), makeGpuQueue("guest", 0));
    startAllot({.kubeconfig = proxy.getKubeconfigPath()});
    create(guestJob);
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 1);
    victim = makePod(getFirstBoundPodName(pods));
  }

  bool hasJobFinalizer() { return cluster.get(victim)["metadata"].contains("finalizers"); }

  Proxy proxy{controlPlane};
  const Manifest guestJob = makeIndexedJob(makeGpuPod("guest", 8).withQueue("guest"), 1);
  Manifest victim;

 private:
  std::atomic<int> evictionCount_ = 0;
};

TEST_F(EvictionCrash, PodThatSucceedsWithoutItsFinalizerStillCompletesItsJob) {
  startGuestJob();
  killAtEviction(0);
  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE(allot.getProcess().wait());
  ASSERT_FALSE(hasJobFinalizer());
  cluster.completePod(victim);

  restartWithoutFaults();
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(guestJob, "Complete").value("status", ""), "True");
  EXPECT_EQ(pods.count([](const PodState& pod) { return pod.name.starts_with("guest") && pod.boundAt; }), 1);
}

TEST_F(EvictionCrash, FinalizerIsRestoredIfEvictionIsNoLongerNeeded) {
  startGuestJob();
  killAtEviction(0);
  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE(allot.getProcess().wait());
  ASSERT_FALSE(hasJobFinalizer());
  cluster.remove(makePod("owner"));

  restartWithoutFaults();
  ASSERT_TRUE_WITHIN_TIMEOUT(hasJobFinalizer());
  EXPECT_EQ(pods.countEvicted(), 0);
}

TEST_F(EvictionCrash, UninstallRestoresJobFinalizersAndRemovesThoseOfQueues) {
  startGuestJob();
  const auto hasDrainFinalizer = [&] { return cluster.get(makeQueue("guest"))["metadata"].contains("finalizers"); };
  ASSERT_TRUE_WITHIN_TIMEOUT(hasDrainFinalizer());
  killAtEviction(0);
  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE(allot.getProcess().wait());
  ASSERT_FALSE(hasJobFinalizer());

  ASSERT_MATCHES_WITHIN_TIMEOUT(
      run({getProgramPath("allot"), "uninstall", "--kubeconfig", controlPlane.getKubeconfigPath()}).exitCode, 0);
  EXPECT_TRUE(hasJobFinalizer());
  EXPECT_FALSE(hasDrainFinalizer());
  allot.stop();
}

TEST_F(EvictionCrash, FinalizerIsRestoredIfEvictionFails) {
  startGuestJob();
  proxy.setFaultRule(
      [](const kube::HttpRequest& request) { return isEviction(request) ? Fault::ServerError : Fault::None; });
  create(makeGpuPod("owner", 8).withQueue("owner"));
  ASSERT_TRUE_WITHIN_TIMEOUT(proxy.getInjectedCount(Fault::ServerError) > 0 && hasJobFinalizer());
  cluster.completePod(victim);
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(guestJob, "Complete").value("status", ""), "True");
}

TEST_F(EvictionCrash, GangEvictionCompletesAfterARestart) {
  create(makeNode("n", "cpu=64").replicate(2), makeOpenQueue("owner", "[{labels: default, guaranteed: {cpu: 8}}]"),
         makeOpenQueue("guest"));
  startAllot({.kubeconfig = proxy.getKubeconfigPath()});
  create(withGang(makePod("gang").withQueue("guest"), "large", 128).replicate(128));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 128);
  killAtEviction(70);
  create(makePod("owner").withQueue("owner"));
  ASSERT_TRUE(allot.getProcess().wait());
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("gang"), 58);

  restartWithoutFaults();
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("gang") == 0 && pods["owner"].isBound());
}

}  // namespace
}  // namespace allot::sandbox
