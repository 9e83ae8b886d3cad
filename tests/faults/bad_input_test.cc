// What one client or one tenant sends must never stop Allot from serving the rest.

#include <sys/resource.h>

#include <list>
#include <ranges>

#include "fixtures.h"
#include "load_generator.h"
#include "socket.h"

namespace allot::sandbox {
namespace {

using testing::Not;

constexpr size_t kMiB = size_t{1} << 20U;

// Joins `count` items, each generated from its index.
std::string joinGenerated(int count, std::string_view separator, const std::function<std::string(int)>& makeItem) {
  std::string text;
  for (int i = 0; i < count; ++i) absl::StrAppend(&text, i == 0 ? "" : separator, makeItem(i));
  return text;
}

std::string repeatString(int count, const std::string& text) {
  return joinGenerated(count, "", [&](int) { return text; });
}

// Each test ends by showing that the pods of another team still start, and that Allot's memory stayed small.
class BadInput : public ClusterTest {
 protected:
  void SetUp() override {
    constexpr std::string_view kHalf = "capacity: [{labels: default, guaranteed: {cpu: 50%}}]";
    create(makeNode("n"), makeNodeLabel("gpu", "pool=gpu"), makeNamespace("ours", "ours"),
           makeNamespace("theirs", "theirs"), makeQueue("ours", kHalf), makeQueue("theirs", kHalf));
    startAllot();
  }

  void TearDown() override {
    if (allot.isStarted() && !HasFatalFailure()) expectServing();
    ClusterTest::TearDown();
  }

  void expectServing() {
    const Manifest next = makePod(absl::StrCat("bystander-", ++probeCount_), "memory=1Mi").inNamespace("theirs");
    ASSERT_MATCHES_WITHIN_TIMEOUT(getErrorMessage(cluster.tryCreate(next)), "it was accepted");
    ASSERT_TRUE_WITHIN_TIMEOUT(pods[next.getName()].isBound());
    EXPECT_EQ(allot.fetch("/healthz").status, 200);
    if (std::getenv("ALLOT_SANITIZED") != nullptr) return;  // A sanitizer's shadow memory is far larger.
    EXPECT_LT(allot.getProcess().getPeakResidentBytes(), 400 * kMiB);
  }

  static Manifest makeTenantPod(const std::string& name = "p") { return makePod(name).inNamespace("ours"); }

  std::string createAndGetAdmissionResult(const Manifest& reservation) {
    create(reservation);
    std::ignore = waitUntil([&] { return !cluster.getCondition(reservation, "Accepted").empty(); });
    const json accepted = cluster.getCondition(reservation, "Accepted");
    return accepted.value("reason", "no answer") + ": " + accepted.value("message", "");
  }

