#include "kube/objects/encode.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <nlohmann/json.hpp>

#include "core/api/reservation.h"
#include "kube/objects/names.h"
#include "kube/objects/operators.h"

namespace allot::kube {
namespace {

using nlohmann::json;

constexpr std::string_view kRequiredAffinityField = "requiredDuringSchedulingIgnoredDuringExecution";

json encodeTerm(const Selector& selector) {
  json term = json::object();
  for (const Requirement& requirement : selector) {
    const bool byName = requirement.key == Requirement::kNodeName;
    const auto* op =
        std::ranges::find_if(kOperators, [&](const auto& entry) { return entry.second == requirement.op; });
    json encoded{{"key", byName ? "metadata.name" : requirement.key}, {"operator", op->first}};
    if (!requirement.values.empty()) encoded["values"] = requirement.values;
    term[byName ? "matchFields" : "matchExpressions"].push_back(std::move(encoded));
  }
  return term;
}

json encodeRequiredAffinity(const std::vector<Selector>& selectors) {
  json terms;
  for (const Selector& selector : selectors) terms.push_back(encodeTerm(selector));
  return {{"nodeSelectorTerms", std::move(terms)}};
}

std::string formatExactTime(Time time) { return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone()); }

json makeTermLabels(Term term) { return term == kNoTerm ? json::object() : json{{kTermLabel, absl::StrCat(term)}}; }

// A JSON patch that creates missing parents, which "add" by itself does not.
class JsonPatch {
 public:
  explicit JsonPatch(Field object) : object_(object) {}

  void addValue(const std::vector<std::string_view>& path, json value) {
    size_t depth = 1;
    for (Field parent = object_[path[0]]; depth < path.size() && parent; parent = parent[path[depth++]]) {
    }
    for (size_t i = path.size(); i > depth; --i) value = json{{path[i - 1], std::move(value)}};
    operations_.push_back(
        {{"op", "add"}, {"path", makeJsonPointer(std::span(path).first(depth))}, {"value", std::move(value)}});
  }
  void removeValue(const std::vector<std::string_view>& path) {
    operations_.push_back({{"op", "remove"}, {"path", makeJsonPointer(path)}});
  }
  [[nodiscard]] std::string serialize() const { return serializeJson(operations_); }

 private:
  static std::string makeJsonPointer(std::span<const std::string_view> path) {
    std::string text;
    for (const std::string_view key : path) absl::StrAppend(&text, "/", absl::StrReplaceAll(key, {{"/", "~1"}}));
    return text;
  }

  Field object_;
  json operations_ = json::array();
};

}  // namespace

