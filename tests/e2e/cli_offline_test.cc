// The subcommands that need no cluster.

#include <absl/strings/str_split.h>

#include "command_line.h"

namespace allot::sandbox {
namespace {

using testing::AllOf;
using testing::ContainsRegex;

CommandResult checkWithExamples(std::string_view text) {
  return runAllot({"check", "-f", "examples", "-f", "examples/cli/nodes.yaml", "-f", "-"}, text);
}

TEST(Check, ReportsCauseOfEachError) {
  const Manifest visionPod = makePod("p").inNamespace("vision");
  for (const auto& [manifest, cause] : std::vector<std::pair<Manifest, std::string>>{
           {makeQueue("q", "capacity: [{labels: gpu, guarenteed: {cpu: 1}}]"), "did you mean \"guaranteed\"?"},
           {makeQueue("q", "capacity: [{labels: gpus}]"), "did you mean \"gpu\"?"},
           {makeQueue("q", "capacity: [{labels: gpu, max: {cpu: 150%}}]"), "not a percentage"},
           {makeQueue("q", "capacity: [{labels: gpu, max: {cpu: 0.5}}]"), "in quotes"},
           {makeQueue("q", "state: open"), "must be one of"},
           {makeQueue("q", "capacity: 7"), "must be a list"},
           {makeQueue("research", "parent: vision"), "cycle"},
           {makeQueue("q").withPatch("kind: Qeue"), "did you mean \"Queue\"?"},
           {makeNodeLabel("l").withSpec("exclusive: null"), "spec.exclusive is required"},
           {parseManifest(
                "{apiVersion: allot.dev/v1alpha1, kind: Reservation, metadata: {name: r, namespace: vision}, spec: "
                "{queue: vision, repeat: {cron: 0 25 * * *, window: 2h}, stages: [{pod: {cpu: 1}, duration: 1h}]}}"),
            "cron"},
           {makeNode("n", "cpu=lots"), "not a quantity"},
           {makeDeployment(visionPod.withLabelExpression("gpu &&"), 1), "InvalidPod: allot.dev/labels"},
           {makeJob(visionPod.withAnnotation("allot.dev/locallity", "node=a"), 1, 1),
            "did you mean \"allot.dev/locality\"?"},
           {visionPod.withPatch("metadata: {annotations: {allot.dev/gang-size: 4}}"), "put it in quotes"},
           {visionPod.withQueue("speech"), "does not admit namespace vision"},
           {visionPod.withQueue("nothing"), "UnknownQueue"},
           {visionPod.onNode("gpu-0").withSpec("schedulerName: null"), "spec.nodeName"},
           {visionPod.withPatch("spec: 3"), "wrong type"}}) {
    const CommandResult output = checkWithExamples(manifest.value.dump());
    EXPECT_EQ(output.exitCode, 1) << cause;
    EXPECT_THAT(output.out, AllOf(HasSubstr(": error: "), HasSubstr(cause)));
  }
  EXPECT_THAT(checkWithExamples("a: 1\nb: [\n").err, HasSubstr("-: line 3"));
  EXPECT_THAT(checkWithExamples(makeNode("n").withPatch("kind: node").value.dump()).err, HasSubstr("no kind \"node\""));
  EXPECT_THAT(checkWithExamples("just words").err, HasSubstr("needs apiVersion and kind"));
}

TEST(Check, WarnsOfUnschedulablePodsAndIgnoresOtherKinds) {
  // Only a limit is given, as is usual for a device.
  const Manifest large =
      makePod("large").inNamespace("vision").withSpec("containers: [{resources: {limits: {nvidia.com/gpu: 9}}}]");
  const CommandResult output =
      checkWithExamples(toListJson({large, makeNodeLabel("spot", "spot=yes"),
                                    makeQueue("theirs", "weight: 1").withPatch("apiVersion: example.com/v1")}));
  EXPECT_EQ(output.exitCode, 0) << output.out;
  EXPECT_THAT(output.out, AllOf(HasSubstr("Pod vision/large: warning: it would wait with NoNodeFits"),
                                HasSubstr("NodeLabel spot: warning: it selects no node")));
}

TEST(Reference, HasEveryFlagOfServe) {
  const std::string reference = readText("docs/reference.md");
  const std::string help = runAllot({"serve", "--help"}).out;
  ASSERT_THAT(help, HasSubstr("--lease"));
  for (const std::string_view word : absl::StrSplit(help, absl::ByAnyChar(" \n,;"))) {
    if (!word.starts_with("--") || word == "--help") continue;
    EXPECT_TRUE(reference.contains(absl::StrCat("`", word, "`"))) << word;
  }
}

class Simulator : public testing::Test {
 protected:
  Command makeArguments(std::string_view csv, const Command& extraArguments = {}) {
    Command args{"simulate", "-f", tempDirectory.write("cluster.json", toListJson(objects)), "-w",
                 tempDirectory.write("w.csv", csv)};
    args.insert(args.end(), extraArguments.begin(), extraArguments.end());
    return args;
  }

