#include "kube/objects/reservation.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <nlohmann/json.hpp>

#include "kube/objects/decode.h"
#include "kube/objects/encode.h"
#include "kube/objects/reservation_backup.h"

namespace allot::kube {
namespace {

using nlohmann::json;

template <class Enum>
using EnumName = std::pair<std::string_view, Enum>;
constexpr auto kModes = std::to_array<EnumName<Mode>>(
    {{"All", Mode::All}, {"Any", Mode::Any}, {"Order", Mode::Order}, {"OrderNoGap", Mode::OrderNoGap}});
constexpr auto kPreferences =
    std::to_array<EnumName<Prefer>>({{"Early", Prefer::Early}, {"Late", Prefer::Late}, {"LowCost", Prefer::LowCost}});
constexpr auto kAtEndPolicies = std::to_array<EnumName<AtEnd>>({{"Release", AtEnd::Release}, {"Evict", AtEnd::Evict}});
constexpr std::string_view kEditRejectedPrefix = "the edit is refused, and the earlier allocations stand: ";

// Records the error of the first invalid field.
class SpecReader {
 public:
  ReservationSpec readSpec(Field field) {
    ReservationSpec spec{.queue = std::string(trimWhitespace(field["queue"].asStringView())),
                         .earliest = readTime(field, "earliest"),
                         .deadline = readTime(field, "deadline"),
                         .mode = readEnum<Mode>(field, "mode", kModes),
                         .prefer = readEnum<Prefer>(field, "prefer", kPreferences),
                         .atEnd = readEnum<AtEnd>(field, "atEnd", kAtEndPolicies)};
    if (const Field repeat = field["repeat"]) {
      spec.repeat = {repeat["cron"].asString(), loadTimeZone(repeat["timeZone"].asStringView()),
                     unwrapResult("repeat.window", parseDuration(repeat["window"].asScalarString()))};
    }
    for (const Field stage : field["stages"].getItems()) {
      const std::string fieldPath = absl::StrCat("stages[", spec.stages.size(), "].");
      spec.stages.emplace_back(stage["name"].asString(), stage["labels"].asString(),
                               unwrapResult(fieldPath + "pod", decodeResources(stage["pod"])),
                               stage["count"].asInteger().value_or(1), stage["gangSize"].asInteger().value_or(0),
                               unwrapResult(fieldPath + "duration", parseDuration(stage["duration"].asScalarString())));
    }
    spec.errorMessage = std::move(problem_);
    return spec;
  }

 private:
  void recordError(std::string_view name, std::string_view cause) {
    if (problem_.empty()) problem_ = absl::StrCat(name, ": ", cause);
  }
  template <class T>
  T unwrapResult(std::string_view name, Result<T> parsed) {
    if (!parsed) recordError(name, parsed.error());
    return std::move(parsed).value_or(T());
  }
  std::optional<Time> readTime(Field spec, std::string_view name) {
    if (spec[name] && !spec[name].asTime()) recordError(name, "is not a time such as 2027-03-01T20:00:00Z");
    return spec[name].asTime();
  }
  template <class Enum>
  Enum readEnum(Field spec, std::string_view name, std::span<const EnumName<Enum>> names) {
    const auto entry = std::ranges::find(names, spec[name].asStringView(), &EnumName<Enum>::first);
    if (entry != names.end()) return entry->second;
    if (spec[name]) recordError(name, absl::StrCat("cannot be ", quote(spec[name].asStringView())));
    return {};
  }
  absl::TimeZone loadTimeZone(std::string_view name) {
    absl::TimeZone zone;
    // The loader would also take a path, or the machine's own zone, which another replica may not share.
    const bool isZoneName =
        !name.starts_with('/') && name.find_first_of(".:") == std::string_view::npos && name != "localtime";
    if (!name.empty() && (!isZoneName || !absl::LoadTimeZone(name, &zone))) {
      recordError("repeat.timeZone", absl::StrCat(quote(name), " is not a known IANA time zone such as Europe/Berlin"));
    }
    return zone;
  }

