#include <absl/strings/str_cat.h>

#include "bench/benchmark_fixture.h"
#include "bench/statistics.h"

namespace allot::bench {
namespace {

using namespace sandbox;

constexpr int kTeamCount = 10;

Manifest makeTeamPod(int index) {
  return makePod(absl::StrCat("pod-", index), "cpu=1,memory=2Gi")
      .inNamespace(absl::StrCat("team-", index % kTeamCount))
      .withSpec("schedulerName: null");  // As users write it, so that the webhook has a patch to make.
}

std::vector<Manifest> generate(int count, const std::function<Manifest(int)>& make) {
  std::vector<Manifest> objects;
  objects.reserve(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) objects.push_back(make(i));
  return objects;
}

Variant makeSubmitVariant(BenchmarkFixture& fixture, std::string name, Setup setup, std::vector<Manifest> objects,
                          int podCount) {
  return {std::move(name), [&fixture, setup, objects = std::move(objects), podCount] {
            fixture.reset(setup);
            return fixture.measureRun([&] { fixture.cluster.createAll(objects); }, podCount);
          }};
}

void compareWithBare(const Settings& settings, BenchmarkFixture& fixture, std::string_view title,
                     const std::vector<Manifest>& objects, int podCount) {
  compareVariants(settings, title,
                  {makeSubmitVariant(fixture, "bare", Setup::Bare, objects, podCount),
                   makeSubmitVariant(fixture, "Allot", Setup::Allot, objects, podCount)});
}

}  // namespace

void benchmarkThroughput(const Settings& settings, int nodeCount) {
  const int podCount = settings.scaleCount(2000);
  BenchmarkFixture fixture(settings, {.controllers = false, .kubelets = false});
  fixture.addNodes(settings.scaleCount(nodeCount));
  fixture.addTeams(kTeamCount);
  const auto makeExplicitSchedulerPod = [](int i) { return makeTeamPod(i).withSpec("schedulerName: allot"); };
  compareVariants(
      settings,
      absl::StrCat("Creation to binding: ", podCount, " pods, 10 queues, ", settings.scaleCount(nodeCount), " nodes"),
      {makeSubmitVariant(fixture, "bare", Setup::Bare, generate(podCount, makeTeamPod), podCount),
       makeSubmitVariant(fixture, "Allot", Setup::Allot, generate(podCount, makeTeamPod), podCount),
       makeSubmitVariant(fixture, "Allot, named", Setup::Allot, generate(podCount, makeExplicitSchedulerPod),
                         podCount)});
}

void benchmarkWorkloads(const Settings& settings) {
  const int podsPerWorkload = settings.scaleCount(200);
  BenchmarkFixture fixture(settings, {.kubelets = false});
  fixture.addNodes(settings.scaleCount(5000));
  fixture.addTeams(kTeamCount);
  const std::string size = absl::StrCat(" of ", podsPerWorkload, " pods, ", settings.scaleCount(5000), " nodes");
  compareWithBare(
      settings, fixture, "10 Jobs" + size,
      generate(kTeamCount, [&](int i) { return makeJob(makeTeamPod(i), podsPerWorkload, podsPerWorkload); }),
      podsPerWorkload * kTeamCount);
  compareWithBare(settings, fixture, "10 Deployments" + size,
                  generate(kTeamCount, [&](int i) { return makeDeployment(makeTeamPod(i), podsPerWorkload); }),
                  podsPerWorkload * kTeamCount);
}

void benchmarkPlacement(const Settings& settings) {
  const int podCount = settings.scaleCount(1000);
  const int nodeCount = settings.scaleCount(5000);
  BenchmarkFixture fixture(settings, {.controllers = false, .kubelets = false});
  fixture.addNodes(nodeCount);
  fixture.addTeams(1);
  const auto makePlainPod = [](int i) { return makeTeamPod(i).inNamespace("team-0"); };
  const auto makeGangPod = [&](int i) {
    return makePlainPod(i)
        .withLabel("allot.dev/gang", "all")
        .withAnnotation("allot.dev/gang-size", absl::StrCat(podCount));
  };
  const auto makeLocalityPod = [&](int i) {
    return makePlainPod(i).withAnnotation("allot.dev/locality", absl::StrCat("node=node-", i * 37 % nodeCount));
  };
  compareVariants(
      settings, absl::StrCat("With Allot: ", podCount, " pods, ", nodeCount, " nodes"),
      {makeSubmitVariant(fixture, "independent", Setup::Allot, generate(podCount, makePlainPod), podCount),
       makeSubmitVariant(fixture, "one gang", Setup::Allot, generate(podCount, makeGangPod), podCount),
       makeSubmitVariant(fixture, "node locality", Setup::Allot, generate(podCount, makeLocalityPod), podCount)});
}

}  // namespace allot::bench
