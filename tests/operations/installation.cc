#include "installation.h"

#include <iostream>

#include "sandbox/ports.h"

namespace allot::sandbox {
namespace {

class Environment : public testing::Environment {
 public:
  ControlPlane& get() { return controlPlane_ ? *controlPlane_ : controlPlane_.emplace(); }
  void TearDown() override { controlPlane_.reset(); }

 private:
  std::optional<ControlPlane> controlPlane_;
};

Environment& environment = *static_cast<Environment*>(testing::AddGlobalTestEnvironment(new Environment));

}  // namespace

Installation::Installation()
    : controlPlane(environment.get()),
      cluster(controlPlane.connect()),
      pods(controlPlane.connect()),
      ports({{"webhook", allocatePort()},
             {"metrics", allocatePort()},
             {"extender", allocatePort()},
             {"scheduler", allocatePort()}}) {
  cluster.create(makeNamespace(kNamespace).withLabel("pod-security.kubernetes.io/enforce", "restricted"));
}

void Installation::TearDown() {
  if (HasFailure()) std::cout << "--- pods\n" << pods.describe();
  for (const ChartPod& replica : replicas) {
    for (const char* container : {"allot", "kube-scheduler"}) {
      EXPECT_FALSE(replica.readLog(container).contains("system:serviceaccount:allot-system:allot\" cannot") ||
                   replica.readLog(container).contains("system:serviceaccount:allot-system:allot\\\" cannot"))
          << container << " lacks an RBAC permission";
      if (HasFailure())
        std::cout << "--- " << container << "\n" << readLastLines(replica.getLogPath(container), 15) << "\n";
      std::filesystem::remove(replica.getLogPath(container));
    }
  }
  replicas.clear();
  runHelm({"uninstall", "allot", "--ignore-not-found"});
  EXPECT_TRUE(cluster.getApi().remove(absl::StrCat("/apis/coordination.k8s.io/v1/namespaces/", kNamespace, "/leases")));
  EXPECT_EQ(uninstallAllot().exitCode, 0);
  EXPECT_TRUE(waitUntil([&] { return cluster.tryCreate(makePod("probe").withQueue("probe"), true).has_value(); }));
  cluster.clear();
}

CommandResult Installation::runHelm(Command arguments) const {
  arguments.insert(arguments.begin(), {"env", "HOME=" + controlPlane.getTempDirectory().getPath(), "helm",
                                       "--kubeconfig", controlPlane.getKubeconfigPath(), "--namespace", kNamespace});
  return run(arguments);
}

void Installation::install(std::string_view values, const std::string& chart) {
  json all = yamlToJson(values);
  all["ports"] = ports;
  const CommandResult output = runHelm(
      {"upgrade", "--install", "allot", chart, "-f", controlPlane.getTempDirectory().write("values.json", all.dump())});
  if (output.exitCode != 0) throw Error("helm failed: " + output.err);
  const auto areCrdsServed = [&] {
    return cluster.getApi().get("/apis/allot.dev/v1alpha1/queues") &&
           cluster.getApi().get("/apis/allot.dev/v1alpha1/nodelabels");
  };
  if (!waitUntil(areCrdsServed)) throw Error("the chart's CRDs are not served");
}

void Installation::startReplicas() {
  const size_t replicaCount = cluster.get(makeReleaseObject("apps/v1", "Deployment"))["spec"]["replicas"];
  json created;
  if (!waitUntil([&] {
        return (created = cluster.list(absl::StrCat("/api/v1/namespaces/", kNamespace, "/pods"))).size() ==
               replicaCount;
      })) {
    throw Error("the Deployment has not created its pods");
  }
  for (const json& item : created)
    replicas.emplace_back(controlPlane, cluster, item, absl::StrCat("127.0.0.", replicas.size() + 2));
  // There is no kube-proxy to route the Service's cluster IP.
  cluster.patch(makeReleaseObject("v1", "Service"),
                absl::StrCat("spec: {type: ExternalName, externalName: ", replicas.back().getAddress(), "}"));
  for (ChartPod& replica : replicas) {
    replica.start();
    if (!waitUntil([&] { return replicas.front().isLeader(); })) throw Error("the first replica does not lead");
  }
  if (!waitUntil([&] { return isWebhookResponding(); })) throw Error("the API server does not call the webhook");
}

CommandResult Installation::uninstallAllot(const Command& flags) const {
  Command command{getProgramPath("allot"), "uninstall", "--kubeconfig", controlPlane.getKubeconfigPath()};
  command.insert(command.end(), flags.begin(), flags.end());
  return run(command);
}

bool Installation::isWebhookResponding() {
  const auto reply = cluster.tryCreate(makePod("probe").withQueue("probe").withSpec("schedulerName: null"), true);
  return reply && json::parse(*reply)["spec"]["schedulerName"] == "allot";
}

Manifest Installation::makeReservation(const std::string& name, std::string_view queue, int cpu) {
  return makeReleaseObject("allot.dev/v1alpha1", "Reservation", name)
      .inNamespace("default")
      .withSpec(absl::StrCat("{queue: ", queue, ", stages: [{pod: {cpu: ", cpu, "}, count: 1, duration: 1h}]}"));
}

Manifest Installation::makeReleaseObject(std::string_view apiVersion, std::string_view kind, std::string_view name) {
  return {json{{"apiVersion", apiVersion}, {"kind", kind}, {"metadata", {{"name", name}, {"namespace", kNamespace}}}}};
}

}  // namespace allot::sandbox
