#pragma once

// The results of a simulation. Times are offsets from its start.

#include <map>

#include "core/api/reason.h"
#include "core/api/reports.h"

namespace allot::cli {

struct PodResult {
  std::string name;
  std::string namespaceName;
  std::string queue;
  NamedResources request;
  Duration submitted;
  std::optional<Duration> started;  // of the first attempt
  std::optional<Duration> finished;
  bool preexisting = false;  // already bound in the manifests
  Duration runTime;          // time on a node, summed over all attempts
  int64_t evictions = 0;
  std::string node;  // of its last attempt, unless that was evicted
  std::string partition;
  std::optional<Reason> waiting;  // at the end of the simulation
};

// One occurrence of a reservation.
struct ReservationResult {
  std::string key;
  std::string queue;
  Duration opened;
  std::string problem;  // empty if all reserved resources were available on time
};

// Of a queue and its descendants.
struct QueueResults {
  std::string name;
  std::string parent;
  int64_t pods = 0;
  int64_t started = 0;
  int64_t finished = 0;
  int64_t evictions = 0;
  int64_t reservations = 0;
  int64_t reservationsMet = 0;
  // From submission to the first start, among the pods that started.
  std::optional<Duration> medianWait;
  std::optional<Duration> p95Wait;
  std::optional<Duration> maxWait;
  std::map<std::string, double> utilisation;    // by resource, the mean fraction of capacity in use
  std::map<std::string, int64_t> stillWaiting;  // by reason code
};

struct SimulationResults {
  Duration span;
  std::vector<PodResult> pods;
  std::vector<ReservationResult> reservations;
  std::vector<QueueResults> queues;
  QueueResults total;
};

// Computes the per-queue and total statistics. Pods without a queue are counted under "(none)".
void computeQueueResults(SimulationResults& results, const std::vector<QueueReport>& queues,
                         const NamedResources& capacity);

// One run, or two side by side.
void printResults(const std::vector<SimulationResults>& runs, bool withPods);

}  // namespace allot::cli
