// Objects that earlier releases stored, on the present CRDs and program.

#include "fixtures.h"

namespace allot::sandbox {
namespace {

using StoredObjects = ClusterTest;

TEST_F(StoredObjects, EveryReleaseLoadsWithoutDataLoss) {
  const std::vector<Manifest> stored = readManifests("tests/fixtures/v1alpha1-4f37b8e.yaml");
  for (const Manifest& original : stored) {
    // Without their owners, the garbage collector would delete the pods.
    Manifest copy =
        original.withPatch("metadata: {uid: null, resourceVersion: null, ownerReferences: null, finalizers: null}");
    create(copy);
    if (copy.value["kind"] == "Namespace" || copy.value["kind"] == "Pod") continue;
    const json restored = cluster.patch(copy, json{{"status", original.value["status"]}}.dump(), "status");
    EXPECT_EQ(restored["spec"], original.value["spec"]) << original.getName();
    EXPECT_EQ(restored["status"], original.value["status"]) << original.getName();
  }

  // The stored reservations start and end at fixed times. Without these, some dates would see pods evicted for them.
  for (const Manifest& original : stored) {
    if (original.value["kind"] != "Namespace") continue;
    create(parseManifest("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {selector: "
                         "{}, minAvailable: 1000}}")
               .inNamespace(original.getName()));
  }
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countReady() == pods.countBound() &&
                             pods.count() == std::ranges::count(stored, "Pod", [](const Manifest& it) {
                               return it.value["kind"].get<std::string>();
                             }));

  startAllot();
  for (const Manifest& original : stored) {
    const json& value = original.value;
    SCOPED_TRACE(original.getName());
    if (value["kind"] == "Queue") {
      ASSERT_TRUE_WITHIN_TIMEOUT(cluster.get(original)["status"].contains("state"));
      const json status = cluster.get(original)["status"];
      EXPECT_EQ(status["state"], value["spec"]["state"]);
      EXPECT_EQ(status["summary"]["guaranteed"], value["status"]["summary"]["guaranteed"]);
      EXPECT_EQ(cluster.getCondition(original, "Ready")["status"], "True");
    } else if (value["kind"] == "Reservation") {
      const json status = cluster.get(original)["status"];
      EXPECT_EQ(status.value("acceptedSpec", json()), value["status"].value("acceptedSpec", json()));
      EXPECT_EQ(status.value("acceptedAt", json()), value["status"].value("acceptedAt", json()));
    } else if (value["kind"] == "Pod" && value["spec"].contains("nodeName")) {
      EXPECT_EQ(cluster.get(original)["metadata"]["annotations"], value["metadata"]["annotations"]);
    }
  }
  EXPECT_EQ(allot.getMetric("allot_queue_used", {{"queue", "research"}, {"resource", "nvidia.com/gpu"}}), 18);
}

}  // namespace
}  // namespace allot::sandbox
