#include "bench/large_cluster.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>

#include <random>

namespace allot::bench {
namespace {

constexpr int kLabels = 6;
constexpr int kPartitions = 1 << kLabels;
constexpr int kDepartments = 20;
constexpr int kTeams = kDepartments * 49;
// A team's four partitions agree in the first four labels.
constexpr int kLabelGroups = 16;

constexpr std::string_view kPod = R"({"apiVersion":"v1","kind":"Pod","metadata":{"name":"@NAME","generateName":"@APP-",
"namespace":"@TEAM","uid":"@UID","resourceVersion":"900","generation":1,"creationTimestamp":"2026-01-05T10:00:00Z",
"labels":{"app.kubernetes.io/name":"@APP","app.kubernetes.io/instance":"@APP-@TEAM","app.kubernetes.io/version":"1.14.2",
"app.kubernetes.io/managed-by":"Helm","pod-template-hash":"7c9f8d6b54"},"annotations":{@ANNOTATIONS
"prometheus.io/port":"9090","prometheus.io/scrape":"true"},"ownerReferences":[{"apiVersion":"apps/v1","kind":"@OWNER",
"name":"@APP","uid":"0b7e3a52-6c1d-4f7e-9a35-@APP","controller":true,"blockOwnerDeletion":true}],"managedFields":[
{"manager":"kube-controller-manager","operation":"Update","apiVersion":"v1","time":"2026-01-05T10:00:00Z",
"fieldsType":"FieldsV1","fieldsV1":{"f:metadata":{"f:annotations":{".":{},"f:prometheus.io/port":{},
"f:prometheus.io/scrape":{}},"f:generateName":{},"f:labels":{".":{},"f:app.kubernetes.io/instance":{},
"f:app.kubernetes.io/managed-by":{},"f:app.kubernetes.io/name":{},"f:app.kubernetes.io/version":{},
"f:pod-template-hash":{}},"f:ownerReferences":{".":{},"k:{\"uid\":\"0b7e3a52-6c1d-4f7e-9a35-@APP\"}":{}}},
"f:spec":{"f:containers":{"k:{\"name\":\"main\"}":{".":{},"f:args":{},"f:env":{".":{},"k:{\"name\":\"LOG_LEVEL\"}":
{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"POD_NAME\"}":{".":{},"f:name":{},"f:valueFrom":{".":{},
"f:fieldRef":{}}}},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{".":{},"f:limits":{".":{},
"f:memory":{}},"f:requests":{".":{},"f:cpu":{},"f:memory":{}}},"f:terminationMessagePath":{},
"f:terminationMessagePolicy":{}}},"f:dnsPolicy":{},"f:enableServiceLinks":{},"f:restartPolicy":{},"f:schedulerName":{},
"f:securityContext":{},"f:terminationGracePeriodSeconds":{}}}}]},"spec":{"volumes":[{"name":"kube-api-access-x7k2p",
"projected":{"sources":[{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}},{"configMap":{
"name":"kube-root-ca.crt","items":[{"key":"ca.crt","path":"ca.crt"}]}},{"downwardAPI":{"items":[{"path":"namespace",
"fieldRef":{"apiVersion":"v1","fieldPath":"metadata.namespace"}}]}}],"defaultMode":420}}],"containers":[{"name":"main",
"image":"example.com/@TEAM/@APP:1.14.2","args":["--config=/etc/app/config.yaml","--port=8080"],"env":[{"name":"LOG_LEVEL",
"value":"info"},{"name":"POD_NAME","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"metadata.name"}}}],
"resources":{"limits":{"memory":"@MEMORY"},"requests":{"cpu":"@CPU","memory":"@MEMORY"}},"volumeMounts":[{
"name":"kube-api-access-x7k2p","readOnly":true,"mountPath":"/var/run/secrets/kubernetes.io/serviceaccount"}],
"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File","imagePullPolicy":"IfNotPresent"}],
"restartPolicy":"Always","terminationGracePeriodSeconds":30,"dnsPolicy":"ClusterFirst","serviceAccountName":"default",
"serviceAccount":"default","nodeName":"@NODE","securityContext":{},"schedulerName":"allot","tolerations":[{
"key":"node.kubernetes.io/not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":300},{
"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}],"priority":0,
"enableServiceLinks":true,"preemptionPolicy":"PreemptLowerPriority"},"status":@STATUS})";

constexpr std::string_view kRunning = R"({"phase":"Running","conditions":[
{"type":"PodReadyToStartContainers","status":"True","lastProbeTime":null,"lastTransitionTime":"2026-01-05T10:00:03Z"},
{"type":"Initialized","status":"True","lastProbeTime":null,"lastTransitionTime":"2026-01-05T10:00:01Z"},
{"type":"Ready","status":"True","lastProbeTime":null,"lastTransitionTime":"2026-01-05T10:00:04Z"},
{"type":"ContainersReady","status":"True","lastProbeTime":null,"lastTransitionTime":"2026-01-05T10:00:04Z"},
{"type":"PodScheduled","status":"True","lastProbeTime":null,"lastTransitionTime":"2026-01-05T10:00:01Z"}],
"hostIP":"10.0.3.17","hostIPs":[{"ip":"10.0.3.17"}],"podIP":"10.64.12.9","podIPs":[{"ip":"10.64.12.9"}],
"startTime":"2026-01-05T10:00:01Z","containerStatuses":[{"name":"main","state":{"running":{
"startedAt":"2026-01-05T10:00:03Z"}},"lastState":{},"ready":true,"restartCount":0,
"image":"example.com/@TEAM/@APP:1.14.2",
"imageID":"example.com/@TEAM/@APP@sha256:3f1c9a7e5b2d48c6a0e1f7b9d3c5a8e2f4b6d0c1a9e7f5b3d2c4a6e8f0b1d3c5",
"containerID":"containerd://8e2f4b6d0c1a9e7f5b3d2c4a6e8f0b1d3c53f1c9a7e5b2d48c6a0e1f7b9d3c5a","started":true,
"allocatedResources":{"cpu":"@CPU","memory":"@MEMORY"},"resources":{"limits":{"memory":"@MEMORY"},"requests":{
"cpu":"@CPU","memory":"@MEMORY"}},"volumeMounts":[{"name":"kube-api-access-x7k2p",
"mountPath":"/var/run/secrets/kubernetes.io/serviceaccount","readOnly":true,"recursiveReadOnly":"Disabled"}]}],
"qosClass":"Burstable"})";

