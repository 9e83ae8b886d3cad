#include "core/cluster/active_reservation.h"

#include "core/api/reservation.h"
#include "core/cluster/pod_class.h"

namespace allot {

const ActiveReservation::Window* ActiveReservation::findOpenWindow(PartitionId partition) const {
  if (!terms) return nullptr;
  const auto found = terms->openWindows.find(partition);
  return found == terms->openWindows.end() ? nullptr : &found->second;
}

Time ActiveReservation::getWindowEnd(PartitionId partition) const {
  const Window* window = findOpenWindow(partition);
  return window == nullptr ? kInfinitePast : window->end;
}

const Resources& ActiveReservation::getUsage(PartitionId partition) const {
  static const Resources kNone;
  const auto found = usage.find(partition);
  return found == usage.end() ? kNone : found->second;
}

bool ActiveReservation::canFit(PartitionId partition, const Resources& request, const Resources& used) const {
  const Window* window = findOpenWindow(partition);
  return window != nullptr && std::ranges::all_of(window->amount, [&](const Resources::Entry& entry) {
           const auto& [resource, reserved] = entry;
           return resource == kPodSlots || used[resource] + request[resource] <= reserved;
         });
}

bool ActiveReservation::suitsClass(PartitionId partition, const PodClass& podClass, const ResourceNames& names) const {
  return canFit(partition, podClass.request, {}) &&
         std::ranges::all_of(podClass.request, [&](const Resources::Entry& entry) {
           return !names.isDevice(entry.first) || findOpenWindow(partition)->amount[entry.first].isPositive();
         });
}

bool ActiveReservation::isConsumedBy(PartitionId partition, const PodClass& podClass) const {
  return std::ranges::any_of(findOpenWindow(partition)->amount, [&](const Resources::Entry& entry) {
    return entry.first != kPodSlots && podClass.request[entry.first].isPositive();
  });
}

void ActiveReservations::copyFrom(const ActiveReservations& source, PointerMap& pointers) {
  *this = source;
  for (auto& [key, reservation] : byKey_) {
    pointers.add(source.byKey_.at(key), reservation);
    reservation.podClasses = pointers.getAll(reservation.podClasses);
  }
}

ActiveReservation& ActiveReservations::intern(std::string_view namespaceName, std::string_view name) {
  const auto [entry, added] = byKey_.try_emplace(makeReservationKey(namespaceName, name));
  if (added) entry->second = {entry->first, std::string(namespaceName)};
  return entry->second;
}

void ActiveReservations::eraseIfUnused(const ActiveReservation& reservation) {
  if (!reservation.terms && reservation.podClasses.empty()) byKey_.erase(std::string(reservation.key));
}

}  // namespace allot