std::string serializeJson(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

std::string formatTime(Time time) { return formatSecond(absl::ToUnixSeconds(time)); }

std::string makePodPath(const PodRef& pod) {
  return absl::StrCat("/api/v1/namespaces/", pod.namespaceName, "/pods/", pod.name);
}

std::string makeEventsPath(const PodRef& pod) {
  return absl::StrCat("/api/v1/namespaces/", pod.namespaceName, "/events");
}

std::string encodeBinding(const PodRef& pod, std::string_view node, const BindingSpec& binding, Term term) {
  json annotations = json::object();
  if (!binding.queue.empty()) {
    annotations = {{kChargedQueue, binding.queue},
                   {kPartition, binding.partition},
                   {kBorrowed, binding.borrowed ? "true" : "false"}};
  }
  if (binding.clearWaiting) annotations[kWaiting] = "";  // A binding can only add annotations.
  return serializeJson({{"apiVersion", "v1"},
                        {"kind", "Binding"},
                        {"metadata",
                         {{"name", pod.name},
                          {"uid", pod.uid},
                          {"labels", makeTermLabels(term)},
                          {"annotations", std::move(annotations)}}},
                        {"target", {{"kind", "Node"}, {"name", node}}}});
}

json encodeDeleteOptions(const Eviction& eviction, std::string_view resourceVersion) {
  json options{{"preconditions", {{"uid", eviction.pod.uid}}}};
  if (!resourceVersion.empty()) options["preconditions"]["resourceVersion"] = resourceVersion;
  if (eviction.gracePeriod) options["gracePeriodSeconds"] = absl::ToInt64Seconds(*eviction.gracePeriod);
  return options;
}

std::string encodeEviction(const Eviction& eviction, Term term, std::string_view resourceVersion) {
  return serializeJson({{"apiVersion", "policy/v1"},
                        {"kind", "Eviction"},
                        {"metadata", {{"name", eviction.pod.name}, {"labels", makeTermLabels(term)}}},
                        {"deleteOptions", encodeDeleteOptions(eviction, resourceVersion)}});
}

std::string encodeBoundPodPatch(const BoundPodWrite& write) {
  using enum BoundPodWrite::Kind;
  json annotations = json::object();
  if (write.kind == MoveCharge) annotations[kChargedQueue] = write.queue;
  if (write.kind == SetPreemptionNotice) annotations[kPreemptionNotice] = formatExactTime(write.preemptionNoticeTime);
  if (write.kind == ClearPreemptionNotice) annotations[kPreemptionNotice] = nullptr;
  if (write.kind == MarkForEviction) annotations[kEvicting] = "true";
  if (write.kind == Unmark) annotations[kEvicting] = nullptr;
  return serializeJson({{"metadata", {{"uid", write.pod.uid}, {"annotations", std::move(annotations)}}}});
}

std::string encodeFinalizerPatch(const std::vector<std::string>& stored, std::string_view finalizer, bool present) {
  std::vector<std::string> updated = stored;
  std::erase(updated, finalizer);
  if (present) updated.emplace_back(finalizer);
  constexpr std::string_view kPath = "/metadata/finalizers";
  return serializeJson(
      json::array({{{"op", "test"}, {"path", kPath}, {"value", stored.empty() ? json() : json(stored)}},
                   {{"op", "add"}, {"path", kPath}, {"value", updated}}}));
}

std::string encodeEvent(const PodRef& pod, std::string_view reason, std::string_view message, bool warning, Time now,
                        std::string_view apiVersion, std::string_view kind) {
  // The API server truncates the prefix, and a name may not have a dot or dash next to a dot.
  const std::string prefix = absl::StrReplaceAll(pod.name, {{".", "-"}}) + "-";
  return serializeJson({{"apiVersion", "v1"},
                        {"kind", "Event"},
                        {"metadata", {{"generateName", prefix.substr(0, 58)}}},
                        {"involvedObject",
                         {{"apiVersion", apiVersion},
                          {"kind", kind},
                          {"namespace", pod.namespaceName},
                          {"name", pod.name},
                          {"uid", pod.uid}}},
                        {"reason", reason},
                        {"message", message},
                        {"type", warning ? "Warning" : "Normal"},
                        {"source", {{"component", kSchedulerName}}},
                        {"firstTimestamp", formatTime(now)},
                        {"lastTimestamp", formatTime(now)},
                        {"count", 1}});
}

std::string encodePodPatch(const PodWrite& write) {
  const auto orNull = [](const std::string& text) { return text.empty() ? json() : json(text); };
  // With the UID, the patch fails on a later pod of the same name.
  json patch{{"metadata", {{"uid", write.pod.uid}}}};
  if (write.requiredResourceVersion)
    patch["metadata"]["resourceVersion"] = absl::StrCat(*write.requiredResourceVersion);
  if (write.waitingReason) patch["metadata"]["annotations"][kWaiting] = orNull(*write.waitingReason);
  if (write.wakeSequence) patch["metadata"]["annotations"][kWoken] = absl::StrCat(*write.wakeSequence);
  if (write.markQueued) patch["metadata"]["annotations"][kWasQueued] = "true";
  if (const std::optional<LocalityProgress>& clock = write.locality) {
    patch["metadata"]["annotations"][kLocalityClock] =
        clock->runningSince ? formatExactTime(*clock->runningSince)
                            : absl::StrCat(absl::ToInt64Milliseconds(clock->waited), "ms");
  }
  if (write.activeDeadline) patch["spec"]["activeDeadlineSeconds"] = absl::ToInt64Seconds(*write.activeDeadline);
  if (write.nominatedNode) {
    patch["status"]["nominatedNodeName"] = orNull(*write.nominatedNode);
  } else if (write.ungate) {
    patch["spec"]["schedulingGates"].push_back({{"$patch", "delete"}, {"name", kSchedulingGate}});
    if (write.affinity)
      patch["spec"]["affinity"]["nodeAffinity"][kRequiredAffinityField] = encodeRequiredAffinity(*write.affinity);
  }
  return serializeJson(patch);
}

std::string encodeAdmissionPatch(Field pod, const AdmissionResponse& admission) {
  JsonPatch patch(pod);
  const Field spec = pod["spec"];
  if (spec["schedulerName"].asStringView() != kSchedulerName) patch.addValue({"spec", "schedulerName"}, kSchedulerName);
  // A copy of a running pod has these annotations.
  for (const std::string_view key : kManagedAnnotations) {
    if (pod["metadata"]["annotations"][key]) patch.removeValue({"metadata", "annotations", key});
  }
  if (admission.gate) {
    json gates = json::array({{{"name", kSchedulingGate}}});
    for (const Field gate : spec["schedulingGates"].getItems()) {
      if (gate["name"].asStringView() != kSchedulingGate) gates.push_back({{"name", gate["name"].asStringView()}});
    }
    patch.addValue({"spec", "schedulingGates"}, std::move(gates));
    patch.addValue({"metadata", "annotations", kWaiting}, admission.gate->format());
  }
  if (admission.affinity)
    patch.addValue({"spec", "affinity", "nodeAffinity", kRequiredAffinityField},
                   encodeRequiredAffinity(*admission.affinity));
  if (admission.activeDeadline)
    patch.addValue({"spec", "activeDeadlineSeconds"}, absl::ToInt64Seconds(*admission.activeDeadline));

  return patch.serialize();
}

}  // namespace allot::kube
