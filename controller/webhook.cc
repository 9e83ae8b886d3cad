#include "controller/webhook.h"

#include <absl/strings/escaping.h>

#include <nlohmann/json.hpp>

#include "kube/objects/decode.h"
#include "kube/objects/encode.h"
#include "kube/objects/names.h"

namespace allot::controller {
namespace {

using kube::Field;

// One `kubectl apply` can create a label, a queue, a namespace and a pod, and the watches may lag behind it.
constexpr int kMaxPodAdmissionAttempts = 5;
constexpr Duration kAdmissionRetryInterval = absl::Milliseconds(40);

// A false rejection fails an admin's whole apply, so validation waits longer for the watches.
constexpr int kMaxConfigValidationAttempts = 25;
constexpr int kAttemptsBeforeWarning = 2;

bool isInGroup(Field user, std::string_view name) {
  for (const Field group : user["groups"].getItems()) {
    if (group.asStringView() == name) return true;
  }
  return false;
}

template <class Operation>
auto retryUntil(const Operation& operation, const auto& isFinal, int maxAttempts = kMaxPodAdmissionAttempts) {
  auto result = operation();
  for (int attempt = 1; attempt < maxAttempts && !isFinal(result); ++attempt) {
    absl::SleepFor(kAdmissionRetryInterval);
    result = operation();
  }
  return result;
}

PodInfo applyRequestNamespace(PodInfo pod, Field request) {
  if (pod.podClass.namespaceName.empty()) pod.podClass.namespaceName = request["namespace"].asStringView();
  return pod;
}

bool isDryRun(Field request) { return request["dryRun"].asBoolean() == true; }

// Returns nullopt for an update that does not change the spec, such as one of the finalizers.
std::optional<ConfigChange> decodeConfigChange(Field request) {
  const Field object = request["object"];
  const Field oldObject = request["oldObject"];
  const bool isQueue = request["kind"]["kind"].asStringView() == "Queue";
  if (!object) {
    std::string name = oldObject["metadata"]["name"].asString();
    return isQueue ? ConfigChange(QueueDeletion{std::move(name)}) : NodeLabelDeletion{std::move(name)};
  }
  if (oldObject && oldObject["spec"].toJson() == object["spec"].toJson()) return std::nullopt;
  return isQueue ? ConfigChange(kube::decodeQueue(object)) : kube::decodeNodeLabel(object);
}

}  // namespace

ServerOptions Webhook::makeServerOptions(ListenAddress address, ServerIdentity identity) {
  // A review holds two copies of an object of up to 3 MiB.
  return {std::move(address), size_t{7} << 20U, 1024, 120, std::move(identity)};
}

std::vector<Route> Webhook::makeRoutes() {
  return {makeRoute(kCreatePath, &Webhook::handleCreate), makeRoute(kResizePath, &Webhook::handleResize),
          makeRoute(kVerifyPath, &Webhook::handleVerify), makeRoute(kValidatePath, &Webhook::handleValidate)};
}

Route Webhook::makeRoute(std::string_view path, Decision (Webhook::*handler)(Field)) {
  return {Route::Method::Post, std::string(path), [this, path, handler](const Request& httpRequest) {
            const Time startTime = absl::Now();
            const Result<Field> review = Field::parse(httpRequest.body);
            const Field request = review.value_or(Field())["request"];
            if (request["uid"].asStringView().empty() ||
                (path == kValidatePath ? !request["kind"] : !request["object"]["spec"])) {
              telemetry_.recordRequest(path.substr(1), "malformed", absl::Now() - startTime);
              return Response::text(400, review.error_or("the body is not an AdmissionReview for this path") + "\n");
            }
            const Decision decision = (this->*handler)(request);

            nlohmann::json response{{"uid", request["uid"].asStringView()}, {"allowed", decision.rejection.empty()}};
            if (!decision.rejection.empty()) response["status"] = {{"code", 403}, {"message", decision.rejection}};
            if (!decision.warning.empty()) response["warnings"] = nlohmann::json::array({decision.warning});
            if (decision.patch.size() > std::string_view("[]").size()) {
              response["patchType"] = "JSONPatch";
              response["patch"] = absl::Base64Escape(decision.patch);
            }
            telemetry_.recordRequest(path.substr(1), decision.outcome, absl::Now() - startTime);
            return Response{200, kube::serializeJson({{"apiVersion", "admission.k8s.io/v1"},
                                                      {"kind", "AdmissionReview"},
                                                      {"response", std::move(response)}})};
          }};
}

// An exemption depends on the requesting user, since a tenant can set any field of the pod.
std::optional<Webhook::Decision> Webhook::rejectForgedOwner(Field request, const PodClassSpec& podClass) {
  const Field user = request["userInfo"];
  if ((!podClass.exempt && !podClass.daemon) || podClass.namespaceName == "kube-system" ||
      isInGroup(user, "system:masters"))
    return std::nullopt;
  const bool isController = isInGroup(user, "system:serviceaccounts:kube-system") ||
                            user["username"].asStringView() == "system:kube-controller-manager";
  if (podClass.exempt ? isInGroup(user, "system:nodes") : isController) return std::nullopt;
  return Decision{"refused", std::string(kForgedOwnerMessage)};
}

Webhook::Decision Webhook::admitPassThrough(Field request) {
  const Field annotations = request["object"]["metadata"]["annotations"];
  const auto hasAnnotation = [&](std::string_view key) { return static_cast<bool>(annotations[key]); };
  return std::ranges::any_of(kube::kAccountingAnnotations, hasAnnotation)
             ? Decision{"refused", std::string(kForgedAnnotationsMessage)}
             : Decision{"untouched"};
}

Webhook::Decision Webhook::handleCreate(Field request) {
  const Field object = request["object"];
  const PodInfo pod = applyRequestNamespace(kube::decodePod(object), request);
  const bool dryRun = isDryRun(request);
  if (std::optional<Decision> rejection = rejectForgedOwner(request, pod.podClass)) return *std::move(rejection);

  if (!engine_.isReady()) return {"not_ready", "Allot is still loading the cluster's state; try again"};
  const AdmissionResponse admission =
      retryUntil([&] { return engine_.runUpdate([&](Engine& engine) { return engine.admit(pod, dryRun); }); },
                 [](const AdmissionResponse& it) { return !it.rejection; });
  if (admission.rejection) return {"refused", admission.rejection->format()};
  if (admission.passThrough) return admitPassThrough(request);

  return {admission.gate ? "gated" : "admitted", "", kube::encodeAdmissionPatch(object, admission)};
}

Webhook::Decision Webhook::handleResize(Field request) {
  const PodInfo pod = applyRequestNamespace(kube::decodeResizedPod(request["object"]), request);
  const bool dryRun = isDryRun(request);
  // Only the leader knows the in-flight binds.
  if (!engine_.isActive()) return {"not_ready", "Allot is loading the cluster's state or changing leaders; try again"};
  const Result<void> allowed =
      retryUntil([&] { return engine_.runUpdate([&](Engine& engine) { return engine.admitResize(pod, dryRun); }); },
                 [](const Result<void>& it) { return it.has_value(); });
  return {allowed ? "admitted" : "refused", allowed.error_or("")};
}

// Validates the fully mutated form of a pod that has a queue label but would bypass Allot's scheduler.
Webhook::Decision Webhook::handleVerify(Field request) {
  const PodInfo pod = applyRequestNamespace(kube::decodePod(request["object"]), request);
  if (std::optional<Decision> rejection = rejectForgedOwner(request, pod.podClass)) return *std::move(rejection);
  if (!engine_.isReady()) return {"not_ready", "Allot is still loading the cluster's state; try again"};
  if (engine_.runUpdate([&](Engine& engine) { return engine.isPassThrough(pod.podClass); }))
    return admitPassThrough(request);
  return {"refused",
          "the pod would bypass its queue, because a mutating webhook that runs after Allot's has set its label "
          "allot.dev/queue, its schedulerName or its nodeName; give that webhook's configuration a name that sorts "
          "before zz-allot, or have it set schedulerName: allot as well"};
}

Webhook::Decision Webhook::handleValidate(Field request) {
  const std::optional<ConfigChange> change = decodeConfigChange(request);
  if (!change) return {"admitted"};
  if (!engine_.isReady()) return {"not_ready"};  // It fails open.
  const auto operation = [&] { return engine_.runUpdate([&](Engine& engine) { return engine.validate(*change); }); };
  int attemptCount = 0;
  const auto isFinal = [&](const ValidationResult& it) {
    return it.error.empty() && (it.warning.empty() || ++attemptCount >= kAttemptsBeforeWarning);
  };
  ValidationResult decision = retryUntil(operation, isFinal, kMaxConfigValidationAttempts);
  return {decision.error.empty() ? "admitted" : "refused", std::move(decision.error), "", std::move(decision.warning)};
}

}  // namespace allot::controller
