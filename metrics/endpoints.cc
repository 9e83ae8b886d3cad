#include "metrics/endpoints.h"

#include <absl/strings/str_cat.h>
#include <prometheus/text_serializer.h>

#include <nlohmann/json.hpp>

#include "metrics/gauges.h"
#include "metrics/json_encoding.h"
#include "metrics/page/status_page.h"

namespace allot::metrics {
namespace {

using nlohmann::json;

Response makeJsonResponse(int status, const json& body) {
  return {status, body.dump(-1, ' ', false, json::error_handler_t::replace) + "\n"};
}

Result<HeadroomQuery> parseQuery(const Request& request) {
  static const std::map<std::string_view, std::string HeadroomQuery::*> kParameters = {
      {"queue", &HeadroomQuery::queue},
      {"labels", &HeadroomQuery::labels},
      {"namespace", &HeadroomQuery::namespaceName},
      {"fits", &HeadroomQuery::fits},
      {"locality", &HeadroomQuery::locality},
      {"at", &HeadroomQuery::at},
      {"for", &HeadroomQuery::length},
      {"avoid", &HeadroomQuery::avoid}};
  HeadroomQuery query;
  for (const auto& [name, value] : request.query) {
    const auto entry = kParameters.find(name);
    if (entry == kParameters.end()) {
      std::vector<std::string_view> names;
      names.reserve(kParameters.size());
      for (const auto& parameter : kParameters) names.push_back(parameter.first);
      return std::unexpected(
          absl::StrCat("there is no parameter ", quote(name),
                       value.empty() ? "; in a URL, && is written %26%26" : formatSuggestion(name, names)));
    }
    if (request.query.count(name) > 1) return std::unexpected(absl::StrCat(name, " is given twice"));
    query.*entry->second = value;
  }
  return query;
}

Response handleHeadroom(SharedEngine& engine, const Request& request) {
  if (!engine.isReady()) return makeJsonResponse(503, {{"error", "Allot is still loading the cluster's state"}});
  const Result<HeadroomQuery> query = parseQuery(request);
  if (!query) return makeJsonResponse(400, {{"error", query.error()}});
  const auto headroom = engine.runQuery([&](Engine& it) { return it.getHeadroom(*query); });
  if (!headroom) return makeJsonResponse(headroom.error().notFound ? 404 : 400, {{"error", headroom.error().message}});

  return makeJsonResponse(200, encodeHeadroom(*headroom));
}

constexpr const char* kScrapeContentType = "text/plain; version=0.0.4; charset=utf-8";

std::string renderFlagGauge(std::string_view name, std::string_view help, bool value) {
  return absl::StrCat("# HELP ", name, " ", help, "\n# TYPE ", name, " gauge\n", name, value ? " 1\n" : " 0\n");
}

std::string renderProcessSeries(const std::vector<prometheus::MetricFamily>& counters, const ProcessState& state) {
  std::string text = prometheus::TextSerializer().Serialize(counters);
  if (const std::optional<bool> active = state.isSchedulerActive()) {
    text += renderFlagGauge("allot_scheduler_active", "1 if this replica's kube-scheduler renews its Lease, else 0.",
                            *active);
  }
  return text;
}

std::vector<prometheus::MetricFamily> omitQueueSeries(std::vector<prometheus::MetricFamily> families) {
  for (prometheus::MetricFamily& family : families) {
    std::erase_if(family.metric, [](const prometheus::ClientMetric& series) {
      return std::ranges::contains(series.label, "queue", &prometheus::ClientMetric::Label::name);
    });
  }
  return families;
}

Response handleScrape(SharedEngine& engine, const Counters& counters, const ProcessState& state) {
  return {.contentType = kScrapeContentType,
          .getNextChunk = renderGauges(engine, renderProcessSeries(counters.collectFamilies(), state))};
}

}  // namespace

Response scrapeProcess(const SharedEngine& engine, const Counters& counters, const ProcessState& state) {
  return {200,
          absl::StrCat(
              renderFlagGauge("allot_metrics_redacted", "1 if series are omitted for lack of a bearer token.", true),
              renderFlagGauge("allot_leader", "1 on the replica that decides, else 0.", engine.isActive()),
              renderProcessSeries(omitQueueSeries(counters.collectFamilies()), state)),
          kScrapeContentType};
}

ServerOptions makeServerOptions(ListenAddress address) { return {.address = std::move(address), .maxBodyBytes = 1024}; }

std::vector<Route> makeRoutes(SharedEngine& engine, const Counters& counters, const ProcessState& state) {
  constexpr auto kGet = Route::Method::Get;
  return {
      {kGet, "/", [&](const Request& request) { return renderStatusPage(engine, request); }},
      {kGet, "/metrics", [&, state](const Request&) { return handleScrape(engine, counters, state); }},
      {kGet, "/v1/headroom", [&](const Request& request) { return handleHeadroom(engine, request); }},
      {kGet, "/healthz", [](const Request&) { return Response::text(200, "ok\n"); }},
      {kGet, "/readyz",
       [state](const Request&) {
         return state.isReady() ? Response::text(200, "ok\n") : Response::text(503, "not ready\n");
       }},
  };
}

}  // namespace allot::metrics
