#pragma once

#include <gmock/gmock.h>

#include <optional>

#include "sandbox/allot_server.h"
#include "sandbox/error.h"
#include "sandbox/pod_view.h"
#include "sandbox/scheduler.h"
#include "sandbox/wait.h"

// Fails the test unless the expression becomes true within 30 s. More may be streamed into the message.
#define ASSERT_TRUE_WITHIN_TIMEOUT(...) \
  ASSERT_TRUE(::allot::sandbox::waitUntil([&] { return static_cast<bool>(__VA_ARGS__); }))
// The same for a gMock matcher, such as a plain value. On failure it shows the last value.
#define ASSERT_MATCHES_WITHIN_TIMEOUT(value, matcher) \
  ASSERT_TRUE(::allot::sandbox::waitUntilMatches([&] { return value; }, matcher)) << #value
// Fails the test if the expression becomes false within the next second.
#define ASSERT_REMAINS_TRUE(...) \
  ASSERT_TRUE(::allot::sandbox::remainsTrue([&] { return static_cast<bool>(__VA_ARGS__); }))

namespace allot::sandbox {

using namespace std::chrono_literals;
using nlohmann::json;
using testing::HasSubstr;

template <typename Read, typename Matcher>
testing::AssertionResult waitUntilMatches(const Read& read, const Matcher& matcher, Clock::duration timeout = 30s) {
  std::optional<decltype(read())> last;
  if (waitUntil([&] { return testing::Value(last.emplace(read()), matcher); }, timeout))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it is still " << testing::PrintToString(*last) << ", and not a value that "
                                     << testing::DescribeMatcher<const decltype(read())&>(matcher);
}

// A test on the one control plane that the whole program shares, with Allot's CRDs installed.
// It starts with no nodes, pods, queues, labels or added namespaces, and with Allot stopped.
// When it fails, the pods and the end of Allot's and kube-scheduler's logs are printed.
class ClusterTest : public testing::Test {
 protected:
  ClusterTest();
  void TearDown() override;

  // Starts a new Allot process behind kube-scheduler. To restart it, use allot.restart() or allot.start().
  void startAllot(const AllotOptions& options = {});
  // Starts kube-scheduler with no extender.
  static void startBareScheduler();
  // The one that was started last.
  static Scheduler& getScheduler();

  // Creates the objects in order, as in create(queue("a"), node("n").times(3)). Those in a vector go in parallel.
  template <typename... Objects>
  void create(const Objects&... objects) {
    (createOne(objects), ...);
  }

  ControlPlane& controlPlane;
  Cluster& cluster;
  AllotServer& allot;
  PodView pods;

 private:
  void createOne(const Manifest& manifest) { cluster.create(manifest); }
  void createOne(const std::vector<Manifest>& manifests) { cluster.createAll(manifests); }

  bool usedAllot_ = false;
};

}  // namespace allot::sandbox
