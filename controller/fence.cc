#include "controller/fence.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <array>
#include <random>

#include "controller/admission_objects.h"
#include "kube/objects/field.h"

namespace allot::controller {

Result<int64_t> readFenceTerm(kube::Api& api) {
  static const std::string kPath = makeFenceObjects(0).front().path;
  const kube::ApiResult stored = api.get(kPath);
  if (!stored && stored.error().status != 404)
    return std::unexpected(absl::StrCat(kPath, ": ", stored.error().message));
  return kube::Field::parse(stored.value_or("{}")).transform([](kube::Field policy) {
    for (const kube::Field requirement :
         policy["spec"]["matchConstraints"]["objectSelector"]["matchExpressions"].getItems()) {
      for (const kube::Field value : requirement["values"].getItems()) {
        if (int32_t term = 0; absl::SimpleAtoi(value.asStringView(), &term)) return int64_t{term};
      }
    }
    return int64_t{0};
  });
}

Result<void> applyFence(kube::Api& api, int64_t term) {
  for (const AdmissionObject& object : makeFenceObjects(term)) {
    const kube::ApiResult applied = api.patch(object.path, kube::PatchKind::Apply, object.body);
    if (!applied) return std::unexpected(absl::StrCat(object.path, ": ", applied.error().message));
  }
  return {};
}

Result<Interruption> checkFence(kube::Api& api, int64_t term) {
  return readFenceTerm(api).transform([&](int64_t storedTerm) {
    if (storedTerm == term) return Interruption::None;
    return storedTerm > term ? Interruption::LeadershipLost : Interruption::EtcdRestored;
  });
}

bool isVersionRolledBack(std::string_view previousVersion, std::string_view currentVersion) {
  uint64_t previous = 0;
  uint64_t current = 0;
  return absl::SimpleAtoi(previousVersion, &previous) && absl::SimpleAtoi(currentVersion, &current) &&
         current < previous;
}

std::string makeProcessIdentity(const std::string& podName) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return absl::StrCat(podName.empty() ? host.data() : podName, "_", absl::Hex(std::random_device()()));
}

}  // namespace allot::controller
