#include <absl/strings/str_cat.h>

#include <iostream>
#include <map>

#include "cli/commands.h"
#include "cli/inspect/cluster_client.h"
#include "cli/stop_check.h"
#include "controller/admission_objects.h"
#include "controller/evictor.h"
#include "kube/client/http.h"
#include "kube/objects/decode.h"
#include "kube/objects/encode.h"
#include "kube/objects/names.h"
#include "kube/objects/scale_down_protection.h"

namespace allot::cli {
namespace {

using kube::Field;

struct PendingPod {
  PodRef pod;
  bool gated = false;
  bool needsRecreation = false;  // schedulerName is allot, and is immutable
  std::string owner;
};

class Uninstaller {
 public:
  Uninstaller(const UninstallFlags& flags, ClusterClient& client)
      : flags_(flags), client_(client), api_(client.getApi()) {}

  Result<void> run() {
    // A running Allot would register its webhook again.
    if (Result<void> stopped = flags_.dryRun ? Result<void>() : checkAllotIsStopped(client_, flags_); !stopped)
      return stopped;
    for (const auto& objects : {controller::makeAdmissionObjects({}), controller::makeFenceObjects(0)}) {
      for (const controller::AdmissionObject& object : objects) deleteObject(object.path);
    }
    const Result<std::vector<PendingPod>> pods = listPendingPods();
    if (!pods) return std::unexpected(pods.error());
    removeSchedulingGates(*pods);
    const Result<void> released =
        removeScaleDownProtection().and_then([&] { return removeDrainFinalizers(); }).and_then([&] {
          return restoreJobFinalizers();
        });
    printPodsToRecreate(*pods);
    if (!released) return std::unexpected(released.error());
    if (failureCount_ == 0) return {};
    return std::unexpected(absl::StrCat(failureCount_, " of the changes failed; it is safe to run this again"));
  }

 private:
  // Returns whether the call succeeded. Prints and counts any error other than 404.
  bool checkResult(const kube::ApiResult& result) {
    if (!result && result.error().status != 404) {
      std::cerr << result.error().message << '\n';
      ++failureCount_;
    }
    return result.has_value();
  }

  void deleteObject(const std::string& path) {
    if (!checkResult(flags_.dryRun ? api_.get(path) : api_.remove(path))) return;
    std::cout << (flags_.dryRun ? "Would remove " : "Removed ") << path.substr(path.rfind('/', path.rfind('/') - 1) + 1)
              << '\n';
  }

  Result<std::vector<PendingPod>> listPendingPods() {
    std::vector<PendingPod> pods;
    const auto visitItem = [&](Field item) {
      const Field metadata = item["metadata"];
      PendingPod pod{{metadata["uid"].asString(), metadata["namespace"].asString(), metadata["name"].asString()}};
      pod.needsRecreation = item["spec"]["schedulerName"].asStringView() == kube::kSchedulerName;
      for (const Field gate : item["spec"]["schedulingGates"].getItems())
        pod.gated |= gate["name"].asStringView() == kube::kSchedulingGate;
      if (const Field owner = kube::findController(item))
        pod.owner = absl::StrCat(owner["kind"].asStringView(), "/", owner["name"].asStringView());
      if (pod.gated || pod.needsRecreation) pods.push_back(std::move(pod));
    };
    return client_.listObjects("/api/v1/pods?fieldSelector=spec.nodeName%3D,status.phase%3DPending", visitItem)
        .transform([&] { return pods; });
  }

  // Otherwise autoscalers would never scale down the reserved nodes.
  Result<void> removeScaleDownProtection() {
    std::map<std::string, std::string> patches;
    const auto visitItem = [&](Field node) {
      std::string patch = kube::encodeScaleDownProtection(kube::decodeScaleDownProtection(node), false);
      if (!patch.empty()) patches[node["metadata"]["name"].asString()] = std::move(patch);
    };
    return client_.listObjects("/api/v1/nodes", visitItem).transform([&] {
      for (const auto& [name, patch] : patches) {
        if (!flags_.dryRun && !checkResult(api_.patch("/api/v1/nodes/" + name, kube::PatchKind::Merge, patch)))
          continue;
        std::cout << (flags_.dryRun ? "Would release" : "Released") << " node " << name << " to the autoscaler\n";
      }
    });
  }

