#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "kube/client/connection.h"

namespace allot::kube {

// What the server does with one request.
struct ScriptedResponse {
  std::vector<std::string> segments;  // Written one by one, with pauses between them.
  bool closesConnection = false;
};

ScriptedResponse makeResponse(int status, const std::string& body, const std::string& headers = "");
// A 200 that sends each segment as a chunk, and then ends.
ScriptedResponse makeChunkedResponse(const std::vector<std::string>& segments);

// Injects faults that a real API server cannot be made to produce. Requests past the end of `script` get no response.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::vector<ScriptedResponse> script);
  ~ScriptedServer();

  [[nodiscard]] std::shared_ptr<Connection> makeConnection(const std::string& scheme = "http") const;
  [[nodiscard]] std::string getUrl(const std::string& scheme = "http") const;
  // Whole requests, with their headers and bodies.
  [[nodiscard]] std::vector<std::string> getRequests() const;
  [[nodiscard]] int getAcceptedCount() const { return acceptedCount_; }
  [[nodiscard]] int getClosedCount() const { return closedCount_; }

 private:
  void serveClient(const std::stop_token& stop, int client);

  const std::vector<ScriptedResponse> script_;
  const int port_;
  const int listener_;
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::atomic<int> acceptedCount_ = 0;
  std::atomic<int> closedCount_ = 0;
  std::jthread thread_;
};

}  // namespace allot::kube
