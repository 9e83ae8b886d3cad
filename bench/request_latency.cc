// Extender and webhook latency, compared with a baseline server that only reads the body and replies.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "bench/benchmarks.h"
#include "bench/replay_fixture.h"
#include "bench/statistics.h"
#include "sandbox/error.h"
#include "sandbox/wait.h"
#include "service/http_server.h"

namespace allot::bench {
namespace {

using namespace std::chrono_literals;

constexpr int kNodeCount = 5000;

// The large cluster's queues and pods, but in one partition, so that Allot must evaluate every candidate node.
LargeCluster makeUnlabelledCluster() {
  LargeCluster cluster(kNodeCount, 0);
  for (ReplayServer::Object& node : cluster.collections["nodes"]) absl::StrReplaceAll({{"yes", "no"}}, &node.json);
  cluster.collections["pods"].resize(size_t{kNodeCount} * 3);
  return cluster;
}

// Sends each request to Allot and to the baseline server, in alternating order.
class LatencyComparison {
 public:
  LatencyComparison(const ReplayFixture& fixture, const std::string& url)
      : address_{"127.0.0.1", static_cast<uint16_t>(sandbox::allocatePort())},
        baseline_(fixture.makeClient(absl::StrCat(url.substr(0, url.rfind(':') + 1), address_.port))),
        allot_(fixture.makeClient(url)) {
    ServerOptions options{address_, size_t{1} << 24U, 4, 60};
    if (url.starts_with("https")) options.tls = {fixture.server.getCertificatePem(), fixture.server.getKeyPem()};
    server_ = sandbox::getOrThrow(HttpServer::listen(options, {{Route::Method::Post, "/idle",
                                                                [](const Request&) { return Response{200, "{}"}; }}}),
                                  "bench");
  }

  std::string sendRequest(const std::string& verb, const std::string& body) {
    std::array<std::vector<double>, 2>& times = round_[verb];
    std::string reply;
    for (const size_t target : {times[0].size() % 2, 1 - (times[0].size() % 2)}) {
      std::this_thread::sleep_for(300us);  // Lets background work finish, so both servers start idle.
      times[target].push_back(measureMilliseconds([&] {
        target == 0 ? getBodyOrThrow(baseline_.post("/idle", body))
                    : reply = getBodyOrThrow(allot_.post("/" + verb, body));
      }));
    }
    return reply;
  }

  void endRound() {
    for (const auto& [verb, times] : std::exchange(round_, {})) {
      LatencyStats& stats = stats_[verb];
      stats.p99.push_back(getPercentile(times[1], 99) * 1000);
      stats.ratioOfP99.push_back(getPercentile(times[1], 99) / getPercentile(times[0], 99));
      stats.ratioOfMedians.push_back(getMedian(times[1]) / getMedian(times[0]));
    }
  }

  void printResults(std::string_view size) {
    for (const auto& [verb, stats] : std::exchange(stats_, {})) {
      print("  %-10s %-11s p99 %5.0f us  ratio %.2f (%.2f to %.2f)  ratio of medians %.2f", verb, size,
            getMedian(stats.p99), getMedian(stats.ratioOfP99), std::ranges::min(stats.ratioOfP99),
            std::ranges::max(stats.ratioOfP99), getMedian(stats.ratioOfMedians));
    }
  }

 private:
  struct LatencyStats {
    std::vector<double> p99;
    std::vector<double> ratioOfP99;
    std::vector<double> ratioOfMedians;
  };

  ListenAddress address_;
  std::unique_ptr<HttpServer> server_;
  kube::HttpClient baseline_;
  kube::HttpClient allot_;
  std::map<std::string, std::array<std::vector<double>, 2>> round_;
  std::map<std::string, LatencyStats> stats_;
};

}  // namespace

void benchmarkRequestLatency(const Settings& settings) {
  ReplayFixture fixture(makeUnlabelledCluster());
  fixture.start();
  LatencyComparison extender(fixture, fixture.extenderUrl);
  LatencyComparison webhook(fixture, fixture.webhookUrl);
  print("Calls over HTTP, beside a handler that only replies");
  int podCount = 0;
  for (const int nameCount : {100, 500, kNodeCount}) {
    for (int run = 0; run < settings.runs; ++run) {
      for (int i = 0; i < settings.scaleCount(500); ++i, ++podCount) {
        const std::string pod = makePodJson({absl::StrCat("new-", podCount), getTeamName(podCount % 10)});
        const std::string unrouted = absl::StrReplaceAll(pod, {{R"(Name":"allot")", R"(Name":"default-scheduler")"}});
        if (!webhook.sendRequest("admit", absl::StrCat(R"({"request":{"uid":"1","object":)", unrouted, "}}"))
                 .contains("patch"))
          throw sandbox::Error("a pod was not admitted");
        fixture.server.sendWatchEvent("pods", "ADDED", pod);
        // The emptiest nodes are the last ones.
        const std::string extenderArgs = makeExtenderArgs(
            pod, nameCount == kNodeCount ? 0 : kNodeCount - nameCount - (podCount % 20 * nameCount / 2 % 4000),
            nameCount);
        if (!extender.sendRequest("filter", extenderArgs).contains(R"("NodeNames":[")"))
          throw sandbox::Error("filter rejected a pod");
        extender.sendRequest("prioritize", extenderArgs);
        fixture.server.sendWatchEvent("pods", "DELETED", pod);
      }
      extender.endRound();
      webhook.endRound();
    }
    extender.printResults(absl::StrCat(nameCount, " names"));
  }
  webhook.printResults("");
}

}  // namespace allot::bench
