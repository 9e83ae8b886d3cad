#include "harness.h"

namespace allot::sandbox {
namespace {

class Crds : public ClusterTest {
 protected:
  // The stderr of `kubectl apply` for `manifest`. Empty if it is accepted.
  std::string getKubectlError(const Manifest& manifest) {
    return controlPlane.runKubectl({"apply", "--dry-run=server", "-f", "-"}, manifest.value.dump()).err;
  }

  // The same from the API server directly, which is faster.
  std::string getCreateError(const Manifest& manifest) {
    return cluster.tryCreate(manifest, true).error_or(kube::ApiError()).message;
  }

  static Manifest makeQueueWithMax(const std::string& amounts) {
    return makeQueue("q", "capacity: [{labels: gpu, max: {" + amounts + "}}]");
  }
};

TEST_F(Crds, InstallWithKubectl) {
  const CommandResult output = controlPlane.runKubectl({"apply", "--server-side", "-f", "crds"});
  EXPECT_EQ(output.err, "");
  EXPECT_THAT(output.out, HasSubstr("queues.allot.dev serverside-applied"));
}

TEST_F(Crds, KubectlReportsInvalidFields) {
  EXPECT_THAT(getKubectlError(makeQueue("q", "capacity: [{labels: gpu, guarenteed: {cpu: 1}}]")),
              HasSubstr("unknown field \"spec.capacity[0].guarenteed\""));
  EXPECT_THAT(getKubectlError(makeQueueWithMax("gpu: 4")), HasSubstr("as in nvidia.com/gpu"));
  EXPECT_THAT(getKubectlError(makeQueueWithMax("memory: 4GB")), HasSubstr("quantity_like_500m_or_64Gi"));
  EXPECT_THAT(getKubectlError(makeQueue("q", "state: open")), HasSubstr("supported values: \"Open\""));
  EXPECT_THAT(getKubectlError(makeNodeLabel("gpu").withSpec("exclusive: null")),
              HasSubstr("spec.exclusive: Required value"));
}

TEST_F(Crds, AcceptQuantitiesAndPercentages) {
  for (const char* amounts :
       {"cpu: 4", "cpu: 500m", "cpu: '0.5'", "memory: 1.5Ti", "memory: '1e9'", "all: 0", "all: 0%", "all: 12.5%",
        "all: ' 100% '", "nvidia.com/gpu: 25%", "hugepages-2Mi: 1Gi", "pods: 10"})
    EXPECT_EQ(getCreateError(makeQueueWithMax(amounts)), "") << amounts;
  for (const char* amounts :
       {"cpu: -1", "cpu: '-1'", "cpu: -5%", "cpu: 101%", "cpu: 100.5%", "cpu: ''", "cpu: 1K", "cpu: true"})
    EXPECT_THAT(getCreateError(makeQueueWithMax(amounts)), HasSubstr("spec.capacity[0].max.cpu")) << amounts;
  EXPECT_THAT(getCreateError(makeQueueWithMax("cpu: 0.5")), HasSubstr("must be of type integer,string"));
  for (const char* amounts : {"all: 4", "all: 4Gi"})
    EXPECT_THAT(getCreateError(makeQueueWithMax(amounts)), HasSubstr("takes a percentage")) << amounts;
}

TEST_F(Crds, RejectInvalidQueue) {
  EXPECT_THAT(getCreateError(makeQueue("q", "parent: q")), HasSubstr("cannot be its own parent"));
  EXPECT_THAT(getCreateError(makeQueue(std::string(64, 'q'))), HasSubstr("at most 63 characters"));
  EXPECT_THAT(getCreateError(makeQueue("q", "maxPerNamespace: 120%")), HasSubstr("from 0% to 100%"));
  EXPECT_THAT(getCreateError(makeQueue("q", "minRuntime: 1d")), HasSubstr("must be a duration"));
  EXPECT_THAT(getCreateError(makeQueue("q", "allowedNamespaces: ['ci-?']")), HasSubstr("a namespace's name"));
  EXPECT_THAT(getCreateError(makeQueue("q", "capacity: [{labels: ' '}]")), HasSubstr("must be an expression"));
}

TEST_F(Crds, RejectInvalidNodeLabel) {
  for (const char* name : {"default", "and", "or", "not"})
    EXPECT_THAT(getCreateError(makeNodeLabel(name)), HasSubstr("have a meaning in expressions")) << name;
  const auto makeLabelWithTerm = [](const std::string& term) {
    return makeNodeLabel("l").withSpec("nodeSelector: {matchExpressions: [" + term + "]}");
  };
  EXPECT_THAT(getCreateError(makeLabelWithTerm("{key: pool, operator: In}")), HasSubstr("need values"));
  EXPECT_THAT(getCreateError(makeLabelWithTerm("{key: pool, operator: Exists, values: [a]}")), HasSubstr("take none"));
  EXPECT_THAT(getCreateError(makeNodeLabel("l", "my pool=a")), HasSubstr("must be a label key"));
  EXPECT_EQ(getCreateError(makeLabelWithTerm("{key: example.com/pool, operator: NotIn, values: [a, '']}")), "");
}

TEST_F(Crds, ApplyDefaultsAndPrintStatusColumns) {
  EXPECT_EQ(cluster.create(makeQueue("q").withPatch("spec: null"))["spec"],
            yamlToJson("{state: Open, maxPerNamespace: 100%, borrowIdlePartitions: true, minRuntime: 0s}"));
  cluster.patch(makeQueue("q"), R"(
    status:
      conditions: [{type: Ready, status: 'True'}]
      state: Open
      running: 3
      waiting: 2
      summary: {guaranteed: cpu=8, used: cpu=3, headroom: cpu=5}
      partitions: [{name: default, used: {cpu: '3'}}])",
                "status");
  EXPECT_THAT(controlPlane.runKubectl({"get", "aq"}).out,
              testing::ContainsRegex("q +Open +True +3 +2 +cpu=8 +cpu=3 +cpu=5"));
}

TEST_F(Crds, AcceptTheExamples) {
  const auto examples = readManifests("examples");
  ASSERT_FALSE(examples.empty());
  for (const Manifest& manifest : examples)
    EXPECT_EQ(cluster.tryCreate(manifest).error_or(kube::ApiError()).message, "");
}

}  // namespace
}  // namespace allot::sandbox
