#pragma once

#include "controller/write_loop.h"
#include "kube/objects/status.h"

namespace allot::controller {

// Keeps the status of Queues and NodeLabels current, at a bounded rate. Thread-safe.
class StatusWriter {
 public:
  StatusWriter(SharedEngine& engine, kube::Api& api, Telemetry& telemetry);

  // Objects are keyed by their API path.
  void onUpdate(const std::string& path, kube::StoredStatus stored);
  void onDelete(const std::string& path);

 private:
  std::vector<std::string> listOutdatedPaths();
  WriteLoop::Patch makePatch(const std::string& path);

  SharedEngine& engine_;
  std::mutex mutex_;  // Guards stored_ and anySpecChanged_.
  std::map<std::string, kube::StoredStatus> stored_;
  bool anySpecChanged_ = false;

  // State of the last report. Only the loop's thread uses these.
  std::optional<uint64_t> reportedUpdateCount_;  // SharedEngine::getUpdateCount() at the last report
  uint64_t polledUpdateCount_ = 0;               // the same at the previous poll
  Duration reportDuration_;
  std::optional<Time> writtenAt_;  // nullopt until its writes complete
  std::map<std::string, std::string> patches_;
  WriteLoop loop_;
};

}  // namespace allot::controller
