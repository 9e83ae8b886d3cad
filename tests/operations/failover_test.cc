#include <csignal>
#include <iostream>

#include "installation.h"
#include "kube/objects/encode.h"

namespace allot::sandbox {
namespace {

constexpr int kMax = 6;

// Two replicas, and a queue that is kept at its max by a stream of short pods.
class Failover : public Installation {
 protected:
  void startLoad(std::string_view values = "{}") {
    install(values);
    cluster.createAll(makeNode("n").replicate(3));
    cluster.createAll({makeOpenQueue("load", absl::StrCat("[{labels: default, max: {cpu: ", kMax, "}}]")),
                       makeOpenQueue("other"), makeQueue("private")});
    startReplicas();
    load_ = std::jthread([this](const std::stop_token& stop) {
      for (int createdCount = 0;
           waitUntil([&] { return stop.stop_requested() || createdCount - pods.countSucceeded("load") < 5 * kMax; },
                     5min) &&
           !stop.stop_requested();
           ++createdCount) {
        const auto created =
            cluster.tryCreate(makePod(absl::StrCat("load-", createdCount)).withQueue("load").runFor("300ms"));
        EXPECT_TRUE(created) << getErrorMessage(created);
      }
    });
    waitForProgress();
  }

  void TearDown() override {
    load_ = {};
    EXPECT_EQ(pods.getPeakBoundCount("load"), kMax);
    Installation::TearDown();
  }

  void waitForProgress() {
    const int done = pods.countSucceeded("load");
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countSucceeded("load"), testing::Ge(done + 3 * kMax));
  }

  // Prints how long it took, from `since`, until a new pod was bound.
  void waitForFailover(std::string_view event, Clock::time_point startTime) {
    cluster.create(makePod("after").withQueue("other"));
    ASSERT_TRUE(waitUntilMatches([&] { return pods.countBound("after"); }, 1, 60s));
    std::cout << "Scheduling resumed " << std::chrono::duration<double>(*pods["after"].boundAt - startTime).count()
              << " s after " << event << "\n";
    EXPECT_TRUE(replicas[1].isLeader());
    waitForProgress();
  }

 private:
  std::jthread load_;
};

TEST_F(Failover, AfterGracefulShutdown) {
  startLoad("{leaseDuration: 5m}");  // Longer than the test waits, so the leader must release the Lease.
  const Manifest reservation = makeReservation("b", "booker", 2);
  cluster.createAll({makeOpenQueue("booker", "[{labels: default, guaranteed: {cpu: 2}}]"), reservation}, 1);
  const auto getAllocations = [&] {
    return cluster.get(reservation).value("/status/allocations"_json_pointer, json::array());
  };
  ASSERT_TRUE_WITHIN_TIMEOUT(!getAllocations().empty());
  const json expectedAllocations = getAllocations();

  const auto startTime = Clock::now();
  replicas[0].getScheduler().stop();
  replicas[0].getAllot().signal(SIGTERM);
  waitForFailover("a clean stop", startTime);
  EXPECT_EQ(replicas[0].getAllot().wait(), 0);
  EXPECT_EQ(getAllocations(), expectedAllocations);
  EXPECT_THAT(replicas[1].readLog("allot"), testing::Not(HasSubstr("not the leader")))
      << "it tried to write as a follower";
}

TEST_F(Failover, AfterSigkill) {
  startLoad();
  const auto startTime = Clock::now();
  replicas[0].getAllot().signal(SIGKILL);
  replicas[0].getAllot().wait();

  // Without a leader, the follower still rejects invalid pods, and gates the others.
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makePod("p").withQueue("private"))), HasSubstr("ForbiddenQueue"));
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makePod("p").withQueue("other").withLabelExpression("gpu"))),
              HasSubstr("gpu"));
  EXPECT_TRUE(cluster.create(makePod("held").withQueue("other"))["spec"].contains("schedulingGates"));
  EXPECT_EQ(replicas[1].fetch("/v1/headroom?queue=other").status, 200);
  waitForFailover("kill -9", startTime);
  EXPECT_EQ(pods.countBound("held"), 1);

  EXPECT_TRUE(replicas[0].getScheduler().wait(30s)) << "the old leader's kube-scheduler should have lost its Lease";
  replicas[0].start();
  waitForProgress();
  EXPECT_THAT(replicas[0].fetch("/metrics").body,
              testing::AllOf(HasSubstr("\nallot_leader 0"), testing::Not(HasSubstr("verb=\"filter\""))));
}

TEST_F(Failover, PausedLeaderCannotExceedMax) {
  startLoad("{leaseDuration: 4s}");
  const kube::Term term = cluster.get(makeReleaseObject("coordination.k8s.io/v1", "Lease"))["spec"]["leaseTransitions"];
  const auto startTime = Clock::now();
  replicas[0].getAllot().signal(SIGSTOP);
  waitForFailover("a pause, with a Lease of 4 s", startTime);

  // What the old leader would send, had it been paused just after its last Lease check.
  const Manifest late = makePod("late").withSpec("schedulerName: nobody");
  cluster.create(late);
  const PodRef ref{cluster.get(late)["metadata"]["uid"], "default", "late"};
  const auto dryRunWrite = [&](const std::string& subresource, const std::string& body) {
    return getErrorMessage(
        cluster.getApi().post(absl::StrCat(cluster.getPath(late), subresource, "?dryRun=All"), body));
  };
  EXPECT_THAT(dryRunWrite("/binding", kube::encodeBinding(ref, "n-0", {}, term)), HasSubstr("has taken over"));
  EXPECT_THAT(dryRunWrite("/eviction", kube::encodeEviction({ref}, term)), HasSubstr("has taken over"));
  for (const kube::Term allowed : {kube::kNoTerm, term + 1, term + 2})
    EXPECT_EQ(dryRunWrite("/binding", kube::encodeBinding(ref, "n-0", {}, allowed)), "it was accepted") << allowed;

  replicas[0].getAllot().signal(SIGCONT);
  EXPECT_EQ(replicas[0].getAllot().wait(), 1);
  EXPECT_THAT(replicas[0].readLog("allot"), HasSubstr("another replica has taken over"));
  waitForProgress();
}

}  // namespace
}  // namespace allot::sandbox
