#include "core/cluster/capacity_reservation.h"

#include "core/cluster/nodes.h"

namespace allot {

void CapacityReservations::copyFrom(const CapacityReservations& source, PointerMap& pointers) {
  for (const auto& [originalOwner, originals] : source.byOwner_) {
    const auto owner =
        std::visit([&](auto* it) { return CapacityReservation::Owner(pointers.get(it)); }, originalOwner);
    for (const CapacityReservation& original : originals) {
      CapacityReservation& copy = byOwner_[owner].emplace_back(original);
      copy.owner = owner;
      pointers.add(original, copy);
      byKind_[std::to_underlying(copy.kind)].insert(&copy);
    }
  }
  byQueue_ = source.byQueue_;
  for (auto& [queue, index] : byQueue_) index.reservations = pointers.getAll(index.reservations);
}

void CapacityReservations::updateIndexes(const CapacityReservation& reservation, bool present) {
  const auto updateList = [&](std::vector<const CapacityReservation*>& list) {
    present ? list.push_back(&reservation) : void(std::erase(list, &reservation));
  };
  auto& ofKind = byKind_[std::to_underlying(reservation.kind)];
  present ? void(ofKind.insert(&reservation)) : void(ofKind.erase(&reservation));

  // A pod's own reservation is on its node as a NodePod.
  if (reservation.node && !std::holds_alternative<const Pod*>(reservation.owner)) {
    nodes_.update(*reservation.node, {.freesResources = !present}, [&](Node& node) { updateList(node.reservations); });
  }
  for (const QueueId queue : reservation.queuePath) {
    QueueIndex& index = byQueue_[queue];
    updateList(index.reservations);
    index.upperBound[reservation.partition].add(reservation.amount, present ? 1 : -1);
    if (index.reservations.empty()) byQueue_.erase(queue);
  }
}

CapacityReservation& CapacityReservations::add(CapacityReservation reservation) {
  std::list<CapacityReservation>& owned = byOwner_[reservation.owner];
  updateIndexes(owned.emplace_back(std::move(reservation)), true);
  return owned.back();
}

void CapacityReservations::removeIf(CapacityReservation::Owner owner,
                                    absl::FunctionRef<bool(const CapacityReservation&)> predicate) {
  const auto owned = byOwner_.find(owner);
  if (owned == byOwner_.end()) return;
  owned->second.remove_if([&](const CapacityReservation& reservation) {
    if (!predicate(reservation)) return false;
    updateIndexes(reservation, false);
    return true;
  });
  if (owned->second.empty()) byOwner_.erase(owned);
}

const std::list<CapacityReservation>& CapacityReservations::listByOwner(CapacityReservation::Owner owner) const {
  static const std::list<CapacityReservation> kNone;
  const auto found = byOwner_.find(owner);
  return found == byOwner_.end() ? kNone : found->second;
}

const CapacityReservations::QueueIndex* CapacityReservations::findByQueue(QueueId queue) const {
  const auto found = byQueue_.find(queue);
  return found == byQueue_.end() ? nullptr : &found->second;
}

}  // namespace allot
