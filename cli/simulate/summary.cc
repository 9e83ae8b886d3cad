#include "cli/simulate/results.h"
#include "core/reports/formatting.h"

namespace allot::cli {
namespace {

class QueueAccumulator {
 public:
  void add(const PodResult& pod, Duration span) {
    ++results_.pods;
    results_.started += pod.started ? 1 : 0;
    results_.finished += pod.finished ? 1 : 0;
    results_.evictions += pod.evictions;
    if (pod.started && !pod.preexisting) waitTimes_.push_back(*pod.started - pod.submitted);
    if (pod.waiting) ++results_.stillWaiting[std::string(toString(pod.waiting->code))];
    // With a zero `span`, utilisation is that of the initial state.
    const double timeFraction = span > Duration() ? absl::FDivDuration(pod.runTime, span) : pod.node.empty() ? 0 : 1;
    for (const auto& [resource, amount] : pod.request) meanUsage_[resource] += amount.toDouble() * timeFraction;
  }

  void add(const ReservationResult& reservation, Duration /*span*/) {
    ++results_.reservations;
    results_.reservationsMet += reservation.problem.empty() ? 1 : 0;
  }

  QueueResults finish(std::string name, std::string parent, const NamedResources& capacity) {
    results_.name = std::move(name);
    results_.parent = std::move(parent);
    std::vector<std::string> resources;
    for (const auto& [resource, amount] : capacity) resources.push_back(resource);
    for (const std::string& resource : selectPrimaryResources(std::move(resources))) {
      results_.utilisation[resource] = meanUsage_[resource] / capacity[resource].toDouble();
    }
    if (waitTimes_.empty()) return results_;
    std::ranges::sort(waitTimes_);
    const auto percentile = [&](size_t percent) {
      return waitTimes_[(((waitTimes_.size() * percent) + 99) / 100) - 1];
    };
    results_.medianWait = percentile(50);
    results_.p95Wait = percentile(95);
    results_.maxWait = waitTimes_.back();
    return results_;
  }

 private:
  QueueResults results_;
  std::vector<Duration> waitTimes_;
  std::map<std::string, double> meanUsage_;
};

}  // namespace

void computeQueueResults(SimulationResults& results, const std::vector<QueueReport>& queues,
                         const NamedResources& capacity) {
  std::map<std::string, std::string> parents;
  for (const QueueReport& queue : queues) parents[queue.name] = queue.errorMessage.empty() ? queue.parent : "";
  std::map<std::string, QueueAccumulator> accumulators;
  QueueAccumulator total;
  const auto add = [&](const auto& item) {
    total.add(item, results.span);
    for (std::string queue = item.queue.empty() ? "(none)" : item.queue; !queue.empty(); queue = parents[queue]) {
      accumulators[queue].add(item, results.span);
    }
  };
  std::ranges::for_each(results.pods, add);
  std::ranges::for_each(results.reservations, add);
  for (const auto& [name, parent] : parents)
    results.queues.push_back(accumulators[name].finish(name, parent, capacity));
  results.total = total.finish("(all)", "", capacity);
}

}  // namespace allot::cli
