// The subcommands that talk to a cluster.

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "command_line.h"
#include "sandbox/demo.h"

namespace allot::sandbox {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Not;

class Cli : public ClusterTest {
 protected:
  // A parent whose max of 8 GPUs is used up by one child, while pods of both children wait.
  void fillResearchQueue() {
    create(makeGpuNode("gpu").replicate(2), makeNode("plain"), makeNodeLabel("gpu", "pool=gpu"),
           makeNamespace("vision", "vision"),
           makeQueue("research", "capacity: [{labels: gpu, guaranteed: {all: 50%}, max: {nvidia.com/gpu: 8}}]"),
           makeQueue("vision", "{parent: research, minRuntime: 1h, capacity: [{labels: gpu, guaranteed: {all: 50%}}]}"),
           makeOpenQueue("speech", "[{labels: gpu, guaranteed: {all: 50%}}]", "parent: research"));
    startAllot();
    create(makeGpuPod("running", 4).inNamespace("vision").replicate(2));
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 2);
    create(makeGpuPod("early", 4).inNamespace("vision"), makeGpuPod("late", 4).inNamespace("vision"),
           makeGpuPod("starved", 4).withQueue("speech"));
    ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "QueueAtMax"), 3);
    ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(makeQueue("research")).value("/status/waiting"_json_pointer, 0), 3);
  }

  Command withKubeconfig(Command args) {
    args.insert(args.end(), {"--kubeconfig", kubeconfig.empty() ? controlPlane.getKubeconfigPath() : kubeconfig});
    return args;
  }

  // From here on, act as a user whose context is in `vision`, and who may read only queues and that namespace's pods.
  void useTenantKubeconfig() {
    for (const Command& command : std::vector<Command>{
             {"serviceaccount", "tenant"},
             {"role", "tenant", "--verb=get", "--resource=pods"},
             {"rolebinding", "tenant", "--role=tenant", "--serviceaccount=vision:tenant"},
             {"clusterrole", "cli-tenant", "--verb=get,list", "--resource=queues.allot.dev"},
             {"clusterrolebinding", "cli-tenant", "--clusterrole=cli-tenant", "--serviceaccount=vision:tenant"}}) {
      Command args{"create", "-n", "vision", "--dry-run=client", "-o", "json"};
      args.insert(args.end(), command.begin(), command.end());
      cluster.apply({json::parse(controlPlane.runKubectl(args).out)});
    }
    const std::string token = controlPlane.runKubectl({"create", "token", "tenant", "-n", "vision"}).out;
    json config = json::parse(readText(
        controlPlane.writeKubeconfig("tenant", {{"token", absl::StripAsciiWhitespace(token)}}, json::object())));
    config["contexts"][0]["context"]["namespace"] = "vision";
    kubeconfig = controlPlane.getTempDirectory().write("tenant.kubeconfig", config.dump());
  }

  std::string kubeconfig;
};

