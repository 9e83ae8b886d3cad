#include "extender/extender.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "kube/objects/decode.h"
#include "kube/objects/encode.h"

namespace allot::extender {
namespace {

constexpr std::string_view kNotReadyMessage = "Allot is still loading the cluster's state";

}  // namespace

ServerOptions Extender::makeServerOptions(ListenAddress address) {
  return {.address = std::move(address),
          .maxBodyBytes = size_t{128} << 20U,  // Without nodeCacheCapable, a call carries whole nodes.
          .maxConnections = 8192,              // kube-scheduler opens one for each bind in flight.
          .idleSeconds = 120};                 // Longer than kube-scheduler's, which does not retry a lost call.
}

std::vector<Route> Extender::makeRoutes() {
  return {makeRoute("filter", &Extender::handleFilter), makeRoute("prioritize", &Extender::handlePrioritize),
          makeRoute("bind", &Extender::handleBind), makeRoute("preempt", &Extender::handlePreempt)};
}

Route Extender::makeRoute(std::string_view verb, Result<HandlerResult> (Extender::*handler)(std::string_view)) {
  return {Route::Method::Post, absl::StrCat("/", verb), [this, verb, handler](const Request& request) {
            const Time startTime = absl::Now();
            Result<HandlerResult> result = (this->*handler)(request.body);
            telemetry_.recordRequest(verb, result ? result->outcome : "malformed", absl::Now() - startTime);
            return result ? Response{200, std::move(result->body)} : Response::text(400, result.error() + "\n");
          }};
}

Result<Extender::HandlerResult> Extender::handleFilter(std::string_view body) {
  return decodeExtenderArgs(body).transform([&](const ExtenderArgs& args) -> HandlerResult {
    if (!engine_.isReady()) return {"not_ready", encodeError(kNotReadyMessage)};
    PodInfo pod = kube::decodePod(args.pod);
    const FilterResponse response =
        engine_.runUpdate([&](Engine& engine) { return engine.filter(std::move(pod), args.nodeNames); });
    return {response.accepted.empty() ? "refused" : "accepted", encodeFilterResult(args, response)};
  });
}

Result<Extender::HandlerResult> Extender::handlePrioritize(std::string_view body) {
  return decodeExtenderArgs(body).transform([&](const ExtenderArgs& args) -> HandlerResult {
    const std::string_view uid = args.pod["metadata"]["uid"].asStringView();
    return {"scored", encodeHostPriorityList(args, engine_.runQuery([&](Engine& engine) {
              return engine.prioritize(uid, args.nodeNames);
            }))};
  });
}

kube::ApiResult Extender::postBinding(const ExtenderBindingArgs& args, const BindingSpec& binding) {
  std::unique_lock lock(bindsMutex_);
  bindEnded_.wait(lock, [&] { return inFlightBindCount_ < kMaxConcurrentBinds; });
  ++inFlightBindCount_;
  lock.unlock();
  const absl::Cleanup releaseSlot = [&] {
    lock.lock();
    --inFlightBindCount_;
    bindEnded_.notify_one();
  };
  return api_.post(kube::makePodPath(args.pod) + "/binding",
                   kube::encodeBinding(args.pod, args.node, binding, getTerm_()));
}

Outcome Extender::resolveBindOutcome(const ExtenderBindingArgs& args, const kube::ApiError& error) {
  if (error.status == 404) return Outcome::Gone;
  if (error.status != 409 && !error.outcomeUnknown()) return Outcome::Rejected;
  // The pod may be bound despite the error, by this call or an earlier one.
  const kube::ApiResult stored = api_.get(kube::makePodPath(args.pod));
  if (!stored) return stored.error().status == 404 ? Outcome::Gone : Outcome::Unknown;
  const Result<kube::Field> pod = kube::Field::parse(*stored);
  if (!pod) return Outcome::Unknown;
  if ((*pod)["metadata"]["uid"].asStringView() != args.pod.uid) return Outcome::Gone;
  const std::string_view node = (*pod)["spec"]["nodeName"].asStringView();
  if (node == args.node) return Outcome::Done;
  // A pod on another node stays accounted until the watch reports its node.
  return error.outcomeUnknown() || !node.empty() ? Outcome::Unknown : Outcome::Rejected;
}

Result<Extender::HandlerResult> Extender::handleBind(std::string_view body) {
  return decodeBindingArgs(body).transform([&](const ExtenderBindingArgs& args) -> HandlerResult {
    if (!engine_.isReady()) return {"not_ready", encodeError(kNotReadyMessage)};
    const Result<BindingSpec> binding =
        engine_.runUpdate([&](Engine& engine) { return engine.beginBind(args.pod.uid, args.node); });
    if (!binding) return {"refused", encodeError(binding.error())};
    if (binding->alreadyBound) return {"bound", encodeError("")};

    const kube::ApiResult written = postBinding(args, *binding);
    const Outcome outcome = written ? Outcome::Done : resolveBindOutcome(args, written.error());
    engine_.runUpdate([&](Engine& engine) { engine.finishBind(args.pod.uid, outcome); });
    telemetry_.recordApiWrite("bind", outcome == Outcome::Done);
    if (outcome != Outcome::Done) {
      if (outcome != Outcome::Gone) {
        spdlog::warn("cannot bind {}/{}: {:?}", args.pod.namespaceName, args.pod.name, written.error().message);
      }
      return {"failed", encodeError(absl::StrCat("binding failed: ", written.error().message))};
    }
    if (!binding->localityLevel.empty()) telemetry_.recordLocalityWait(binding->localityLevel, binding->localityWaited);
    return {"bound", encodeError("")};
  });
}

Result<Extender::HandlerResult> Extender::handlePreempt(std::string_view body) {
  return decodePreemptionArgs(body).transform([&](ExtenderPreemptionArgs args) -> HandlerResult {
    engine_.runUpdate([&](Engine& engine) {
      std::erase_if(args.victimsByNode, [&](const auto& entry) {
        const auto& [node, victims] = entry;
        return !engine.isStarted() || victims.uids.empty() || !engine.mayPreempt(args.pod, node, victims.uids);
      });
    });
    return {args.victimsByNode.empty() ? "vetoed" : "allowed", encodePreemptionResult(args.victimsByNode)};
  });
}

}  // namespace allot::extender
