#include <absl/strings/str_split.h>

#include "installation.h"

namespace allot::sandbox {
namespace {

// Runs the commands of docs/install.md as they are printed.
class InstallGuide : public Installation {
 protected:
  // The first block in `language` that contains `substring`.
  static std::string getExample(const std::string& language, std::string_view substring) {
    const std::vector<std::string> parts = absl::StrSplit(readText("docs/install.md"), "```");
    const auto block = std::ranges::find_if(
        parts, [&](const std::string& part) { return part.starts_with(language + "\n") && part.contains(substring); });
    if (block == parts.end()) throw Error(absl::StrCat("the manual has no ", substring));
    return block->substr(language.size());
  }

  std::string runExample(std::string_view substring, const std::string& directory = ".") {
    const std::string script = getExample("sh", substring);
    const CommandResult output = run({"env", "--chdir=" + directory, "KUBECONFIG=" + controlPlane.getKubeconfigPath(),
                                      "HOME=" + controlPlane.getTempDirectory().getPath(), "bash", "-ec",
                                      absl::StrCat("allot() { '", getProgramPath("allot"), "' \"$@\"; }", script)});
    if (output.exitCode != 0) throw Error(script + output.err);
    return output.out;
  }
};

TEST_F(InstallGuide, InstallsAdoptsAndUninstalls) {
  runExample("--create-namespace");
  EXPECT_EQ(cluster.get(makeReleaseObject("apps/v1", "Deployment"))["spec"]["replicas"], 2);
  // Again on free ports. Helm's own --wait intermittently fails on an object that is being deleted.
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countPending("allot"), 2);
  const CommandResult uninstalled = runHelm({"uninstall", "allot"});
  ASSERT_EQ(uninstalled.exitCode, 0) << uninstalled.err;
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.list("/apis/apps/v1/replicasets").empty() && cluster.list("/api/v1/pods").empty());
  install("{replicas: 1}");
  cluster.createAll({makeNode("n"), makeNamespace("vision"),
                     makeQueue("vision", "{state: Observe, capacity: [{labels: default, max: {cpu: 1}}]}")});
  startReplicas();
  EXPECT_THAT(runExample("get lease"), HasSubstr(replicas[0].getName()));

  const auto makePlainPod = [](const std::string& name) {
    return makePod(name).inNamespace("vision").withSpec("schedulerName: null");
  };
  cluster.createAll(makePlainPod("old").onNode("n").replicate(2));
  EXPECT_THAT(runExample("label namespace"), HasSubstr("Observe"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(makeQueue("vision")).value("/status/running"_json_pointer, 0), 2);
  EXPECT_EQ(json::parse(cluster.tryCreate(makePlainPod("p"), true).value())["spec"]["schedulerName"],
            "default-scheduler");

  runExample("patch aq");
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(makeQueue("vision"), "Ready").value("observedGeneration", 0), 2);
  cluster.create(makePlainPod("new"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "QueueAtMax"), 1);
  EXPECT_EQ(pods.countBound("old"), 2);

  replicas[0].stop();
  EXPECT_THAT(runExample("helm uninstall"), HasSubstr("vision/new"));
  runExample("delete --filename");
  EXPECT_THAT(runExample("existingScheduler"), HasSubstr("enableHTTPS: true"));
}

