#include <absl/strings/ascii.h>

#include "installation.h"

namespace allot::sandbox {
namespace {

using Package = Installation;

TEST_F(Package, IsRelocatableAndNeedsNoBuildEnvironment) {
  namespace fs = std::filesystem;
  const CommandResult archived = run({"packaging/make-archive", fs::path(getProgramPath("allot")).parent_path(),
                                      controlPlane.getTempDirectory().getPath("packed")});
  ASSERT_EQ(archived.exitCode, 0) << archived.err;
  const std::string elsewhere = controlPlane.getTempDirectory().getPath("some where");
  fs::create_directory(elsewhere);
  ASSERT_EQ(run({"tar", "-xf", std::string(absl::StripAsciiWhitespace(archived.out)), "-C", elsewhere}).exitCode, 0);
  fs::remove_all(controlPlane.getTempDirectory().getPath("packed"));
  const CommandResult version = run({"env", "-i", elsewhere + "/allot/bin/kubectl-allot", "--version"});
  ASSERT_EQ(version.exitCode, 0) << version.err;

  install("{replicas: 0}", absl::StrCat(elsewhere, "/allot/allot-", absl::StripAsciiWhitespace(version.out), ".tgz"));
  cluster.createAll({makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 2}}]")});
  const std::string launcher = controlPlane.getTempDirectory().write(
      "launcher", absl::StrCat("#!/bin/sh\ncd / && exec env -i '", elsewhere, "/allot/bin/allot' \"$@\"\n"));
  fs::permissions(launcher, fs::perms::owner_all);
  AllotServer allot(controlPlane, launcher);
  allot.start();
  const Scheduler scheduler(controlPlane, allot.getSchedulerConfig());
  cluster.createAll(makePod("p").withQueue("team").replicate(3));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("p") == 2 && countPodsWithReason(pods, "QueueAtMax") == 1);

  const std::string mapped = readText(absl::StrCat("/proc/", allot.getProcess().getPid(), "/maps"));
  for (const char* library : {"libstdc++", "libcurl", "libreproc++"})
    EXPECT_THAT(mapped, HasSubstr(elsewhere + "/allot/lib/" + library));
  EXPECT_THAT(mapped, testing::Not(HasSubstr("/.env/")));
  EXPECT_EQ(readText(absl::StrCat("/proc/", allot.getProcess().getPid(), "/environ")), "");
  EXPECT_EQ(run({"grep", "-rlF", fs::canonical(".env"), elsewhere}).out, "") << "these files name the build's path";
}

// Compiling the clone would take minutes, so it runs the program that is already built.
TEST_F(Package, CloneConfiguresAndSchedulesWithItsOwnChart) {
  namespace fs = std::filesystem;
  if (!fs::exists(".git")) GTEST_SKIP() << "the source directory is not a git checkout";
  const std::string clone = controlPlane.getTempDirectory().getPath("clone");
  const CommandResult cloned = run({"git", "clone", "--quiet", "file://" + fs::current_path().string(), clone});
  ASSERT_EQ(cloned.exitCode, 0) << cloned.err;
  EXPECT_THAT(run({clone + "/dev", "help"}).out, HasSubstr("demo"));

  fs::create_directory_symlink(fs::canonical(".env"), clone + "/.env");
  const CommandResult configured = run({"cmake", "-S", clone, "--preset", "release"});
  ASSERT_EQ(configured.exitCode, 0) << configured.err;

  install("{replicas: 1}", clone + "/helm");
  cluster.createAll({makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 2}}]")});
  startReplicas();
  cluster.createAll(makePod("p").withQueue("team").replicate(3));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound("p") == 2 && countPodsWithReason(pods, "QueueAtMax") == 1);
}

}  // namespace
}  // namespace allot::sandbox
