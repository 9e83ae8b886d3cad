#include "core/api/placement_options.h"
#include "core/partitions/affinity.h"
#include "core/resources/pod_request.h"
#include "fake_cluster.h"

namespace allot {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string reformatQuantity(std::string_view text) {
  const Result<Amount> amount = Amount::parse(text);
  return amount ? amount->format() : amount.error();
}

TEST(Amounts, ParseEveryQuantityFormat) {
  const std::map<std::string, std::string> cases = {{"2", "2"},
                                                    {" +2 ", "2"},
                                                    {"500m", "500m"},
                                                    {"0.5", "500m"},
                                                    {".5", "500m"},
                                                    {"5.", "5"},
                                                    {"1.5Ki", "1536"},
                                                    {"1Mi", "1048576"},
                                                    {"2k", "2000"},
                                                    {"1G", "1000000000"},
                                                    {"1e3", "1000"},
                                                    {"1E3", "1000"},
                                                    {"12e-1", "1200m"},
                                                    {"1n", "1m"},
                                                    {"1500u", "2m"},
                                                    {"0", "0"},
                                                    {"0e999999999", "0"},
                                                    {"1e-999999999", "1m"},
                                                    {"1E", "1000000000000000000"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(reformatQuantity(text), expected) << text;
}

TEST(Amounts, RejectInvalidQuantities) {
  for (const char* text : {"", ".", "m", "1K", "1GB", "1.2.3", "1e", "1_", "0x10", "1,5", "nan"}) {
    EXPECT_THAT(reformatQuantity(text), HasSubstr("is not a quantity")) << text;
  }
  EXPECT_THAT(reformatQuantity("-1"), HasSubstr("negative"));
}

TEST(Amounts, SaturateWithoutOverflow) {
  for (const std::string& text : {std::string("8Ei"), std::string("1e2147483647"), std::string(500, '9') + "Ei"}) {
    EXPECT_EQ(reformatQuantity(text), "9223372036854775807");
  }
  const Amount largest = Amount::parse("8Ei").value();
  EXPECT_GT(largest + largest, largest);
  EXPECT_EQ(Percent::parse("50%")->applyTo(largest + largest), largest);
  EXPECT_EQ(largest.countFitting(Amount::fromThousandths(1)), INT32_MAX);
}

TEST(Amounts, UseConventionalFormatForResource) {
  EXPECT_EQ(formatResources(parseResources(" CPU = 1.5; memory=8192Mi").value()), "cpu=1500m,memory=8Gi");
  EXPECT_THAT(parseResources("cpu=1,cpu=2").error(), HasSubstr("twice"));
  EXPECT_THAT(parseResources("cpu").error(), HasSubstr("name=value"));
}

TEST(Percentages, RangeFromZeroToHundred) {
  EXPECT_EQ(Percent::parse(" 12.5 % ")->applyTo(Amount::fromUnits(8)), Amount::fromUnits(1));
  EXPECT_EQ(Percent::parse("100%"), Percent::getHundredPercent());
  for (const char* text : {"101%", "-1%", "5", "%", "1k%", "1e1%"}) EXPECT_FALSE(Percent::parse(text)) << text;
}

std::string formatEffectiveRequest(const PodRequests& pod) { return formatResources(getEffectiveRequest(pod)); }

TEST(EffectiveRequest, IsMaxOfInitAndRunningPlusOverhead) {
  PodRequests pod{.initContainers = {{parseAmounts("cpu=5")},
                                     {.spec = parseAmounts("cpu=1,memory=1"), .sidecar = true},
                                     {parseAmounts("cpu=3,memory=9")}},
                  .containers = {{parseAmounts("cpu=1,memory=2")}, {parseAmounts("cpu=1,gpu=1")}}};
  EXPECT_EQ(formatEffectiveRequest(pod), "cpu=5,memory=10,nvidia.com/gpu=1,pods=1");
  pod.overhead = parseAmounts("cpu=250m");
  EXPECT_EQ(formatEffectiveRequest(pod), "cpu=5250m,memory=10,nvidia.com/gpu=1,pods=1");
  pod.podLevel = {{"cpu", Amount::fromUnits(8)}, {"memory", Amount()}};
  EXPECT_EQ(formatEffectiveRequest(pod), "cpu=8250m,nvidia.com/gpu=1,pods=1");
}

TEST(EffectiveRequest, UsesLargerRequestDuringFeasibleResize) {
  PodRequests pod{.containers = {{parseAmounts("cpu=4,memory=1"), parseAmounts("cpu=2,memory=3")}}};
  EXPECT_EQ(formatEffectiveRequest(pod), "cpu=4,memory=3,pods=1");
  pod.resizeInfeasible = true;
  EXPECT_EQ(formatEffectiveRequest(pod), "cpu=2,memory=3,pods=1");
}

TEST(EffectiveRequest, RoundsUpAllResourcesExceptCpu) {
  EXPECT_EQ(formatEffectiveRequest({.containers = {{parseAmounts("cpu=100m,memory=100m")}}}),
            "cpu=100m,memory=1,pods=1");
}

class Expressions : public testing::Test {
 protected:
  Expressions() {
    map_.setLabel({"gpu", makeSelector("gpu", "yes"), true});
    map_.setLabel({"spot", makeSelector("spot", "yes"), false});
    for (const Labels& node : nodes_) map_.updateNodeCount(map_.classifyNode(node), true);
  }

  [[nodiscard]] std::vector<std::string> getNames(const PartitionSet& partitions) const {
    std::vector<std::string> found;
    for (const PartitionId partition : partitions) found.push_back(map_[partition].name);
    return found;
  }
  [[nodiscard]] std::vector<std::string> evaluateToNames(std::string_view text) const {
    return getNames(map_.evaluate(map_.parse(text).value()));
  }

  PartitionMap map_;
  const std::vector<Labels> nodes_{{}, {{"gpu", "yes"}}, {{"spot", "yes"}}, {{"spot", "yes"}, {"gpu", "yes"}}};
};

TEST_F(Expressions, SelectPartitionsBySetAlgebra) {
  EXPECT_THAT(evaluateToNames("*"), ElementsAre("default", "gpu", "spot", "gpu+spot"));
  EXPECT_THAT(evaluateToNames("default"), ElementsAre("default"));
  EXPECT_THAT(evaluateToNames("gpu"), ElementsAre("gpu", "gpu+spot"));
  EXPECT_THAT(evaluateToNames("!gpu"), ElementsAre("default", "spot"));
  EXPECT_THAT(evaluateToNames("GPU And NOT spot"), ElementsAre("gpu"));
  EXPECT_THAT(evaluateToNames("default || gpu&&spot"), ElementsAre("default", "gpu+spot"));
  EXPECT_THAT(evaluateToNames("(default or gpu) and !!spot"), ElementsAre("gpu+spot"));
  EXPECT_THAT(getNames(map_.getExclusivePartitions()), ElementsAre("gpu", "gpu+spot"));
}

TEST_F(Expressions, SelectOnlyPartitionsWithNodes) {
  map_.updateNodeCount(map_.classifyNode(nodes_[3]), false);
  EXPECT_THAT(evaluateToNames("gpu"), ElementsAre("gpu"));
}

TEST_F(Expressions, ReportCauseOfParseError) {
  EXPECT_THAT(map_.parse("gup").error(), HasSubstr(R"(no NodeLabel "gup"; did you mean "gpu"?)"));
  EXPECT_THAT(map_.parse("").error(), HasSubstr("expected a label, found the end"));
  EXPECT_THAT(map_.parse("gpu & spot").error(), HasSubstr(R"(expected && or ||, found "&")"));
  EXPECT_THAT(map_.parse("(gpu").error(), HasSubstr("expected &&, || or )"));
  EXPECT_THAT(map_.parse("gpu and or").error(), HasSubstr("expected a label"));
  EXPECT_THAT(map_.parse(std::string(100, '(') + "gpu").error(), HasSubstr("nested more than"));
  EXPECT_THAT(map_.parse(std::string(5000, '!')).error(), HasSubstr("longer than"));
}

TEST_F(Expressions, TranslateToEquivalentNodeAffinity) {
  for (const char* text : {"gpu", "!gpu", "gpu && !spot", "!(gpu && spot)", "!(gpu || spot)", "gpu || spot"}) {
    const Expression expression = map_.parse(text).value();
    const std::vector<Selector> terms = buildAffinity(expression, {}, map_).value();
    for (const Labels& node : nodes_) {
      EXPECT_EQ(std::ranges::any_of(terms, [&](const Selector& term) { return matches(term, node); }),
                map_.evaluate(expression).contains(map_.classifyNode(node)))
          << text;
    }
  }
}

TEST_F(Expressions, NarrowExistingPodAffinity) {
  const Requirement gpu = makeSelector("gpu", "yes")[0];
  const Requirement a = makeSelector("zone", "a")[0];
  const Requirement b = makeSelector("zone", "b")[0];
  EXPECT_THAT(buildAffinity(map_.parse("gpu").value(), {{a}, {b}}, map_).value(),
              ElementsAre(Selector{a, gpu}, Selector{b, gpu}));
}

TEST_F(Expressions, ProduceNoAffinityIfTooLongOrInexact) {
  for (const char* text :
       {"default", "*", "gpu || default", "(gpu||spot) && (gpu||spot) && (gpu||spot) && (gpu||spot)"}) {
    EXPECT_FALSE(buildAffinity(map_.parse(text).value(), {}, map_)) << text;
  }
}

Result<PlacementOptions> parseOptions(const PodKeys& keys) {
  return PlacementOptions::parse(keys, Topology::parse(Topology::kDefault).value(),
                                 std::vector<std::string>{"pack", "spread"});
}

TEST(PlacementOptionsParsing, RelaxesOneLevelEveryThreeSecondsByDefault) {
  EXPECT_THAT(parseOptions({.locality = "node=n1"})->relaxation,
              ElementsAre(RelaxationStep{Level::Node}, RelaxationStep{Level{1}, Seconds(3)},
                          RelaxationStep{Level{2}, Seconds(6)}, RelaxationStep{Level::Any, Seconds(9)}));
  EXPECT_THAT(parseOptions({.locality = "rack=r1", .relax = "never"})->relaxation,
              ElementsAre(RelaxationStep{Level{1}}));
}

TEST(PlacementOptionsParsing, RejectsInvalidOptionsWithCause) {
  const std::vector<std::pair<PodKeys, std::string>> cases = {
      {{.locality = "n1"}, "expected a place"},
      {{.locality = "shelf=s1"}, "is not one of the levels node, rack, zone"},
      {{.locality = "node=n1;rack=r1"}, "takes one level"},
      {{.relax = "any=1m"}, "needs allot.dev/locality"},
      {{.locality = "zone=z", .relax = "rack=1s"}, "rack is not wider than zone"},
      {{.locality = "node=n", .relax = "rack=1m,any=1s"}, "any would open before the narrower rack"},
      {{.locality = "node=n", .relax = "rack=1s,rack=2s"}, "given twice"},
      {{.locality = "node=n", .relax = "rack=-1s"}, "not a duration"},
      {{.locality = "node=n1", .avoid = "rack=r;node=n1"}, "rules out every place"},
      {{.placement = "dense"}, "is not one of"},
      {{.gang = "g"}, "needs the annotation allot.dev/gang-size"},
      {{.gangSize = "2"}, "needs the label allot.dev/gang"},
      {{.gang = "g", .gangSize = "0"}, "not a whole number"},
      {{.gang = "g", .gangSize = "99999999999"}, "not a whole number"},
      {{.gang = "g", .gangSize = "2", .gangWithin = "any"}, "is not one of the levels"},
      {{.reclaim = "never"}, "can only be last"}};
  for (const auto& [keys, cause] : cases) EXPECT_THAT(parseOptions(keys).error_or("accepted"), HasSubstr(cause));
}

}  // namespace
}  // namespace allot