 private:
  int probeCount_ = 0;
};

using Ports = BadInput;

std::string sendRawRequest(const std::string& url, std::string_view request) {
  Socket socket(url);
  socket.send(request);
  return socket.receive();
}

std::string makePostRequest(std::string_view headers, std::string_view body = "", std::string_view path = "/admit") {
  return absl::StrCat("POST ", path, " HTTP/1.1\r\n", headers, "\r\n\r\n", body);
}

std::string makeContentLength(size_t bytes) { return absl::StrCat("Content-Length: ", bytes); }

TEST_F(Ports, RejectMalformedRequestsBeforeReadingBody) {
  const std::string filler = "X-Filler: " + std::string(8000, 'x') + "\r\n";
  for (const std::string& url : {allot.getMetricsUrl(), allot.getWebhookUrl(), allot.getExtenderUrl()}) {
    for (const auto& [request, status] :
         {std::pair{makePostRequest("Transfer-Encoding: chunked", "-2\r\n" + std::string(kMiB, 'x')), 411},
          {makePostRequest("Transfer-Encoding: chunked\r\nContent-Length: 5", "0\r\n\r\n"), 400},
          {makePostRequest("Content-Encoding: gzip\r\nContent-Length: 2", "{}"), 411},
          {makePostRequest("Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 2", "--"), 411},
          {makePostRequest("Content-Length: -1"), 411},
          {makePostRequest("Content-Length: 1\r\nContent-Length: 2", "{}"), 400},
          {makePostRequest(makeContentLength((128 * kMiB) + 1)), 413},
          {makePostRequest(repeatString(5, filler) + makeContentLength(0)), 400},
          {"GET /" + std::string(9000, 'x') + " HTTP/1.1\r\n\r\n", 414},
          {std::string("GET /%00%zz HTTP/1.1\r\nRange: bytes=9-1\r\n\r\n"), 416},
          {std::string("\x16\x03\x01 no request\r\n\r\n"), 400}}) {
      EXPECT_THAT(sendRawRequest(url, request), StartsWith(absl::StrCat("HTTP/1.1 ", status)))
          << url << request.substr(0, 80);
    }
  }
  EXPECT_THAT(sendRawRequest(allot.getMetricsUrl(), makePostRequest(makeContentLength(1025))),
              HasSubstr("limit of 1024 bytes"));
  EXPECT_THAT(sendRawRequest(allot.getWebhookUrl(), makePostRequest(makeContentLength((7 * kMiB) + 1))),
              HasSubstr("limit of 7340032 bytes"));
  const std::string nested = std::string(10'241, '[') + std::string(10'241, ']');
  EXPECT_THAT(sendRawRequest(allot.getWebhookUrl(),
                             makePostRequest(makeContentLength(nested.size()), nested, allot.getWebhookPath("/admit"))),
              HasSubstr("too deep"));

  // Bytes after rejected headers are parsed neither as a body nor as a request.
  Socket socket(allot.getMetricsUrl());
  socket.send(makePostRequest("Transfer-Encoding: chunked"));
  EXPECT_THAT(socket.receive(), StartsWith("HTTP/1.1 411"));
  socket.send("0\r\n\r\nGET /healthz HTTP/1.1\r\n\r\n");
  EXPECT_EQ(socket.receive(), "");
}

TEST_F(Ports, AcceptNewConnectionsDespiteIdleAndSlowClients) {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  std::list<Socket> clients;
  for (const auto& [url, count] : {std::pair{allot.getWebhookUrl(), 1100}, {allot.getMetricsUrl(), 300}}) {
    for (int i = 0; i < count; ++i) {
      Socket& client = clients.emplace_back(url);
      if (i % 4 == 0) client.send("GET /healthz HTTP/1.1\r\nX-Slow: ");
    }
  }
  expectServing();

  Socket slow(allot.getMetricsUrl());
  slow.send("GET /healthz HTTP/1.1\r\nX-Slow: ");
  const std::jthread slowSender([&](const std::stop_token& stop) {
    std::ignore = waitUntil([&] { return stop.stop_requested() || !slow.send("x"); });
  });
  EXPECT_EQ(allot.stop(), 0);
}

TEST_F(Ports, LimitConcurrentLargeBodies) {
  std::string body = "[" + repeatString(3'600'000, "0,") + "0]";
  const std::string request = makePostRequest(makeContentLength(body.size()), body, allot.getWebhookPath("/admit"));
  std::list<Socket> clients;
  for (int i = 0; i < 64; ++i)
    clients.emplace_back(allot.getWebhookUrl()).send(std::string_view(request).substr(0, body.size()));
  for (int i = 0; i < 6; ++i) {
    clients.emplace_back(allot.getWebhookUrl()).send(request);
    EXPECT_THAT(clients.back().receive(), HasSubstr("not an AdmissionReview"));
  }
  expectServing();
}

using Limits = BadInput;

Manifest withSpecField(Manifest manifest, const std::string& field, const std::string& text) {
  manifest.value["spec"][field] = json::parse(text);
  return manifest;
}

std::string joinNumbered(int count, const std::string& prefix, const std::string& suffix = "",
                         const char* separator = ",") {
  return joinGenerated(count, separator, [&](int i) { return absl::StrCat(prefix, i, suffix); });
}

Manifest withAffinity(const Manifest& manifest, const std::string& requirements) {
  return withSpecField(manifest, "affinity",
                       absl::StrCat(R"({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": )",
                                    R"({"nodeSelectorTerms": [{"matchExpressions": [)", requirements, "]}]}}}"));
}

struct PodLimit {
  int max;
  int oversized;  // A size that the API server still accepts.
  std::string expectedError;
  std::function<Manifest(const Manifest&, int)> makePodOfSize;
};

std::vector<PodLimit> getPodLimits() {
  return {
      {4096, 200'000, "longer than 4096",
       [](const Manifest& manifest, size_t n) {
         return manifest.withLabelExpression("gpu||" + std::string(n - 8, ' ') + "gpu");
       }},
      {32, 2000, "nested more than 32",
       [](const Manifest& manifest, size_t n) {
         return manifest.withLabelExpression(std::string(n, '(') + "gpu" + std::string(n, ')'));
       }},
      {10'000, INT32_MAX, "from 1 to 10000",
       [](const Manifest& manifest, int n) { return withGang(manifest, "g", n); }},
      {1000, 30'000, "more than 1000 names",
       [](const Manifest& manifest, int n) {
         return manifest.withAnnotation("allot.dev/locality", "node=" + joinNumbered(n, "n"));
       }},
      {1000, 30'000, "more than 1000 names",
       [](const Manifest& manifest, int n) {
         return manifest.withAnnotation("allot.dev/avoid", "node=" + joinNumbered(n, "n", "", " "));
       }},
      {256, 5000, "more than 256 labels",
       [](Manifest manifest, int n) {
         manifest.value["metadata"]["labels"] = json::parse("{" + joinNumbered(n, "\"k", R"(": "")") + "}");
         return manifest;
       }},
      {31, 3000, "more than 31 kinds of resource",
       [](const Manifest& manifest, int n) {
         return makePod(manifest.getName(), joinNumbered(n, "a.io/r", "=1"))
             .inNamespace(manifest.value["metadata"]["namespace"]);
       }},
      // The API server adds two.
      {126, 5000, "more than 128 tolerations",
       [](const Manifest& manifest, int n) {
         return withSpecField(manifest, "tolerations", "[" + joinNumbered(n, R"({"key": "k)", "\"}") + "]");
       }},
      {128, 5000, "more than 128 requirements",
       [](const Manifest& manifest, int n) {
         return withAffinity(manifest, joinNumbered(n, R"({"operator": "Exists", "key": "k)", "\"}"));
       }},
      {5000, 50'000, "5000 values",
       [](const Manifest& manifest, int n) {
         return withAffinity(manifest,
                             R"({"key": "k", "operator": "In", "values": [)" + joinNumbered(n, "\"v", "\"") + "]}");
       }},
  };
}

