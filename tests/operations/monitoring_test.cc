#include <absl/strings/str_replace.h>

#include "installation.h"
#include "sandbox/ports.h"

namespace allot::sandbox {
namespace {

// A real Prometheus with Allot's alert rules. They are shortened: `for` is 0s, and rates are over 5 s.
class Prometheus {
 public:
  Prometheus(const ControlPlane& controlPlane, const std::string& target)
      : address_(formatLoopbackAddress(allocatePort())) {
    const TempDirectory& files = controlPlane.getTempDirectory();
    json rules = yamlToJson(absl::StrReplaceAll(readText("metrics/monitoring/alerts.yaml"), {{"[5m]", "[5s]"}}));
    for (json& rule : rules["groups"][0]["rules"]) {
      rule["for"] = "0s";
      alerts.insert(rule.value("alert", ""));
    }
    json config = yamlToJson(
        "{global: {scrape_interval: 500ms, evaluation_interval: 500ms}, scrape_configs: [{job_name: allot}]}");
    config["rule_files"] = {files.write("rules.json", rules.dump())};
    config["scrape_configs"][0]["static_configs"][0]["targets"] = {target};
    process_.emplace(Command{"prometheus", "--config.file=" + files.write("prometheus.json", config.dump()),
                             "--storage.tsdb.path=" + files.getPath("prometheus"), "--web.listen-address=" + address_},
                     Redirects{controlPlane.getLogPath("prometheus")});
    process_->waitUntilReady([&] { return get("/-/ready").status == 200; });
  }

  [[nodiscard]] json callApi(const std::string& path) const {
    const kube::HttpResponse reply = get("/api/v1/" + path);
    if (reply.status != 200) throw Error(absl::StrCat(path, ": ", reply.body));
    return json::parse(reply.body)["data"];
  }
  [[nodiscard]] json query(const std::string& expression) const {
    return callApi("query?query=" + kube::urlEscape(expression))["result"];
  }

  // The summaries of the alerts that fire, by name.
  [[nodiscard]] std::multimap<std::string, std::string> getFiringAlerts() const {
    std::multimap<std::string, std::string> found;
    const json active = callApi("alerts")["alerts"];
    for (const json& alert : active) {
      EXPECT_THAT(alert["annotations"].dump(), testing::Not(HasSubstr("error expanding")));
      found.emplace(alert["labels"]["alertname"], alert["annotations"]["summary"]);
    }
    return found;
  }

  std::set<std::string> alerts;

 private:
  [[nodiscard]] kube::HttpResponse get(const std::string& path) const {
    return kube::HttpClient("http://" + address_).get(path).value_or(kube::HttpResponse());
  }

  std::string address_;
  std::optional<Process> process_;
};

class Monitoring : public Installation {
 protected:
  void TearDown() override {
    for (const Manifest& manifest : denyBindingPolicy_) cluster.remove(manifest);
    Installation::TearDown();
  }

  // Causes one instance of each alert's condition.
  void triggerAlerts() {
    cluster.createAll(denyBindingPolicy_);
    cluster.createAll({makeQueue("orphan", "{parent: missing}"),
                       makeOpenQueue("hungry", "[{labels: default, guaranteed: {cpu: 2}}]")});
    cluster.create(makePod("stuck", "cpu=1,memory=1Ti").withQueue("hungry"));
    cluster.create(makePod("sneaked", "cpu=3").inNamespace(kNamespace).withQueue("small").onNode("n"));
    ASSERT_MATCHES_WITHIN_TIMEOUT(
        getErrorMessage(cluster.getApi().post("/api/v1/namespaces/default/pods/doomed/binding?dryRun=All",
                                              R"({"metadata": {"name": "doomed"}, "target": {"name": "n"}})")),
        HasSubstr("no-binds"));
    cluster.create(makePod("doomed").withQueue("large").withLabelExpression("spare"));

    // Of two reservations, one loses the only node that is large enough.
    const auto withReservedPartition = [](const Manifest& manifest) {
      Manifest changed = manifest;
      changed.value["spec"]["stages"][0]["labels"] = "booked";
      return changed;
    };
    const Manifest lost = withReservedPartition(makeReservation("lost", "booker", 16));
    cluster.createAll({makeNode("big", "cpu=16", "pool=booked"), makeNode("little", "cpu=8", "pool=booked"),
                       makeNodeLabel("booked", "pool=booked"),
                       makeOpenQueue("booker", "[{labels: booked, guaranteed: {all: 100%}}]")});
    ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(makeNodeLabel("booked")).value("/status/nodes"_json_pointer, 0), 2);
    cluster.createAll({withReservedPartition(makeReservation("kept", "booker", 1)), lost}, 1);
    ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(lost).value("/status/phase"_json_pointer, ""), "Active");
    cluster.remove(makeNode("big"));
  }

