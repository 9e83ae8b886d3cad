#include <csignal>

#include "harness.h"

namespace allot::sandbox {
namespace {

using Sandbox = ClusterTest;

TEST_F(Sandbox, RunsAJobToCompletion) {
  startBareScheduler();
  const auto work = makeJob(makePod("work").inNamespace("team").runFor("300ms"), 4, 6);
  create(makeNode("n", "cpu=2"), makeNamespace("team"), work);
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.getCondition(work, "Complete").value("status", "") == "True");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countSucceeded("work"), 6);
  EXPECT_EQ(pods.getPeakBoundCount(), 2);
}

TEST_F(Sandbox, KeepsADeploymentAvailable) {
  startBareScheduler();
  const auto web = makeDeployment(makePod("web").inNamespace("team"), 3);
  create(makeNode("n").replicate(2), makeNamespace("team"), web);
  ASSERT_TRUE_WITHIN_TIMEOUT(cluster.get(web)["status"]["readyReplicas"] == 3 && pods.countReady() == 3);
  const std::string victim = pods.list().front().name;
  ASSERT_TRUE(cluster.evict(makePod(victim).inNamespace("team")));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods[victim].deleted && pods.countReady() == 3);
  EXPECT_EQ(pods.countEvicted(), 1);
  EXPECT_EQ(pods.count(), 4);
}

TEST_F(Sandbox, EndsPodsOnTime) {
  const auto start = Clock::now();
  create(makeNode("n"), makePod("late").onNode("n").runFor("1h").withSpec("activeDeadlineSeconds: 1"),
         makePod("slow").onNode("n").stopAfter("1s"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["slow"].ready);
  const auto deleted = Clock::now();
  cluster.remove(makePod("slow"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["slow"].deleted && pods["late"].phase == "Failed");
  EXPECT_GE(*pods["slow"].endedAt - deleted, 1s);
  EXPECT_GE(*pods["late"].endedAt - start, 1s);
  EXPECT_EQ(cluster.get(makePod("late"))["status"]["reason"], "DeadlineExceeded");
}

TEST_F(Sandbox, RestartsTheSchedulerAndMeasuresIt) {
  startBareScheduler();
  getScheduler().stop();
  create(makeNode("n"), makePod("p"));
  ASSERT_REMAINS_TRUE(pods.countBound() == 0);
  getScheduler().start();
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["p"].node, "n");
  EXPECT_GT(getScheduler().getProcess().getCpuTime(), 0s);
  EXPECT_GT(getScheduler().getProcess().getResidentBytes(), 10'000'000);
}

TEST_F(Sandbox, ClearsTheClusterForReuse) {
  for (int round = 0; round < 2; ++round) {
    create(makeNode("n"), makeQueue("q"), makeNamespace("team", "q"),
           makeJob(makePod("work").inNamespace("team").onNode("n").stopAfter("1h"), 3, 3));
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 3);
    cluster.clear();
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 0);
    EXPECT_FALSE(cluster.exists(makeNamespace("team")));
  }
}

// The live processes whose command line contains a path in `directory`.
int countProcessesUsing(const std::string& directory) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc"))
    count += readText(entry.path() / "cmdline").contains(directory) ? 1 : 0;
  return count;
}

TEST(SandboxProgram, CleansUpProcessesAndFilesWhenKilled) {
  const TempDirectory tempDirectory;
  const std::string temporary = tempDirectory.getPath("tmp");
  std::filesystem::create_directory(temporary);
  Process sandbox({"env", "TMPDIR=" + temporary, getProgramPath("allot-sandbox"), "--bare"},
                  {tempDirectory.getPath("log")});
  sandbox.waitUntilReady([&] { return readText(tempDirectory.getPath("log")).contains("export KUBECONFIG="); });
  EXPECT_GE(countProcessesUsing(temporary), 4);
  sandbox.signal(SIGKILL);
  ASSERT_MATCHES_WITHIN_TIMEOUT(countProcessesUsing(temporary), 0);
  EXPECT_TRUE(std::filesystem::is_empty(temporary));
}

TEST(SandboxProgram, ReportsMissingProgram) {
  const CommandResult output = run({"env", "PATH=", getProgramPath("allot-sandbox"), "--bare"});
  EXPECT_EQ(output.exitCode, 1);
  EXPECT_THAT(output.err, HasSubstr("etcd is not on PATH"));
}

}  // namespace
}  // namespace allot::sandbox
