#include "harness.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <iostream>

namespace allot::sandbox {
namespace {

// What the Helm chart renders, for one replica on loopback. Every test thus shows that its arguments, scheduler
// configuration and RBAC permissions are sufficient.
class RenderedChart {
 public:
  RenderedChart(const ControlPlane& controlPlane, Cluster& cluster, const AllotServer& allot) : cluster_(cluster) {
    const auto getPort = [](const std::string& url) { return url.substr(url.rfind(':') + 1); };
    const CommandResult rendered = run({"helm", "template", "helm", "-n", kNamespace, "--set",
                                        absl::StrCat("ports.extender=", getPort(allot.getExtenderUrl()),
                                                     ",ports.metrics=", getPort(allot.getMetricsUrl()),
                                                     ",ports.webhook=", getPort(allot.getWebhookUrl()))});
    if (rendered.exitCode != 0) throw Error("cannot render the chart: " + rendered.err);
    for (const Manifest& manifest : readManifests(controlPlane.getTempDirectory().write("chart.yaml", rendered.out)))
      install(manifest);

    const json token = json::parse(getOrThrow(
        cluster.getApi().post(absl::StrCat("/api/v1/namespaces/", kNamespace, "/serviceaccounts/allot/token"),
                              R"({"spec": {"expirationSeconds": 86400}})"),
        "cannot use the chart's account"))["status"]["token"];
    for (const char* name : {"allot", "scheduler"})
      controlPlane.writeKubeconfig(name, {{"token", token}}, json::object());
  }

  // The test's own flags override the chart's flags of the same name.
  Command getAllotArguments(const AllotOptions& options) {
    Command arguments = getContainerArguments(pod_["initContainers"][0]);
    // Each launch uses a new Lease, so it need not wait for a killed process's Lease to expire.
    std::ranges::replace(arguments, "--lease=allot", absl::StrCat("--lease=allot-", ++launchCount_));
    std::erase_if(arguments, [&](const std::string& argument) {
      const std::string name = argument.substr(0, argument.find('='));
      // There is no pod to own kube-scheduler's Lease.
      return name == "--pod-uid" || (!options.webhook && name.starts_with("--webhook-")) ||
             std::ranges::contains(options.flags, name);
    });
    return arguments;
  }
  [[nodiscard]] Command getSchedulerArguments() const { return getContainerArguments(pod_["containers"][0]); }

  // Allot acquires it on shutdown, and kube-scheduler would exit before the next test.
  void deleteSchedulerLease() {
    std::ignore = cluster_.getApi().remove(
        absl::StrCat("/apis/coordination.k8s.io/v1/namespaces/", kNamespace, "/leases/", kPod));
  }

  json schedulerConfig;

 private:
  static constexpr const char* kNamespace = "kube-public";  // It is not deleted between tests.
  static constexpr const char* kPod = "replica";

  void install(const Manifest& object) {
    const std::string kind = object.value.value("kind", "");
    if (kind == "Deployment") {
      pod_ = object.value["spec"]["template"]["spec"];
    } else if (kind == "ConfigMap") {
      schedulerConfig = yamlToJson(object.value["data"].value("config.yaml", ""));
    } else if (kind == "Service") {
      // There is no kube-proxy to route the Service's cluster IP.
      cluster_.create(object.withSpec("{type: ExternalName, externalName: 127.0.0.1}"));
    } else if (kind.contains("Role") || kind == "ServiceAccount" || kind == "Secret") {
      cluster_.create(object);
    }
  }

  static Command getContainerArguments(const json& container) {
    Command arguments = container["args"];
    for (std::string& argument : arguments) {
      absl::StrReplaceAll({{"=:", "=127.0.0.1:"}, {"$(POD_IP)", "127.0.0.1"}, {"$(POD_NAME)", kPod}}, &argument);
    }
    return arguments;
  }

  Cluster& cluster_;
  json pod_;
  int launchCount_ = 0;
};

enum class Setup { Bare, Manual, FromChart };

struct SharedCluster {
  SharedCluster() { cluster.installCrds("crds"); }

  // Returns whether the running kube-scheduler has the `requested` setup.
  bool canReuseScheduler(Setup requested) {
    return std::exchange(setup, requested) == requested && scheduler && scheduler->isRunning();
  }

  ControlPlane controlPlane;
  Cluster cluster{controlPlane.connect()};
  AllotServer allot{controlPlane};
  RenderedChart chart{controlPlane, cluster, allot};
  std::optional<Scheduler> scheduler;
  Setup setup{};
};

// Starts the control plane on first use, so that listing tests costs nothing.
class Environment : public testing::Environment {
 public:
  SharedCluster& get() {
    if (!shared_) shared_ = std::make_unique<SharedCluster>();
    return *shared_;
  }

  void TearDown() override { shared_.reset(); }

 private:
  std::unique_ptr<SharedCluster> shared_;
};

Environment& environment = *static_cast<Environment*>(testing::AddGlobalTestEnvironment(new Environment));

}  // namespace

ClusterTest::ClusterTest()
    : controlPlane(environment.get().controlPlane),
      cluster(environment.get().cluster),
      allot(environment.get().allot),
      pods(controlPlane.connect()) {}

void ClusterTest::TearDown() {
  usedAllot_ |= allot.isStarted();
  if (allot.isStarted()) {
    EXPECT_TRUE(allot.getProcess().isRunning()) << "Allot exited with code " << allot.getProcess().wait().value_or(0);
  }
  if (HasFailure()) {
    std::cout << "--- pods\n" << pods.describe() << "--- allot\n" << readLastLines(allot.getLogPath(), 60) << "\n";
    std::cout << "--- kube-scheduler\n" << readLastLines(controlPlane.getLogPath("kube-scheduler"), 10) << "\n";
  }
  if (allot.isStarted()) allot.stop();
  environment.get().chart.deleteSchedulerLease();
  if (usedAllot_) allot.unregisterWebhook();
  std::filesystem::remove(allot.getLogPath());
  cluster.clear();
}

void ClusterTest::startAllot(const AllotOptions& options) {
  usedAllot_ = true;
  SharedCluster& shared = environment.get();
  // The chart has no value for another identity or certificate.
  const auto isCertificateFlag = [](const std::string& flag) { return flag.starts_with("--webhook-cert"); };
  const bool isManual = !options.kubeconfig.empty() || std::ranges::any_of(options.flags, isCertificateFlag);
  allot.makeArguments = nullptr;
  if (!isManual) allot.makeArguments = std::bind_front(&RenderedChart::getAllotArguments, &shared.chart);
  allot.start(options);
  if (shared.canReuseScheduler(isManual ? Setup::Manual : Setup::FromChart)) return;
  shared.scheduler.emplace(controlPlane, isManual ? allot.getSchedulerConfig() : shared.chart.schedulerConfig,
                           isManual ? Command() : shared.chart.getSchedulerArguments());
}

void ClusterTest::startBareScheduler() {
  SharedCluster& shared = environment.get();
  if (!shared.canReuseScheduler(Setup::Bare)) shared.scheduler.emplace(shared.controlPlane);
}

Scheduler& ClusterTest::getScheduler() { return environment.get().scheduler.value(); }

}  // namespace allot::sandbox
