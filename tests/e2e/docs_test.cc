#include <absl/strings/str_split.h>

#include "fixtures.h"
#include "kube/client/files.h"

namespace allot::sandbox {
namespace {

using Docs = ClusterTest;

std::vector<std::string> readCodeBlocks(const std::string& page, const std::string& language) {
  std::vector<std::string> blocks;
  const std::string text = kube::readFile(page).value();
  for (const std::string_view part : absl::StrSplit(text, "```")) {
    if (part.starts_with(language + "\n")) blocks.emplace_back(part.substr(language.size()));
  }
  return blocks;
}

TEST_F(Docs, DemoShowsPlacementsReasonsAndHeadroom) {
  const CommandResult demo = run({getProgramPath("allot-sandbox"), "--crds", "crds", "--examples", "examples"});
  ASSERT_EQ(demo.exitCode, 0) << demo.err;
  EXPECT_THAT(demo.out, testing::ContainsRegex("vision/train +vision +4 +gpu"));
  EXPECT_THAT(demo.out, testing::ContainsRegex("vision/train +2 +QueueAtMax"));
  EXPECT_THAT(demo.out, testing::ContainsRegex("vision +gpu +[0-9]+ +[0-9]+Gi +0"));
}

TEST_F(Docs, ConceptsManifestsCreateWorkingQueue) {
  create(makeGpuNode("gpu").replicate(3), makeNamespace("ci-7"));
  startAllot();
  for (const std::string& block : readCodeBlocks("docs/concepts.md", "yaml")) create(parseManifest(block));
  create(makeGpuPod("p").inNamespace("ci-7").withQueue("vision"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["p"].getPartition(), "gpu");
  EXPECT_EQ(allot.getMetric("allot_queue_guaranteed", {{"partition", "gpu"}, {"resource", "nvidia.com/gpu"}}), 16);
}

TEST_F(Docs, TaskExamplesSucceed) {
  create(makeGpuNode("gpu"));
  startAllot();
  std::string printed;
  for (const std::string& block : readCodeBlocks("docs/tasks.md", "sh")) {
    const CommandResult output = run({"env", "KUBECONFIG=" + controlPlane.getKubeconfigPath(),
                                      "KUBECACHEDIR=" + controlPlane.getTempDirectory().getPath("kubectl"),
                                      "METRICS=" + allot.getMetricsUrl(), "bash", "-ec", block});
    ASSERT_EQ(output.exitCode, 0) << block << output.err;
    printed += output.out;
  }
  EXPECT_THAT(printed, HasSubstr(R"("fits":2)"));
  EXPECT_THAT(printed, HasSubstr("QueueClosed: queue robotics is closed"));
}

TEST_F(Docs, GangAndLocalityExamplesBindToDocumentedNodes) {
  create(makeNode("cpu").replicate(4), makeGpuNode("lone", "pool=gpu,topology.kubernetes.io/rack=r1"),
         makeGpuNode("pair", "pool=gpu,topology.kubernetes.io/rack=r2").replicate(2), makeNodeLabel("gpu", "pool=gpu"),
         makeOpenQueue("vision", "[{labels: gpu}]"), makeNamespace("vision", "vision"));
  startAllot();
  create(readManifests("examples/placement"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 5);
  EXPECT_THAT(countPodsByNode(pods, "allreduce"),
              testing::ElementsAre(testing::Pair("pair-0", 2), testing::Pair("pair-1", 2)));
  EXPECT_THAT(pods.list("scan").front().node, testing::AnyOf("cpu-1", "cpu-2"));
}

}  // namespace
}  // namespace allot::sandbox
