#pragma once

#include "bench/benchmarks.h"
#include "sandbox/allot_server.h"
#include "sandbox/pod_view.h"
#include "sandbox/scheduler.h"

namespace allot::bench {

using namespace std::chrono_literals;
using sandbox::Clock;
using sandbox::Manifest;
using sandbox::PodState;

enum class Setup { Bare, Allot };

struct RunResult {
  double podsPerSecond = 0;  // bound pods, from the first creation to the last binding
  double seconds = 0;
  std::map<std::string, double> cpuPerPod;  // milliseconds, by process
};

// A control plane that switches between a bare kube-scheduler and Allot with its webhook.
class BenchmarkFixture {
 public:
  BenchmarkFixture(const Settings& settings, const sandbox::ControlPlaneOptions& options);

  // 5,000 identical nodes would be 125 racks in 3 zones.
  void addNodes(int count, std::string_view resources = "cpu=32,memory=128Gi");
  // Queues and namespaces team-0, team-1 and so on, each with a guarantee and a max that it will not reach.
  void addTeams(int count);

  // Removes all pods and workloads, and restarts the scheduler.
  void reset(Setup setup);
  // Times `submit` until `expected` pods are bound or, without that, until every pod is bound or unschedulable.
  RunResult measureRun(const std::function<void()>& submit, std::optional<int> expected);
  static void waitOrThrow(const std::function<bool()>& condition, std::string_view description);
  // Waits until the processes' CPU usage is near zero.
  void waitUntilIdle();
  // The API server's count of writes to pods, events and Allot's resources.
  double getWriteCount();

  sandbox::ControlPlane controlPlane;
  sandbox::Cluster cluster;
  sandbox::AllotServer allot;
  std::optional<sandbox::Scheduler> scheduler;
  std::optional<sandbox::PodView> pods;

 private:
  std::map<std::string, double> getCpuSeconds();
  void deleteWorkloads();
};

// Alternates two kinds of run, and prints the medians and the median ratio of the second's rate to the first's.
struct Variant {
  std::string name;
  std::function<RunResult()> run;
};
void compareVariants(const Settings& settings, std::string_view title, const std::vector<Variant>& variants);

}  // namespace allot::bench
