// Feeds mutated objects and requests through the decoders into the engine.

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <spdlog/spdlog.h>

#include <gmock/gmock.h>
#include <future>
#include <nlohmann/json.hpp>

#include "accounting_audit.h"
#include "controller/webhook.h"
#include "extender/extender.h"
#include "fuzzer.h"
#include "kube/client/files.h"
#include "kube/client/yaml.h"
#include "kube/objects/decode.h"
#include "kube/objects/encode.h"
#include "kube/objects/kind_loaders.h"
#include "kube/objects/reservation.h"

namespace allot {
namespace {

using nlohmann::json;

constexpr std::array<std::string_view, 2> kNodes{"a", "b"};

void collectJsonNodes(json& value, std::vector<json*>& parts) {
  parts.push_back(&value);
  if (!value.is_structured()) return;
  for (json& part : value) collectJsonNodes(part, parts);
}

void loadObject(Engine& engine, std::string_view kind, const std::string& text) {
  const kube::Field object = kube::Field::parse(text).value();
  if (kind == "PodDisruptionBudget") return engine.setDisruptionBudget(kube::decodeDisruptionBudget(object));
  std::ranges::find(kube::getKindLoaders(), kind, &kube::KindLoader::kind)->load(engine, object);
}

class ObjectFuzz : public Fuzzer {
 protected:
  ObjectFuzz() {
    spdlog::set_level(spdlog::level::off);
    for (json& seed : seeds) {
      seed["metadata"]["uid"] = seed["metadata"]["name"];
      if (seed["kind"] == "Pod") pods.push_back(seed);
      std::vector<json*> parts;
      collectJsonNodes(seed, parts);
      for (const json* part : parts) {
        if (part->is_string()) dictionary.push_back(*part);
      }
    }
  }

  json mutateJson(json value) {
    static const json kBoundaryValues =
        json::parse(R"([null, true, [], {}, [null], [[]], "", 0, -1, 1, 0.5, 1e308, 10000, 2147483648,
        9223372036854775807, -9223372036854775808, "9223372036854775807", "9E", "0", "100%", "1ns", "87600h", "Succeeded",
        "0000-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "infinite-future", "infinite-past", "DaemonSet", "Observe"])");
    do {
      std::vector<json*> parts;
      collectJsonNodes(value, parts);
      json& part = *pickRandom(parts);
      if (part.is_string() && !randomOneIn(3)) {
        part = randomOneIn(3) ? pickRandom(dictionary) : mutateText(part, dictionary);
      } else if (part.is_array() && !part.empty() && randomOneIn(2)) {
        part.push_back(json(part.front()));
      } else {
        part = randomOneIn(4) ? json(*pickRandom(parts)) : pickRandom(kBoundaryValues);
      }
    } while (randomOneIn(2));
    return value;
  }

  // The API server guarantees a valid identity and resourceVersion.
  json mutateObject(const json& seed) {
    json object = mutateJson(seed);
    if (!object.is_object() || !object["metadata"].is_object()) return seed;
    for (const char* key : {"name", "namespace", "uid", "resourceVersion"})
      object["metadata"][key] = seed["metadata"].value(key, "");
    return object;
  }

  void loadSeeds(Engine& engine) {
    for (const json& seed : seeds) loadObject(engine, seed.value("kind", ""), seed.dump());
    engine.start();
  }

