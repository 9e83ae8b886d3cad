#include <csignal>
#include <iostream>

#include "installation.h"

namespace allot::sandbox {
namespace {

using SchedulerFailover = Installation;

TEST_F(SchedulerFailover, StandbyLeadsWhenOnlyLeadersKubeSchedulerIsDown) {
  install();
  cluster.createAll({makeNode("n"), makeOpenQueue("team", "[{labels: default, max: {cpu: 2}}]")});
  startReplicas();
  cluster.create(makePod("before").withQueue("team"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 1);
  ASSERT_MATCHES_WITHIN_TIMEOUT(replicas[0].fetch("/metrics").body, HasSubstr("\nallot_scheduler_active 1"));

  const auto killedAt = Clock::now();
  replicas[0].getScheduler().signal(SIGKILL);
  replicas[0].getScheduler().wait();
  cluster.createAll(makePod("after").withQueue("team").replicate(2));
  ASSERT_TRUE(waitUntilMatches([&] { return pods.countBound("after"); }, 1, 60s));
  std::cout << "Scheduling resumed " << std::chrono::duration<double>(Clock::now() - killedAt).count()
            << " s after kill -9 of the leader's kube-scheduler\n";
  EXPECT_TRUE(replicas[1].isLeader());
  ASSERT_MATCHES_WITHIN_TIMEOUT(replicas[0].fetch("/readyz").status, 200) << "it should continue as a follower";
  EXPECT_EQ(pods.getPeakBoundCount(), 2);

  // The only other replica has just handed over, so the leader stays, and both report that nothing is scheduled.
  replicas[1].getScheduler().signal(SIGKILL);
  ASSERT_MATCHES_WITHIN_TIMEOUT(replicas[1].readLog("allot"), HasSubstr("offering another replica to take over"));
  ASSERT_REMAINS_TRUE(replicas[1].isLeader());
  for (const ChartPod& replica : replicas) {
    EXPECT_THAT(replica.fetch("/metrics").body, HasSubstr("\nallot_scheduler_active 0"));
  }
}

}  // namespace
}  // namespace allot::sandbox
