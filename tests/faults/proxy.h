#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "kube/client/http.h"
#include "sandbox/control_plane.h"
#include "socket.h"

namespace allot::sandbox {

enum class Fault {
  None,
  // The API server never sees the request.
  Throttled,
  ServerError,
  LostRequest,
  // The API server executes the request.
  ErrorAfterSuccess,
  LostReply,
  LateReply,    // which waits for release()
  LateRequest,  // whose connection breaks at once, but which arrives after release()
  // The watch starts from an expired resourceVersion.
  Expired,
};

// A loopback proxy between Allot and the real API server. Injects the fault that a rule selects for each request.
// Thread-safe.
class Proxy {
 public:
  // Called for one request at a time.
  using FaultRule = std::function<Fault(const kube::HttpRequest&)>;

  // It calls the API server as the user "allot".
  explicit Proxy(const ControlPlane& controlPlane);
  ~Proxy();

  [[nodiscard]] const std::string& getKubeconfigPath() const { return kubeconfig_; }
  // Without a rule, every call passes.
  void setFaultRule(FaultRule rule = {});
  void closeWatches();
  // Delivers the requests and replies that are currently delayed.
  void release();
  // How often the fault has been injected. LateReply counts once the API server has responded.
  [[nodiscard]] int getInjectedCount(Fault fault);

 private:
  struct Client {
    explicit Client(int descriptor) : socket(descriptor) {}

    Socket socket;
    bool watching = false;
    std::jthread thread;
  };

  void serve(const std::stop_token& stop, Client& client);
  // Returns whether the connection stays open.
  bool forwardRequest(kube::HttpRequest request, Fault fault, Socket& client, kube::HttpClient& server);
  void injectFault(Fault fault, const std::stop_token& stop);

  const std::string serverUrl_;
  const kube::HttpOptions serverOptions_;
  const std::string token_;
  std::string kubeconfig_;
  const int listener_;
  std::mutex mutex_;
  std::condition_variable_any released_;
  int releaseCount_ = 0;
  FaultRule rule_;
  std::map<Fault, int> injectedCounts_;
  std::list<Client> clients_;
  std::jthread acceptor_;
};

inline bool isWatch(const kube::HttpRequest& request) { return request.path.contains("watch=true"); }
inline bool isBinding(const kube::HttpRequest& request) { return request.path.contains("/binding"); }

}  // namespace allot::sandbox
