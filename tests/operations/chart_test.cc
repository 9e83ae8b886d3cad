#include <absl/strings/str_replace.h>

#include <fstream>

#include "installation.h"
#include "kube/client/certificate.h"

namespace allot::sandbox {
namespace {

using testing::Not;
using Chart = Installation;

TEST_F(Chart, SchedulesWithChartArgumentsAndRbac) {
  install();
  cluster.createAll({makeNode("n", "cpu=4,memory=8Gi"), makeNamespace("team", "team"),
                     makeQueue("team", "{capacity: [{labels: default, guaranteed: {cpu: 2}, max: {cpu: 2}}]}"),
                     makeOpenQueue("greedy")});
  startReplicas();

  // The API server calls the follower, which forwards to the leader.
  EXPECT_FALSE(cluster.create(makePod("first").withQueue("greedy"))["spec"].contains("schedulingGates"));
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makePod("p").withQueue("team"))), HasSubstr("ForbiddenQueue"));
  cluster.createAll(makePod("greedy").withQueue("greedy").replicate(3));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 4);
  cluster.createAll(withGang(makePod("gang").inNamespace("team").withSpec("schedulerName: null"), "g", 2).replicate(2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound("gang"), 2);
  EXPECT_EQ(pods.countEvicted(), 2);
  cluster.create(makePod("extra").inNamespace("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.listEvents(makePod("extra").inNamespace("team")),
                                testing::Contains(StartsWith("QueueAtMax")));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(makeQueue("team")).value("/status/running"_json_pointer, 0), 2);

  const ChartPod& follower = replicas[1];
  EXPECT_THAT(follower.fetch("/v1/headroom?queue=team").body, HasSubstr("\"cpu\":0"));
  EXPECT_EQ(follower.fetch("/v1/headroom?queue=team&labels=default%20%7C%7C%20default").body,
            replicas[0].fetch("/v1/headroom?queue=team").body);
  EXPECT_EQ(follower.fetch("/v1/headroom?queue=missing").status, 404);
  const std::string metrics = follower.fetch("/metrics").body;
  EXPECT_THAT(metrics, HasSubstr("\nallot_leader 0"));
  EXPECT_THAT(metrics, Not(HasSubstr("allot_api_writes_total{")));
  EXPECT_THAT(metrics, Not(HasSubstr("verb=\"filter\""))) << "its kube-scheduler should be idle";

  const Manifest idle = makeReleaseObject("coordination.k8s.io/v1", "Lease", follower.getName());
  EXPECT_EQ(cluster.get(idle)["metadata"]["ownerReferences"][0]["name"], follower.getName());
}