bool hasLabel(int partition, int label) { return (partition >> label) % 2 == 1; }

std::string getPartitionName(int partition) {
  std::vector<std::string> labels;
  for (int label = 0; label < kLabels; ++label) {
    if (hasLabel(partition, label)) labels.push_back(absl::StrCat("l", label));
  }
  return labels.empty() ? "default" : absl::StrJoin(labels, "+");
}

std::string getLabelExpression(int team) {
  std::vector<std::string> terms;
  for (int label = 0; 1 << label < kLabelGroups; ++label)
    terms.push_back(absl::StrCat(hasLabel(team, label) ? "l" : "!l", label));
  return absl::StrJoin(terms, " && ");
}

ReplayServer::Object makeJsonObject(const std::string& name, std::string_view metadata, std::string_view fields) {
  return {name, absl::StrCat(R"({"metadata":{"name":")", name, R"(","uid":")", name,
                             R"(","generation":1,"resourceVersion":"900")", metadata, "},", fields, "}")};
}

ReplayServer::Object makeNodeJson(int index) {
  std::string labels = absl::StrCat(R"(,"labels":{"kubernetes.io/hostname":")", getNodeName(index),
                                    R"(","kubernetes.io/os":"linux","kubernetes.io/arch":"amd64",)",
                                    R"("topology.kubernetes.io/rack":"r)", index / 40,
                                    R"(","topology.kubernetes.io/zone":"z)", index / 40 % 3, "\"");
  for (int label = 0; label < kLabels; ++label) {
    absl::StrAppend(&labels, R"(,"example.com/l)", label, hasLabel(index, label) ? R"(":"yes")" : R"(":"no")");
  }
  return makeJsonObject(getNodeName(index), labels + "}",
                        R"("spec":{},"status":{"allocatable":{"cpu":"96","memory":"768Gi","ephemeral-storage":"900Gi",)"
                        R"("pods":"110"},"conditions":[{"type":"Ready","status":"True"}]})");
}

ReplayServer::Object makeReservationJson(int index, int team, int partition, absl::Time start, int hours) {
  const auto formatTime = [](absl::Time time) {
    return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
  };
  constexpr std::string_view kPodRequests = R"("pod":{"cpu":"4","memory":"16Gi"},"count":2)";
  const std::string spec = absl::StrCat(R"({"queue":")", getTeamName(team), R"(","earliest":")", formatTime(start),
                                        R"(","stages":[{"name":"run",)", R"("labels":")", getLabelExpression(team),
                                        "\",", kPodRequests, R"(,"duration":")", hours, R"(h"}]})");
  return makeJsonObject(absl::StrCat("booking-", index), absl::StrCat(R"(,"namespace":")", getTeamName(team), "\""),
                        absl::StrCat(R"("spec":)", spec, R"(,"status":{"phase":"Accepted","observedGeneration":1,)",
                                     R"("acceptedSpec":)", spec, R"(,"allocations":[{"stage":"run","start":")",
                                     formatTime(start), R"(","end":")", formatTime(start + absl::Hours(hours)),
                                     R"(","partition":")", getPartitionName(partition), "\",", kPodRequests, "}]}"));
}

}  // namespace

