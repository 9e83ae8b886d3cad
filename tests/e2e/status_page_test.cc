#include <absl/strings/ascii.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include "fixtures.h"

namespace allot::sandbox {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Not;

class StatusPage : public ClusterTest {
 protected:
  void SetUp() override {
    browser_ = absl::StripAsciiWhitespace(run({"sh", "-c", "command -v chromium || command -v chromium-browser"}).out);
    if (browser_.empty()) GTEST_SKIP() << "chromium is not on PATH";
  }

  // The document as the browser has built it.
  std::string browse(const std::string& path) {
    const TempDirectory profile;
    Command command{browser_,
                    "--headless",
                    "--disable-gpu",
                    "--disable-quic",
                    "--no-first-run",
                    "--disable-sync",
                    "--disable-background-networking",
                    "--disable-component-update",
                    "--dump-dom",
                    "--user-data-dir=" + profile.getPath(),
                    allot.getMetricsUrl() + path};
    if (geteuid() == 0) command.emplace_back("--no-sandbox");  // It does not start as root otherwise.
    return run(command).out;
  }

 private:
  std::string browser_;
};

TEST_F(StatusPage, ShowsTreeMapAndCalendarButNoPodAndNoMarkupOfUsers) {
  create(makeGpuNode("gpu").replicate(2), makeNode("plain"), makeNodeLabel("gpu", "pool=gpu"),
         makeQueue("research", "capacity: [{labels: gpu, guaranteed: {all: 100%}}]"), makeQueue("web"),
         makeOpenQueue("vision", "[{labels: gpu, guaranteed: {nvidia.com/gpu: 4}, max: {nvidia.com/gpu: 11}}]",
                       "parent: research"),
         makeQueue("broken", "capacity: [{labels: '<img src=x>'}]"));
  startAllot();
  create(makeGpuPod("secret-0", 8).withQueue("vision"), makeGpuPod("secret-1", 8).withQueue("vision"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countReady() == 1 && countPodsWithReason(pods, "QueueAtMax") == 1);

  const Manifest reservation = parseManifest(
      absl::StrCat("{apiVersion: allot.dev/v1alpha1, kind: Reservation, metadata: {name: later, namespace: "
                   "default}, spec: {queue: vision, earliest: '",
                   absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now() + absl::Hours(6), absl::UTCTimeZone()),
                   "', stages: [{pod: {nvidia.com/gpu: 2}, duration: 12h}]}}"));
  create(reservation);
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(reservation, "Accepted").value("status", ""), "True");

  const std::string page = browse("/?resource=nvidia.com/gpu&days=1");
  EXPECT_THAT(page,
              ContainsRegex("default/later</th><td>vision</td><td>gpu</td>[^\n]*left:2(5|4\\.[0-9]+)%;width:50%"));
  EXPECT_THAT(page, ContainsRegex("└─</span>vision</th><td>Open</td><td[^>]*>1</td><td[^>]*>1</td>[^\n]*>200%<"));
  EXPECT_THAT(page, ContainsRegex("gpu<br><small>8 of 16 free"));
  EXPECT_THAT(page, ContainsRegex("vision</th><td[^>]*>–</td><td[^>]*max 11\">3</td>"));
  EXPECT_THAT(page, ContainsRegex("web</th><td[^>]*>–</td><td[^>]*>no access"));
  EXPECT_THAT(page, AllOf(HasSubstr("&lt;img src=x&gt;"), Not(HasSubstr("<img")), Not(HasSubstr("secret"))));
  EXPECT_THAT(page, AllOf(Not(HasSubstr("<script")), Not(HasSubstr("://")), Not(HasSubstr("url("))));
  EXPECT_THAT(allot.fetch("/?resource=%27%3E%3Cb%3E").body, AllOf(HasSubstr("8 of 8 free"), Not(HasSubstr("<b>"))));
}

}  // namespace
}  // namespace allot::sandbox