TEST_F(Chart, SharesRenewsAndRepairsTheWebhook) {
  install("{extraArgs: [--webhook-cert-validity=12s]}");
  startReplicas();
  const auto hasRenewed = [&](const ChartPod& replica) { return replica.readLog("allot").contains("new certificate"); };
  ASSERT_TRUE_WITHIN_TIMEOUT(!isWebhookResponding() || std::ranges::all_of(replicas, hasRenewed));
  ASSERT_TRUE(std::ranges::all_of(replicas, hasRenewed)) << "a call failed";
  ASSERT_REMAINS_TRUE(isWebhookResponding());
  EXPECT_THAT(replicas[1].fetch("/metrics").body, Not(HasSubstr("verb=\"admit\""))) << "it could not reach the leader";

  const Manifest registration = makeReleaseObject("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
  ASSERT_TRUE(cluster.getApi().patch(cluster.getPath(registration), kube::PatchKind::Json,
                                     R"([{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}])"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(registration)["webhooks"][0].value("failurePolicy", ""), "Fail");
  cluster.remove(registration);
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.exists(registration) && isWebhookResponding());
}

TEST_F(Chart, ExtendsAnExistingSchedulerOverMutualTls) {
  const kube::KeyPair server = kube::makeSelfSignedCertificate({"127.0.0.2"}, 1h).value();
  const kube::KeyPair client = kube::makeSelfSignedCertificate({"kube-scheduler"}, 1h).value();
  Manifest secret = makeReleaseObject("v1", "Secret", "extender");
  secret.value["stringData"] = {
      {"tls.crt", server.certificatePem}, {"tls.key", server.keyPem}, {"ca.crt", client.certificatePem}};
  cluster.create(secret);
  install("{existingScheduler: {enabled: true, tlsSecret: extender}, schedulerName: another}");
  cluster.createAll({makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 2}}]")});
  startReplicas();
  ASSERT_EQ(replicas.size(), 1U);

  const std::string url = absl::StrCat("https://127.0.0.2:", ports.value("extender", 0));
  const TempDirectory& files = controlPlane.getTempDirectory();
  const CommandResult config =
      run({getProgramPath("allot"), "scheduler-config", "-o", "json", "--extender-url", url, "--ca",
           files.write("extender.crt", server.certificatePem), "--cert",
           files.write("client.crt", client.certificatePem), "--key", files.write("client.key", client.keyPem)});
  const Scheduler existing(controlPlane, json::parse(config.out));
  cluster.createAll(makePod("p").withQueue("team").replicate(3));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("p") == 2 && countPodsWithReason(pods, "QueueAtMax") == 1);

  const auto callAs = [&](const kube::KeyPair& pair) {
    return kube::HttpClient(url, {.tls = {server.certificatePem, "", pair.certificatePem, pair.keyPem}})
        .post("/bind", "{}");
  };
  EXPECT_EQ(callAs(client).value().status, 400);
  EXPECT_FALSE(callAs({}));
  EXPECT_FALSE(callAs(kube::makeSelfSignedCertificate({"kube-scheduler"}, 1h).value()));
}

TEST_F(Chart, UpgradesCrdsAndKeepsThemOnUninstall) {
  install();
  for (const Manifest& crd : readManifests("crds")) {
    EXPECT_EQ(cluster.get(crd)["spec"]["versions"], crd.value["spec"]["versions"]) << crd.getName();
  }
  cluster.create(makeQueue("kept"));

  const std::string next = controlPlane.getTempDirectory().getPath("next-chart");
  ASSERT_EQ(run({"cp", "-rL", "helm", next}).exitCode, 0);
  std::ofstream(next + "/definitions/queues.yaml")
      << absl::StrReplaceAll(readText("crds/queues.yaml"), {{"[aq]", "[aq, upgraded]"}});
  install("{}", next);
  const Manifest queues = makeReleaseObject("apiextensions.k8s.io/v1", "CustomResourceDefinition", "queues.allot.dev");
  EXPECT_EQ(cluster.get(queues)["spec"]["names"]["shortNames"], json({"aq", "upgraded"}));

  ASSERT_EQ(runHelm({"uninstall", "allot"}).exitCode, 0);
  EXPECT_FALSE(cluster.exists(makeReleaseObject("v1", "Service")));
  EXPECT_FALSE(cluster.get(queues)["metadata"].contains("deletionTimestamp"));
  EXPECT_TRUE(cluster.exists(makeQueue("kept")));
}

