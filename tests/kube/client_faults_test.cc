#include <gmock/gmock.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/spdlog.h>

#include "kube/client/api.h"
#include "kube/client/http.h"
#include "kube/client/watcher.h"
#include "sandbox/wait.h"
#include "scripted_server.h"

namespace allot::kube {
namespace {

using namespace std::chrono_literals;
using sandbox::Clock;
using sandbox::waitUntil;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

ScriptedResponse makeDisconnect() { return {.closesConnection = true}; }

TEST(ApiFaults, ReusesConnectionAndSendsNoTokenWithoutTls) {
  const ScriptedServer server({makeResponse(200, "a"), makeResponse(201, "b")});
  Api api(server.makeConnection());
  EXPECT_EQ(api.get("/a").value(), "a");
  EXPECT_EQ(api.patch("/b", PatchKind::Apply, "{}").value(), "b");
  EXPECT_EQ(server.getAcceptedCount(), 1);
  EXPECT_THAT(server.getRequests().at(0), Not(HasSubstr("secret")));
  EXPECT_THAT(server.getRequests().at(1), HasSubstr("PATCH /b?fieldManager=allot&force=true "));
}

TEST(ApiFaults, RetriesAfterRetryAfterDelay) {
  const ScriptedServer server({makeResponse(429, "", "Retry-After: 1\r\n"), makeResponse(200, "done")});
  const auto start = Clock::now();
  EXPECT_EQ(Api(server.makeConnection()).post("/a", "{}").value(), "done");
  EXPECT_GE(Clock::now() - start, 1s);
}

TEST(ApiFaults, FailsWhenRetryAfterExceedsTimeout) {
  const ScriptedServer server({makeResponse(429, "slow down\n", "Retry-After: 3600\r\n")});
  EXPECT_EQ(Api(server.makeConnection()).get("/a").error().message, "HTTP 429: slow down");
}

TEST(ApiFaults, DoesNotRetryEvictionBlockedByDisruptionBudget) {
  const ScriptedServer server(
      {makeResponse(429, R"({"details":{"causes":[{"reason":"DisruptionBudget"}]}})", "Retry-After: 0\r\n")});
  EXPECT_TRUE(Api(server.makeConnection(), 2s).post("/eviction", "{}").error().isBlockedByPdb());
  EXPECT_EQ(server.getRequests().size(), 1);
}

TEST(ApiFaults, ReplacesConnectionThatClosedWhileIdle) {
  const ScriptedServer server({makeResponse(200, "a"),
                               makeResponse(200, "a"),
                               {makeResponse(200, "a").segments, true},
                               makeResponse(201, "b")});
  Api api(server.makeConnection());
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(api.get("/a"));
  ASSERT_TRUE(waitUntil([&] { return server.getClosedCount() == 1; }));
  EXPECT_EQ(api.post("/b", "{}").value(), "b");
}

TEST(ApiFaults, ResendsGetWhenReusedConnectionCloses) {
  const ScriptedServer server({makeResponse(200, "a"), makeDisconnect(), makeResponse(200, "b")});
  Api api(server.makeConnection());
  ASSERT_TRUE(api.get("/a"));
  EXPECT_EQ(api.get("/b").value(), "b");
}

TEST(ApiFaults, WritesReuseConnectionAndAreNeverResent) {
  for (const char* method : {"POST", "PUT", "PATCH", "DELETE"}) {
    for (const char* body : {"{}", ""}) {
      SCOPED_TRACE(testing::Message() << method << " " << body);
      const ScriptedServer server(
          {makeResponse(201, "a"), makeResponse(201, "b"), makeDisconnect(), makeResponse(201, "c")});
      HttpClient client(server.getUrl());
      ASSERT_TRUE(client.send({method, "/a", {}, body}));
      ASSERT_TRUE(client.send({method, "/b", {}, body}));
      EXPECT_EQ(server.getAcceptedCount(), 1);
      EXPECT_TRUE(client.send({method, "/lost", {}, body}).error().sent);
      EXPECT_EQ(client.send({method, "/c", {}, body}).value().body, "c");
      EXPECT_THAT(server.getRequests(), ElementsAre(HasSubstr(" /a "), HasSubstr(" /b "),
                                                    StartsWith(std::string(method) + " /lost "), HasSubstr(" /c ")));
    }
  }
}

TEST(ApiFaults, DistinguishesUnsentWriteFromUnknownOutcome) {
  auto server =
      std::make_unique<ScriptedServer>(std::vector{makeResponse(201, "a"), makeDisconnect(), makeResponse(201, "b")});
  Api api(server->makeConnection());
  ASSERT_TRUE(api.post("/a", "{}"));
  const ApiError lost = api.post("/lost", "{}").error();
  EXPECT_TRUE(lost.outcomeUnknown());
  EXPECT_FALSE(lost.unreachable);
  ASSERT_TRUE(api.post("/b", "{}"));
  server.reset();
  EXPECT_TRUE(api.post("/unsent", "{}").error().unreachable);
}

TEST(HttpFaults, WriteCountsAsSentWhenReconnectingFails) {
  auto server = std::make_unique<ScriptedServer>(std::vector{makeResponse(201, "a")});
  HttpClient client(server->getUrl());
  ASSERT_TRUE(client.post("/a", "{}"));
  const std::jthread stopServer([&] {
    EXPECT_TRUE(waitUntil([&] { return server->getRequests().size() == 2; }));
    server.reset();
  });
  EXPECT_TRUE(client.post("/lost", "{}").error().sent);
}

TEST(HttpFaults, RejectsOversizedOrMalformedResponses) {
  std::string headers;
  while (headers.size() < 400'000) headers += "X-Padding: " + std::string(1000, 'x') + "\r\n";
  const ScriptedServer server({makeResponse(200, "1234"),
                               makeChunkedResponse({"123", "45"}),
                               makeResponse(200, "", headers),
                               {{"garbage\r\n"}}});
  HttpClient client(server.getUrl(), {.maxResponseBytes = 4});
  EXPECT_EQ(client.get("/at-limit").value().body, "1234");
  EXPECT_THAT(client.get("/body").error().message, HasSubstr("exceeds 4 bytes"));
  EXPECT_THAT(client.get("/headers").error().message, HasSubstr("Too large"));
  EXPECT_FALSE(client.get("/garbage").error().timedOut);
}

TEST(HttpFaults, SendsNoLineBreakInPathOrHeader) {
  const ScriptedServer server({});
  HttpClient client(server.getUrl());
  EXPECT_FALSE(client.get("/a\r\nX-Injected: 1").error().sent);
  EXPECT_FALSE(client.send({.path = "/a", .headers = {{"Authorization", "a\r\nX-Injected: 1"}}}).error().sent);
  EXPECT_EQ(server.getAcceptedCount(), 0);
}

TEST(HttpFaults, TimeoutRestartsWithEachChunk) {
  const std::vector<std::string> chunks(300, "x");  // 2 ms apart.
  const ScriptedServer server({makeChunkedResponse(chunks)});
  EXPECT_EQ(HttpClient(server.getUrl(), {.timeout = 500ms}).get("/a").value().body.size(), chunks.size());
}

TEST(ApiFaults, TimesOut) {
  const ScriptedServer server({});
  EXPECT_THAT(Api(server.makeConnection(), 50ms).get("/a").error().message, HasSubstr("no reply from"));
}

std::string makeObject(const std::string& name, const std::string& version) {
  return R"({"metadata":{"name":")" + name + R"(","resourceVersion":")" + version + "\"}}";
}

std::string makeEvent(const std::string& type, const std::string& name, const std::string& version) {
  return R"({"type":")" + type + R"(","object":)" + makeObject(name, version) + "}\n";
}

ScriptedResponse makePage(const std::string& name, const std::string& version, const std::string& next = "") {
  return makeResponse(200, R"({"metadata":{"resourceVersion":")" + version + R"(","continue":")" + next +
                               R"("},"items":[)" + makeObject(name, "1") + "]}");
}

