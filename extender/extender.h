#pragma once

#include <condition_variable>
#include <mutex>

#include "extender/protocol.h"
#include "kube/client/api.h"
#include "kube/objects/encode.h"
#include "service/http_server.h"
#include "service/shared_engine.h"
#include "service/telemetry.h"

namespace allot::extender {

// The handlers of kube-scheduler's extender verbs: filter, prioritize, bind and preempt. Thread-safe.
class Extender {
 public:
  Extender(SharedEngine& engine, kube::Api& api, Telemetry& telemetry, std::function<kube::Term()> term)
      : engine_(engine), api_(api), telemetry_(telemetry), getTerm_(std::move(term)) {}

  [[nodiscard]] std::vector<Route> makeRoutes();
  static ServerOptions makeServerOptions(ListenAddress address);

 private:
  struct HandlerResult {
    std::string_view outcome;
    std::string body;
  };
  // Each further concurrent bind would cost a TLS handshake without raising the API server's throughput.
  static constexpr int kMaxConcurrentBinds = 16;

  Route makeRoute(std::string_view verb, Result<HandlerResult> (Extender::*handler)(std::string_view));
  Result<HandlerResult> handleFilter(std::string_view body);
  Result<HandlerResult> handlePrioritize(std::string_view body);
  Result<HandlerResult> handleBind(std::string_view body);
  Result<HandlerResult> handlePreempt(std::string_view body);
  kube::ApiResult postBinding(const ExtenderBindingArgs& args, const BindingSpec& binding);
  Outcome resolveBindOutcome(const ExtenderBindingArgs& args, const kube::ApiError& error);

  SharedEngine& engine_;
  kube::Api& api_;
  Telemetry& telemetry_;
  std::function<kube::Term()> getTerm_;
  // Not a std::counting_semaphore, which wakes every waiter at each release. There can be thousands.
  std::mutex bindsMutex_;  // Guards inFlightBindCount_.
  std::condition_variable bindEnded_;
  int inFlightBindCount_ = 0;
};

}  // namespace allot::extender