TEST_F(Chart, AdoptsCrdsOfUninstalledRelease) {
  const auto runInOtherNamespace = [&](Command arguments) {
    arguments.insert(arguments.end(), {"--namespace", "kube-public"});
    return runHelm(std::move(arguments));
  };
  const Manifest queues = makeReleaseObject("apiextensions.k8s.io/v1", "CustomResourceDefinition", "queues.allot.dev");
  const auto getOwner = [&] {
    return cluster.get(queues)["metadata"]["annotations"].value("meta.helm.sh/release-namespace", "");
  };
  install("{replicas: 0}");
  const json uid = cluster.create(makeQueue("kept"))["metadata"]["uid"];
  EXPECT_THAT(runInOtherNamespace({"install", "second", "helm", "--set", "replicas=0"}).err, HasSubstr("ownership"));
  EXPECT_EQ(getOwner(), kNamespace) << "a release that still exists keeps its CRDs";

  ASSERT_EQ(runHelm({"uninstall", "allot"}).exitCode, 0);
  const CommandResult installed =
      runInOtherNamespace({"install", "second", "helm", "--set", "replicas=0,commonLabels.step=install"});
  ASSERT_EQ(installed.exitCode, 0) << installed.err;
  EXPECT_EQ(getOwner(), "kube-public");
  EXPECT_EQ(cluster.get(queues)["metadata"]["labels"]["step"], "install");

  const CommandResult upgraded =
      runInOtherNamespace({"upgrade", "second", "helm", "--set", "replicas=0,commonLabels.step=upgrade"});
  EXPECT_EQ(upgraded.exitCode, 0) << upgraded.err;
  EXPECT_EQ(cluster.get(queues)["metadata"]["labels"]["step"], "upgrade");
  EXPECT_FALSE(cluster.get(queues)["metadata"]["annotations"].contains("helm.sh/hook"));

  EXPECT_EQ(runInOtherNamespace({"uninstall", "second"}).exitCode, 0);
  install("{replicas: 0}");
  EXPECT_EQ(getOwner(), kNamespace);
  EXPECT_EQ(cluster.get(makeQueue("kept"))["metadata"]["uid"], uid);
}

TEST_F(Chart, PassesPodSettingsToTheApiServer) {
  install(R"({
    replicas: 0, hostNetwork: true, networkPolicy: {enabled: true},
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}],
    podSecurityContext: {runAsUser: null, fsGroup: 7}, securityContext: {runAsGroup: 8},
    extraVolumes: [{name: extra, emptyDir: {}}],
    extraEnv: [{name: FIRST, value: a}], extraVolumeMounts: [{name: extra, mountPath: /first}],
    scheduler: {extraEnv: [{name: SECOND, value: b}], extraVolumeMounts: [{name: extra, mountPath: /second}]}})");
  json deployment = cluster.get(makeReleaseObject("apps/v1", "Deployment"))["spec"];
  json spec = deployment["template"]["spec"];
  EXPECT_EQ(spec["hostNetwork"], true);
  EXPECT_EQ(deployment["strategy"]["rollingUpdate"]["maxSurge"], 0);
  EXPECT_EQ(spec["topologySpreadConstraints"][0]["labelSelector"], deployment["selector"]);
  EXPECT_EQ(spec["securityContext"],
            yamlToJson("{runAsNonRoot: true, runAsGroup: 65532, fsGroup: 7, seccompProfile: {type: RuntimeDefault}}"));
  EXPECT_EQ(spec["volumes"].back()["name"], "extra");
  EXPECT_EQ(spec["initContainers"][0]["env"].back()["name"], "FIRST");
  EXPECT_EQ(spec["initContainers"][0]["volumeMounts"].back()["mountPath"], "/first");
  EXPECT_EQ(spec["containers"][0]["env"].back()["name"], "SECOND");
  EXPECT_EQ(spec["containers"][0]["volumeMounts"].back()["mountPath"], "/second");
  for (const char* list : {"initContainers", "containers"}) {
    EXPECT_EQ(spec[list][0]["securityContext"]["runAsGroup"], 8);
    EXPECT_EQ(spec[list][0]["securityContext"]["readOnlyRootFilesystem"], true);
  }
  EXPECT_EQ(cluster.get(makeReleaseObject("networking.k8s.io/v1", "NetworkPolicy"))["spec"]["podSelector"],
            deployment["selector"]);
}