TEST_F(Limits, PodAtLimitIsAdmittedAndAboveLimitIsRejectedWithCause) {
  for (const auto& [max, oversized, expectedError, makePodOfSize] : getPodLimits()) {
    EXPECT_EQ(getErrorMessage(cluster.tryCreate(makePodOfSize(makeTenantPod(), max), true)), "it was accepted")
        << expectedError;
    EXPECT_THAT(getErrorMessage(cluster.tryCreate(makePodOfSize(makeTenantPod(), max + 1), true)),
                HasSubstr(expectedError));
  }
  // The affinity that Allot adds must not make a pod exceed a limit.
  EXPECT_FALSE(cluster.create(makeTenantPod().withLabelExpression("gpu" + repeatString(200, "&&gpu")))["spec"].contains(
      "affinity"));
}

TEST_F(Limits, OversizedPodsThatBypassWebhookStayPending) {
  std::vector<Manifest> huge;
  for (const PodLimit& limit : getPodLimits())
    huge.push_back(limit.makePodOfSize(makePod(absl::StrCat("huge-", huge.size())), limit.oversized));
  create(huge);
  for (const auto& [manifest, limit] : std::views::zip(huge, getPodLimits()))
    ASSERT_MATCHES_WITHIN_TIMEOUT(pods[manifest.getName()].getWaitingReason(),
                                  testing::AllOf(StartsWith("InvalidPod"), HasSubstr(limit.expectedError)));
}

TEST_F(Limits, OversizedQueuesLabelsAndReservationsAreRejected) {
  for (int depth = 1; depth <= 16; ++depth)
    create(makeQueue(absl::StrCat("q", depth), depth == 1 ? "{}" : absl::StrCat("parent: q", depth - 1)));

  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(makeQueue("q16"), "Ready").value("status", ""), "True");
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makeQueue("q17", "parent: q16"))),
              HasSubstr("nested more than 16 deep"));

  const auto makeStages = [](int count, std::string_view pods) {
    return absl::StrCat(
        "stages: [", joinNumbered(count, "{name: s", absl::StrCat(", pod: {cpu: 1m}, duration: 1s, ", pods, "}")), "]");
  };
  const auto makeTenantReservation = [](const std::string& name, const std::string& spec) {
    return makeReservation(name, "{queue: ours, " + spec + "}").inNamespace("ours");
  };
  for (const auto& [manifest, expectedError] :
       {std::pair{makeQueue("q", "capacity: [" + joinNumbered(31, "{labels: l", "}") + "]"), "at most 30 items"},
        {makeNodeLabel("l", joinNumbered(65, "k", "=v")), "at most 64 items"},
        {makeTenantReservation("r", makeStages(17, "count: 1")), "at most 16 items"},
        {makeTenantReservation("r", makeStages(1, "count: 10001")), "less than or equal to 10000"}}) {
    EXPECT_THAT(getErrorMessage(cluster.tryCreate(manifest)), HasSubstr(expectedError));
  }
  EXPECT_THAT(createAndGetAdmissionResult(makeTenantReservation(
                  "often", "repeat: {cron: '* * * * *', window: 1m}, " + makeStages(1, "count: 1"))),
              HasSubstr("from 1 to 1000 times"));
  EXPECT_THAT(createAndGetAdmissionResult(makeTenantReservation(
                  "many", "repeat: {cron: '@hourly', window: 1h}, " + makeStages(16, "count: 1"))),
              HasSubstr("more than 2000 allocations"));
}

using Tenants = BadInput;

