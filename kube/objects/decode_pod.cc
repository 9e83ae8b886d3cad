#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>

#include "core/api/selector_limits.h"
#include "core/resources/pod_request.h"
#include "kube/objects/decode.h"
#include "kube/objects/names.h"

namespace allot::kube {
namespace {

// The API server allows far more, and the cost of each is multiplied by nodes or by other pods.
constexpr size_t kMaxLabels = 256;
constexpr size_t kMaxTolerations = 128;
constexpr size_t kMaxResources = 31;  // With the pod slot, the most that preemption supports.

struct UserKey {
  std::string_view name;
  bool isLabel;
  std::string PodKeys::* field;
};

constexpr std::array kUserKeys = {
    UserKey{"allot.dev/queue", true, &PodKeys::queue},
    UserKey{"allot.dev/gang", true, &PodKeys::gang},
    UserKey{"allot.dev/reservation", true, &PodKeys::reservation},
    UserKey{"allot.dev/labels", false, &PodKeys::labels},
    UserKey{"allot.dev/locality", false, &PodKeys::locality},
    UserKey{"allot.dev/relax", false, &PodKeys::relax},
    UserKey{"allot.dev/avoid", false, &PodKeys::avoid},
    UserKey{"allot.dev/placement", false, &PodKeys::placement},
    UserKey{"allot.dev/gang-size", false, &PodKeys::gangSize},
    UserKey{"allot.dev/gang-within", false, &PodKeys::gangWithin},
    UserKey{"allot.dev/reclaim", false, &PodKeys::reclaim},
};

// An unknown key is an error, because ignoring it could place the pod against its owner's intent.
void decodeKeys(Field metadata, bool labels, PodKeys& keys) {
  for (const auto [name, value] : metadata[labels ? "labels" : "annotations"].getMembers()) {
    if (!name.starts_with(kKeyPrefix) || (!labels && std::ranges::contains(kManagedAnnotations, name))) continue;
    const auto* key = std::ranges::find(kUserKeys, name, &UserKey::name);
    if (key == kUserKeys.end()) {
      if (!keys.errorMessage.empty()) continue;
      std::vector<std::string_view> knownKeys;
      std::ranges::transform(kUserKeys, std::back_inserter(knownKeys), &UserKey::name);
      keys.errorMessage = absl::StrCat("there is no key ", quote(name), formatSuggestion(name, knownKeys));
    } else if (key->isLabel == labels) {
      keys.*key->field = trimWhitespace(Field(value).asStringView());
    } else if (!metadata[labels ? "annotations" : "labels"][name]) {
      keys.errorMessage =
          absl::StrCat(name, labels ? " is an annotation, not a label" : " is a label, not an annotation");
    }
  }
}

std::string formatLimitError(size_t limit, std::string_view itemName) {
  return absl::StrCat("it has more than ", limit, " ", itemName);
}

class RequestReader {
 public:
  explicit RequestReader(Field pod) : pod_(pod) {}

  // With `statusIsStale`, the status does not say whether the size in the spec is feasible.
  NamedResources readEffectiveRequest(bool statusIsStale) {
    const Field spec = pod_["spec"];
    PodRequests requests{.initContainers = readContainers("initContainers", "initContainerStatuses"),
                         .containers = readContainers("containers", "containerStatuses"),
                         .overhead = readResources(spec["overhead"])};
    if (spec["resources"]) readPodLevel(requests);
    for (const Field condition : pod_["status"]["conditions"].getItems()) {
      if (condition["type"].asStringView() != "PodResizePending" || condition["reason"].asStringView() != "Infeasible")
        continue;
      const std::optional<int64_t> generation = condition["observedGeneration"].asInteger();
      requests.resizeInfeasible =
          !statusIsStale && (!generation || generation == pod_["metadata"]["generation"].asInteger());
    }

    return getEffectiveRequest(requests);
  }

  std::string problem;

 private:
  void readPodLevel(PodRequests& requests) {
    const Field podLevel = pod_["spec"]["resources"];
    // From Kubernetes 1.37, a missing request is defaulted to the limit only after admission.
    const NamedResources containerRequests = getEffectiveRequest(requests) - requests.overhead;
    for (const auto& [name, limit] : readResources(podLevel["limits"])) {
      if (!podLevel["requests"][name] && !containerRequests[name].isPositive())
        requests.podLevel.emplace_back(name, limit);
    }
    const NamedResources explicitRequests = readResources(podLevel["requests"]);
    for (const auto [name, value] : podLevel["requests"].getMembers())
      requests.podLevel.emplace_back(name, explicitRequests[std::string(name)]);
    if (const Field status = pod_["status"]; status["resources"]) {
      requests.podLevelActual = readResources(status["resources"]["requests"]);
      requests.podLevelActual->setToMax(readResources(status["allocatedResources"]));
    }
  }