  std::string problem_;
};

WholeSeconds decodeUnixSeconds(Field field) { return absl::ToUnixSeconds(field.asTime().value_or(absl::UnixEpoch())); }

AdmissionResult decodeAdmissionResult(Field status) {
  AdmissionResult admission{status["observedGeneration"].asInteger().value_or(0)};
  if (const Field spec = status["acceptedSpec"]) {
    admission.accepted = {SpecReader().readSpec(spec), status["acceptedAt"].asTime().value_or(absl::UnixEpoch())};
    for (const Field it : status["allocations"].getItems()) {
      admission.accepted->allocations.emplace_back(
          it["stage"].asString(), Span{decodeUnixSeconds(it["start"]), decodeUnixSeconds(it["end"])},
          it["partition"].asString(), decodeResources(it["pod"]).value_or(NamedResources()),
          std::clamp<int64_t>(it["count"].asInteger().value_or(1), 1, ReservationSpec::kMaxCount),
          decodeUnixSeconds(it["occurrence"]));
    }
  }
  for (const Field condition : status["conditions"].getItems()) {
    if (condition["type"].asStringView() != "Accepted" || condition["status"].asStringView() != "False") continue;
    admission.rejection = {condition["reason"].asString(),
                           std::string(absl::StripPrefix(condition["message"].asStringView(), kEditRejectedPrefix))};
    if (status["earliestFit"]) admission.rejection->earliestFit = decodeUnixSeconds(status["earliestFit"]);
  }
  if (!admission.accepted && !admission.rejection) admission.generation = 0;
  return admission;
}

std::string formatFullPrecisionTime(Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", time, absl::UTCTimeZone());
}

json encodePodResources(const NamedResources& pod) {
  json encoded = json::object();
  for (const auto& [name, amount] : pod) encoded[name] = formatAmount(name, amount);
  return encoded;
}

template <class Enum, size_t count>
std::string_view getEnumName(Enum value, const std::array<EnumName<Enum>, count>& names) {
  return std::ranges::find(names, value, &EnumName<Enum>::second)->first;
}

json encodeSpec(const ReservationSpec& spec) {
  json encoded{{"queue", spec.queue},
               {"mode", getEnumName(spec.mode, kModes)},
               {"prefer", getEnumName(spec.prefer, kPreferences)},
               {"atEnd", getEnumName(spec.atEnd, kAtEndPolicies)}};
  if (spec.earliest) encoded["earliest"] = formatFullPrecisionTime(*spec.earliest);
  if (spec.deadline) encoded["deadline"] = formatFullPrecisionTime(*spec.deadline);
  if (spec.repeat) {
    encoded["repeat"] = {{"cron", spec.repeat->cron},
                         {"timeZone", spec.repeat->zone.name()},
                         {"window", absl::FormatDuration(spec.repeat->window)}};
  }
  for (const StageSpec& stage : spec.stages) {
    encoded["stages"].push_back({{"name", stage.name},
                                 {"labels", stage.labels},
                                 {"pod", encodePodResources(stage.pod)},
                                 {"count", stage.count},
                                 {"gangSize", stage.gangSize},
                                 {"duration", absl::FormatDuration(stage.duration)}});
  }
  return encoded;
}

void encodeAcceptance(const Acceptance& accepted, Time now, json& status) {
  status["acceptedSpec"] = encodeSpec(accepted.spec);
  status["acceptedAt"] = formatFullPrecisionTime(accepted.acceptanceTime);
  status["allocations"] = json::array();
  const std::vector<Allocation>& allocations = accepted.allocations;
  const auto next =
      std::ranges::find_if(allocations, [&](const Allocation& it) { return absl::FromUnixSeconds(it.span.end) > now; });
  std::optional<Span> nextOccurrenceSpan;
  for (const Allocation& it : allocations) {
    json& encoded = status["allocations"].emplace_back(json{{"stage", it.stage},
                                                            {"start", formatSecond(it.span.start)},
                                                            {"end", formatSecond(it.span.end)},
                                                            {"partition", it.partition},
                                                            {"pod", encodePodResources(it.pod)},
                                                            {"count", it.count}});
    if (it.occurrence != 0) encoded["occurrence"] = formatSecond(it.occurrence);
    if (it.occurrence != (next != allocations.end() ? next->occurrence : 0)) continue;
    nextOccurrenceSpan = nextOccurrenceSpan ? Span{std::min(nextOccurrenceSpan->start, it.span.start),
                                                   std::max(nextOccurrenceSpan->end, it.span.end)}
                                            : it.span;
  }
  if (!nextOccurrenceSpan) return;
  status["start"] = formatSecond(nextOccurrenceSpan->start);
  status["end"] = formatSecond(nextOccurrenceSpan->end);
}

std::map<std::string, size_t> digestOccurrences(const json& status) {
  std::map<std::string, size_t> digests;
  if (!status.contains("allocations")) return digests;
  for (const json& it : status["allocations"]) {
    const auto occurrence = it.find("occurrence");
    digests[occurrence != it.end() && occurrence->is_string() ? occurrence->get<std::string>() : ""] +=
        computeDigest(it);
  }
  return digests;
}

json encodeStatus(const ReservationReport& report, StoredStatus stored, Time now) {
  const auto& [generation, accepted, rejection] = report.admission;
  stored.generation = generation;
  json status{{"phase", toString(report.phase)}, {"observedGeneration", generation}};
  if (accepted) encodeAcceptance(*accepted, now, status);
  if (rejection && rejection->earliestFit) status["earliestFit"] = formatSecond(*rejection->earliestFit);
  const std::string rejectionMessage =
      rejection ? absl::StrCat(accepted ? kEditRejectedPrefix : "", rejection->message) : "";
  status["conditions"] = {
      encodeCondition("Accepted", !rejection, rejection ? rejection->reason : "Fits", rejectionMessage, stored, now),
      encodeCondition("AtRisk", report.risk.has_value(), report.risk ? report.risk->reason : "NoRisk",
                      report.risk ? report.risk->message : "", stored, now)};
  return status;
}

}  // namespace

std::string makeReservationPath(std::string_view namespaceName, std::string_view name) {
  return absl::StrCat("/apis/allot.dev/v1alpha1/namespaces/", namespaceName, "/reservations/", name);
}

ReservationInfo decodeReservation(Field object) {
  const Field metadata = object["metadata"];
  ReservationInfo info{metadata["uid"].asString(),
                       metadata["namespace"].asString(),
                       metadata["name"].asString(),
                       metadata["generation"].asInteger().value_or(1),
                       metadata["creationTimestamp"].asTime().value_or(Time()),
                       SpecReader().readSpec(object["spec"]),
                       decodeAdmissionResult(object["status"])};
  if (info.generation == 1 && !info.admission.accepted && metadata["annotations"]) {
    info.backup = decodeAdmissionBackup(object, serializeJson(encodeSpec(info.spec)));
  }
  return info;
}

StoredReservation decodeStoredReservation(Field object) {
  const Field status = object["status"];
  StoredReservation stored{object["metadata"]["uid"].asString(),
                           decodeResourceVersion(object),
                           decodeStatus(object),
                           status["phase"].asString(),
                           status["observedGeneration"].asInteger().value_or(0),
                           digestOccurrences(json::parse(status.toJson()))};
  if (stored.status.isGenerationObserved) {
    stored.backupPatch = encodeAdmissionBackup(object, serializeJson(encodeSpec(SpecReader().readSpec(object["spec"]))),
                                               decodeAdmissionResult(status));
  }
  return stored;
}

ReservationUpdate encodeReservationUpdate(const ReservationReport& report, const StoredReservation& stored, Time now) {
  const json status = encodeStatus(report, stored.status, now);
  if (computeDigest(status) == stored.status.digest) return {};
  // With the UID, the patch fails on a later object of the same name.
  ReservationUpdate update{
      serializeJson(json::array({{{"op", "test"}, {"path", "/metadata/uid"}, {"value", report.uid}},
                                 {{"op", "add"}, {"path", "/status"}, {"value", status}}}))};
  const auto addEvent = [&](std::string_view reason, std::string_view message, bool warning) {
    update.events.push_back(encodeEvent({report.uid, report.namespaceName, report.name}, reason, message, warning, now,
                                        "allot.dev/v1alpha1", "Reservation"));
  };
  const auto wasConditionTrue = [&](const std::string& type) {
    return stored.status.conditions.contains(type) && stored.status.conditions.at(type).status == "True";
  };
  const std::string timeRange = absl::StrCat("from ", status.value("start", "-"), " to ", status.value("end", "-"));
  const auto hasMoved = [&](const auto& entry) {
    return stored.occurrenceDigests.contains(entry.first) && stored.occurrenceDigests.at(entry.first) != entry.second;
  };
  const bool isNewGeneration = stored.observedGeneration != report.admission.generation;
  if (report.admission.rejection && isNewGeneration) {
    addEvent("Rejected", status["conditions"][0]["message"].get<std::string>(), true);
  } else if (!report.admission.rejection && (isNewGeneration || !wasConditionTrue("Accepted"))) {
    addEvent("Accepted", "booked " + timeRange, false);
  } else if (std::ranges::any_of(digestOccurrences(status), hasMoved)) {
    addEvent("Moved", "capacity was lost, so allocations moved inside their window; the next are " + timeRange, true);
  }
  if (report.risk && !wasConditionTrue("AtRisk")) addEvent("AtRisk", report.risk->message, true);
  const bool completed = report.phase == ReservationPhase::Completed;
  if (!report.risk && wasConditionTrue("AtRisk") && !completed) addEvent("Recovered", "it is no longer at risk", false);
  if (stored.phase != toString(report.phase) && (completed || report.phase == ReservationPhase::Active)) {
    addEvent(toString(report.phase), (completed ? "it ran " : "its pods may run ") + timeRange, false);
  }
  return update;
}

}  // namespace allot::kube
