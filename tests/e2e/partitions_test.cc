#include "fixtures.h"

namespace allot::sandbox {
namespace {

class Expressions : public WebhookModeTest {};
INSTANTIATE_TEST_SUITE_P(, Expressions, testing::Bool(), getWebhookModeName);
using Partitions = ClusterTest;

TEST_P(Expressions, SelectSingleNodePartitionInLargeCluster) {
  create(makeNode("plain").replicate(1497), makeGpuNode("gpu"), makeNode("public", "cpu=8", "net=public"),
         makeGpuNode("both", "pool=gpu,net=public"), makeNodeLabel("gpu", "pool=gpu"),
         makeNodeLabel("publicip", "net=public"), makeOpenQueue("team", "[{labels: '*'}]"));
  start();
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"default", "default"},
      {"*", "default"},
      {"!gpu && !publicip", "default"},
      {"gpu", "gpu"},
      {"gpu && !publicip", "gpu"},
      {"publicip", "publicip"},
      {" NOT gpu And (publicip)", "publicip"},
      {"gpu && publicip", "gpu+publicip"},
      {"!(!gpu || !publicip)", "gpu+publicip"},
  };
  for (size_t i = 0; i < cases.size(); ++i)
    create(makePod(absl::StrCat("p", i)).withQueue("team").withLabelExpression(cases[i].first));
  create(makeGpuPod("device").withQueue("team"),
         makePod("selector").withQueue("team").withSpec("nodeSelector: {net: public}"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), std::ssize(cases) + 2);

  const std::map<std::string, std::string> nodes = {
      {"default", "plain-"}, {"gpu", "gpu"}, {"publicip", "public"}, {"gpu+publicip", "both"}};
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto& [expression, partition] = cases[i];
    EXPECT_THAT(pods[absl::StrCat("p", i)].node, StartsWith(nodes.at(partition))) << expression;
    EXPECT_EQ(pods[absl::StrCat("p", i)].getPartition(), partition) << expression;
  }
  EXPECT_EQ(pods["device"].node, "gpu");
  EXPECT_EQ(pods["selector"].node, "public");
}

TEST_F(Partitions, DevicePodsArePackedRegardlessOfNodeSample) {
  create(makeGpuNode("gpu").replicate(400), makeNodeLabel("gpu", "pool=gpu"), makeOpenQueue("team", "[{labels: gpu}]"));
  startAllot();
  create(makeGpuPod("p").withQueue("team").replicate(16));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 16);
  EXPECT_EQ(countPodsByNode(pods).size(), 2);
}

TEST_F(Partitions, OtherPodsAreSpread) {
  create(makeNode("n").replicate(4), makeOpenQueue("team"));
  startAllot();
  create(makePod("p").withQueue("team").replicate(8));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 8);
  EXPECT_THAT(countPodsByNode(pods), testing::Each(testing::Pair(testing::_, 2)));
}

TEST_F(Partitions, PodsWithoutQueueAreExcludedFromExclusiveNodes) {
  create(makeNode("plain", "cpu=2"), makeGpuNode("gpu"), makeNodeLabel("gpu", "pool=gpu"));
  startAllot();
  create(makePod("p").replicate(3), makePod("system").inNamespace("kube-system").withSpec("nodeSelector: {pool: gpu}"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("p") == 2 && countPodsWithReason(pods, "NoRoom") == 1 &&
                             pods["system"].node == "gpu");
  EXPECT_THAT(countPodsByNode(pods, "p"), testing::ElementsAre(testing::Pair("plain", 2)));
  cluster.remove(makePod("system").inNamespace("kube-system"));
}

TEST_F(Partitions, UsageFollowsARelabelledNode) {
  const Manifest label = makeNodeLabel("fast", "disk=ssd");
  create(makeNode("n"), label, makeOpenQueue("team", "[{labels: fast}]"));
  startAllot();
  create(makePod("p").withQueue("team"), makePod("wants").withQueue("team").withLabelExpression("fast"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["p"].isBound() && pods["wants"].getWaitingReason().starts_with("NoNodes"));
  cluster.patch(makeNode("n"), "metadata: {labels: {disk: ssd}}");
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["wants"].isBound());
  EXPECT_EQ(allot.getMetric("allot_queue_used", {{"partition", "fast"}, {"resource", "cpu"}}), 2);
  EXPECT_EQ(allot.getMetric("allot_partition_capacity", {{"partition", "default"}}), std::nullopt);
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.get(label)["status"]["nodes"] == 1);
}

TEST_F(Partitions, InvalidPodsStayPendingWithReasonAndDoNotBlockOthers) {
  const Manifest cyclic = makeOpenQueue("a", "[]", "parent: b");
  const Manifest misspelt = makeOpenQueue("typo", "[{labels: gpus}]");
  create(makeNode("n"), makeNodeLabel("gpu", "pool=gpu"), makeOpenQueue("team"), makeQueue("private"), cyclic,
         makeOpenQueue("b", "[]", "parent: a"), misspelt);
  startAllot({.webhook = false});
  create(makePod("label").withQueue("team").withLabelExpression("gup"),
         makePod("syntax").withQueue("team").withLabelExpression("gpu &&"), makePod("missing").withQueue("later"),
         makePod("forbidden").withQueue("private"), makePod("cycle").withQueue("a"), makePod("good").withQueue("team"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["good"].isBound() && countPodsWithReason(pods, "") == 5);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["label"].getWaitingReason(),
                                R"(InvalidPod: allot.dev/labels: there is no NodeLabel "gup"; did you mean "gpu"?)");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["syntax"].getWaitingReason(), HasSubstr("expected a label, found the end"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["forbidden"].getWaitingReason(), StartsWith("ForbiddenQueue"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["cycle"].getWaitingReason(), StartsWith("QueueNotReady"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(controlPlane.runKubectl({"describe", "pod", "missing"}).out,
                                HasSubstr(R"(UnknownQueue: there is no queue "later")"));

  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(cyclic, "Ready").value("message", ""), HasSubstr("cycle"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(misspelt, "Ready").value("message", ""),
                                HasSubstr(R"(did you mean "gpu")"));
  EXPECT_EQ(cluster.getCondition(cyclic, "Ready")["status"], "False");

  create(makeOpenQueue("later"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["missing"].isBound());
}

}  // namespace
}  // namespace allot::sandbox