TEST_F(Tenants, CannotUseOtherTenantsQueueReservationOrGang) {
  const std::string spec = "{queue: theirs, stages: [{pod: {cpu: 1}, duration: 1h}]}";
  EXPECT_THAT(getErrorMessage(cluster.tryCreate(makeTenantPod().withQueue("theirs"))),
              HasSubstr("does not admit namespace ours"));
  EXPECT_THAT(createAndGetAdmissionResult(makeReservation("taken", spec).inNamespace("ours")),
              HasSubstr("does not admit namespace ours"));
  EXPECT_THAT(createAndGetAdmissionResult(makeReservation("night", spec).inNamespace("theirs")), StartsWith("Fits"));

  // The webhook does not see an edit, nor a pod that is labelled only afterwards.
  create(makeTenantPod("guest").withLabel("allot.dev/reservation", "night"), withGang(makeTenantPod("half"), "g", 2),
         withGang(makePod("other-half").inNamespace("theirs"), "g", 2), withGang(makeTenantPod("edited"), "h", 2),
         makePod("unlabelled").onNode("n"));
  cluster.patch(makeTenantPod("edited"), "metadata: {labels: {allot.dev/queue: theirs}}");
  std::ignore = cluster.tryPatch(makePod("unlabelled"), "metadata: {labels: {allot.dev/queue: theirs}}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["edited"].getWaitingReason(), StartsWith("ForbiddenQueue"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["guest"].getWaitingReason(), StartsWith("UnknownReservation"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(countPodsWithReason(pods, "GangIncomplete"), 2);
  EXPECT_EQ(allot.getMetric("allot_queue_used", {{"queue", "theirs"}}), 0);
}

TEST_F(Tenants, CannotSeeOtherTenantsPodNames) {
  create(makePod("secret").inNamespace("theirs").withLabel("app", "guarded").replicate(8));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countReady(), 8);
  create(makePod("secret-waiter").inNamespace("theirs"), makeTenantPod("claimant"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["claimant"].isBound() && pods.countEvicted("secret") == 1);
  const Manifest budget =
      parseManifest(R"({apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: secret, namespace: theirs},
                                     spec: {minAvailable: 8, selector: {matchLabels: {app: guarded}}}})");
  const Manifest reservation =
      makeReservation("blocked", "{queue: ours, stages: [{pod: {cpu: 3}, duration: 1h}]}").inNamespace("ours");
  create(budget, reservation, makePod("blocked", "cpu=2").inNamespace("ours"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(reservation, "AtRisk").value("status", ""), "True");
  ASSERT_TRUE_WITHIN_TIMEOUT(!cluster.listEvents(makeTenantPod("blocked")).empty());

  for (const char* path :
       {"/", "/?queue=theirs", "/metrics", "/v1/headroom?queue=theirs&namespace=theirs&fits=cpu=1"}) {
    const kube::HttpResponse reply = allot.fetch(path);
    EXPECT_EQ(reply.status, 200) << path;
    EXPECT_THAT(reply.body, Not(HasSubstr("secret"))) << path;
  }
  for (const char* path : {"/apis/allot.dev/v1alpha1/queues", "/apis/allot.dev/v1alpha1/reservations", "/api/v1/nodes",
                           "/api/v1/namespaces/ours/pods", "/api/v1/namespaces/ours/events"}) {
    EXPECT_THAT(cluster.list(path).dump(), Not(HasSubstr("secret"))) << path;
  }
}

TEST_F(Tenants, CannotStopTheWatchWithADeeplyNestedPod) {
  const Manifest deep = makePod("deep").inNamespace("ours");
  create(deep);
  const std::string fields = repeatString(2000, R"({"f:a":)") + "{}" + std::string(2000, '}');
  const std::string entry =
      R"({"manager": "deep", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1")";
  const auto patch = [&] {
    return cluster.getApi().patch(
        cluster.getPath(deep), kube::PatchKind::Merge,
        absl::StrCat(R"({"metadata": {"managedFields": [)", entry, R"(, "fieldsV1": )", fields, "}]}}"));
  };
  ASSERT_TRUE(getOrThrow(patch(), "nesting").contains(fields));
  allot.restart();
}

TEST_F(Tenants, CannotStallOthersWithOneReservation) {
  int count = 0;
  for (const char* fields :
       {"mode: All", "mode: OrderNoGap, prefer: LowCost", "mode: Any, repeat: {cron: '@hourly', window: 800h}"}) {
    const std::string stages =
        joinNumbered(16, "{name: s", ", pod: {cpu: 3}, count: 10000, gangSize: 1, duration: 1s}");
    const Manifest expensive = makeReservation(absl::StrCat("costly-", count++),
                                               absl::StrCat("{queue: ours, ", fields, ", stages: [", stages, "]}"));
    EXPECT_THAT(createAndGetAdmissionResult(expensive.inNamespace("ours")), Not(StartsWith("no answer"))) << fields;
  }
}

}  // namespace
}  // namespace allot::sandbox
