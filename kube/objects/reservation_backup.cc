#include "kube/objects/reservation_backup.h"

#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "core/reservations/request.h"
#include "kube/objects/encode.h"

namespace allot::kube {
namespace {

constexpr std::string_view kBackupAnnotation = "allot.dev/judgement";
constexpr size_t kMaxAnnotationBytes = size_t{256} << 10U;  // The API server's limit for all of an object's together.
constexpr size_t kMaxBackupNameLength = 63;
constexpr size_t kMaxBackupMessageLength = 4096;
constexpr WholeSeconds kMaxBackupSecond = 253'402'300'799;  // The end of the year 9999, as in RFC 3339.

// FNV-1a. The value is stored, so it must be the same in every build, which std::hash and absl::Hash are not.
std::string hashSubject(Field object, std::string_view specText) {
  const Field metadata = object["metadata"];
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte :
       absl::StrCat(metadata["namespace"].asStringView(), "/", metadata["name"].asStringView(), specText)) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }
  return absl::StrCat(absl::Hex(hash));
}

// [stage, partition, count, start, end, occurrence]. Throws nlohmann::json::exception if `row` has another format.
std::optional<Allocation> decodeBackupRow(const nlohmann::json& row) {
  Allocation allocation{.stage = row.at(0),
                        .span = {row.at(3), row.at(4)},
                        .partition = row.at(1),
                        .count = row.at(2),
                        .occurrence = row.at(5)};
  const auto [start, end] = allocation.span;
  const bool valid = allocation.stage.size() <= kMaxBackupNameLength && allocation.count >= 1 &&
                     allocation.count <= ReservationSpec::kMaxCount && allocation.occurrence >= 0 &&
                     allocation.occurrence <= start && start < end && end <= kMaxBackupSecond;
  return valid ? std::optional(std::move(allocation)) : std::nullopt;
}

}  // namespace

AdmissionBackup decodeAdmissionBackup(Field object, std::string_view specText) {
  const std::string_view text = object["metadata"]["annotations"][kBackupAnnotation].asStringView();
  if (text.empty()) return {};
  AdmissionBackup backup;
  try {
    const nlohmann::json stored = nlohmann::json::parse(text);
    if (stored.at("subject") != hashSubject(object, specText)) return {};
    if (stored.contains("reason")) {
      PlanningFailure rejection{stored.at("reason"), stored.at("message")};
      const bool valid = !rejection.reason.empty() && rejection.reason.size() <= kMaxBackupNameLength &&
                         rejection.message.size() <= kMaxBackupMessageLength;
      if (valid) backup.rejection = std::move(rejection);
      return backup;
    }
    if (stored.at("allocations").size() > ReservationSpec::kMaxAllocations) return {};
    for (const nlohmann::json& row : stored.at("allocations")) {
      std::optional<Allocation> allocation = decodeBackupRow(row);
      if (!allocation) return {};
      backup.allocations.push_back(*std::move(allocation));
    }
  } catch (const nlohmann::json::exception&) {
    return {};
  }
  return backup;
}

std::string encodeAdmissionBackup(Field object, std::string_view specText, const AdmissionResult& admission) {
  nlohmann::json backup{{"subject", hashSubject(object, specText)}};
  if (admission.accepted) {
    nlohmann::json& rows = backup["allocations"] = nlohmann::json::array();
    for (const Allocation& it : admission.accepted->allocations) {
      rows.push_back({it.stage, it.partition, it.count, it.span.start, it.span.end, it.occurrence});
    }
  } else if (admission.rejection && admission.rejection->reason != kNotSetUp) {
    backup["reason"] = admission.rejection->reason;
    backup["message"] = admission.rejection->message;
  } else {
    return {};  // A reservation that is restored before its queue still needs its existing annotation.
  }
  const std::string text = serializeJson(backup);
  const Field metadata = object["metadata"];
  if (metadata["annotations"][kBackupAnnotation].asStringView() == text) return {};
  size_t byteCount = kBackupAnnotation.size() + text.size();
  for (const auto [key, value] : metadata["annotations"].getMembers()) {
    if (key != kBackupAnnotation) byteCount += key.size() + Field(value).asStringView().size();
  }
  if (byteCount > kMaxAnnotationBytes) return {};
  // With the UID, the patch fails on a later object of the same name.
  return serializeJson(
      {{"metadata", {{"uid", metadata["uid"].asStringView()}, {"annotations", {{kBackupAnnotation, text}}}}}});
}

}  // namespace allot::kube
