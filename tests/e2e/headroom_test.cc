#include "fixtures.h"

namespace allot::sandbox {
namespace {

using Headroom = ClusterTest;

constexpr int64_t kGi = int64_t{1} << 30;

TEST_F(Headroom, RespectsParentMaxUsedBySibling) {
  const std::string_view half = "[{labels: x, guaranteed: {all: 50%}}]";
  create(makeNode("n", "cpu=24,memory=24Gi", "kind=x"), makeNodeLabel("x", "kind=x"),
         makeQueue("a", "{defaultLabels: x, capacity: [{labels: x, guaranteed: {all: 50%}, max: {all: 50%}}]}"),
         makeOpenQueue("a1", half, "parent: a, minRuntime: 1h"), makeOpenQueue("a2", half, "parent: a"));
  startAllot();
  create(makePod("first", "memory=9Gi").withQueue("a1"), makePod("second", "memory=2Gi").withQueue("a2"),
         makePod("third", "memory=2Gi").withQueue("a2"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound() == 2 &&
                             pods["third"].getWaitingReason().starts_with("QueueAtMax: queue a "));

  const json headroom = allot.getHeadroom({{"queue", "a2"}, {"labels", "x"}, {"fits", " Memory = 512Mi "}});
  EXPECT_EQ(headroom["partitions"]["x"]["memory"], kGi);
  EXPECT_EQ(headroom["total"]["memory"], kGi);
  EXPECT_EQ(headroom["fits"], 2);
  const std::map<std::string, std::string> series{{"queue", "a2"}, {"partition", "x"}, {"resource", "memory"}};
  for (const auto& [metricName, gibibytes] :
       {std::pair{"headroom", 1}, {"guaranteed", 6}, {"max", 12}, {"used", 2}, {"pending", 2}}) {
    EXPECT_EQ(allot.getMetric(absl::StrCat("allot_queue_", metricName), series), gibibytes * kGi) << metricName;
  }
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.get(makeQueue("a2"))["status"]["partitions"][0]["headroom"]["memory"] == "1Gi");
  EXPECT_THAT(controlPlane.runKubectl({"get", "aq", "a2"}).out, HasSubstr("cpu=12,mem=1.0Gi"));
}

TEST_F(Headroom, AccountsForFragmentationAndCrossPartitionLimits) {
  create(makeGpuNode("a"), makeGpuNode("b", "pool=gpu,spot=yes"), makeNodeLabel("gpu", "pool=gpu"),
         makeNodeLabel("spot", "spot=yes"), makeOpenQueue("team", "[{labels: gpu}]"),
         makeOpenQueue("small", "[{labels: gpu, max: {nvidia.com/gpu: 5}}]"), makeGpuPod("x", 4).onNode("a"),
         makeGpuPod("y", 4).onNode("b"));
  startAllot();
  const auto queryHeadroom = [&](const std::string& name, const std::string& key, const std::string& value) {
    return allot.getHeadroom({{"queue", name}, {"labels", "gpu"}, {key, value}});
  };
  EXPECT_EQ(queryHeadroom("team", "fits", "nvidia.com/gpu=8")["total"]["nvidia.com/gpu"], 8);
  EXPECT_EQ(queryHeadroom("team", "fits", "nvidia.com/gpu=8")["fits"], 0);
  EXPECT_EQ(queryHeadroom("team", "fits", "nvidia.com/gpu=4")["fits"], 2);
  EXPECT_EQ(queryHeadroom("team", "locality", "node=a")["total"]["nvidia.com/gpu"], 4);
  EXPECT_EQ(queryHeadroom("team", "avoid", "node=a,b")["total"]["nvidia.com/gpu"], 0);

  const json limited = queryHeadroom("small", "fits", "nvidia.com/gpu=4");
  EXPECT_EQ(limited["partitions"]["gpu"]["nvidia.com/gpu"], 4);
  EXPECT_EQ(limited["partitions"]["gpu+spot"]["nvidia.com/gpu"], 4);
  EXPECT_EQ(limited["total"]["nvidia.com/gpu"], 5);
  EXPECT_EQ(limited["fits"], 1);
}

TEST_F(Headroom, RejectsInvalidQueryWithCause) {
  create(makeNode("n"), makeOpenQueue("team"));
  startAllot({.webhook = false});
  for (const auto& [query, status, cause] : {std::tuple{"", 400, "name a queue"},
                                             {"queue=taem", 404, "did you mean"},
                                             {"queue=team&labels=gpu", 400, "no NodeLabel"},
                                             {"queue=team&labels=a&&b", 400, "%26%26"},
                                             {"queue=team&fits=cpu=lots", 400, "not a quantity"},
                                             {"queue=team&fits=gpus=1", 400, "gpus"},
                                             {"queue=team&locality=shelf=1", 400, "not one of the levels"},
                                             {"queue=%FF%00", 404, "no queue"}}) {
    const kube::HttpResponse reply = allot.fetch(absl::StrCat("/v1/headroom?", query));
    EXPECT_EQ(reply.status, status) << query;
    EXPECT_THAT(json::parse(reply.body).value("error", ""), HasSubstr(cause)) << query;
  }
}

TEST_F(Headroom, SeriesAreRemovedWithTheirPodsAndQueues) {
  create(makeNode("n"), makeOpenQueue("team"));
  startAllot();
  const auto getUsed = [&] { return allot.getMetric("allot_queue_used", {{"queue", "team"}, {"resource", "cpu"}}); };
  create(makePod("secret-name", "cpu=1500m").withQueue("team"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countReady() == 1 && getUsed() == 1.5);
  EXPECT_THAT(allot.fetch("/metrics").body, testing::Not(HasSubstr("secret-name")));
  EXPECT_EQ(allot.getMetric("allot_requests_total", {{"verb", "bind"}, {"outcome", "bound"}}), 1);
  EXPECT_GE(allot.getMetric("allot_request_duration_seconds_count", {{"verb", "filter"}}), 1);
  cluster.remove(makePod("secret-name"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(getUsed(), 0);
  cluster.remove(makeQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(allot.fetch("/metrics").body, testing::Not(HasSubstr("team")));
}

TEST_F(Headroom, StatusReportsShrunkGuaranteesWithoutRepeatedWrites) {
  const Manifest overcommitted = makeOpenQueue("a", "[{labels: default, guaranteed: {cpu: 12}}, {labels: gpu}]");
  create(makeNode("n", "cpu=8"), makeNodeLabel("gpu", "pool=gpu"), overcommitted,
         makeOpenQueue("b", "[{labels: default, guaranteed: {cpu: 4}}]"));
  startAllot();
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(overcommitted, "Honoured").value("message", ""),
                                testing::AllOf(HasSubstr("shrunk in partition default"), HasSubstr("matches no node")));
  EXPECT_EQ(cluster.get(overcommitted)["status"]["partitions"][0]["guaranteed"]["cpu"], "6");
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.get(makeQueue("b")).contains("status") &&
                             cluster.get(makeNodeLabel("gpu")).contains("status"));

  allot.restart();
  ASSERT_TRUE(remainsTrue([&] { return !allot.getMetric("allot_api_writes_total"); }, 3s));
}

}  // namespace
}  // namespace allot::sandbox