std::string getNodeName(int index) {
  return absl::StrFormat("ip-10-0-%d-%d.compute.internal", index / 250, index % 250);
}

std::string getTeamName(int index) { return absl::StrCat("team-", index); }

std::string makePodJson(const PodParameters& pod) {
  static const std::array kTemplates{
      absl::StrReplaceAll(kPod, {{"\n", ""}, {"@STATUS", R"({"phase":"Pending","qosClass":"Burstable"})"}}),
      absl::StrReplaceAll(absl::StrReplaceAll(kPod, {{"@STATUS", kRunning}}), {{"\n", ""}})};
  std::string annotations = pod.labels.empty() ? "" : absl::StrCat(R"("allot.dev/labels":")", pod.labels, "\",");
  if (!pod.partition.empty()) {
    absl::StrAppend(&annotations, R"("allot.dev/borrowed":"false","allot.dev/charged-queue":")", pod.team,
                    R"(","allot.dev/partition":")", pod.partition, "\",");
  }
  return absl::StrReplaceAll(kTemplates[pod.node.empty() ? 0 : 1],
                             {{"@NAME", pod.name},
                              {"@UID", absl::StrFormat("5d0c1e8a-47b2-4c3f-%017x", std::hash<std::string>()(pod.name))},
                              {"@TEAM", pod.team},
                              {"@APP", absl::StrCat("workload-", pod.workload)},
                              {"@OWNER", pod.ownerKind},
                              {"@ANNOTATIONS", annotations},
                              {"@NODE", pod.node},
                              {"@CPU", absl::StrCat(250 * (pod.workload + 1), "m")},
                              {"@MEMORY", absl::StrCat(pod.workload + 1, "Gi")}});
}

LargeCluster::LargeCluster(int nodeCount, int reservationCount) {
  std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed): runs must be comparable
  const auto randomBelow = [&](int end) { return std::uniform_int_distribution(0, end - 1)(generator); };
  for (int i = 0; i < kLabels; ++i) {
    collections["nodelabels"].push_back(makeJsonObject(
        absl::StrCat("l", i), "",
        absl::StrCat(R"("spec":{"exclusive":true,"nodeSelector":{"matchLabels":{"example.com/l)", i, R"(":"yes"}}})")));
  }
  for (int i = 0; i < kDepartments; ++i) {
    collections["queues"].push_back(makeJsonObject(
        absl::StrCat("department-", i), "", R"("spec":{"capacity":[{"labels":"*","guaranteed":{"all":"5%"}}]})"));
  }
  for (int i = 0; i < kTeams; ++i) {
    collections["queues"].push_back(makeJsonObject(
        getTeamName(i), "",
        absl::StrCat(R"("spec":{"parent":"department-)", i / (kTeams / kDepartments),
                     R"(","capacity":[{"labels":"default","guaranteed":{"all":"2%"},"max":{"all":"50%"}},)",
                     R"({"labels":")", getLabelExpression(i),
                     R"(","guaranteed":{"all":"25%"},"max":{"cpu":"2000"}}]})")));
    collections["namespaces"].push_back(makeJsonObject(
        getTeamName(i), absl::StrCat(R"(,"labels":{"allot.dev/queue":")", getTeamName(i), "\"}"), R"("spec":{})"));
  }
  collections["namespaces"].push_back(makeJsonObject("monitoring", "", R"("spec":{})"));

  for (int i = 0; i < nodeCount; ++i) {
    collections["nodes"].push_back(makeNodeJson(i));
    for (int j = 0; j < kPodsPerNode; ++j) {
      const int team = (randomBelow(kTeams / kLabelGroups) * kLabelGroups) + (i % kLabelGroups);
      PodParameters pod{
          absl::StrFormat("workload-7c9f8d6b54-%05d%02d", i, j), "monitoring", "DaemonSet", j, "", getNodeName(i)};
      if (j >= 3) {
        pod = {pod.name,
               getTeamName(team),
               "ReplicaSet",
               randomBelow(12),
               getLabelExpression(team),
               pod.node,
               getPartitionName(i % kPartitions)};
      }
      collections["pods"].emplace_back(pod.name, makePodJson(pod));
    }
  }
  for (int i = 0; i < reservationCount; ++i) {
    const int team = randomBelow(kTeams);
    const int partition = (team % kLabelGroups) + (kLabelGroups * (1 + randomBelow(3)));
    collections["reservations"].push_back(makeReservationJson(
        i, team, partition, absl::Now() + absl::Minutes(10 + randomBelow(34 * 24 * 60)), 1 + randomBelow(4)));
  }
}

}  // namespace allot::bench
