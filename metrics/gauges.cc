#include "metrics/gauges.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <charconv>
#include <cmath>
#include <deque>

namespace allot::metrics {
namespace {

using prometheus::MetricFamily;

MetricFamily makeGaugeFamily(std::string name, std::string_view help) {
  return {std::move(name), std::string(help), prometheus::MetricType::Gauge};
}

void addSample(MetricFamily& family, std::vector<prometheus::ClientMetric::Label> labels, double value) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  metric.gauge.value = value;
}

// Queue and label names need no escaping, but a node can report any resource name.
std::string escapeLabelValue(std::string_view value) {
  return absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
}

// Streams the per-queue gauges, which can be hundreds of thousands of series. Building prometheus-cpp objects for them,
// or even their whole text, would take much of Allot's memory.
class QueueGaugeStream {
 public:
  QueueGaugeStream(const std::vector<QueueReport>& queues, std::string suffix) : suffix_(std::move(suffix)) {
    for (const QueueReport& queue : queues) {
      for (const auto& [partition, rows] : queue.partitions) {
        for (const QueueAmounts& row : rows) {
          Series& series = series_.emplace_back(absl::StrCat("{queue=\"", queue.name, "\",partition=\"", partition,
                                                             "\",resource=\"", escapeLabelValue(row.resource), "\"} "));
          std::ranges::transform(kQueueAmountFields, series.values.begin(), [&](const QueueAmountField& amountField) {
            return (row.*amountField.field).toDouble();
          });
        }
      }
    }
  }

  std::string operator()() {
    constexpr size_t kSeriesPerChunk = 1000;
    if (series_.empty() || fieldIndex_ == kQueueAmountFields.size()) return std::exchange(suffix_, {});
    const std::string name = absl::StrCat("allot_queue_", kQueueAmountFields[fieldIndex_].name);
    std::string text;
    if (seriesIndex_ == 0)
      text = absl::StrCat("# HELP ", name, " ", kQueueAmountFields[fieldIndex_].description, "\n# TYPE ", name,
                          " gauge\n");
    for (const size_t end = std::min(series_.size(), seriesIndex_ + kSeriesPerChunk); seriesIndex_ < end;
         ++seriesIndex_) {
      const double value = series_[seriesIndex_].values[fieldIndex_];
      std::array<char, 32> digits{};
      const bool isInteger = std::abs(value) < 1e18 && value == std::floor(value);
      const char* digitsEnd = isInteger ? std::to_chars(digits.begin(), digits.end(), static_cast<int64_t>(value)).ptr
                                        : std::to_chars(digits.begin(), digits.end(), value).ptr;
      absl::StrAppend(&text, name, series_[seriesIndex_].labels, std::string_view(digits.data(), digitsEnd), "\n");
    }
    if (seriesIndex_ == series_.size()) {
      seriesIndex_ = 0;
      ++fieldIndex_;
    }
    return text;
  }

 private:
  struct Series {
    std::string labels;
    std::array<double, kQueueAmountFields.size()> values{};
  };

