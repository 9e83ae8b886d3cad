// Fuzzes the parsers of user input. Each input is rejected with a short error, or parsed into a valid value.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <cmath>

#include "core/api/placement_options.h"
#include "core/partitions/expression.h"
#include "core/reservations/cron.h"
#include "fuzzer.h"

namespace allot {
namespace {

using ParserFuzz = Fuzzer;
constexpr uint64_t kInputCount = 20'000;

template <class T>
bool checkParseResult(const Result<T>& parsed) {
  if (parsed) return true;
  EXPECT_FALSE(parsed.error().empty());
  EXPECT_LT(parsed.error().size(), 1024);
  return false;
}

// Uses no more parentheses than the original needed, so that the nesting depth does not grow.
std::string formatExpression(const Expression& expression, Expression::Kind parent = Expression::Kind::Label) {
  using enum Expression::Kind;
  if (expression.operands.empty())
    return expression.kind == Label ? expression.label : expression.kind == Default ? "default" : "*";
  if (expression.kind == Not) return "!" + formatExpression(expression.operands.front(), Not);
  const std::string text =
      absl::StrJoin(expression.operands, expression.kind == And ? "&&" : "||",
                    [&](std::string* out, const Expression& it) { *out += formatExpression(it, expression.kind); });
  return parent == Label || (parent == Or && expression.kind == And) ? text : "(" + text + ")";
}

bool areExpressionsEqual(const Expression& a, const Expression& b) {
  return a.kind == b.kind && a.label == b.label && std::ranges::equal(a.operands, b.operands, areExpressionsEqual);
}

TEST_F(ParserFuzz, LabelExpressionRoundTrips) {
  fuzz({"(a100 || h100) && !spot", "gpu AND not (a or default)", "*", "!!((x.y-z))"}, kInputCount,
       [](const std::string& text) {
         const Result<Expression> parsed = Expression::parse(text);
         if (!checkParseResult(parsed)) return false;
         const Result<Expression> reparsed = Expression::parse(formatExpression(*parsed));
         EXPECT_TRUE(reparsed && areExpressionsEqual(*reparsed, *parsed)) << formatExpression(*parsed);
         return true;
       });
}

TEST_F(ParserFuzz, QuantityRoundTripsAndMatchesStrtold) {
  fuzz({"500m", "1.5Gi", "+12e-3", ".5E", "7Ei", "100n", "1E3"}, kInputCount, [](const std::string& text) {
    const Result<Amount> amount = Amount::parse(text);
    if (!checkParseResult(amount)) return false;
    EXPECT_TRUE(*amount >= Amount() && *amount <= Amount::fromUnits(INT64_MAX));
    EXPECT_EQ(Amount::parse(amount->format()), amount);
    EXPECT_EQ(Amount::parse(amount->format(true)), amount);
    char* end = nullptr;
    const long double expected = std::min<long double>(std::strtold(text.c_str(), &end), INT64_MAX);
    EXPECT_TRUE(*end != '\0' || std::abs(amount->toUnits() - expected) <= 0.0011L + (expected * 1e-15L));
    return true;
  });
}

TEST_F(ParserFuzz, PercentAndResourceListRoundTrip) {
  fuzz({"12.5%", " 100 %", "0.001%"}, kInputCount, [](const std::string& text) {
    const Result<Percent> percent = Percent::parse(text);
    EXPECT_TRUE(!percent || (*percent <= Percent::getHundredPercent() && Percent::parse(percent->format()) == percent));
    return checkParseResult(percent);
  });
  fuzz({"cpu=4,memory=8Gi", "nvidia.com/gpu = 1; hugepages-2Mi=1Gi"}, kInputCount, [](const std::string& text) {
    const Result<NamedResources> resources = parseResources(text);
    EXPECT_TRUE(!resources || parseResources(formatResources(*resources)) == resources);
    return checkParseResult(resources);
  });
}

TEST_F(ParserFuzz, DurationIsFiniteAndNonNegative) {
  fuzz({"1h 30m", "90S", "0.5ms", "0"}, kInputCount, [](const std::string& text) {
    const Result<Duration> duration = parseDuration(text);
    EXPECT_TRUE(!duration || (*duration >= Duration() && *duration < absl::InfiniteDuration()));
    return checkParseResult(duration);
  });
}

TEST_F(ParserFuzz, RelaxationStepsAreOrdered) {
  const Topology topology = Topology::parse(Topology::kDefault).value();
  // locality | relax | avoid | gang | gang-size | gang-within | placement
  const std::vector<std::string> seeds{"node=n1,n2|rack=10s,any=1m|node=n3;rack=r9", "rack=r1 r2|never|zone=z||||pack",
                                       "|zone=1s,any=2s||run|16|rack|spread", "zone=a|||g|2|partition"};
  fuzz(seeds, kInputCount, [&](const std::string& text) {
    std::vector<std::string> keys = absl::StrSplit(text, '|');
    keys.resize(7);
    const Result<PlacementOptions> options =
        PlacementOptions::parse({.locality = keys[0],
                                 .relax = keys[1],
                                 .avoid = keys[2],
                                 .placement = keys[6],
                                 .gang = keys[3],
                                 .gangSize = keys[4],
                                 .gangWithin = keys[5]},
                                topology, std::vector<std::string>{"pack", "spread"});
    if (!checkParseResult(options)) return false;
    for (const RelaxationPolicy& relaxation : {options->relaxation, options->gangRelaxation}) {
      EXPECT_GE(countOpenSteps(relaxation, Duration()), 1);
      EXPECT_TRUE(std::ranges::is_sorted(relaxation, {}, &RelaxationStep::opensAfter));
      EXPECT_EQ(std::ranges::adjacent_find(relaxation, std::greater_equal(), &RelaxationStep::level), relaxation.end());
    }
    EXPECT_TRUE(options->gangSize >= 0 && options->gangSize <= PlacementOptions::kMaxGangSize);
    EXPECT_TRUE(!options->locality || (!options->locality->names.empty() &&
                                       options->locality->names.size() <= PlacementOptions::kMaxDomainNames));
    return true;
  });
}

TEST_F(ParserFuzz, CronOccurrencesAreSortedAndIndependentOfSpanSplit) {
  std::vector<absl::TimeZone> zones;
  for (const char* name : {"UTC", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"})
    ASSERT_TRUE(absl::LoadTimeZone(name, &zones.emplace_back()));
  fuzz({"0 20 * * 1-5", "*/15 0-3 1,15-31 mar-oct fri-sun", "@daily", "5/20 2 ? * 7"}, kInputCount,
       [&](const std::string& text) {
         const Result<Cron> cron = Cron::parse(text);
         if (!checkParseResult(cron)) return false;
         constexpr WholeSeconds kDay = 86'400;
         const WholeSeconds start = 1'800'000'000 + static_cast<WholeSeconds>(randomBelow(365 * kDay));
         const WholeSeconds middle = start + static_cast<WholeSeconds>(randomBelow(3 * kDay));
         const absl::TimeZone zone = pickRandom(zones);
         const std::vector<WholeSeconds> all = cron->listOccurrences(zone, {start, start + (3 * kDay)}, SIZE_MAX);
         EXPECT_EQ(std::ranges::adjacent_find(all, std::greater_equal()), all.end());
         std::vector<WholeSeconds> concatenated = cron->listOccurrences(zone, {start, middle}, SIZE_MAX);
         std::ranges::copy(cron->listOccurrences(zone, {middle, start + (3 * kDay)}, SIZE_MAX),
                           std::back_inserter(concatenated));
         EXPECT_EQ(concatenated, all);
         return true;
       });
}

}  // namespace
}  // namespace allot