// Watches until the server has received `requestCount` requests. Listings appear in brackets, and each flush as a dot.
std::string traceWatch(const ScriptedServer& server, size_t requestCount) {
  std::string trace;
  {
    const Watcher watcher(
        server.makeConnection(), "/things",
        {.listStarted = [&] { trace += "["; },
         .object =
             [&](bool deleted, simdjson::dom::element item) {
               trace.append(deleted ? "-" : "+").append(item["metadata"]["name"].get_string().value());
             },
         .flush = [&] { trace += "."; },
         .listFinished = [&] { trace += "]"; }});
    EXPECT_TRUE(waitUntil([&] { return server.getRequests().size() == requestCount; }));
  }
  return trace;
}

TEST(WatchFaults, JoinsSplitEventsAndResumesFromABookmark) {
  const std::string split = makeEvent("MODIFIED", "b", "7");
  const ScriptedServer server(
      {makePage("a", "5"),
       makeChunkedResponse({makeEvent("ADDED", "b", "6") + makeEvent("DELETED", "a", "6") + split.substr(0, 20),
                            split.substr(20), makeEvent("BOOKMARK", "", "99")})});
  EXPECT_EQ(traceWatch(server, 3), "[+a.]+b-a.+b.");
  EXPECT_THAT(server.getRequests().at(1), HasSubstr("resourceVersion=5&"));
  EXPECT_THAT(server.getRequests().at(2), HasSubstr("resourceVersion=99&"));
}