TEST_F(Chart, GrantsLeastPrivilege) {
  install();
  const auto isAllowed = [&](const std::string& user, const std::string& verb, const std::string& resource,
                             const std::string& namespaceName) {
    const json review{{"spec",
                       {{"user", user},
                        {"resourceAttributes", yamlToJson(absl::StrCat("{verb: ", verb, ", namespace: '", namespaceName,
                                                                       "', ", resource, "}"))}}}};
    return json::parse(cluster.getApi()
                           .post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review.dump())
                           .value())["status"]
        .value("allowed", false);
  };
  const std::string account = "system:serviceaccount:allot-system:allot";
  const std::string reservations = "group: allot.dev, resource: reservations";
  const std::string queues = "group: allot.dev, resource: queues";
  EXPECT_TRUE(isAllowed(account, "get", "resource: secrets, name: allot-webhook", kNamespace));
  EXPECT_FALSE(isAllowed(account, "get", "resource: secrets, name: other", kNamespace));
  EXPECT_FALSE(isAllowed(account, "create", "resource: pods", "default"));
  EXPECT_FALSE(isAllowed(account, "delete", queues, ""));
  EXPECT_FALSE(
      isAllowed(account, "create", "group: admissionregistration.k8s.io, resource: mutatingwebhookconfigurations", ""));

  ASSERT_EQ(controlPlane.runKubectl({"create", "clusterrolebinding", "viewer", "--clusterrole=view", "--user=viewer"})
                .exitCode,
            0);
  ASSERT_EQ(
      controlPlane.runKubectl({"create", "rolebinding", "editor", "--clusterrole=edit", "--user=editor"}).exitCode, 0);
  ASSERT_TRUE_WITHIN_TIMEOUT(isAllowed("viewer", "list", queues, "") &&
                             isAllowed("editor", "create", reservations, "default"));
  EXPECT_FALSE(isAllowed("viewer", "create", reservations, "default"));
  EXPECT_FALSE(isAllowed("editor", "create", reservations, "kube-public"));
  EXPECT_FALSE(isAllowed("editor", "patch", reservations + ", subresource: status", "default"));
}

CommandResult renderTemplates(Command flags) {
  flags.insert(flags.begin(), {"helm", "template", "allot", "helm"});
  return run(flags);
}

std::vector<Manifest> renderObjects(const Command& flags) {
  const CommandResult output = renderTemplates(flags);
  if (output.exitCode != 0) throw Error("helm template failed: " + output.err);
  const TempDirectory tempDirectory;
  return readManifests(tempDirectory.write("all.yaml", output.out));
}

json renderObject(const Command& flags, std::string_view kind, std::string_view name) {
  for (const Manifest& manifest : renderObjects(flags)) {
    if (manifest.value.value("kind", "") == kind && manifest.getName() == name) return manifest.value;
  }
  throw Error(absl::StrCat("the chart has no ", kind, " ", name));
}

TEST(ChartTemplates, ConfigureKubeSchedulerAsTheCommandDoes) {
  json chart = yamlToJson(renderObject({}, "ConfigMap", "allot-scheduler")["data"].value("config.yaml", ""));
  json command =
      yamlToJson(run({getProgramPath("allot"), "scheduler-config", "--extender-url", "http://127.0.0.1:8888"}).out);
  chart.erase("leaderElection");
  command.erase("leaderElection");
  EXPECT_EQ(chart, command);
}

TEST(ChartTemplates, TakeTheirVersionsFromTheClusterAndTheProgram) {
  json spec = renderObject({"--kube-version", "v1.33.2-gke.100"}, "Deployment", "allot")["spec"]["template"]["spec"];
  EXPECT_EQ(spec["containers"][0]["image"], "registry.k8s.io/kube-scheduler:v1.33.2");
  EXPECT_EQ(spec["initContainers"][0].value("image", "") + "\n",
            "allot:" + run({getProgramPath("allot"), "--version"}).out);
}

TEST(ChartTemplates, GiveKubeSchedulerAValidTagForEveryVersionFormat) {
  for (const auto& [version, expectedTag] : std::map<std::string, std::string>{
           {"v1.34", "v1.34.0"}, {"1.34", "v1.34.0"}, {"1.31.12", "v1.31.12"}, {"v1.32.9-eks-113cf36", "v1.32.9"}}) {
    json spec = renderObject({"--kube-version", version}, "Deployment", "allot")["spec"]["template"]["spec"];
    EXPECT_EQ(spec["containers"][0]["image"], "registry.k8s.io/kube-scheduler:" + expectedTag);
  }
}

