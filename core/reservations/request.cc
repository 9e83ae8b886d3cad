#include "core/reservations/request.h"

#include <absl/strings/str_cat.h>

namespace allot {
namespace {

// Keeps products of amounts, counts and seconds far from overflow.
constexpr Duration kMaxDuration = absl::Hours(24 * 3660);

std::unexpected<PlanningFailure> makeNotSetUpError(const auto&... parts) {
  return std::unexpected(PlanningFailure{std::string(kNotSetUp), absl::StrCat(parts...)});
}

std::string validateStageSpec(const StageSpec& stage) {
  if (stage.pod.getPositivePart().empty()) return "its pod asks for nothing";
  if (stage.count < 1 || stage.count > ReservationSpec::kMaxCount) {
    return absl::StrCat("count must be from 1 to ", ReservationSpec::kMaxCount);
  }
  if (stage.gangSize < 0 || stage.count % stage.getGangSize() != 0) return "count must be a multiple of gangSize";
  if (stage.duration <= Duration() || stage.duration > kMaxDuration) return "duration must be from 1s to ten years";
  return trimWhitespace(stage.labels).empty() ? "" : Expression::parse(stage.labels).error_or("");
}

}  // namespace

std::expected<const Queue*, PlanningFailure> findReservableQueue(const Cluster& cluster, const std::string& name,
                                                                 const std::string& namespaceName) {
  const Queue* queue = cluster.queues.find(name);
  if (queue == nullptr) return makeNotSetUpError(cluster.queues.formatNotFoundError(name));
  if (!queue->isReady()) return makeNotSetUpError("queue ", name, " is not ready: ", queue->errorMessage);
  if (!queue->isOpen()) return makeNotSetUpError("queue ", name, " is not Open");
  if (!queue->leaf && !queue->spec.reservations) {
    return makeNotSetUpError("queue ", name, " has children, and does not set spec.reservations");
  }
  // A parent admits the namespaces that it or any descendant admits.
  const std::string_view namespaceQueue = cluster.getNamespaceQueue(namespaceName);
  const auto admits = [&](const Queue& it) {
    return it.isUnder(queue->id) && it.admitsNamespace(namespaceName, namespaceQueue);
  };
  if (!admits(*queue) && (queue->leaf || std::ranges::none_of(cluster.queues, admits))) {
    return makeNotSetUpError("queue ", name, " does not admit namespace ", namespaceName);
  }
  return queue;
}

std::optional<PlanningFailure> validateReservationSpec(const ReservationSpec& spec) {
  const auto invalid = [](const auto&... parts) { return PlanningFailure{"Invalid", absl::StrCat(parts...)}; };
  if (!spec.errorMessage.empty()) return invalid(spec.errorMessage);
  if (spec.stages.empty() || spec.stages.size() > ReservationSpec::kMaxStages) {
    return invalid("it must have from 1 to ", ReservationSpec::kMaxStages, " stages");
  }
  for (const StageSpec& stage : spec.stages) {
    if (const std::string error = validateStageSpec(stage); !error.empty())
      return invalid("stage ", stage.name, ": ", error);
    if (std::ranges::count(spec.stages, stage.name, &StageSpec::name) > 1) {
      return invalid("two stages are named ", quote(stage.name));
    }
  }
  if (!spec.repeat) return std::nullopt;
  if (spec.earliest || spec.deadline) return invalid("repeat takes the place of earliest and deadline");
  if (spec.repeat->window > kMaxDuration) return invalid("repeat.window must be at most ten years");
  if (const Result<Cron> cron = Cron::parse(spec.repeat->cron); !cron) return invalid("repeat.cron: ", cron.error());
  return std::nullopt;
}

Resources resolvePodSize(Cluster& cluster, const NamedResources& pod) {
  Resources size = cluster.resources.intern(pod.getPositivePart());
  size.setToMax({{kPodSlots, Amount::fromUnits(1)}});
  return size;
}

std::expected<std::vector<ResolvedStage>, PlanningFailure> resolveStages(Cluster& cluster, Calendar& calendar,
                                                                         const Queue& queue,
                                                                         const ReservationSpec& spec) {
  std::vector<ResolvedStage> resolvedStages;
  for (const StageSpec& stage : spec.stages) {
    const bool hasLabels = !trimWhitespace(stage.labels).empty();
    const Result<Expression> expression =
        hasLabels ? cluster.partitions.parse(stage.labels) : queue.defaultLabels.value_or(Expression());
    if (!expression) return makeNotSetUpError("stage ", stage.name, ": ", expression.error());
    const Resources pod = resolvePodSize(cluster, stage.pod);
    PartitionSet partitions = cluster.partitions.evaluate(*expression);

    // As for a pod: without labels of its own, a stage uses the partitions that have its devices.
    const auto filterByDevices = [&](const PartitionSet& candidates) {
      PartitionSet found;
      for (const PartitionId partition : candidates) {
        const Resources& size = cluster.nodes.getCapacities().getWithCordoned(partition);
        found.set(partition, std::ranges::all_of(pod, [&](const Resources::Entry& entry) {
                    return !cluster.resources.isDevice(entry.first) || size[entry.first].isPositive();
                  }));
      }
      return found;
    };
    if (!hasLabels && cluster.resources.sumDevices(pod).isPositive() && filterByDevices(partitions).empty()) {
      partitions = filterByDevices(cluster.partitions.getExistingPartitions());
    }
    resolvedStages.push_back({stage.name, partitions & queue.access, calendar.intern(pod), stage.count,
                              stage.getGangSize(), ceilToSeconds(stage.duration)});
  }
  return resolvedStages;
}

}  // namespace allot
