#pragma once

#include <map>

#include "bench/replay_server.h"

namespace allot::bench {

// The objects of a large, busy cluster, as an API server would send them. They are the same at each call.
//
// Six labels divide the nodes into 64 partitions. Each of 20 departments has a share of all of those, and each of its
// 49 teams has a namespace and a share of `default` and of four others. A node runs 3 DaemonSet pods and 27 pods of
// teams, which have 12 workloads each. Reservations are spread over the next 35 days.
struct LargeCluster {
  static constexpr int kPodsPerNode = 30;

  LargeCluster(int nodeCount, int reservationCount);

  std::map<std::string, std::vector<ReplayServer::Object>> collections;
};

// A pod of about 5 KB. It is pending if `node` is empty.
struct PodParameters {
  std::string name;
  std::string team;
  std::string ownerKind = "Job";
  int workload = 0;
  std::string labels;  // its allot.dev/labels
  std::string node;
  std::string partition;
};
std::string makePodJson(const PodParameters& pod);

std::string getNodeName(int number);
std::string getTeamName(int number);

}  // namespace allot::bench
