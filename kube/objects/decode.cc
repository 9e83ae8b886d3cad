#include "kube/objects/decode.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "core/api/selector_limits.h"
#include "kube/objects/names.h"
#include "kube/objects/operators.h"

namespace allot::kube {
namespace {

Result<QuotaBound> decodeBound(std::string_view resource, const std::string& text) {
  if (text.contains('%')) return Percent::parse(text);
  const Result<Amount> amount = Amount::parse(text);
  if (!amount || resource != "all") return amount;
  if (amount->isPositive()) return std::unexpected("takes a percentage, since resources differ in unit");
  return Percent();
}

Result<NamedQuotaBounds> decodeBounds(Field bounds) {
  NamedQuotaBounds decoded;
  for (const auto [resource, value] : bounds.getMembers()) {
    const Result<QuotaBound> bound = decodeBound(resource, Field(value).asScalarString());
    if (!bound) return std::unexpected(absl::StrCat(quote(resource), ": ", bound.error()));
    decoded.emplace_back(resource, *bound);
  }
  return decoded;
}

Result<ReservationLimits> decodeReservationLimits(Field field) {
  ReservationLimits limits;
  for (const auto& [name, target] : {std::pair{"maxPercent", &limits.max}, {"averagePercent", &limits.average}}) {
    const Result<Percent> percent = field[name] ? Percent::parse(field[name].asScalarString() + "%") : *target;
    if (!percent) return std::unexpected(absl::StrCat(name, ": ", percent.error()));
    *target = *percent;
  }
  const Result<Duration> averageOver =
      field["averageOver"] ? parseDuration(field["averageOver"].asScalarString()) : limits.averageOver;
  if (!averageOver) return std::unexpected(absl::StrCat("averageOver: ", averageOver.error()));
  limits.averageOver = *averageOver;
  return limits;
}

Result<void> decodeQueueSpec(Field spec, QueueSpec& queue) {
  const auto makeError = [](const auto&... parts) { return std::unexpected(absl::StrCat(parts...)); };
  for (const Field entry : spec["capacity"].getItems()) {
    const std::string fieldPath = absl::StrCat("capacity[", queue.capacity.size(), "].");
    Result<NamedQuotaBounds> guaranteed = decodeBounds(entry["guaranteed"]);
    if (!guaranteed) return makeError(fieldPath, "guaranteed: ", guaranteed.error());
    Result<NamedQuotaBounds> max = decodeBounds(entry["max"]);
    if (!max) return makeError(fieldPath, "max: ", max.error());
    queue.capacity.emplace_back(entry["labels"].asString(), std::move(*guaranteed), std::move(*max));
  }
  if (const Field state = spec["state"]; state && state.asStringView() != "Open") {
    if (state.asStringView() != "Closed" && state.asStringView() != "Observe")
      return makeError("state is not Open, Closed or Observe");
    queue.state = state.asStringView() == "Closed" ? QueueState::Closed : QueueState::Observe;
  }
  if (const Field field = spec["maxPerNamespace"]) {
    const Result<Percent> percent = Percent::parse(field.asScalarString());
    if (!percent) return makeError("maxPerNamespace: ", percent.error());
    queue.maxPerNamespace = *percent;
  }
  if (const Field field = spec["minRuntime"]) {
    const Result<Duration> duration = parseDuration(field.asScalarString());
    if (!duration) return makeError("minRuntime: ", duration.error());
    queue.minRuntime = *duration;
  }
  for (const auto& [name, target] : {std::pair{"maxReclaimDelay", &queue.maxReclaimDelay},
                                     {"defaultRuntime", &queue.defaultRuntime},
                                     {"maxRuntime", &queue.maxRuntime}}) {
    if (!spec[name]) continue;
    const Result<Duration> duration = parseDuration(spec[name].asScalarString());
    if (!duration) return makeError(name, ": ", duration.error());
    // The range of a pod's activeDeadlineSeconds.
    if (target != &queue.maxReclaimDelay && (*duration < absl::Seconds(1) || *duration > absl::Seconds(INT32_MAX))) {
      return makeError(name, " must be from 1s to ", INT32_MAX, "s");
    }
    *target = *duration;
  }
  if (const Field field = spec["reservations"]) {
    const Result<ReservationLimits> limits = decodeReservationLimits(field);
    if (!limits) return makeError("reservations.", limits.error());
    queue.reservations = *limits;
  }
  return {};
}

}  // namespace

Labels decodeLabels(Field labels) {
  Labels decoded;
  for (const auto [key, value] : labels.getMembers()) decoded.add(key, Field(value).asStringView());
  return decoded;
}

Selector decodeMatchLabels(Field labels) {
  Selector selector;
  for (const auto [key, value] : labels.getMembers()) {
    selector.push_back({std::string(key), Requirement::Operator::In, {Field(value).asString()}});
  }
  return selector;
}

Result<Selector> decodeRequirements(Field requirements) {
  Selector selector;
  for (const Field item : requirements.getItems()) {
    const std::string_view name = item["operator"].asStringView();
    const auto* entry = std::ranges::find_if(kOperators, [&](const auto& it) { return it.first == name; });
    if (entry == kOperators.end()) return std::unexpected(absl::StrCat("there is no operator ", quote(name)));
    Requirement& requirement = selector.emplace_back(item["key"].asString(), entry->second);
    for (const Field value : item["values"].getItems()) requirement.values.push_back(value.asString());
  }
  return selector;
}

Result<Selector> decodeLabelSelector(Field selector) {
  return decodeRequirements(selector["matchExpressions"]).transform([&](const Selector& expressions) {
    Selector merged = decodeMatchLabels(selector["matchLabels"]);
    merged.insert(merged.end(), expressions.begin(), expressions.end());
    return merged;
  });
}

Result<NamedResources> decodeResources(Field resources) {
  NamedResources decoded;
  for (const auto [name, value] : resources.getMembers()) {
    const Result<Amount> amount = Amount::parse(Field(value).asScalarString());
    if (!amount) return std::unexpected(absl::StrCat(quote(name), ": ", amount.error()));
    decoded.add(std::string(name), *amount);
  }
  return decoded;
}

uint64_t decodeResourceVersion(Field object) {
  uint64_t version = 0;
  return absl::SimpleAtoi(object["metadata"]["resourceVersion"].asStringView(), &version) ? version : 0;
}

std::vector<std::string> decodeFinalizers(Field object) {
  std::vector<std::string> finalizers;
  for (const Field finalizer : object["metadata"]["finalizers"].getItems()) finalizers.push_back(finalizer.asString());
  return finalizers;
}

Field findController(Field object) {
  for (const Field owner : object["metadata"]["ownerReferences"].getItems()) {
    if (owner["controller"].asBoolean() == true) return owner;
  }
  return {};
}

NodeInfo decodeNode(Field node) {
  const Field spec = node["spec"];
  const Field status = node["status"];
  NodeInfo info{.name = node["metadata"]["name"].asString(),
                .labels = decodeLabels(node["metadata"]["labels"]),
                .allocatable = decodeResources(status["allocatable"]).value_or(NamedResources()),
                .ready = false,
                .cordoned = spec["unschedulable"].asBoolean().value_or(false)};
  for (const Field condition : status["conditions"].getItems()) {
    if (condition["type"].asStringView() == "Ready") info.ready = condition["status"].asStringView() == "True";
  }
  for (const Field taint : spec["taints"].getItems()) {
    if (taint["effect"].asStringView() == "PreferNoSchedule") {
      info.preferNoSchedule = true;
    } else {
      info.taints.emplace_back(taint["key"].asString(), taint["value"].asString(), taint["effect"].asString());
    }
  }
  return info;
}

NamespaceInfo decodeNamespace(Field object) {
  return {object["metadata"]["name"].asString(), object["metadata"]["labels"][kQueueLabel].asString()};
}

DisruptionBudgetInfo decodeDisruptionBudget(Field budget) {
  const Field metadata = budget["metadata"];
  DisruptionBudgetInfo info{metadata["namespace"].asString(), metadata["name"].asString()};
  if (const Field field = budget["spec"]["selector"]) {
    // A selector that is too large to match against every pod is enforced only by the Eviction API.
    Result<Selector> selector = decodeLabelSelector(field);
    if (selector && SelectorLimits::isWithinLimits(*selector)) info.selector = std::move(*selector);
  }
  const int64_t desiredHealthy = budget["status"]["desiredHealthy"].asInteger().value_or(0);
  info.allowsUnready = budget["spec"]["unhealthyPodEvictionPolicy"].asStringView() == "AlwaysAllow" ||
                       (desiredHealthy > 0 && budget["status"]["currentHealthy"].asInteger() >= desiredHealthy);
  // The API server rejects evictions while observedGeneration is stale.
  if (const Field status = budget["status"];
      status["observedGeneration"].asInteger() >= metadata["generation"].asInteger()) {
    info.disruptionsAllowed = static_cast<int32_t>(status["disruptionsAllowed"].asInteger().value_or(0));
  }
  return info;
}

NodeLabelSpec decodeNodeLabel(Field label) {
  const Result<Selector> selector = decodeLabelSelector(label["spec"]["nodeSelector"]);
  return {label["metadata"]["name"].asString(), selector.value_or(Selector()),
          label["spec"]["exclusive"].asBoolean().value_or(true), selector.error_or("")};
}

QueueSpec decodeQueue(Field queue) {
  const Field spec = queue["spec"];
  QueueSpec decoded{.name = queue["metadata"]["name"].asString(),
                    .parent = std::string(trimWhitespace(spec["parent"].asStringView())),
                    .defaultLabels = spec["defaultLabels"].asString(),
                    .borrowIdlePartitions = spec["borrowIdlePartitions"].asBoolean().value_or(true)};
  for (const Field pattern : spec["allowedNamespaces"].getItems())
    decoded.allowedNamespaces.push_back(pattern.asString());
  const auto toPriority = [](int64_t value) {
    return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
  };
  decoded.priority = toPriority(spec["priority"].asInteger().value_or(0));
  decoded.maxPodPriority = spec["maxPodPriority"].asInteger().transform(toPriority);
  decoded.deleted = static_cast<bool>(queue["metadata"]["deletionTimestamp"]);
  decoded.errorMessage = decodeQueueSpec(spec, decoded).error_or("");
  return decoded;
}

}  // namespace allot::kube
