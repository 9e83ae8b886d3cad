// `allot serve` without --lease, and `allot uninstall` while Allot runs.

#include "fixtures.h"
#include "proxy.h"

namespace allot::sandbox {
namespace {

class Standalone : public ClusterTest {
 protected:
  Standalone() { create(makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 1}}]")); }

  // Kills Allot while the binding of "first" is in flight, and lets that arrive once "second" uses the whole quota.
  void deliverBindingOfKilledProcess(const Command& flags) {
    const AllotOptions options{.webhook = false, .flags = flags, .kubeconfig = proxy.getKubeconfigPath()};
    startAllot(options);
    proxy.setFaultRule([bindingCount = 0](const kube::HttpRequest& request) mutable {
      if (!request.path.contains("/first")) return Fault::None;
      return isBinding(request) && ++bindingCount == 1 ? Fault::LateRequest : Fault::ServerError;
    });
    create(makePod("first").withQueue("team"));
    ASSERT_MATCHES_WITHIN_TIMEOUT(proxy.getInjectedCount(Fault::LateRequest), 1);
    allot.kill();
    create(makePod("second").withQueue("team").withSpec("priorityClassName: system-cluster-critical"));
    allot.start(options);
    ASSERT_TRUE_WITHIN_TIMEOUT(pods["second"].isBound());
    proxy.release();
  }

  Proxy proxy{controlPlane};
};

TEST_F(Standalone, BindingFromKilledProcessIsRejected) {
  ASSERT_NO_FATAL_FAILURE(deliverBindingOfKilledProcess({}));
  EXPECT_TRUE(remainsTrue([&] { return pods.getPeakBoundCount() == 1; }, 2s));
}

TEST_F(Standalone, BindingFromKilledProcessExceedsMaxWithNoFence) {
  ASSERT_NO_FATAL_FAILURE(deliverBindingOfKilledProcess({"--no-fence"}));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.getPeakBoundCount(), 2);
}

TEST_F(Standalone, SecondProcessReplacesFirst) {
  const AllotOptions options{.webhook = false, .kubeconfig = controlPlane.getKubeconfigPath()};
  AllotServer first(controlPlane);
  first.start(options);
  startAllot(options);
  EXPECT_EQ(first.getProcess().wait(), 1);
  create(makePod("p").withQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 1);
}

TEST_F(Standalone, GracefulShutdownReleasesFence) {
  const auto measureRestart = [&](std::string_view event) {
    const auto start = Clock::now();
    allot.restart();
    std::cout << "Ready " << std::chrono::duration<double>(Clock::now() - start).count() << " s after " << event
              << "\n";
  };
  startAllot({.webhook = false, .kubeconfig = controlPlane.getKubeconfigPath()});
  measureRestart("kill -9");
  ASSERT_EQ(allot.stop(), 0);
  const json binding =
      cluster.get(parseManifest("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, "
                                "metadata: {name: allot-leader}}"));
  EXPECT_THAT(binding["metadata"]["annotations"].value("allot.dev/heartbeat", ""), StartsWith("released"));
  measureRestart("a clean stop");
}

class Uninstall : public ClusterTest {
 protected:
  static CommandResult runUninstall(const std::string& kubeconfig, const Command& flags = {}) {
    Command command{getProgramPath("allot"), "uninstall", "--kubeconfig", kubeconfig};
    command.insert(command.end(), flags.begin(), flags.end());
    return run(command);
  }
  void expectRejection(const CommandResult& output, const std::string& cause) {
    EXPECT_EQ(output.exitCode, 1);
    EXPECT_THAT(output.err, HasSubstr(cause));
    EXPECT_EQ(output.out, "");
    EXPECT_NE(allot.getWebhookPath("/admit"), "/admit") << "the registration is gone";
  }
};

TEST_F(Uninstall, IsRejectedWhileAllotRunsInAnotherNamespace) {
  startAllot();
  expectRejection(runUninstall(controlPlane.getKubeconfigPath()), "still runs with the Lease kube-public/");
  expectRejection(runUninstall(controlPlane.getKubeconfigPath(), {"-n", "default"}),
                  "still runs with the Lease kube-public/");
}

TEST_F(Uninstall, IsRejectedWhileAllotRunsWithoutALease) {
  startAllot({.kubeconfig = controlPlane.getKubeconfigPath()});
  expectRejection(runUninstall(controlPlane.getKubeconfigPath()), "still runs without a Lease");
}

TEST_F(Uninstall, IsRejectedWhenLeasesCannotBeRead) {
  startAllot();
  Proxy proxy(controlPlane);
  proxy.setFaultRule([](const kube::HttpRequest& request) {
    return request.path.contains("/leases") ? Fault::ServerError : Fault::None;
  });
  expectRejection(runUninstall(proxy.getKubeconfigPath()), "cannot tell whether Allot still runs");
  expectRejection(runUninstall(proxy.getKubeconfigPath(), {"-n", "kube-public"}),
                  "cannot tell whether Allot still runs");
}

}  // namespace
}  // namespace allot::sandbox
