#include <gmock/gmock.h>

#include "kube/objects/decode.h"
#include "kube/objects/encode.h"
#include "sandbox/manifest.h"

namespace allot::kube {
namespace {

using nlohmann::json;
using sandbox::yamlToJson;
using testing::HasSubstr;

Field parseYamlField(std::string_view text) { return Field::parse(yamlToJson(text).dump()).value(); }

std::string formatPodRequest(std::string_view pod) {
  return formatResources(decodePod(parseYamlField(pod)).podClass.request);
}

TEST(DecodePod, AddsOverheadAndPrefersPodLevelRequests) {
  EXPECT_EQ(formatPodRequest(R"(spec: {overhead: {cpu: 250m}, resources: {requests: {memory: 1Gi}},
                                containers: [{resources: {requests: {cpu: 1, memory: 8Mi, example.com/fpga: "2"}}}]})"),
            "cpu=1250m,example.com/fpga=2,memory=1Gi,pods=1");
}

TEST(DecodePod, UsesMaxOfSpecAndStatusUnlessResizeIsInfeasible) {
  const std::string pod = R"(
    spec: {containers: [{name: a, resources: {requests: {cpu: 4, memory: 1Gi}}}]}
    status:
      containerStatuses: [{name: a, resources: {requests: {cpu: 1, memory: 2Gi}}, allocatedResources: {cpu: 2}}])";
  EXPECT_EQ(formatPodRequest(pod), "cpu=4,memory=2Gi,pods=1");
  EXPECT_EQ(formatPodRequest(pod + "\n      conditions: [{type: PodResizePending, reason: Infeasible}]"),
            "cpu=2,memory=2Gi,pods=1");
}

TEST(DecodePod, IgnoresAnInfeasibleConditionOfAnEarlierGeneration) {
  const std::string pod = R"(
    spec: {containers: [{name: a, resources: {requests: {cpu: 4}}}]}
    status:
      containerStatuses: [{name: a, resources: {requests: {cpu: 1}}}]
      conditions: [{type: PodResizePending, reason: Infeasible, observedGeneration: 2}]
    metadata: )";
  EXPECT_EQ(formatPodRequest(pod + "{generation: 2}"), "cpu=1,pods=1");
  EXPECT_EQ(formatPodRequest(pod + "{generation: 3}"), "cpu=4,pods=1");
}

TEST(DecodePod, CountsAPodLevelShrinkOnlyOnceItIsApplied) {
  const std::string spec = "spec: {resources: {requests: {cpu: 1, memory: 4Gi}}}\n";
  const std::string status = "status: {resources: {requests: {cpu: 3, memory: 1Gi}}, allocatedResources: {cpu: 2}";
  EXPECT_EQ(formatPodRequest(spec + status + "}"), "cpu=3,memory=4Gi,pods=1");
  EXPECT_EQ(formatPodRequest(spec + status + ", conditions: [{type: PodResizePending, reason: Infeasible}]}"),
            "cpu=3,memory=1Gi,pods=1");
}

TEST(DecodePod, DefaultsAPodLevelRequestToItsLimit) {
  EXPECT_EQ(formatPodRequest(
                "spec: {resources: {limits: {cpu: 4, memory: 2Gi}}, containers: [{resources: {requests: {cpu: 1}}}]}"),
            "cpu=1,memory=2Gi,pods=1");
}

TEST(DecodePod, CountsHostPortsOfSidecarsButNotOfOtherInitContainers) {
  EXPECT_TRUE(decodePod(parseYamlField("spec: {initContainers: [{restartPolicy: Always, ports: [{hostPort: 80}]}]}"))
                  .podClass.onePerNode);
  EXPECT_FALSE(decodePod(parseYamlField("spec: {initContainers: [{ports: [{hostPort: 80}]}]}")).podClass.onePerNode);
}

TEST(DecodePod, ComparesNumericTolerations) {
  const auto tolerations =
      decodePod(
          parseYamlField(
              "spec: {tolerations: [{key: sla, operator: Gt, value: '950'}, {key: sla, operator: Lt, value: '950'}]}"))
          .podClass.constraints.tolerations;
  for (const auto& [value, expected] : {std::pair{"990", std::pair{true, false}},
                                        {"950", {false, false}},
                                        {"800", {false, true}},
                                        {"high", {false, false}}}) {
    const Taint taint{"sla", value, "NoSchedule"};
    EXPECT_EQ(std::pair(tolerations[0].tolerates(taint), tolerations[1].tolerates(taint)), expected) << value;
  }
}