TEST_F(InstallGuide, BacksUpAndRestores) {
  install("{replicas: 1}");
  const Manifest team = makeOpenQueue("team", "[{labels: gpu, guaranteed: {cpu: 4}}]");
  const Manifest reservation =
      makeReleaseObject("allot.dev/v1alpha1", "Reservation", "booked")
          .inNamespace("default")
          .withSpec("{queue: team, stages: [{labels: gpu, pod: {cpu: 2}, count: 1, duration: 1h}]}");
  cluster.createAll({makeGpuNode("n"), makeNodeLabel("gpu", "pool=gpu"), team});
  startReplicas();
  cluster.create(reservation);
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(reservation, "Accepted").value("status", ""), "True");
  const json expectedSpec = cluster.get(team)["spec"];

  runExample("> allot-queues.yaml", controlPlane.getTempDirectory().getPath());
  for (const Manifest& object : {reservation, team, makeNodeLabel("gpu", "pool=gpu")}) {
    cluster.remove(object);
    ASSERT_TRUE_WITHIN_TIMEOUT(!cluster.exists(object));
  }
  runExample("create --filename allot-queues.yaml", controlPlane.getTempDirectory().getPath());
  EXPECT_EQ(cluster.get(team)["spec"], expectedSpec);
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(reservation, "Accepted").value("status", ""), "True");
  cluster.create(makePod("p").withQueue("team").withLabel("allot.dev/reservation", "booked"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("p"), 1);
}

TEST_F(InstallGuide, ManagesTheCrdsSeparately) {
  install("{replicas: 0}");
  cluster.create(makeQueue("kept"));
  runExample("crds.enabled=false");
  EXPECT_THAT(runHelm({"get", "manifest", "allot"}).out,
              testing::AllOf(HasSubstr("kind: Deployment"), testing::Not(HasSubstr("CustomResourceDefinition"))));
  EXPECT_FALSE(cluster.get(makeQueue("kept"))["metadata"].contains("deletionTimestamp"));

  // Later tests need CRDs whose fields only Helm manages.
  runExample("delete --filename");
  install("{replicas: 0}");
}

// Argo CD renders the chart without access to the cluster, and applies the output.
TEST_F(InstallGuide, InstallsAsArgoCdDoes) {
  json spec = yamlToJson(getExample("yaml", "kind: Application"))["spec"];
  ASSERT_EQ(spec["destination"]["namespace"], kNamespace);
  const auto renderChart = [&] {
    return runHelm({"template", "allot", "helm", "--kube-version", "v1.34", "--set-json", "ports=" + ports.dump(),
                    "--values",
                    controlPlane.getTempDirectory().write("argo.json", spec["source"]["helm"]["valuesObject"].dump())});
  };
  const CommandResult manifests = renderChart();
  ASSERT_EQ(manifests.exitCode, 0) << manifests.err;
  const Command apply{"apply", "--server-side", "--force-conflicts", "--field-manager=argocd", "--filename=-"};
  const CommandResult applied = controlPlane.runKubectl(apply, manifests.out);
  ASSERT_EQ(applied.exitCode, 0) << applied.err;
  startReplicas();

  EXPECT_EQ(renderChart().out, manifests.out);
  const json certificate = cluster.get(makeReleaseObject("v1", "Secret", "allot-webhook"))["data"];
  EXPECT_FALSE(certificate.empty());
  cluster.remove(makeReleaseObject("v1", "Service"));  // startReplicas() has changed its type.
  EXPECT_EQ(controlPlane.runKubectl(apply, manifests.out).exitCode, 0);
  EXPECT_EQ(cluster.get(makeReleaseObject("v1", "Secret", "allot-webhook"))["data"], certificate);

  for (ChartPod& replica : replicas) replica.stop();
  EXPECT_EQ(controlPlane.runKubectl({"delete", "--filename=-"}, manifests.out).exitCode, 0);
  install("{replicas: 0}");  // The fixture's cleanup needs the CRDs.
}

// Flux installs a Helm release.
TEST_F(InstallGuide, InstallsAsFluxDoes) {
  json spec = readManifests(controlPlane.getTempDirectory().write("flux.yaml", getExample("yaml", "kind: HelmRelease")))
                  .back()
                  .value["spec"];
  ASSERT_EQ(spec["releaseName"], "allot");
  ASSERT_EQ(spec["targetNamespace"], kNamespace);
  install(spec["values"].dump());
  EXPECT_THAT(
      cluster.get(makeReleaseObject("apps/v1", "Deployment"))["spec"]["template"]["spec"]["initContainers"][0].value(
          "image", ""),
      StartsWith("registry.example.com/allot:"));
}

}  // namespace
}  // namespace allot::sandbox
