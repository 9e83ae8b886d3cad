#include "core/engine/engine_state.h"
#include "fake_cluster.h"

namespace allot {
namespace {

using StateMachine = FakeClusterTest;

TEST_F(StateMachine, PreemptorPassesThroughEveryPendingState) {
  addNode("n", "cpu=4");
  setQueue({.name = "team", .capacity = {makeCapacity("default", "cpu=4")}});
  setQueue({.name = "other"});
  launch({.namespaceName = "other", .request = "cpu=4"});
  const std::string uid = listPods(submit({.namespaceName = "team", .request = "cpu=4"}))[0]->info.uid;
  deliverEvent();
  const allot::Pod& pod = *engine->getState().cluster.pods.find(uid);
  EXPECT_TRUE(pod.is<Queued>());

  schedulerStalled = true;
  runUntilIdle();
  EXPECT_TRUE(pod.is<Preempting>());
  runFor(kGrace);
  EXPECT_TRUE(pod.is<Assumed>());
  ASSERT_TRUE(engine->beginBind(uid, "n"));
  EXPECT_TRUE(pod.is<Binding>());
  engine->finishBind(uid, Outcome::Done);
  EXPECT_TRUE(pod.is<Bound>());
}

TEST_F(StateMachine, OnlyAnAssumedPodCanStartBinding) {
  for (const SchedulingState& state :
       std::vector<SchedulingState>{Unmanaged(), Queued(), Preempting(), Bound(), Succeeded()}) {
    EXPECT_EQ(findNextState(state, PodEvent::SendBinding), nullptr) << state.index();
    EXPECT_NE(findNextState(state, PodEvent::Withdraw), nullptr) << state.index();
  }
  EXPECT_NE(findNextState(Assumed(), PodEvent::SendBinding), nullptr);
}

TEST_F(StateMachine, InvalidEventIsCountedAndChangesNothing) {
  addNode("n", "cpu=4");
  setQueue({.name = "team"});
  const std::string uid = listPods(launch({.namespaceName = "team"}))[0]->info.uid;
  EngineState state(engine->getState());
  allot::Pod& pod = *state.cluster.pods.find(uid);

  EXPECT_DEBUG_DEATH(
      {
        state.stateMachine.applyEvent(pod, PodEvent::Enqueue);
        EXPECT_EQ(state.stateMachine.getInvalidEventCount(), 1);
      },
      "next != nullptr");
  EXPECT_TRUE(pod.is<Bound>() && pod.isAssigned());
}

}  // namespace
}  // namespace allot
