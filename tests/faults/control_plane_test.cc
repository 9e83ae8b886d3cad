// Crashes and network faults under a continuous load of pods, gangs and reservations.

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include <random>
#include <ranges>

#include "fixtures.h"
#include "kube/client/certificate.h"
#include "load_generator.h"
#include "proxy.h"

namespace allot::sandbox {
namespace {

int getEnvironmentInt(const char* name, int defaultValue) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : defaultValue;
}

class ProxyTest : public ClusterTest {
 protected:
  // An API server caches the resource versions since its start, so only after a restart can a watch of pods expire.
  ProxyTest() {
    static bool restarted = false;
    if (std::exchange(restarted, true)) return;
    controlPlane.stopApiServer();
    controlPlane.startApiServer();
  }

  void expectWatchExpiry(std::string_view kind) {
    ASSERT_MATCHES_WITHIN_TIMEOUT(readText(allot.getLogPath()),
                                  HasSubstr(absl::StrCat(kind, " again: too old resource version")));
  }

  Proxy proxy{controlPlane};
};

class FaultsUnderLoad : public ProxyTest {
 protected:
  void startLoad(const AllotOptions& options = {}) {
    create(LoadGenerator::makeClusterObjects());
    startAllot(options);
    loadGenerator.emplace(controlPlane);
    ASSERT_TRUE(loadGenerator->waitForProgress());
  }

  void TearDown() override {
    if (loadGenerator && !HasFatalFailure()) verifyInvariants();
    loadGenerator.reset();
    ClusterTest::TearDown();
  }

  std::optional<LoadGenerator> loadGenerator;

 private:
  void verifyInvariants() {
    ASSERT_TRUE(loadGenerator->waitForProgress());
    ASSERT_TRUE(loadGenerator->stopAndVerify());
    ASSERT_MATCHES_WITHIN_TIMEOUT(allot.getMetric("allot_queue_used", {{"queue", "parent"}}), 0)
        << " shows a charge without a pod";
  }
};

class CrashRecovery : public FaultsUnderLoad, public testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(, CrashRecovery, testing::Bool(), getWebhookModeName);

// ALLOT_KILLS is the total number of kills over both webhook modes.
TEST_P(CrashRecovery, SigkillPreservesLimitsPodsAndReservations) {
  const AllotOptions options{.webhook = GetParam()};
  ASSERT_NO_FATAL_FAILURE(startLoad(options));
  for (int killCount = 0; killCount < getEnvironmentInt("ALLOT_KILLS", 6) / 2; ++killCount) {
    ASSERT_TRUE(loadGenerator->waitForProgress()) << "after " << killCount << " kills";
    allot.launch(options);
  }
}

TEST_F(FaultsUnderLoad, KubeSchedulerIsKilled) {
  ASSERT_NO_FATAL_FAILURE(startLoad());
  getScheduler().start();
}

TEST_F(FaultsUnderLoad, WatchesExpire) {
  ASSERT_NO_FATAL_FAILURE(startLoad({.kubeconfig = proxy.getKubeconfigPath()}));
  proxy.setFaultRule([seen = std::set<std::string>()](const kube::HttpRequest& request) mutable {
    const bool first = isWatch(request) && seen.insert(request.path.substr(0, request.path.find('?'))).second;
    return first ? Fault::Expired : Fault::None;
  });
  proxy.closeWatches();
  for (const char* kind : {"pods", "reservations"}) expectWatchExpiry(kind);
}

TEST_F(FaultsUnderLoad, RequestsAreThrottledFailOrAreDropped) {
  constexpr std::array kFaults{Fault::Throttled, Fault::ServerError, Fault::LostRequest, Fault::ErrorAfterSuccess,
                               Fault::LostReply};
  ASSERT_NO_FATAL_FAILURE(startLoad({.kubeconfig = proxy.getKubeconfigPath()}));
  proxy.setFaultRule([kFaults, random = std::mt19937(std::random_device()())](const kube::HttpRequest&) mutable {
    return random() % 4 == 0 ? kFaults.at(random() % kFaults.size()) : Fault::None;
  });
  const auto getMinInjectedCount = [&] {
    return std::ranges::min(kFaults |
                            std::views::transform([&](Fault fault) { return proxy.getInjectedCount(fault); }));
  };
  while (getMinInjectedCount() < getEnvironmentInt("ALLOT_FAULTS_OF_EACH_KIND", 4)) {
    proxy.closeWatches();
    ASSERT_TRUE(loadGenerator->waitForProgress());
  }
  proxy.setFaultRule();
}

TEST_F(FaultsUnderLoad, CertificatesAreRotated) {
  ASSERT_EQ(
      controlPlane.runKubectl({"create", "clusterrolebinding", "rotating", "--clusterrole=allot", "--user=rotating"})
          .err,
      "");
  const auto issueCertificate = [&] {
    const kube::KeyPair pair = kube::makeSelfSignedCertificate({"rotating"}, 1h).value();
    controlPlane.getTempDirectory().write("rotating.key", pair.keyPem);
    controlPlane.getTempDirectory().write("rotating.crt", pair.certificatePem);
    controlPlane.getTempDirectory().write("clients.crt", pair.certificatePem);
    return json{{"client-certificate-data", absl::Base64Escape(pair.certificatePem)},
                {"client-key-data", absl::Base64Escape(pair.keyPem)}};
  };
  kube::Api old(
      kube::connect({.kubeconfig = controlPlane.writeKubeconfig("old", issueCertificate(), json::object())}).value());
  const json files{{"client-certificate", "rotating.crt"}, {"client-key", "rotating.key"}};
  ASSERT_NO_FATAL_FAILURE(startLoad({.flags = {"--webhook-cert-validity", "8s"},
                                     .kubeconfig = controlPlane.writeKubeconfig("rotating", files, json::object())}));
  issueCertificate();
  ASSERT_MATCHES_WITHIN_TIMEOUT(getErrorMessage(old.get("/api/v1/nodes")), "Unauthorized");
  ASSERT_MATCHES_WITHIN_TIMEOUT(readText(allot.getLogPath()), HasSubstr("the webhook has a new certificate"));
}

// The API server reads its file of tokens only when it starts.
TEST_F(FaultsUnderLoad, ApiServerRestartsWithNewToken) {
  const std::string tokens = readText(controlPlane.getTempDirectory().getPath("tokens.csv"));
  const std::string old = tokens.substr(0, tokens.find(",allot,")).substr(tokens.find('\n') + 1);
  const json user{{"tokenFile", controlPlane.getTempDirectory().write("rotating.token", old)}};
  ASSERT_NO_FATAL_FAILURE(startLoad({.kubeconfig = controlPlane.writeKubeconfig("rotating", user, json::object())}));
  const std::string fresh(old.rbegin(), old.rend());
  controlPlane.stopApiServer();
  controlPlane.getTempDirectory().write("tokens.csv", absl::StrReplaceAll(tokens, {{old, fresh}}));
  controlPlane.getTempDirectory().write("rotating.token", fresh);
  controlPlane.startApiServer();
  kube::Api stale(
      kube::connect({.kubeconfig = controlPlane.writeKubeconfig("old", {{"token", old}}, json::object())}).value());
  EXPECT_EQ(getErrorMessage(stale.get("/api/v1/nodes")), "Unauthorized");
}

// Quota for one pod, with a fault injected into its binding.
class SingleBinding : public ProxyTest {
 protected:
  void SetUp() override {
    create(makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 1}}]"));
    startAllot({.webhook = false, .kubeconfig = proxy.getKubeconfigPath()});
  }

  void expectSecondFollowsFirst() {
    ASSERT_TRUE_WITHIN_TIMEOUT(pods["first"].ready);
    cluster.completePod(makePod("first"));
    ASSERT_TRUE_WITHIN_TIMEOUT(pods["second"].isBound());
    EXPECT_EQ(pods.getPeakBoundCount(), 1);
  }
};