  std::deque<Series> series_;
  std::string suffix_;
  size_t fieldIndex_ = 0;
  size_t seriesIndex_ = 0;
};

void collectQueues(const std::vector<QueueReport>& queues, std::vector<MetricFamily>& families) {
  MetricFamily ready = makeGaugeFamily("allot_queue_ready", "1 if the queue is valid, else 0.");
  MetricFamily pods = makeGaugeFamily("allot_queue_pods", "Pods in the queue and its descendants, by state.");
  MetricFamily bypassed =
      makeGaugeFamily("allot_queue_bypassed_pods", "Pods charged to the queue that reached their node without Allot.");
  for (const QueueReport& queue : queues) {
    addSample(ready, {{"queue", queue.name}, {"parent", queue.parent}}, queue.errorMessage.empty() ? 1 : 0);
    addSample(pods, {{"queue", queue.name}, {"state", "running"}}, static_cast<double>(queue.running));
    addSample(pods, {{"queue", queue.name}, {"state", "waiting"}}, static_cast<double>(queue.waiting));
    addSample(bypassed, {{"queue", queue.name}}, static_cast<double>(queue.bypassed));
  }
  families.insert(families.end(), {std::move(ready), std::move(pods), std::move(bypassed)});
}

void collectPartitions(const std::vector<PartitionReport>& partitions, std::vector<MetricFamily>& families) {
  MetricFamily capacity = makeGaugeFamily("allot_partition_capacity",
                                          "What ready, uncordoned nodes have, less what pods without a queue hold.");
  MetricFamily free = makeGaugeFamily("allot_partition_free", "What no pod holds on those nodes.");
  MetricFamily reserved =
      makeGaugeFamily("allot_partition_reserved", "The part of the free room that is kept for someone.");
  for (const PartitionReport& partition : partitions) {
    for (const auto& [resource, amount] : partition.capacity) {
      const std::vector<prometheus::ClientMetric::Label> labels{{"partition", partition.name}, {"resource", resource}};
      addSample(capacity, labels, amount.toDouble());
      addSample(free, labels, partition.free[resource].toDouble());
      addSample(reserved, labels, partition.reserved[resource].toDouble());
    }
  }
  families.insert(families.end(), {std::move(capacity), std::move(free), std::move(reserved)});
}

void collectReservations(const ReservationSummary& summary, std::vector<MetricFamily>& families) {
  MetricFamily phases = makeGaugeFamily("allot_reservations", "Reservations, by phase.");
  for (const auto& [phase, count] : summary.phases)
    addSample(phases, {{"phase", std::string(toString(phase))}}, static_cast<double>(count));
  MetricFamily atRisk = makeGaugeFamily("allot_reservations_at_risk", "Reservations that may not be delivered.");
  addSample(atRisk, {}, static_cast<double>(summary.atRisk));

  MetricFamily booked = makeGaugeFamily("allot_reservation_booked", "What an open reservation was promised.");
  MetricFamily delivered = makeGaugeFamily("allot_reservation_delivered",
                                           "The part of that which its pods hold, or is free and kept for them.");
  MetricFamily used = makeGaugeFamily("allot_reservation_used", "What its pods hold.");
  MetricFamily lateness =
      makeGaugeFamily("allot_reservation_lateness_seconds", "The time from its start until all of its room was free.");
  for (const ActiveReservationReport& reservation : summary.active) {
    std::vector<prometheus::ClientMetric::Label> labels{{"namespace", reservation.namespaceName},
                                                        {"reservation", reservation.name},
                                                        {"queue", reservation.queue},
                                                        {"partition", reservation.partition}};
    addSample(lateness, labels, absl::ToDoubleSeconds(reservation.lateness));
    labels.push_back({"resource", ""});
    for (const auto& [resource, amount] : reservation.reserved) {
      labels.back().value = resource;
      addSample(booked, labels, amount.toDouble());
      addSample(delivered, labels, reservation.delivered[resource].toDouble());
      addSample(used, labels, reservation.used[resource].toDouble());
    }
  }
  families.insert(families.end(), {std::move(phases), std::move(atRisk), std::move(booked), std::move(delivered),
                                   std::move(used), std::move(lateness)});
}

}  // namespace

std::function<std::string()> renderGauges(SharedEngine& engine, const std::string& suffix) {
  std::vector<MetricFamily> families;
  addSample(families.emplace_back(makeGaugeFamily("allot_leader", "1 on the replica that decides, else 0.")), {},
            engine.isActive() ? 1 : 0);
  // Gauges from a partial list would look like an idle cluster, and a follower's would double every sum.
  if (!engine.isActive()) return QueueGaugeStream({}, prometheus::TextSerializer().Serialize(families) + suffix);
  const std::vector<QueueReport> queues = engine.getQueueReports();
  collectQueues(queues, families);
  collectPartitions(engine.runQuery([](Engine& it) { return it.getPartitionReports(); }), families);
  collectReservations(engine.runQuery([](Engine& it) { return it.summarizeReservations(); }), families);
  return QueueGaugeStream(queues, prometheus::TextSerializer().Serialize(families) + suffix);
}

}  // namespace allot::metrics
