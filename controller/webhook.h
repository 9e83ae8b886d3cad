#pragma once

#include "kube/objects/field.h"
#include "service/http_server.h"
#include "service/shared_engine.h"
#include "service/telemetry.h"

namespace allot::controller {

// Handles the API server's admission reviews for pods that have opted in, and for Queues and NodeLabels. Thread-safe.
class Webhook {
 public:
  static constexpr std::string_view kCreatePath = "/admit";
  static constexpr std::string_view kResizePath = "/resize";
  static constexpr std::string_view kVerifyPath = "/verify";
  static constexpr std::string_view kValidatePath = "/validate";
  // The admission policy uses the same messages for pods that the webhook does not receive.
  static constexpr std::string_view kForgedAnnotationsMessage =
      "only Allot sets allot.dev/charged-queue, allot.dev/partition and allot.dev/borrowed";
  static constexpr std::string_view kForgedOwnerMessage =
      "a pod in a queue cannot pose as a DaemonSet's or a static pod";

  Webhook(SharedEngine& engine, Telemetry& telemetry) : engine_(engine), telemetry_(telemetry) {}

  [[nodiscard]] std::vector<Route> makeRoutes();
  static ServerOptions makeServerOptions(ListenAddress address, ServerIdentity identity);

 private:
  struct Decision {
    std::string_view outcome;
    std::string rejection;
    std::string patch;
    std::string warning;
  };

  Route makeRoute(std::string_view path, Decision (Webhook::*handler)(kube::Field request));
  Decision handleCreate(kube::Field request);
  Decision handleResize(kube::Field request);
  Decision handleVerify(kube::Field request);
  Decision handleValidate(kube::Field request);
  static std::optional<Decision> rejectForgedOwner(kube::Field request, const PodClassSpec& podClass);
  static Decision admitPassThrough(kube::Field request);

  SharedEngine& engine_;
  Telemetry& telemetry_;
};

}  // namespace allot::controller