  std::vector<json> seeds = kube::readFile("tests/fuzz/seeds.yaml").and_then(kube::parseYaml).value();
  std::vector<json> pods;
  StringList dictionary;
};

// Applies the engine's decisions as the controller does, so that each encoder receives what the decoders accepted.
void applyDecisions(Engine& engine, Time now, uint64_t& version) {
  engine.runTimers();
  while (const std::optional<PodWrite> write =
             engine.takeUrgentWrite().or_else([&] { return engine.takeLazyWrite(); })) {
    EXPECT_TRUE(json::accept(kube::encodePodPatch(*write)));
    engine.finishWrite(*write, Outcome::Done, ++version);
  }
  while (const std::optional<BoundPodWrite> write =
             engine.takeUrgentBoundWrite().or_else([&] { return engine.takeLazyBoundWrite(); })) {
    EXPECT_TRUE(json::accept(kube::encodeBoundPodPatch(*write)));
    engine.finishBoundWrite(*write, Outcome::Done);
  }
  while (const std::optional<Eviction> eviction = engine.takeEviction())
    engine.finishEviction(*eviction, Outcome::Done);
  for (const std::string& key : engine.takeChangedReservations()) {
    if (const auto report = engine.getReservationReport(key)) {
      EXPECT_TRUE(json::accept(kube::encodeReservationUpdate(*report, {}, now).patch));
    }
  }
  const QueueSummary summary = engine.summarizeQueues();
  for (const std::string& name : summary.names)
    EXPECT_TRUE(json::accept(kube::encodeStatus(engine.getQueueReport(name, summary).value(), {}, now).patch));
}

TEST_F(ObjectFuzz, MutatedObjectsKeepAccountingConsistent) {
  int bindCount = 0;
  uint64_t version = 0;
  for (uint64_t round = 0; round < scaleByRounds(100) && !HasFailure(); ++round) {
    Engine engine(Topology::parse(Topology::kDefault).value());
    Time now = absl::FromCivil(absl::CivilHour(2027, 3, 1, 12), absl::UTCTimeZone());
    engine.setTime(now);
    loadSeeds(engine);
    std::string history;
    for (int step = 0; step < 20; ++step) {
      json seed = pickRandom(seeds);
      const std::string kind = seed["kind"];
      if (kind == "Pod" || kind == "Reservation")
        seed["metadata"]["uid"] = absl::StrCat(seed["metadata"].value("name", ""), randomBelow(3));
      seed["metadata"]["resourceVersion"] = absl::StrCat(++version);
      const std::string text = kube::serializeJson(mutateObject(seed));
      recordInput(history += text + "\n");
      loadObject(engine, kind, text);
      engine.decide();
      if (kind == "Pod") {
        PodInfo pod = kube::decodePod(kube::Field::parse(text).value());
        const std::string uid = pod.uid;
        const FilterResponse response = engine.filter(std::move(pod), kNodes);
        if (!response.accepted.empty() && engine.beginBind(uid, kNodes.at(response.accepted.front()))) {
          engine.finishBind(uid, Outcome::Done);
          ++bindCount;
        }
        EXPECT_EQ(engine.explain(uid).has_value(), engine.getPodReport(uid).has_value());
      } else if (kind == "Reservation") {
        std::ignore = kube::decodeStoredReservation(kube::Field::parse(text).value());
      }
      engine.setTime(now += absl::Seconds(randomOneIn(10) ? randomBelow(40'000) : randomBelow(10)));
      applyDecisions(engine, now, version);
      ASSERT_EQ(auditAccounting(engine), "");
    }
  }
  EXPECT_GT(bindCount, 0);
}

TEST_F(ObjectFuzz, ValidatedQueueUpdateKeepsQueuesReady) {
  std::vector<json> queues = seeds;
  std::erase_if(queues, [](const json& it) { return it["kind"] != "Queue"; });
  std::map<bool, int> resultCounts;
  for (uint64_t round = 0; round < scaleByRounds(500) && !HasFailure(); ++round) {
    Engine engine(Topology::parse(Topology::kDefault).value());
    loadSeeds(engine);
    const auto listReadyQueues = [&] {
      engine.decide();
      std::vector<std::string> names = engine.listQueueNames();
      const QueueSummary summary = engine.summarizeQueues();
      std::erase_if(names, [&](const std::string& it) {
        return !engine.getQueueReport(it, summary).value().errorMessage.empty();
      });
      return names;
    };
    const std::vector<std::string> before = listReadyQueues();
    ASSERT_FALSE(before.empty());
    const std::string text = recordInput(kube::serializeJson(mutateObject(pickRandom(queues))));
    const QueueSpec spec = kube::decodeQueue(kube::Field::parse(text).value());
    const bool accepted = engine.validate(spec).error.empty();
    ++resultCounts[accepted];
    if (accepted) engine.setQueue(spec);
    EXPECT_THAT(listReadyQueues(), testing::IsSupersetOf(before));
  }
  EXPECT_EQ(resultCounts.size(), 2);
}

TEST_F(ObjectFuzz, HeadroomQueryReturnsErrorOrNonNegativeAmounts) {
  Engine engine(Topology::parse(Topology::kDefault).value());
  engine.setTime(absl::FromCivil(absl::CivilHour(2027, 3, 1, 12), absl::UTCTimeZone()));
  loadSeeds(engine);
  engine.decide();
  const StringList queries{"team|gpu||cpu=1,nvidia.com/gpu=2|rack=r2|node=a|2h|30m",
                           "top|*|team|memory=1Gi|||2027-03-02T00:00:00Z"};
  fuzz(queries, 10'000, [&](const std::string& text) {
    StringList parts = absl::StrSplit(text, '|');
    parts.resize(8);
    const auto response =
        engine.getHeadroom({parts[0], parts[1], parts[2], parts[3], parts[4], parts[5], parts[6], parts[7]});
    EXPECT_TRUE(response ? response->fits.value_or(0) >= 0 : !response.error().message.empty());
    if (!response) return false;
    for (const auto& [resource, amount] : response->total) EXPECT_GE(amount, Amount()) << resource;
    return true;
  });
}

TEST_F(ObjectFuzz, YamlRoundTrips) {
  const StringList documents{"a: [1, '2', {b: null}]\nc: &x {d: yes}\n---\n- 1e3\n",
                             "base: &b {x: 0.5}\nmore: {<<: *b, y: \"\\t\"}\n"};
  fuzz(documents, 3000, [](const std::string& text) {
    const auto values = kube::parseYaml(text);
    if (!values) return false;
    for (const json& value : *values) {
      const json clean = json::parse(kube::serializeJson(json::array({value})));
      const std::vector<json> reparsed = kube::parseYaml(kube::toYaml(clean)).value_or(std::vector<json>());
      // YAML cannot represent noncharacters such as U+FFFF, so the library writes U+FFFD.
      const auto countReplacementCharacters = [](const json& it) {
        return std::vector<std::string>(absl::StrSplit(it.dump(), "\uFFFD")).size();
      };
      if (countReplacementCharacters(reparsed) > countReplacementCharacters(clean)) continue;
      EXPECT_EQ(reparsed, std::vector<json>(1, clean));
    }
    return true;
  });
}

struct NullTelemetry : Telemetry {
  void recordRequest(std::string_view, std::string_view, Duration) override {}
  void recordApiWrite(std::string_view, bool) override {}
  void recordEviction(std::string_view, bool) override {}
  void recordLocalityWait(std::string_view, Duration) override {}
};

class RequestFuzz : public ObjectFuzz {
 protected:
  RequestFuzz() {
    engine.runUpdate([&](Engine& it) { loadSeeds(it); });
  }

  std::string mutateRequestBody(const json& request) {
    const std::string text = kube::serializeJson(mutateJson(request));
    return randomOneIn(10) ? mutateText(text, dictionary) : text;
  }

  void TearDown() override {
    EXPECT_EQ(engine.runQuery(auditAccounting), "");
    EXPECT_GT(statusCounts[200], 0);
    EXPECT_GT(statusCounts[400], 0);
    EXPECT_EQ(statusCounts.size(), 2);
    ObjectFuzz::TearDown();
  }

  SharedEngine engine{Topology::parse(Topology::kDefault).value()};
  NullTelemetry telemetry;
  std::map<int, int> statusCounts;
};

TEST_F(RequestFuzz, ExtenderReturnsJsonOr400) {
  kube::Api rejectingApi(nullptr, [] { return false; });
  extender::Extender extender(engine, rejectingApi, telemetry, [] { return kube::kNoTerm; });
  const std::vector<Route> routes = extender.makeRoutes();
  for (uint64_t i = 0; i < scaleByRounds(3000) && !HasFailure(); ++i) {
    const json& pod = pickRandom(pods);
    // One body with the fields of all four verbs.
    json request =
        json::parse(R"({"NodeNames": ["a", "b"], "PodNamespace": "team", "Node": "a", "NodeNameToMetaVictims":
        {"a": {"Pods": [{"UID": "web"}], "NumPDBViolations": 0}}, "Nodes": {"items": [{"metadata": {"name": "b"}}]}})");
    request.update({{"Pod", pod}, {"PodName", pod["metadata"]["name"]}, {"PodUID", pod["metadata"]["uid"]}});
    const Response httpResponse = pickRandom(routes).handler({recordInput(mutateRequestBody(request)), {}});
    ++statusCounts[httpResponse.status];
    EXPECT_TRUE(httpResponse.status != 200 || json::accept(httpResponse.body)) << httpResponse.body;
  }
}

TEST_F(RequestFuzz, WebhookReturnsResponseWithRequestUidOr400) {
  controller::Webhook webhook(engine, telemetry);
  const std::vector<Route> routes = webhook.makeRoutes();
  for (uint64_t round = 0; round < scaleByRounds(4) && !HasFailure(); ++round) {
    // The webhook retries before it rejects a pod, so the requests run concurrently.
    std::vector<std::pair<std::string, std::future<Response>>> requests(250);
    for (auto& [body, httpResponse] : requests) {
      body = mutateRequestBody(
          {{"request",
            {{"uid", "review"}, {"namespace", "team"}, {"dryRun", randomOneIn(2)}, {"object", pickRandom(pods)}}}});
      httpResponse =
          std::async(std::launch::async, [&body, &route = pickRandom(routes)] { return route.handler({body, {}}); });
    }
    for (auto& [body, pending] : requests) {
      const Response httpResponse = pending.get();
      ++statusCounts[httpResponse.status];
      if (httpResponse.status != 200) continue;
      SCOPED_TRACE(body);
      const json response = json::parse(httpResponse.body).at("response");
      EXPECT_EQ(response.at("uid").get<std::string>(),
                kube::Field::parse(body).value()["request"]["uid"].asStringView());
      EXPECT_NE(response.at("allowed").get<bool>(), response.contains("status"));
      std::string patch;
      EXPECT_TRUE(!response.contains("patch") ||
                  (absl::Base64Unescape(response.value("patch", ""), &patch) && json::accept(patch)));
    }
  }
}

}  // namespace
}  // namespace allot
