#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/ids.h"
#include "core/resources/amount.h"

namespace allot {

// Amounts of several resources, sorted by key. An absent resource is zero, and zeros are not stored.
template <class Key>
class Amounts {
 public:
  using Entry = std::pair<Key, Amount>;

  Amounts() = default;
  Amounts(std::initializer_list<Entry> entries) {
    for (const auto& [key, amount] : entries) add(key, amount);
  }

  Amount operator[](const Key& key) const {
    for (const Entry& entry : entries_) {
      if (entry.first == key) return entry.second;
    }
    return {};
  }

  void add(const Key& key, Amount amount) {
    if (amount == Amount()) return;
    auto* position = std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.first >= key; });
    if (position == entries_.end() || position->first != key) {
      entries_.insert(position, {key, amount});
    } else {
      position->second += amount;
      if (position->second == Amount()) entries_.erase(position);
    }
  }
  void set(const Key& key, Amount amount) { add(key, amount - (*this)[key]); }

  // A negative `multiplier` subtracts.
  void add(const Amounts& other, int64_t multiplier = 1) {
    for (const auto& [key, amount] : other) add(key, amount * multiplier);
  }
  void setToMax(const Amounts& other) {
    for (const auto& [key, amount] : other) set(key, std::max(amount, (*this)[key]));
  }

  [[nodiscard]] Amounts getPositivePart() const {
    Amounts part;
    for (const Entry& entry : entries_) {
      if (entry.second.isPositive()) part.entries_.push_back(entry);
    }
    return part;
  }
  [[nodiscard]] bool canFit(const Amounts& request) const {
    return std::ranges::all_of(request, [&](const Entry& entry) { return (*this)[entry.first] >= entry.second; });
  }
  // How many times `request` fits in these amounts.
  [[nodiscard]] int64_t countFitting(const Amounts& request) const {
    int64_t count = INT32_MAX;
    for (const auto& [key, amount] : request) count = (*this)[key].countFitting(amount, count);
    return count;
  }

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] const Entry* begin() const { return entries_.begin(); }
  [[nodiscard]] const Entry* end() const { return entries_.end(); }

  friend Amounts operator+(Amounts a, const Amounts& b) {
    a.add(b);
    return a;
  }
  friend Amounts operator-(Amounts a, const Amounts& b) {
    a.add(b, -1);
    return a;
  }
  friend bool operator==(const Amounts&, const Amounts&) = default;
  template <class H>
  friend H AbslHashValue(H state, const Amounts& amounts) {
    return H::combine(std::move(state), amounts.entries_);
  }

 private:
  absl::InlinedVector<Entry, 4> entries_;
};

using NamedResources = Amounts<std::string>;  // in core's API
using Resources = Amounts<ResourceId>;        // internal to core

inline constexpr ResourceId kCpu{0};
inline constexpr ResourceId kMemory{1};
inline constexpr ResourceId kPodSlots{2};

// An extended resource such as nvidia.com/gpu, which only some nodes have.
bool isDevice(std::string_view resource);

// The part of `amount` that pods can request: only cpu is fractional.
Amount getUsablePart(std::string_view resource, Amount amount);

// A Kubernetes quantity in the conventional format for `resource`.
std::string formatAmount(std::string_view resource, Amount amount);

// Parse and format lists such as "cpu=4,memory=8Gi".
Result<NamedResources> parseResources(std::string_view text);
std::string formatResources(const NamedResources& resources);

class ResourceNames {
 public:
  ResourceNames();

  ResourceId intern(std::string_view name);
  Resources intern(const NamedResources& named);
  // Releases the names that are not in `used`. Their ids may be reused.
  void releaseUnused(const ResourceSet& used);
  [[nodiscard]] size_t size() const { return table_.size(); }
  [[nodiscard]] bool contains(std::string_view name) const { return table_.find(name) != nullptr; }
  [[nodiscard]] const std::string& getName(ResourceId id) const { return table_[id].name; }
  [[nodiscard]] NamedResources toNamedResources(const Resources& resources) const;
  [[nodiscard]] bool isDevice(ResourceId id) const { return devices_.contains(id); }
  // The sum over all device resources.
  [[nodiscard]] Amount sumDevices(const Resources& resources) const;

 private:
  struct Resource {
    ResourceId id{};
    std::string name;
  };
  NamedTable<ResourceId, Resource> table_;
  ResourceSet devices_;
};

}  // namespace allot
