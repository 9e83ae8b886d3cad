#pragma once

// Objects that many tests share.

#include <absl/strings/str_cat.h>

#include <set>

#include "harness.h"

namespace allot::sandbox {

using testing::StartsWith;

// A queue that admits every namespace. `capacity` is its list of entries, and `extraFields` any other fields.
inline Manifest makeOpenQueue(const std::string& name, std::string_view capacity = "[]",
                              std::string_view extraFields = "") {
  return makeQueue(name, absl::StrCat("{allowedNamespaces: ['*'], capacity: ", capacity,
                                      extraFields.empty() ? "" : ", ", extraFields, "}"));
}

inline Manifest makeGpuNode(const std::string& name, std::string_view labels = "pool=gpu") {
  return makeNode(name, "cpu=64,memory=256Gi,nvidia.com/gpu=8", labels);
}

inline Manifest makeGpuPod(const std::string& name, int gpus = 1) {
  return makePod(name, absl::StrCat("cpu=1,nvidia.com/gpu=", gpus));
}

// Guaranteed that many GPUs in the default partition.
inline Manifest makeGpuQueue(const std::string& name, int guaranteed, std::string_view extraFields = "") {
  return makeOpenQueue(name, absl::StrCat("[{labels: default, guaranteed: {nvidia.com/gpu: ", guaranteed, "}}]"),
                       extraFields);
}

inline Manifest makeIndexedJob(const Manifest& pod, int size) {
  return makeJob(pod, size, size).withSpec("completionMode: Indexed");
}

inline Manifest withGang(const Manifest& member, const std::string& name, int size) {
  return member.withLabel("allot.dev/gang", name).withAnnotation("allot.dev/gang-size", absl::StrCat(size));
}

// The number of bound pods that match `filter`, by node.
inline std::map<std::string, int> countPodsByNode(const PodView& pods, const PodFilter& filter = {}) {
  std::map<std::string, int> nodes;
  for (const PodState& state : pods.list(filter)) {
    if (state.isBound()) ++nodes[state.node];
  }
  return nodes;
}

inline int countPodsWithReason(const PodView& pods, std::string_view reason, const std::string& prefix = "") {
  return pods.countPending(
      [&](const PodState& pod) { return pod.name.starts_with(prefix) && pod.getWaitingReason().starts_with(reason); });
}

inline std::string getFirstBoundPodName(const PodView& pods, const std::string& prefix = "") {
  return pods.list([&](const PodState& pod) { return pod.isBound() && pod.name.starts_with(prefix); }).at(0).name;
}

inline std::string getErrorMessage(const kube::ApiResult& result) {
  return result ? "it was accepted" : result.error().message;
}

// Runs each test with the webhook and without: limits must be enforced in both modes.
class WebhookModeTest : public ClusterTest, public testing::WithParamInterface<bool> {
 protected:
  void start() { startAllot({.webhook = GetParam()}); }
};

inline std::string getWebhookModeName(const testing::TestParamInfo<bool>& info) {
  return info.param ? "Webhook" : "NoWebhook";
}

}  // namespace allot::sandbox