TEST(ChartTemplates, KeepANumericTag) {
  json spec = renderObject({"--set-json", "image.tag=20270101"}, "Deployment", "allot")["spec"]["template"]["spec"];
  EXPECT_EQ(spec["initContainers"][0]["image"], "allot:20270101");
}

TEST(ChartTemplates, PutCommonLabelsOnEveryObjectAndInNoSelector) {
  const Command flags{"--set-json", R"(commonLabels={"team": "a", "app.kubernetes.io/name": "other"})",
                      "--set",      "monitoring.rules=true,monitoring.dashboard=true,monitoring.serviceMonitor=true",
                      "--set",      "networkPolicy.enabled=true"};
  for (Manifest object : renderObjects(flags)) {
    EXPECT_EQ(object.value["metadata"]["labels"]["team"], "a") << object.getName();
    EXPECT_EQ(object.value["metadata"]["labels"]["app.kubernetes.io/name"], "allot") << object.getName();
  }
  json spec = renderObject(flags, "Deployment", "allot")["spec"];
  EXPECT_EQ(spec["template"]["metadata"]["labels"]["team"], "a");
  EXPECT_EQ(spec["selector"], yamlToJson("matchLabels: {app.kubernetes.io/name: allot}"));
}

TEST(ChartTemplates, OpenEachPortToItsOwnPeers) {
  const Command flags{"--set-json", R"(networkPolicy={"enabled": true,
    "apiServerPeers": [{"ipBlock": {"cidr": "10.0.0.0/28"}}], "metricsPeers": [{"namespaceSelector": {}}]})"};
  EXPECT_EQ(renderObject(flags, "NetworkPolicy", "allot")["spec"], yamlToJson(R"(
    podSelector: {matchLabels: {app.kubernetes.io/name: allot}}
    policyTypes: [Ingress, Egress]
    ingress:
    - {ports: [{port: 9443}], from: [{podSelector: {matchLabels: {app.kubernetes.io/name: allot}}}]}
    - {ports: [{port: 9443}], from: [{ipBlock: {cidr: 10.0.0.0/28}}]}
    - {ports: [{port: 8080}, {port: 10259}], from: [{namespaceSelector: {}}]}
    egress:
    - {ports: [{port: 9443}], to: [{podSelector: {matchLabels: {app.kubernetes.io/name: allot}}}]}
    - {to: [{ipBlock: {cidr: 10.0.0.0/28}}]})"));
  json spec = renderObject({"--set", "networkPolicy.enabled=true,nodeName=n", "--set",
                            "existingScheduler.enabled=true,existingScheduler.tlsSecret=s"},
                           "NetworkPolicy", "allot")["spec"];
  EXPECT_EQ(spec["ingress"].back(), yamlToJson("ports: [{port: 8888}]"));
  EXPECT_EQ(spec["egress"].back(), json::object());
}

TEST(ChartTemplates, OmitDisabledObjects) {
  std::set<std::string> kinds;
  for (const Manifest& manifest : renderObjects({"--set", "crds.enabled=false,flowSchema.enabled=false"})) {
    kinds.insert(manifest.value.value("kind", ""));
  }
  EXPECT_THAT(kinds, testing::Contains("Deployment"));
  EXPECT_THAT(kinds, testing::Each(Not(testing::AnyOf("CustomResourceDefinition", "FlowSchema", "NetworkPolicy"))));
}

TEST(ChartTemplates, FailWithoutTheirSymbolicLinks) {
  const TempDirectory tempDirectory;
  std::filesystem::copy("helm", tempDirectory.getPath("chart"),
                        std::filesystem::copy_options::recursive | std::filesystem::copy_options::skip_symlinks);
  EXPECT_THAT(run({"helm", "template", tempDirectory.getPath("chart")}).err, HasSubstr("symbolic links were dropped"));
}