TEST_F(Cli, QueuesPartitionsAndHeadroomMatchServer) {
  ASSERT_NO_FATAL_FAILURE(fillResearchQueue());
  create(makeQueue("orphan", "parent: reserch"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(
      runAllot(withKubeconfig({"queues"})).out,
      AllOf(ContainsRegex("\nresearch +Open +2 +3 +nvidia.com/gpu +8 +8 +(█){16} 100% +-\n"),
            ContainsRegex("\n├─speech +Open +0 +1 "), ContainsRegex("\n└─vision .* 200% +4 nvidia.com/gpu in gpu"),
            ContainsRegex("\norphan +NotReady"), HasSubstr("did you mean \"research\"?")));
  const json queues = runAllotJson(withKubeconfig({"queues", "vision", "-p", "gpu"})).at("queues");
  ASSERT_EQ(queues.size(), 1);
  EXPECT_EQ(queues[0].at("/partitions/gpu/pending/nvidia.com~1gpu"_json_pointer), 8);
  EXPECT_EQ(yamlToJson(runAllot(withKubeconfig({"queues", "vision", "-p", "gpu", "-o", "yaml"})).out).at("queues"),
            queues);

  const json gpu = findByName(runAllotJson(withKubeconfig({"partitions"})).at("partitions"), "gpu");
  EXPECT_EQ(gpu.at("nodes"), 2);
  EXPECT_EQ(gpu.at("free").at("nvidia.com/gpu"), 8);
  EXPECT_THAT(runAllot(withKubeconfig({"partitions"})).out, ContainsRegex("\ngpu +yes +2 +8 of 16 +126 of 128 "));

  const json allPartitions = allot.getHeadroom({{"queue", "vision"}, {"labels", "*"}, {"fits", "cpu=40"}});
  EXPECT_EQ(allPartitions.at("fits"), 2);
  EXPECT_EQ(runAllotJson(withKubeconfig({"headroom", "vision", "-l", "*", "--fits", "cpu=40"})), allPartitions);
  EXPECT_EQ(runAllotJson(withKubeconfig({"-n", "vision", "headroom"})).at("partitions"),
            allPartitions.at("partitions"));

  for (const auto& [args, cause] : std::vector<std::pair<Command, std::string>>{
           {{"queues", "vison"}, "did you mean \"vision\"?"},
           {{"headroom", "vision", "-l", "gpus"}, "did you mean \"gpu\"?"},
           {{"headroom"}, "namespace default has none"},
           {{"explain", "nothing"}, "\"nothing\" not found"},
           {{"queues", "--context", "elsewhere"}, "elsewhere"},
           {{"-n", "vision", "scheduler-config", "--extender-url", "http://127.0.0.1:1"}, "must come after"}}) {
    const CommandResult output = runAllot(withKubeconfig(args));
    EXPECT_NE(output.exitCode, 0) << cause;
    EXPECT_THAT(output.err, HasSubstr(cause));
  }
}

TEST_F(Cli, ExplainReportsLimitingAncestorAndQueuePosition) {
  ASSERT_NO_FATAL_FAILURE(fillResearchQueue());
  const json late = runAllotJson(withKubeconfig({"explain", "pod/late", "-n", "vision"}));
  EXPECT_EQ(late.at("reason"), pods["late"].getWaitingReason());
  EXPECT_EQ(late.at("limits"), yamlToJson("[{queue: research, perNamespace: false, resource: nvidia.com/gpu, "
                                          "over: partition gpu, max: 8, used: 8, asked: 4}]"));
  EXPECT_EQ(late.at("line"), yamlToJson("{queue: {place: 2, of: 2}, overall: {place: 3, of: 3}}"));
  EXPECT_THAT(runAllot(withKubeconfig({"explain", "starved"})).out,
              AllOf(HasSubstr("research > speech"), HasSubstr("ancestor queue research"), HasSubstr("1 of 3"),
                    HasSubstr("raised to 12 nvidia.com/gpu")));
  EXPECT_THAT(runAllot(withKubeconfig({"explain", "running-0", "-n", "vision"})).out, HasSubstr("in partition gpu"));

  create(makePod("wide", "cpu=20").inNamespace("vision"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["wide"].getWaitingReason(), StartsWith("NoNodeFits"));
  EXPECT_THAT(runAllot(withKubeconfig({"explain", "wide", "-n", "vision"})).out,
              AllOf(HasSubstr("room for it now in gpu"), Not(HasSubstr("In line"))));

  // Pods start in the order that explain reported.
  cluster.completePod(makeGpuPod("running-0").inNamespace("vision"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["starved"].isBound());
  EXPECT_TRUE(pods["early"].isPending());
}

TEST_F(Cli, OutputRespectsRbacPermissions) {
  ASSERT_NO_FATAL_FAILURE(fillResearchQueue());
  useTenantKubeconfig();
  ASSERT_MATCHES_WITHIN_TIMEOUT(runAllot(withKubeconfig({"queues"})).out, HasSubstr("└─vision"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(runAllot(withKubeconfig({"explain", "late"})).exitCode, 0);
  const CommandResult late = runAllot(withKubeconfig({"explain", "late"}));
  EXPECT_THAT(late.out, AllOf(HasSubstr("QueueAtMax: queue research"), HasSubstr("have its max raised"),
                              Not(HasSubstr("In line"))));
  EXPECT_THAT(late.err, AllOf(HasSubstr("left out"), HasSubstr("forbidden")));
  EXPECT_EQ(runAllotJson(withKubeconfig({"headroom", "vision"})).at("/partitions/default/cpu"_json_pointer), 8);

  for (const Command& args : std::vector<Command>{
           {"partitions"}, {"headroom", "vision", "--fits", "cpu=1"}, {"explain", "starved", "-n", "default"}}) {
    const CommandResult output = runAllot(withKubeconfig(args));
    EXPECT_EQ(output.exitCode, 1);
    EXPECT_EQ(output.out, "");
    EXPECT_THAT(output.err, HasSubstr("forbidden"));
  }
}

TEST_F(Cli, DryRunPredictsReservationStart) {
  create(makeGpuNode("gpu"), makeNamespace("vision", "vision"),
         makeQueue("vision", "capacity: [{labels: default, guaranteed: {all: 100%}}]"));
  startAllot();
  const auto makeBookCommand = [&](const std::string& name, Command extraArguments) {
    extraArguments.insert(extraArguments.begin(),
                          {"book", name, "-n", "vision", "--pod", "nvidia.com/gpu=8", "--duration", "4h"});
    return withKubeconfig(extraArguments);
  };
  const json first = runAllotJson(makeBookCommand("first", {"--earliest", "2h"})).at("allocations").at(0);
  const json dryRun = runAllotJson(makeBookCommand("second", {"--dry-run"})).at("allocations");
  EXPECT_EQ(dryRun.at(0).at("start"), first.at("end"));

  const CommandResult late = runAllot(makeBookCommand("second", {"--deadline", "5h"}));
  EXPECT_EQ(late.exitCode, 1);
  EXPECT_THAT(late.err, HasSubstr("the earliest start is " + first.at("end").get<std::string>()));
  EXPECT_EQ(cluster.list("/apis/allot.dev/v1alpha1/reservations").size(), 1);
  EXPECT_EQ(runAllotJson(makeBookCommand("second", {})).at("allocations"), dryRun);

  EXPECT_EQ(findByName(runAllotJson(withKubeconfig({"calendar", "-A"})).at("reservations"), "second").at("allocations"),
            dryRun);
  EXPECT_THAT(runAllot(withKubeconfig({"calendar", "-n", "vision", "--from", first.at("start"), "--for", "12h"})).out,
              ContainsRegex("\nvision/first .* (█){16}(·){32}\nvision/second .* (·){16}(█){16}(·){16}\n"));
  EXPECT_THAT(runAllot(withKubeconfig({"calendar"})).err, HasSubstr("nothing is booked"));

  useTenantKubeconfig();
  EXPECT_THAT(runAllot(makeBookCommand("third", {"--queue", "vision"})).err, HasSubstr("forbidden"));
}

TEST_F(Cli, SimulatorAdmitsSamePodsAsControlPlane) {
  create(makeGpuNode("gpu").replicate(2), makeNode("plain", "cpu=4"), makeNode("edge", "cpu=4", "net=public"),
         makeNodeLabel("gpu", "pool=gpu"), makeNodeLabel("public", "net=public", false),
         makeOpenQueue("vision", "[{labels: gpu, guaranteed: {nvidia.com/gpu: 8}, max: {nvidia.com/gpu: 14}}]"),
         makeOpenQueue("speech", "[{labels: gpu, guaranteed: {nvidia.com/gpu: 8}}]"),
         makeOpenQueue("web", "[{labels: public, guaranteed: {all: 100%}}]"));
  startAllot();
  struct Arrival {
    std::string name, queue;
    int cpu, gpus, count;
    std::string labels;
  };
  const std::vector<Arrival> arrivals{{"a", "vision", 1, 8, 1},
                                      {"b", "vision", 1, 4, 1},
                                      {"over-max", "vision", 1, 4, 1},
                                      {"gang", "speech", 1, 4, 2},
                                      {"c", "speech", 3, 0, 1},
                                      {"borrower", "speech", 3, 0, 1},
                                      {"no-room", "speech", 4, 0, 1},
                                      {"d", "web", 1, 0, 1},
                                      {"owner", "web", 2, 0, 1, "public"},
                                      {"no-access", "web", 1, 1, 1, "gpu"}};
  const std::string dump = controlPlane.runKubectl({"get", "nodes,nodelabels,queues,namespaces", "-o", "yaml"}).out;
  std::string csv = "name,queue,submit,cpu,gpu,count,gang-size,labels,namespace\n";
  for (int minute = 0; const auto& [name, queue, cpu, gpus, count, labels] : arrivals) {
    absl::StrAppend(&csv, name, ",", queue, ",", minute++, "m,", cpu, ",", gpus, ",", count, ",",
                    count > 1 ? absl::StrCat(count) : "", ",", labels, ",default\n");
    const Manifest manifest =
        makePod(name, absl::StrCat("cpu=", cpu, ",nvidia.com/gpu=", gpus)).withQueue(queue).withLabelExpression(labels);
    count > 1 ? create(withGang(manifest, name, count).replicate(count)) : create(manifest);
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods.count([&](const PodState& pod) {
      const bool isTransient = pod.getWaitingReason().empty() || pod.getWaitingReason().starts_with("Gang") ||
                               pod.getWaitingReason().starts_with("Recl");
      const bool preempts = name == "gang" || name == "owner";
      return pod.name.starts_with(name) && (pod.ready || (!isTransient && !preempts));
    }),
                                  testing::Ge(count))
        << name;
  }

  const json simulated =
      runAllotJson({"simulate", "-f", "-", "-w", controlPlane.getTempDirectory().write("w.csv", csv), "--pods"}, dump);
  std::map<std::string, std::string> expected;
  for (const json& item : simulated.at("pods")) {
    const std::string waiting = item.at("waiting");
    expected[item.at("name")] = item.at("evictions") > 0 ? "evicted"
                                : waiting.empty()        ? item.at("partition").get<std::string>()
                                                         : waiting;
  }
  const auto getActualResults = [&] {
    std::map<std::string, std::string> outcome;
    for (const PodState& pod : pods.list())
      outcome[pod.name] = pod.evicted ? "evicted" : pod.isBound() ? pod.getPartition() : pod.getWaitingReason();
    return outcome;
  };
  ASSERT_MATCHES_WITHIN_TIMEOUT(getActualResults(), expected);
  EXPECT_EQ(pods.countEvicted(), 2);
  EXPECT_GE(pods.countPending(), 2);
}

std::string maskTimestamps(std::string text) {
  constexpr size_t kLength = std::string_view("2027-03-01T20:00:00Z").size();
  for (size_t offset = 0; offset + kLength <= text.size(); ++offset) {
    if (text[offset + 4] == '-' && text[offset + 10] == 'T' && text[offset + 19] == 'Z')
      text.replace(offset, kLength, kLength, '?');
  }
  return text;
}

// Every command in the manual prints the documented output, on the demo's cluster.
TEST_F(Cli, DocumentedExamplesMatchOutput) {
  addDemoNodes(cluster);
  startAllot();
  for (const Manifest& manifest : readManifests("examples")) cluster.create(manifest);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 16);
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countPending(), 5);
  // Creation times are whole seconds, and the manual's pod must be the newest.
  const auto getCurrentSecond = [] {
    return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  };
  ASSERT_TRUE(waitUntil([&, created = getCurrentSecond()] { return getCurrentSecond() > created; }));
  const TempDirectory bin;
  for (const char* name : {"allot", "kubectl-allot"})
    std::filesystem::create_symlink(getProgramPath("allot"), bin.getPath(name));

  std::vector<std::pair<std::string, std::string>> examples;
  bool inConsoleBlock = false;
  const std::string manual = readText("docs/cli.md");
  for (const std::string_view line : absl::StrSplit(manual, '\n')) {
    if (line.starts_with("```")) {
      inConsoleBlock = line == "```console";
    } else if (inConsoleBlock && line.starts_with("$ ")) {
      examples.emplace_back(line.substr(2), "");
    } else if (inConsoleBlock) {
      absl::StrAppend(&examples.back().second, line, "\n");
    }
  }
  ASSERT_GE(examples.size(), 8);
  for (const auto& [command, expectedOutput] : examples) {
    const std::string script =
        absl::StrCat("PATH=", bin.getPath(), ":$PATH; export KUBECONFIG=", controlPlane.getKubeconfigPath(),
                     " KUBECACHEDIR=", bin.getPath("cache"), "; exec 2>&1; ", command);
    EXPECT_TRUE(waitUntilMatches([&] { return maskTimestamps(run({"sh", "-c", script}).out); },
                                 maskTimestamps(expectedOutput), 15s))
        << command;
  }
}

}  // namespace
}  // namespace allot::sandbox