  NamedResources readResources(Field field) {
    NamedResources decoded;
    for (const auto [name, value] : field.getMembers()) {
      const Result<Amount> amount = Amount::parse(Field(value).asScalarString());
      if (!amount) problem = absl::StrCat("a request for ", quote(name), ": ", amount.error());
      if (amount && amount->isPositive() && countResourceName(name)) decoded.add(std::string(name), *amount);
    }
    return decoded;
  }

  // Allot never schedules a pod that exceeds the limit. If one runs anyway, its cpu and memory are still accounted.
  bool countResourceName(std::string_view name) {
    if (std::ranges::contains(resourceNames_, name)) return true;
    if (resourceNames_.size() < kMaxResources) {
      resourceNames_.push_back(name);
      return true;
    }
    if (problem.empty()) problem = formatLimitError(kMaxResources, "kinds of resource");
    return name == "cpu" || name == "memory";
  }

  std::vector<ContainerRequest> readContainers(std::string_view specField, std::string_view statusField) {
    absl::flat_hash_map<std::string_view, Field> statuses;
    for (const Field status : pod_["status"][statusField].getItems()) {
      if (status["resources"]) statuses[status["name"].asStringView()] = status;
    }
    std::vector<ContainerRequest> decoded;
    for (const Field container : pod_["spec"][specField].getItems()) {
      ContainerRequest& request = decoded.emplace_back(readResources(container["resources"]["requests"]));
      request.sidecar = container["restartPolicy"].asStringView() == "Always";
      const auto status = statuses.find(container["name"].asStringView());
      if (status == statuses.end()) continue;
      request.actual = readResources(status->second["resources"]["requests"]);
      request.actual->setToMax(readResources(status->second["allocatedResources"]));
    }
    return decoded;
  }