  TempDirectory tempDirectory;
  std::vector<Manifest> objects{makeNode("n", "cpu=4,memory=16Gi"), makeQueue("guest"),
                                makeQueue("owner", "capacity: [{labels: default, guaranteed: {cpu: 4}}]")};
};

TEST_F(Simulator, ReportsWaitTimesUtilisationAndEvictions) {
  // The guest runs from 0 to 130 s, grace included, the owner to 230 s, and the guest again to 1230 s.
  const json result =
      runAllotJson(makeArguments("name,queue,submit,duration,cpu\ng,guest,0,1000,4\no,owner,100,100,2\n", {"--pods"}));
  EXPECT_EQ(result.at("seconds"), 1230);
  const json guest = findByName(result.at("queues"), "guest");
  EXPECT_EQ(guest.at("evictions"), 1);
  EXPECT_EQ(guest.at("finished"), 1);
  EXPECT_DOUBLE_EQ(guest.at("utilisation").at("cpu"), 1130.0 / 1230);
  const json owner = findByName(result.at("queues"), "owner");
  EXPECT_EQ(owner.at("wait").at("max"), 30);
  EXPECT_DOUBLE_EQ(owner.at("utilisation").at("cpu"), 50.0 / 1230);
  EXPECT_EQ(findByName(result.at("pods"), "o").at("finished"), 230);
}

TEST_F(Simulator, StartsGangAtomicallyAndReportsUnschedulablePods) {
  const json result = runAllotJson(makeArguments(
      "name,queue,submit,duration,cpu,count,gang-size\na,guest,0,60,2\ngang,guest,1,60,1,3,3\nhuge,guest,0,1,5\n",
      {"--pods"}));
  for (const char* name : {"gang-0", "gang-1", "gang-2"})
    EXPECT_EQ(findByName(result.at("pods"), name).at("started"), 60);
  EXPECT_EQ(result.at("total").at("stillWaiting"), yamlToJson("NoNodeFits: 1"));
}

TEST_F(Simulator, LoadsPodsFromDumpAndStopsAtUntilFlag) {
  objects.push_back(makePod("agent").onNode("n"));
  objects.push_back(makePod("old", "cpu=2").onNode("n").withAnnotation("allot.dev/charged-queue", "owner"));
  objects.push_back(
      makeDeployment(makePod("listed").withQueue("guest"), 5).withPatch("metadata: {uid: from-a-cluster}"));
  const json result = runAllotJson(makeArguments("queue,cpu,count,duration\nguest,1,5,10m\n", {"--until", "25m"}));
  EXPECT_EQ(result.at("seconds"), 1500);
  EXPECT_DOUBLE_EQ(findByName(result.at("queues"), "owner").at("utilisation").at("cpu"), 2.0 / 3);
  const json guest = findByName(result.at("queues"), "guest");
  EXPECT_EQ(std::tuple(guest.at("pods"), guest.at("started"), guest.at("finished")), std::tuple(5, 3, 2));
}

TEST_F(Simulator, CountsFulfilledReservations) {
  const auto makeReservation = [](const std::string& name, std::string_view when, int cpu) {
    return parseManifest(
        absl::StrCat("{apiVersion: allot.dev/v1alpha1, kind: Reservation, metadata: {namespace: team, name: ", name,
                     "}, spec: {queue: owner, ", when, ", stages: [{pod: {cpu: ", cpu, "}, duration: 1h}]}}"));
  };
  objects.insert(objects.end(),
                 {makeNamespace("team", "owner"), makeReservation("daily", "repeat: {cron: 0 2 * * *, window: 1h}", 4),
                  makeReservation("large", "earliest: '2027-03-01T10:00:00Z'", 5)});
  const Command args = makeArguments("name,queue,duration,cpu,reservation\ng,guest,3h,4\no,owner,30m,4,daily\n",
                                     {"--start", "2027-03-01", "--until", "48h", "--pods"});
  const json result = runAllotJson(args);
  EXPECT_EQ(findByName(result.at("pods"), "o").at("started"), 7200);
  EXPECT_EQ(findByName(result.at("pods"), "g").at("evictions"), 1);
  EXPECT_THAT(runAllot(args).out,
              AllOf(ContainsRegex("\nowner .* 2 of 3 "), ContainsRegex("team/large +0s +rejected")));

  // A pod that may not be evicted yet blocks the reservation on the first day.
  objects[1] = makeQueue("guest", "minRuntime: 5h");
  EXPECT_EQ(runAllotJson(makeArguments("queue,duration,cpu\nguest,3h,4\n", {"--start", "2027-03-01", "--until", "48h"}))
                .at("total")
                .at("bookingsMet"),
            1);
  // A run ends although a reservation repeats for ever.
  EXPECT_EQ(runAllotJson(makeArguments("queue,duration,cpu\nguest,1h,4\nguest,1h,9\n", {"--start", "2027-03-01"}))
                .at("seconds"),
            3600);
}

TEST_F(Simulator, ComparesTwoConfigurations) {
  const std::string change = tempDirectory.write(
      "change.json", makeQueue("guest", "capacity: [{labels: default, max: {cpu: 2}}]").value.dump());
  const Command args = makeArguments("queue,cpu,count,duration\nguest,2,2,1h\n", {"--after", change});
  EXPECT_THAT(runAllot(args).out,
              AllOf(HasSubstr("1h → 2h"), ContainsRegex("\nguest +2 +2 +2 +0 +0s +0s → 1h .*100.0% → 50.0%")));
  EXPECT_EQ(runAllotJson(args).at("/after/total/wait/max"_json_pointer), 3600);
}

TEST_F(Simulator, ParsesSpreadsheetCsvDialects) {
  const json plain =
      runAllotJson(makeArguments("queue,submit,duration,cpu,count\nguest,0,90m,1500m,2\nowner,5m,1h,2,1\n"));
  for (const std::string_view csv :
       {"\xEF\xBB\xBFQueue,Submit,Duration,CPU,Count\r\nguest,0,1:30:00,1.5,2.0\r\n,,,,\r\nowner,300,3600,2,1",
        "queue;submit;duration;cpu;count\nguest;0;90m;1.5;2\nowner;5m;1h;2;1\n",
        "queue\tsubmit\tduration\tcpu\tcount\nguest\t0\t90m\t1.5\t2\nowner\t5m\t1h\t2\t1\n",
        "Jobs of March,,\n\n\"queue\", submit ,duration,cpu,count,notes\n"
        "guest,2027-03-01 20:00,1h 30m,1.5,2,\"a, \"\"b\"\"\nc\"\n owner ,2027-03-01T21:05:00+01:00,1h,2\n"}) {
    EXPECT_EQ(runAllotJson(makeArguments(csv)), plain) << csv;
  }
  EXPECT_EQ(runAllotJson(makeArguments("queue|submit|duration|cpu|count\nguest|0|90m|1.5|2\nowner|5m|1h|2|1\n",
                                       {"--separator", "|"})),
            plain);
  EXPECT_THAT(runAllot(makeArguments("queue,cpu,memroy\nguest,1,1Gi\n")).err, HasSubstr("did you mean \"memory\"?"));
}

TEST_F(Simulator, ReportsCsvParseErrors) {
  for (const auto& [csv, cause] : std::vector<std::pair<std::string, std::string>>{
           {"queue|cpu\nguest|1\n", "give --separator"},
           {std::string("\xFF\xFEq\0u\0", 6), "CSV UTF-8"},
           {"queue,cpu\nguest,1,5\n", "line 2: it has more cells"},
           {"queue,cpu\nguest,\"1,5\"\n", "line 2: cpu: \"1,5\" is not a quantity"},
           {"queue,cpu\n\nguest,\"1\n", "line 3: a quote is never closed"},
           {"queue,memory\nguest,16384\n", "add a unit"},
           {"queue,cpu,count\nguest,1,2.000\n", "not a whole number"},
           {"queue,cpu,submit\nguest,1,01/02/2027\n", "not a date"},
           {"queue,cpu,duration\nguest,1,1:30\n", "not a time"},
           {"queue,cpu,CPU\nguest,1,2\n", "twice"},
           {"queue,cpu\nGuest,1\n", "did you mean \"guest\"?"},
           {"queue,cpu,labels\nguest,1,gpu\n", "line 2: InvalidPod: allot.dev/labels"},
           {"queue,cpu\n", "no rows"}}) {
    const CommandResult output = runAllot(makeArguments(csv));
    EXPECT_EQ(output.exitCode, 1) << cause;
    EXPECT_THAT(output.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace allot::sandbox
