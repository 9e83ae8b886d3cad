// Pods that wait for a node or a volume to be provisioned.

#include "fixtures.h"

namespace allot::sandbox {
namespace {

using Provisioning = ClusterTest;

TEST_F(Provisioning, ExposedPodFitsNoNodeOfAnExclusivePartition) {
  create(makeNode("plain", "cpu=1"), makeGpuNode("gpu"), makeNodeLabel("gpu", "pool=gpu"), makeOpenQueue("team"));
  startAllot();
  create(makePod("running").withQueue("team"), makePod("waiting").withQueue("team").replicate(12));
  const auto countExposed = [&] { return pods.countPending([](const PodState& pod) { return pod.gates.empty(); }); };
  // That is the result of kube-scheduler's own filters, which autoscalers run.
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods.countPending([](const PodState& pod) {
    return pod.unschedulableMessage.contains("1 node(s) didn't match Pod's node affinity");
  }),
                                8);
  ASSERT_TRUE(remainsTrue([&] { return countExposed() == 8; }, 2s));

  create(makeNode("added", "cpu=2"));
  ASSERT_TRUE_WITHIN_TIMEOUT(pods.countBound() == 3 && countExposed() == 8);
}

TEST_F(Provisioning, PodKeepsItsQuotaWhileItsVolumeIsProvisioned) {
  const Manifest storageClass = parseManifest(
      "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: slow}, provisioner: example.com/slow, "
      "volumeBindingMode: WaitForFirstConsumer}");
  const std::string storage = "storageClassName: slow, accessModes: [ReadWriteOnce]";
  const Manifest claim = parseManifest(
      absl::StrCat("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: default}, spec: {",
                   storage, ", resources: {requests: {storage: 1Gi}}}}"));
  cluster.apply(storageClass);
  create(claim, makeNode("small", "cpu=1"), makeOpenQueue("team", "[{labels: default, max: {cpu: 4}}]"));
  startAllot();
  create(makePod("older", "cpu=4")
             .withQueue("team")
             .withSpec("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(pods["older"].unschedulableMessage, HasSubstr("Insufficient cpu"));

  create(makeNode("added", "cpu=8"));
  ASSERT_MATCHES_WITHIN_TIMEOUT(cluster.get(claim)["metadata"].dump(), HasSubstr("selected-node"));
  // From Kubernetes 1.35, kube-scheduler does this itself.
  cluster.patch(makePod("older"), "status: {nominatedNodeName: added}", "status");
  create(makePod("younger", "cpu=4").withQueue("team"));
  ASSERT_TRUE(remainsTrue([&] { return pods.countBound() == 0; }, 10s));
  EXPECT_EQ(cluster.get(makePod("older"))["status"]["nominatedNodeName"], "added");

  // The test is the provisioner and the volume controller.
  const Manifest volume =
      parseManifest(absl::StrCat("{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {", storage,
                                 ", capacity: {storage: 1Gi}, hostPath: {path: /data}}}"));
  cluster.apply(volume);
  cluster.patch(claim,
                "{metadata: {finalizers: null, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: "
                "{volumeName: data}}");
  ASSERT_TRUE_WITHIN_TIMEOUT(pods["older"].isBound());
  EXPECT_TRUE(pods["younger"].isPending());
}

}  // namespace
}  // namespace allot::sandbox