  // With no Allot to remove them, they would block the deletion of Queues and their CRD.
  Result<void> removeDrainFinalizers() {
    if (!checkResult(api_.get(absl::StrCat(kube::kQueuesPath, "?limit=1")))) return {};
    return client_.listObjects(kube::kQueuesPath, [&](Field queue) {
      const std::vector<std::string> finalizers = kube::decodeFinalizers(queue);
      if (!std::ranges::contains(finalizers, kube::kDrainFinalizer)) return;
      const std::string name = queue["metadata"]["name"].asString();
      const std::string patch = kube::encodeFinalizerPatch(finalizers, kube::kDrainFinalizer, false);
      if (!flags_.dryRun &&
          !checkResult(api_.patch(absl::StrCat(kube::kQueuesPath, "/", name), kube::PatchKind::Json, patch)))
        return;
      std::cout << (flags_.dryRun ? "Would remove" : "Removed") << " the finalizer of queue " << name << '\n';
    });
  }

  // Allot may have stopped between removing one and evicting the pod, whose completion the Job would then miss.
  Result<void> restoreJobFinalizers() {
    controller::Evictor evictor(api_, kube::kNoTerm);
    return client_.listObjects("/api/v1/pods?fieldSelector=spec.nodeName!%3D", [&](Field item) {
      const Field metadata = item["metadata"];
      if (!metadata["annotations"][kube::kJobFinalizerRemoved] || metadata["deletionTimestamp"]) return;
      const PodRef pod{metadata["uid"].asString(), metadata["namespace"].asString(), metadata["name"].asString()};
      if (!flags_.dryRun && !checkResult(evictor.restoreJobFinalizer(pod))) return;
      std::cout << (flags_.dryRun ? "Would restore" : "Restored") << " the Job finalizer of pod " << pod.namespaceName
                << '/' << pod.name << '\n';
    });
  }

  void removeSchedulingGates(const std::vector<PendingPod>& pods) {
    const auto ungatedCount = std::ranges::count_if(pods, [&](const PendingPod& it) {
      const std::string patch = kube::encodePodPatch({.pod = it.pod, .ungate = true, .waitingReason = ""});
      return it.gated &&
             (flags_.dryRun || checkResult(api_.patch(kube::makePodPath(it.pod), kube::PatchKind::Strategic, patch)));
    });
    std::cout << (flags_.dryRun ? "Would lift " : "Lifted ") << ungatedCount
              << (ungatedCount == 1 ? " gate\n" : " gates\n");
  }

  static void printPodsToRecreate(const std::vector<PendingPod>& pods) {
    if (std::ranges::none_of(pods, &PendingPod::needsRecreation)) return;
    std::cout << "These pods wait for the scheduler \"allot\", and must be recreated. Deleting one that has an owner "
                 "does that.\n";
    for (const PendingPod& it : pods) {
      if (!it.needsRecreation) continue;
      std::cout << "  " << it.pod.namespaceName << '/' << it.pod.name << "  "
                << (it.owner.empty() ? "no owner" : it.owner) << '\n';
    }
  }

  const UninstallFlags& flags_;
  ClusterClient& client_;
  kube::Api& api_;
  int failureCount_ = 0;
};

}  // namespace

Result<void> uninstall(const UninstallFlags& flags) {
  return ClusterClient::open({flags.kubeconfig, flags.context}).and_then([&](ClusterClient client) {
    return Uninstaller(flags, client).run();
  });
}

}  // namespace allot::cli