  static void expectDataInEveryPanel(const Prometheus& prometheus) {
    const json dashboard = json::parse(readText("metrics/monitoring/dashboard.json"));
    for (const json& panel : dashboard["panels"]) {
      for (const json& target : panel["targets"]) {
        const std::string expression = absl::StrReplaceAll(
            target.value("expr", ""),
            {{"$queue", ".*"}, {"$partition", ".*"}, {"$resource", "cpu"}, {"$__rate_interval", "1m"}});
        const auto isNumber = [](const json& series) { return series["value"][1] != "NaN"; };
        EXPECT_TRUE(waitUntil([&] { return std::ranges::any_of(prometheus.query(expression), isNumber); }, 10s))
            << expression;
      }
    }
    for (const json& variable : dashboard["templating"]["list"]) {
      if (variable["type"] != "query") continue;
      const std::string query = variable["query"];  // label_values(METRIC, LABEL)
      const size_t open = query.find('(') + 1;
      const size_t comma = query.find(", ");
      EXPECT_FALSE(prometheus
                       .callApi(absl::StrCat("label/", query.substr(comma + 2, query.size() - comma - 3),
                                             "/values?match%5B%5D=", query.substr(open, comma - open)))
                       .empty())
          << query;
    }
  }

 private:
  const std::vector<Manifest> denyBindingPolicy_{
      makeReleaseObject("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "no-binds").withSpec(R"(
          matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]}
          validations: [{expression: 'false'}])"),
      makeReleaseObject("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "no-binds")
          .withSpec("{policyName: no-binds, validationActions: [Deny]}")};
};

TEST_F(Monitoring, EveryQueryHasDataAndEveryAlertFiresOnlyOnFault) {
  using testing::Key;
  using testing::Pair;
  install("{replicas: 0}");
  cluster.patch(makeNamespace(kNamespace), "metadata: {labels: null}");
  cluster.createAll({makeNode("n"), makeNode("spare", "cpu=8,memory=8Gi", "pool=spare"),
                     makeNodeLabel("spare", "pool=spare", false),
                     makeOpenQueue("small", "[{labels: default, guaranteed: {cpu: 1}, max: {cpu: 1}}]"),
                     makeOpenQueue("large", "[{labels: spare}]")});
  AllotServer allot(controlPlane);
  allot.start();
  const Scheduler scheduler(controlPlane, allot.getSchedulerConfig());
  const Prometheus prometheus(controlPlane, allot.getMetricsUrl().substr(std::string_view("http://").size()));

  // Borrowing, and waiting at a max, must not fire an alert.
  cluster.createAll(makePod("small").withQueue("small").replicate(1));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 1);
  cluster.createAll(makePod("large", "cpu=4").withQueue("large").replicate(2));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countBound(), 3);
  cluster.patch(makeQueue("small"), "spec: {borrowIdlePartitions: false}");
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.getCondition(makeQueue("small"), "Ready").value("observedGeneration", 0), 2);
  cluster.create(makePod("capped").withQueue("small"));
  ASSERT_TRUE_WITHIN_TIMEOUT(!prometheus.query("allot_queue_pending > 0").empty() &&
                             prometheus.getFiringAlerts().empty());
  ASSERT_REMAINS_TRUE(prometheus.getFiringAlerts().empty());

  triggerAlerts();
  std::multimap<std::string, std::string> seen;
  const auto collectFiringAlerts = [&] {
    EXPECT_EQ(kube::HttpClient(allot.getExtenderUrl()).post("/filter", "nonsense").value().status, 400);
    for (const auto& alert : prometheus.getFiringAlerts()) {
      if (!std::ranges::contains(seen, alert)) seen.insert(alert);
    }
    return seen;
  };
  ASSERT_MATCHES_WITHIN_TIMEOUT(
      collectFiringAlerts(),
      testing::UnorderedElementsAre(
          Key("AllotBookingAtRisk"), Pair("AllotWritesFail", HasSubstr("bind")),
          Pair("AllotCannotAnswer", HasSubstr("filter")), Pair("AllotQueueBroken", HasSubstr("orphan")),
          Pair("AllotQueueStarves", HasSubstr("hungry")), Pair("AllotQueueOverMax", HasSubstr("small")),
          Pair("AllotIsBypassed", HasSubstr("small"))));
  expectDataInEveryPanel(prometheus);

  allot.kill();
  ASSERT_MATCHES_WITHIN_TIMEOUT(prometheus.getFiringAlerts(), testing::Contains(Key("AllotHasNoLeader")));
  seen.emplace("AllotHasNoLeader", "");
  allot.start({.webhook = false, .flags = {"--lease=allot", "--scheduler-lease=never-renewed"}});
  ASSERT_MATCHES_WITHIN_TIMEOUT(prometheus.getFiringAlerts(), testing::Contains(Key("AllotHasNoScheduler")));
  seen.emplace("AllotHasNoScheduler", "");
  for (const std::string& alert : prometheus.alerts) EXPECT_TRUE(seen.contains(alert)) << alert << " is untested";
}

}  // namespace
}  // namespace allot::sandbox