TEST(WatchFaults, ResumesWithoutRelistAfterDisconnectOrServerError) {
  ScriptedResponse truncated = makeChunkedResponse({makeEvent("ADDED", "b", "6"), R"({"type":"ADD)"});
  truncated.segments.pop_back();
  truncated.closesConnection = true;
  const ScriptedServer server(
      {makePage("a", "5"), truncated, makeResponse(503, "later"), makeChunkedResponse({makeEvent("ADDED", "c", "7")})});
  EXPECT_EQ(traceWatch(server, 5), "[+a.]+b.+c.");
  EXPECT_THAT(server.getRequests().at(3), HasSubstr("resourceVersion=6&"));
}

TEST(WatchFaults, RelistsAfter410OrMalformedEvent) {
  const ScriptedServer server({makePage("a", "5"), makeResponse(410, "{}"), makePage("b", "6"),
                               makeChunkedResponse({"garbage\n"}), makePage("c", "7")});
  EXPECT_EQ(traceWatch(server, 6), "[+a.][+b.][+c.]");
}

TEST(WatchFaults, RestartsAListingWhoseTokenExpired) {
  const ScriptedServer server(
      {makePage("a", "5", "x+y="), makeResponse(410, "{}"), makePage("b", "6", "z"), makePage("c", "6")});
  EXPECT_EQ(traceWatch(server, 5), "[+a.[+b.+c.]");
  EXPECT_THAT(server.getRequests().at(1), HasSubstr("continue=x%2By"));
  EXPECT_THAT(server.getRequests().at(2), Not(HasSubstr("continue")));
}

TEST(WatchFaults, LogsMissingKindOnceAndRetries) {
  const auto log = std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(10);
  log->set_level(spdlog::level::warn);
  spdlog::default_logger()->sinks().push_back(log);
  const ScriptedServer server(
      {makeResponse(404, ""), makeResponse(404, ""), makeResponse(404, ""), makePage("a", "5")});
  EXPECT_EQ(traceWatch(server, 5), "[+a.]");
  spdlog::default_logger()->sinks().pop_back();
  EXPECT_THAT(log->last_formatted(), ElementsAre(HasSubstr("CustomResourceDefinition")));
}

TEST(WatchFaults, StopsPromptlyDuringStalledHandshake) {
  const ScriptedServer server({});
  auto watcher = std::make_unique<Watcher>(server.makeConnection("https"), "/things", Handlers{});
  ASSERT_TRUE(waitUntil([&] { return server.getAcceptedCount() == 1; }));
  const auto start = Clock::now();
  watcher.reset();
  EXPECT_LT(Clock::now() - start, 2s);
}

}  // namespace
}  // namespace allot::kube