TEST(ChartTemplates, AcceptTheSameTopologiesAsTheProgram) {
  for (const std::string topology :
       {"", "rack=a", " Rack = a ;zone=b,\n", "garbage", "rack=", "=a", "rack= ", "a=b=c", "node=a", "ANY=a",
        "rack=a,RACK=b", "a=1,b=1,c=1,d=1,e=1,f=1,g=1,h=1", "a=1,b=1,c=1,d=1,e=1,f=1,g=1,h=1,i=1"}) {
    // The program parses its flags before it opens the kubeconfig.
    const CommandResult program =
        run({getProgramPath("allot"), "serve", "--kubeconfig=/nonexistent", "--topology", topology});
    const CommandResult chart = renderTemplates({"--set-json", "topology=" + json(topology).dump()});
    EXPECT_EQ(chart.exitCode != 0, program.err.contains("--topology")) << topology << chart.err << program.err;
  }
}

TEST(ChartTemplates, AcceptTheirOwnSchedulerConfigurationAsValues) {
  const json config = yamlToJson(renderObject({}, "ConfigMap", "allot-scheduler")["data"].value("config.yaml", ""));
  const CommandResult output = renderTemplates({"--set-json", "scheduler.config=" + config.dump()});
  EXPECT_EQ(output.exitCode, 0) << output.err;
}

TEST(ChartTemplates, IncludeDashboardAndAlertRules) {
  const Command flags{"--set", "monitoring.rules=true,monitoring.dashboard=true,monitoring.serviceMonitor=true"};
  EXPECT_EQ(renderObject(flags, "PrometheusRule", "allot")["spec"],
            yamlToJson(readText("metrics/monitoring/alerts.yaml")));
  EXPECT_EQ(renderObject(flags, "ConfigMap", "allot-dashboard")["data"]["allot.json"],
            readText("metrics/monitoring/dashboard.json"));
  EXPECT_EQ(renderObject(flags, "ServiceMonitor", "allot")["spec"]["endpoints"][0]["port"],
            renderObject(flags, "Service", "allot")["spec"]["ports"][0]["name"]);
  EXPECT_EQ(renderObject(flags, "ServiceMonitor", "allot")["spec"]["endpoints"][0]["honorLabels"], true);
}

TEST(ChartTemplates, RejectInvalidValuesWithCause) {
  for (const auto& [values, cause] : std::map<std::string, std::string>{
           {"replica=3", "replica"},
           {"leaseDuration=1s", "leaseDuration"},
           {"ports.metrics=80", "metrics"},
           {"ports.metrics=9443", "ports must all differ"},
           {"topology=garbage", "expected LEVEL=NODE_LABEL"},
           {"resources.limit.cpu=1", "limit"},
           {"networkPolicy.enable=true", "enable"},
           {"scheduler.config.paralelism=3", "paralelism"},
           {"scheduler.config.parallelism=0", "parallelism"},
           {"scheduler.config.clientConnection.qbs=3", "qbs"},
           {"scheduler.config.leaderElection.leaderElect=false", "leaderElect"},
           {"scheduler.config.leaderElection.leaseDuration=5s", "leaseDuration > renewDeadline"},
           {"scheduler.config.podInitialBackoffSeconds=2", "exceeds podMaxBackoffSeconds"},
           {"scheduler.config.profiles[0].schedulerName=other", "schedulerName: allot"},
           {"scheduler.config.profiles[0].plugins.scor.disabled[0].name=a", "scor"},
           {"scheduler.config.extenders[0].urlPrefix=http://other", "no max holds"},
           {"schedulerName=allot", "schedulerName"},
           {"existingScheduler.enabled=true,nodeName=n", "needs tlsSecret"},
           {"existingScheduler.enabled=true,existingScheduler.tlsSecret=s", "needs nodeName or schedulerName"}}) {
    const CommandResult output = renderTemplates({"--set", values});
    EXPECT_NE(output.exitCode, 0) << values;
    EXPECT_THAT(output.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace allot::sandbox
