#pragma once

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "service/telemetry.h"

namespace allot::metrics {

// Prometheus counters and histograms. A deleted queue keeps its eviction count until Allot restarts.
class Counters : public Telemetry {
 public:
  Counters();

  void recordRequest(std::string_view verb, std::string_view outcome, Duration latency) override;
  void recordApiWrite(std::string_view kind, bool succeeded) override;
  void recordEviction(std::string_view queue, bool succeeded) override;
  void recordLocalityWait(std::string_view level, Duration waitTime) override;

  [[nodiscard]] std::vector<prometheus::MetricFamily> collectFamilies() const { return registry_.Collect(); }

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& requestCount_;
  prometheus::Family<prometheus::Histogram>& requestDuration_;
  prometheus::Family<prometheus::Counter>& apiWriteCount_;
  prometheus::Family<prometheus::Histogram>& localityWait_;
};

}  // namespace allot::metrics
