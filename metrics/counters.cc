#include "metrics/counters.h"

namespace allot::metrics {
namespace {

const prometheus::Histogram::BucketBoundaries kLatencyBuckets = {0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005,
                                                                 0.01,    0.025,  0.1,     0.25,   1,     5};
const prometheus::Histogram::BucketBoundaries kWaitBuckets = {0.1, 1, 5, 10, 30, 60, 300, 1800};

}  // namespace

Counters::Counters()
    : requestCount_(prometheus::BuildCounter()
                        .Name("allot_requests_total")
                        .Help("Calls to the extender and the webhook, by verb and outcome.")
                        .Register(registry_)),
      requestDuration_(prometheus::BuildHistogram()
                           .Name("allot_request_duration_seconds")
                           .Help("Time taken to answer the extender's and the webhook's calls.")
                           .Register(registry_)),
      apiWriteCount_(
          prometheus::BuildCounter()
              .Name("allot_api_writes_total")
              .Help("Writes to the API server, by kind and outcome, and for evictions by the victim's queue.")
              .Register(registry_)),
      localityWait_(prometheus::BuildHistogram()
                        .Name("allot_locality_wait_seconds")
                        .Help("Time that bound pods waited for locality alone, by the level that they reached.")
                        .Register(registry_)) {}

void Counters::recordRequest(std::string_view verb, std::string_view outcome, Duration latency) {
  requestCount_.Add({{"verb", std::string(verb)}, {"outcome", std::string(outcome)}}).Increment();
  requestDuration_.Add({{"verb", std::string(verb)}}, kLatencyBuckets).Observe(absl::ToDoubleSeconds(latency));
}

void Counters::recordApiWrite(std::string_view kind, bool succeeded) {
  apiWriteCount_.Add({{"kind", std::string(kind)}, {"outcome", succeeded ? "done" : "failed"}}).Increment();
}

void Counters::recordEviction(std::string_view queue, bool succeeded) {
  apiWriteCount_.Add({{"kind", "evict"}, {"outcome", succeeded ? "done" : "failed"}, {"queue", std::string(queue)}})
      .Increment();
}

void Counters::recordLocalityWait(std::string_view level, Duration waitTime) {
  localityWait_.Add({{"level", std::string(level)}}, kWaitBuckets).Observe(absl::ToDoubleSeconds(waitTime));
}

}  // namespace allot::metrics
