#include "core/pending/scheduling_units.h"

#include <absl/strings/str_cat.h>

namespace allot {
namespace {

// A reason that changes sooner is not worth a write.
constexpr Duration kReasonDebounce = absl::Milliseconds(700);

std::string makeClassKey(uint64_t classSerial) { return absl::StrCat("class/", classSerial); }

bool isGangClass(const PodClass& podClass) {
  return podClass.options && podClass.options->gangSize > 0 && !podClass.spec->exempt;
}

}  // namespace

void SchedulingUnits::copyFrom(const SchedulingUnits& source, PointerMap& pointers) {
  units_ = source.units_;
  for (auto& [key, unit] : units_) {
    const SchedulingUnit& original = source.units_.at(key);
    pointers.add(original, unit);
    unit.placements.clear();
    for (const ClassPlacement& placement : original.placements) {
      pointers.add(placement, unit.placements.emplace_back(placement, cluster_.nodes, pointers));
    }
    if (unit.gang) unit.gang->members = pointers.getAll(unit.gang->members);
    timers_.set(unit, std::exchange(unit.timer, kInfiniteFuture));
  }
  for (const auto& [unit, partitions] : source.reservedPartitions_)
    reservedPartitions_[pointers.get(unit)] = partitions;
}

void SchedulingUnits::join(Pod& pod, const std::string& key) {
  const auto [entry, added] = units_.try_emplace(key);
  SchedulingUnit& unit = entry->second;
  if (added) {
    unit.key = key;
    unit.serial = cluster_.takeSerial();
    if (isGangClass(*pod.podClass)) unit.gang.emplace();
  }
  pod.unit = &unit;
  if (unit.gang) {
    unit.gang->members.insert(&pod);
    unschedulable_.activate(unit);
  }
}

void SchedulingUnits::erase(SchedulingUnit& unit) {
  cancelNodeReservations(unit);
  unschedulable_.forget(unit);
  timers_.set(unit, kInfiniteFuture);
  units_.erase(std::string(unit.key));
}

void SchedulingUnits::addPod(Pod& pod) {
  const PodClassSpec& spec = *pod.podClass->spec;
  if (isGangClass(*pod.podClass)) {
    join(pod, absl::StrCat("gang/", spec.namespaceName, "/",
                           spec.keys.gang == "owner" ? pod.metadata->owner : spec.keys.gang));
  } else if (pod.pending) {
    join(pod, makeClassKey(pod.podClass->serial));
    pod.unit->perClass = true;
  }
}

void SchedulingUnits::isolatePod(Pod& pod) {
  if (!pod.unit->perClass) return;
  removePod(pod);
  join(pod, absl::StrCat("pod/", pod.getUid()));
}

void SchedulingUnits::removePod(Pod& pod) {
  SchedulingUnit* unit = std::exchange(pod.unit, nullptr);
  if (unit == nullptr) return;
  if (pod.pending) pod.pending->placement = nullptr;
  if (unit->perClass) return;  // It lives as long as the class, whose next pod can use its caches.

  if (unit->gang) {
    auto& members = unit->gang->members;
    members.erase(&pod);
    if (std::ranges::none_of(members, [&](const Pod* other) { return other->podClass == pod.podClass; })) {
      unit->placements.remove_if([&](const ClassPlacement& it) { return &it.getClass() == pod.podClass; });
    }
    unschedulable_.activate(*unit);
    if (!members.empty()) return;
  }
  erase(*unit);
}

ClassPlacement& SchedulingUnits::getPlacement(const Pod& pod) {
  for (ClassPlacement& placement : pod.unit->placements) {
    if (&placement.getClass() == pod.podClass) return placement;
  }
  return pod.unit->placements.emplace_back(*pod.podClass, cluster_.nodes);
}

SchedulingUnit* SchedulingUnits::findByClass(uint64_t classSerial) {
  const auto found = units_.find(makeClassKey(classSerial));
  return found != units_.end() ? &found->second : nullptr;
}

void SchedulingUnits::eraseByClass(const PodClass& podClass) {
  if (SchedulingUnit* unit = findByClass(podClass.serial)) erase(*unit);
}

void SchedulingUnits::updateTimer(SchedulingUnit& unit) {
  Time next = std::min({unit.backoffEndsAt, unit.relaxAt, unit.publishReasonAt, unit.preemptAt});
  if (unit.gang) next = std::min(next, unit.gang->reviewAt);
  timers_.set(unit, next);
}

void SchedulingUnits::publishReasonSoon(SchedulingUnit& unit) {
  unit.publishReasonAt = std::min(unit.publishReasonAt, cluster_.getTime() + kReasonDebounce);
  updateTimer(unit);
}

void SchedulingUnits::reserveNode(SchedulingUnit& unit, NodeId node, const Resources& amount, Time start) {
  const PartitionId partition = cluster_.nodes[node].partition;
  cluster_.capacityReservations.add(
      {CapacityReservation::Kind::Backfill, &unit, unit.getHead()->queue, partition, node, amount, start});
  reservedPartitions_[&unit].insert(partition);
}

void SchedulingUnits::cancelNodeReservations(const SchedulingUnit& unit) {
  const auto entry = reservedPartitions_.extract(&unit);
  if (entry.empty()) return;
  cluster_.capacityReservations.removeIf(&unit, [](const CapacityReservation& it) { return it.node.has_value(); });
  for (const PartitionId partition : entry.mapped()) unschedulable_.onResourcesFreed(partition);
}

void SchedulingUnits::cancelReservationsOn(const Node& node) {
  std::vector<const SchedulingUnit*> owners;
  for (const CapacityReservation* reservation : node.reservations) {
    if (!reservation->isAdvance()) owners.push_back(&reservation->getOwner<SchedulingUnit>());
  }
  for (const SchedulingUnit* owner : owners) cancelNodeReservations(*owner);
}

void SchedulingUnits::cancelAllNodeReservations() {
  while (!reservedPartitions_.empty()) cancelNodeReservations(*reservedPartitions_.begin()->first);
}

const SchedulingUnit* SchedulingUnits::findReservationOwner(PartitionId partition) const {
  for (const auto& [unit, partitions] : reservedPartitions_) {
    if (partitions.contains(partition)) return unit;
  }
  return nullptr;
}

}  // namespace allot