TEST(DecodePod, AcceptsMalformedObjects) {
  for (const char* text :
       {"{}", "[]", "7", "{metadata: 1, spec: [], status: x}", "{spec: {containers: [1, {resources: []}]}}"}) {
    EXPECT_EQ(formatPodRequest(text), "pods=1") << text;
  }
  EXPECT_THAT(decodePod(parseYamlField("spec: {containers: [{resources: {requests: {cpu: lots}}}]}"))
                  .podClass.keys.errorMessage,
              HasSubstr("not a quantity"));
}

TEST(DecodePod, DecodesMatchFieldsAndEmptyTermLikeKubernetes) {
  const std::vector<Selector> terms = decodePod(parseYamlField(R"(
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}, {}])"))
                                          .podClass.constraints.affinity;
  ASSERT_EQ(terms.size(), 2);
  EXPECT_TRUE(matches(terms[0], {}, "n1"));
  EXPECT_FALSE(matches(terms[0], {}, "n2"));
  EXPECT_FALSE(matches(terms[1], {}, "n1"));
}

TEST(DecodeQueue, EquivalentValuesDecodeEqually) {
  EXPECT_EQ(decodeQueue(parseYamlField("spec: {minRuntime: 90m, capacity: [{max: {all: 25%, cpu: 2, memory: 1Gi}}]}")),
            decodeQueue(parseYamlField(
                "spec: {minRuntime: 1h30m, capacity: [{max: {all: ' 25.0 % ', cpu: 2000m, memory: 1073741824}}]}")));
}

TEST(DecodeQueue, ReportsInvalidFieldAndKeepsParent) {
  const QueueSpec spec = decodeQueue(parseYamlField("spec: {parent: p, capacity: [{}, {max: {all: 5}}]}"));
  EXPECT_THAT(spec.errorMessage, HasSubstr(R"(capacity[1].max: "all": takes a percentage)"));
  EXPECT_EQ(spec.parent, "p");
}

TEST(DecodeTime, AcceptsOnlyRfc3339Years) {
  const auto parseTime = [](const std::string& text) { return Field::parse("\"" + text + "\"")->asTime(); };
  EXPECT_EQ(parseTime("1970-01-01T01:00:00+01:00"), absl::UnixEpoch());
  EXPECT_TRUE(parseTime("9999-12-31T23:59:59Z"));
  for (const char* text : {"infinite-future", "infinite-past", "10000-01-01T00:00:00Z", "-1-01-01T00:00:00Z"})
    EXPECT_FALSE(parseTime(text)) << text;
}

TEST(DecodeDisruptionBudget, AllowsNoDisruptionsWhileStatusIsStale) {
  EXPECT_EQ(decodeDisruptionBudget(
                parseYamlField("{metadata: {generation: 2}, status: {observedGeneration: 2, disruptionsAllowed: 3}}"))
                .disruptionsAllowed,
            3);
  EXPECT_EQ(decodeDisruptionBudget(
                parseYamlField("{metadata: {generation: 2}, status: {observedGeneration: 1, disruptionsAllowed: 3}}"))
                .disruptionsAllowed,
            0);
}

TEST(AdmissionPatch, CreatesMissingParentsAndKeepsTheirOtherMembers) {
  const AdmissionResponse admission{.gate = Reason{ReasonCode::NoRoom, "full"},
                                    .affinity = std::vector<Selector>{{{"pool", Requirement::Operator::Exists}}}};
  for (const char* text :
       {"{metadata: {}, spec: {}}", "{metadata: {annotations: {a: b}}, spec: {affinity: {podAffinity: {}}}}"}) {
    const json before = yamlToJson(text);
    json expected = before;
    expected.merge_patch(yamlToJson(R"(
      metadata: {annotations: {allot.dev/waiting: "NoRoom: full"}}
      spec:
        schedulerName: allot
        schedulingGates: [{name: allot.dev/queue}]
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}])"));
    EXPECT_EQ(before.patch(json::parse(encodeAdmissionPatch(parseYamlField(text), admission))), expected);
  }
}

}  // namespace
}  // namespace allot::kube