// Allot can neither retry the binding nor get the pod. It is applied only after kube-scheduler has received the error.
TEST_F(SingleBinding, TimesOutButSucceeds) {
  proxy.setFaultRule([bindings = 0](const kube::HttpRequest& request) mutable {
    if (!request.path.contains("/first")) return Fault::None;
    return isBinding(request) && ++bindings == 1 ? Fault::LateRequest : Fault::ServerError;
  });
  create(makePod("first").withQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["first"].unschedulableMessage, HasSubstr("binding failed"));
  create(makePod("second").withQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["second"].unschedulableMessage, HasSubstr("QueueAtMax"));
  EXPECT_TRUE(remainsTrue([&] { return pods.countBound() == 0; }, 5s));  // Longer than an assumption takes to expire.
  proxy.release();
  expectSecondFollowsFirst();
}

TEST_F(SingleBinding, SurvivesStaleListResponse) {
  proxy.setFaultRule([watches = 0](const kube::HttpRequest& request) mutable {
    if (!request.path.starts_with("/api/v1/pods?")) return Fault::None;
    return !isWatch(request) ? Fault::LateReply : ++watches == 1 ? Fault::Expired : Fault::Throttled;
  });
  proxy.closeWatches();
  ASSERT_MATCHES_WITHIN_TIMEOUT(proxy.getInjectedCount(Fault::LateReply), 1);
  create(makePod("first").withQueue("team"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["first"].isBound());
  proxy.release();
  ASSERT_TRUE_WITHIN_TIMEOUT(proxy.getInjectedCount(Fault::Throttled) > 0);
  create(makePod("second").withQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["second"].unschedulableMessage, HasSubstr("QueueAtMax"));
  proxy.setFaultRule();
  expectSecondFollowsFirst();
}

TEST_F(SingleBinding, IsReleasedWhenWatchMissesAllPodEvents) {
  proxy.setFaultRule(
      [](const kube::HttpRequest& request) { return isWatch(request) ? Fault::Throttled : Fault::None; });
  proxy.closeWatches();
  create(makePod("first").withQueue("team"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["first"].isBound());
  cluster.remove(makePod("first"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["first"].deleted);
  create(makePod("second").withQueue("team"));
  proxy.setFaultRule([watches = 0](const kube::HttpRequest& request) mutable {
    return isWatch(request) && request.path.contains("/pods?") && ++watches == 1 ? Fault::Expired : Fault::None;
  });
  expectWatchExpiry("pods");
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["second"].isBound());
}

}  // namespace
}  // namespace allot::sandbox