  Field pod_;
  absl::InlinedVector<std::string_view, 8> resourceNames_;
};

NodeConstraints decodeConstraints(Field spec) {
  NodeConstraints constraints{decodeMatchLabels(spec["nodeSelector"])};
  const Field required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
  for (const Field term : required["nodeSelectorTerms"].getItems()) {
    Selector selector = decodeRequirements(term["matchExpressions"]).value_or(Selector());
    for (Requirement& fieldRequirement : decodeRequirements(term["matchFields"]).value_or(Selector())) {
      fieldRequirement.key = Requirement::kNodeName;
      selector.push_back(std::move(fieldRequirement));
    }
    // An empty term matches no node, and no name is empty.
    if (selector.empty()) selector.push_back({std::string(Requirement::kNodeName), Requirement::Operator::In, {""}});
    constraints.affinity.push_back(std::move(selector));
  }
  for (const Field toleration : spec["tolerations"].getItems()) {
    const std::string_view op = toleration["operator"].asStringView();
    Toleration& decoded = constraints.tolerations.emplace_back(
        toleration["key"].asString(), op == "Exists" ? std::nullopt : std::optional(toleration["value"].asString()),
        toleration["effect"].asString());
    if (op == "Gt" || op == "Lt") decoded.op = op == "Gt" ? Toleration::Operator::Gt : Toleration::Operator::Lt;
  }

  return constraints;
}

// Clears `constraints` if they are too large to match against every node, and returns the error message.
std::string limitConstraints(NodeConstraints& constraints) {
  std::string problem;
  if (constraints.tolerations.size() > kMaxTolerations) {
    problem = formatLimitError(kMaxTolerations, "tolerations");
  } else if (!SelectorLimits::isWithinLimits(constraints.nodeSelector) ||
             !SelectorLimits::isWithinLimits(constraints.affinity)) {
    problem = formatLimitError(SelectorLimits::kRequirements, absl::StrCat("requirements or ", SelectorLimits::kValues,
                                                                           " values in its node selector or affinity"));
  }
  if (!problem.empty()) constraints = {};
  return problem;
}

Labels decodeFirstLabels(Field labels) {
  Labels decoded;
  size_t count = 0;
  for (const auto [key, value] : labels.getMembers()) {
    if (++count > kMaxLabels) break;
    decoded.add(key, Field(value).asStringView());
  }
  return decoded;
}

bool hasSchedulingPreferences(Field spec) {
  for (const std::string_view kind : {"nodeAffinity", "podAffinity", "podAntiAffinity"}) {
    if (spec["affinity"][kind]["preferredDuringSchedulingIgnoredDuringExecution"].hasItems()) return true;
  }
  // A hard spread constraint also needs a choice of nodes, since Allot cannot tell which ones it allows.
  return spec["topologySpreadConstraints"].hasItems();
}

// Returns the host port or anti-affinity selector that limits identical pods to one per node, or an empty string.
std::string getExclusionKey(Field spec, const Labels& labels) {
  for (const std::string_view list : {"containers", "initContainers"}) {
    for (const Field container : spec[list].getItems()) {
      if (list == "initContainers" && container["restartPolicy"].asStringView() != "Always") continue;
      for (const Field port : container["ports"].getItems()) {
        if (port["hostPort"].asInteger() > 0) return port["hostPort"].toJson();
      }
    }
  }
  for (const Field term :
       spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].getItems()) {
    const Result<Selector> selector = decodeLabelSelector(term["labelSelector"]);
    if (term["labelSelector"] && selector && !term["namespaces"].hasItems() &&
        term["topologyKey"].asStringView() == "kubernetes.io/hostname" && SelectorLimits::isWithinLimits(*selector) &&
        matches(*selector, labels)) {
      return term["labelSelector"].toJson();
    }
  }
  return "";
}

bool hasVolumeOrResourceClaims(Field spec) {
  for (const Field volume : spec["volumes"].getItems()) {
    if (volume["persistentVolumeClaim"] || volume["ephemeral"]) return true;
  }
  return spec["resourceClaims"].hasItems();
}

bool dependsOnOtherPods(Field spec) {
  for (const Field volume : spec["volumes"].getItems()) {
    // Volume types with an exclusive attachment or a per-node attach limit.
    for (const std::string_view kind :
         {"awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk", "iscsi", "rbd"}) {
      if (volume[kind]) return true;
    }
  }
  return spec["affinity"]["podAffinity"] || spec["affinity"]["podAntiAffinity"] ||
         spec["topologySpreadConstraints"].hasItems();
}

PodClassSpec decodePodClass(Field pod, const Labels& labels, Field controller, bool statusIsStale) {
  const Field metadata = pod["metadata"];
  const Field spec = pod["spec"];
  RequestReader requests(pod);
  PodClassSpec podClass{metadata["namespace"].asString(), requests.readEffectiveRequest(statusIsStale),
                        decodeConstraints(spec)};
  podClass.keys.errorMessage = std::move(requests.problem);
  if (std::string problem = limitConstraints(podClass.constraints); !problem.empty())
    podClass.keys.errorMessage = std::move(problem);
  if (metadata["labels"].getMembers().size() > kMaxLabels)
    podClass.keys.errorMessage = formatLimitError(kMaxLabels, "labels");
  decodeKeys(metadata, true, podClass.keys);
  decodeKeys(metadata, false, podClass.keys);
  if (podClass.keys.gang == "owner" && !controller)
    podClass.keys.errorMessage = "allot.dev/gang: owner needs a pod that has a controller";

  const std::string_view ownerKind = controller["kind"].asStringView();
  podClass.priority = static_cast<int32_t>(spec["priority"].asInteger().value_or(0));
  podClass.mayPreempt = spec["preemptionPolicy"].asStringView() != "Never";
  // Any controller copies the annotation from a tenant's template, but only a kubelet's pods are owned by a Node.
  podClass.exempt =
      (ownerKind == "Node" && metadata["annotations"][kMirrorAnnotation]) || podClass.namespaceName == "kube-system";
  podClass.daemon = ownerKind == "DaemonSet";
  // Each DaemonSet pod names its node, which would create one pod class per pod. The constraints are needed only while
  // Allot schedules it.
  if (podClass.daemon && (spec["nodeName"] || spec["schedulerName"].asStringView() != kSchedulerName) &&
      metadata["uid"])
    podClass.constraints = {};
  podClass.restartsIndefinitely = spec["restartPolicy"].asStringView() == "Always";
  podClass.exclusionKey = getExclusionKey(spec, labels);
  podClass.onePerNode = !podClass.exclusionKey.empty();
  podClass.hasResourceClaims = hasVolumeOrResourceClaims(spec);
  podClass.interchangeable = !podClass.onePerNode && !podClass.hasResourceClaims && !dependsOnOtherPods(spec);
  if (hasSchedulingPreferences(spec)) {
    podClass.preferences = Preferences::Own;
  } else if (ownerKind == "ReplicaSet" || ownerKind == "StatefulSet" || ownerKind == "ReplicationController") {
    podClass.preferences = Preferences::DefaultSpread;
  }
  podClass.gracePeriod = absl::Seconds(spec["terminationGracePeriodSeconds"].asInteger().value_or(30));
  if (const auto deadline = spec["activeDeadlineSeconds"].asInteger()) podClass.setDeadline(absl::Seconds(*deadline));
  return podClass;
}

PodPhase decodePhase(std::string_view phase) {
  if (phase == "Succeeded") return PodPhase::Succeeded;
  if (phase == "Failed") return PodPhase::Failed;
  return phase.empty() || phase == "Pending" ? PodPhase::Pending : PodPhase::Running;
}

// The annotation is the elapsed duration while the clock is stopped, and the clock's origin while it runs.
LocalityProgress decodeLocalityClock(Field annotation) {
  if (!annotation) return {};
  if (const std::optional<Time> origin = annotation.asTime()) return {.runningSince = origin};
  return {parseDuration(annotation.asStringView()).value_or(Duration())};
}

PodInfo decodePodInfo(Field pod, bool statusIsStale) {
  const Field metadata = pod["metadata"];
  const Field annotations = metadata["annotations"];
  const Field spec = pod["spec"];
  const Field status = pod["status"];
  const Field controller = findController(pod);

  PodInfo info{.uid = metadata["uid"].asString(),
               .name = metadata["name"].asString(),
               .labels = decodeFirstLabels(metadata["labels"]),
               .owner = controller["uid"].asString(),
               .created = metadata["creationTimestamp"].asTime().value_or(Time()),
               .phase = decodePhase(status["phase"].asStringView()),
               .usesAllotScheduler = spec["schedulerName"].asStringView() == kSchedulerName,
               .schedulingStatus = {.version = decodeResourceVersion(pod),
                                    .nominatedNode = status["nominatedNodeName"].asString(),
                                    .waitingReason = annotations[kWaiting].asString(),
                                    .wasQueued = static_cast<bool>(annotations[kWasQueued]),
                                    .locality = decodeLocalityClock(annotations[kLocalityClock])},
               .nodeName = spec["nodeName"].asString(),
               .deletionDeadline = metadata["deletionTimestamp"].asTime(),
               .chargedQueue = annotations[kChargedQueue].asString(),
               .borrowed = annotations[kBorrowed].asStringView() == "true",
               .ready = false,
               .markedForEviction = static_cast<bool>(annotations[kEvicting]),
               .jobFinalizerRemoved = static_cast<bool>(annotations[kJobFinalizerRemoved])};
  info.podClass = decodePodClass(pod, info.labels, controller, statusIsStale);
  if (info.deletionDeadline)
    info.deletionGracePeriod = absl::Seconds(metadata["deletionGracePeriodSeconds"].asInteger().value_or(0));
  if (const Field notice = annotations[kPreemptionNotice]) info.preemptionNoticeTime = notice.asTime();
  for (const Field gate : spec["schedulingGates"].getItems()) {
    (gate["name"].asStringView() == kSchedulingGate ? info.schedulingStatus.gated : info.hasOtherGates) = true;
  }
  std::optional<Time> started = status["startTime"].asTime();
  for (const Field condition : status["conditions"].getItems()) {
    const std::string_view type = condition["type"].asStringView();
    if (type == "Ready") info.ready = condition["status"].asStringView() == "True";
    if (type != "PodScheduled") continue;
    const bool scheduled = condition["status"].asStringView() == "True";
    info.schedulingStatus.unschedulable = !scheduled && condition["reason"].asStringView() != "SchedulingGated";
    if (info.schedulingStatus.unschedulable)
      info.schedulingStatus.failureHash = absl::HashOf(condition["message"].asStringView());
    if (scheduled && !started) started = condition["lastTransitionTime"].asTime();
  }
  info.started = started.value_or(info.created);
  return info;
}

}  // namespace

PodInfo decodePod(Field pod) { return decodePodInfo(pod, false); }

PodInfo decodeResizedPod(Field pod) { return decodePodInfo(pod, true); }

}  // namespace allot::kube
