#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace allot {

// Ids are small and dense, so that they can index tables and bit sets.
enum class LabelId : uint32_t {};
enum class NodeId : uint32_t {};
enum class PartitionId : uint32_t {};
enum class QueueId : uint32_t {};
enum class ResourceId : uint32_t {};

template <class Id>
class IdSet {
 public:
  class Iterator {
   public:
    Iterator(const IdSet& set, size_t from) : set_(&set), index_(set.findNext(from)) {}
    Id operator*() const { return static_cast<Id>(index_); }
    Iterator& operator++() {
      index_ = set_->findNext(index_ + 1);
      return *this;
    }
    bool operator==(const Iterator&) const = default;

   private:
    const IdSet* set_;
    size_t index_;
  };

  IdSet() { words_.resize(1); }  // Never empty, or GCC warns of uninitialized storage whenever one is moved.
  IdSet(std::initializer_list<Id> ids) {
    for (Id id : ids) insert(id);
  }

  [[nodiscard]] bool contains(Id id) const {
    return getWordIndex(id) < words_.size() && (words_[getWordIndex(id)] & getBitMask(id)) != 0;
  }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] Iterator begin() const { return {*this, 0}; }
  [[nodiscard]] Iterator end() const { return {*this, kEnd}; }

  void insert(Id id) { set(id, true); }
  void insertKeys(const auto& pairs) {
    for (const auto& [id, value] : pairs) insert(id);
  }
  void erase(Id id) { set(id, false); }
  void set(Id id, bool member) {
    if (contains(id) == member) return;
    if (getWordIndex(id) >= words_.size()) words_.resize(getWordIndex(id) + 1);
    words_[getWordIndex(id)] ^= getBitMask(id);
    size_ = member ? size_ + 1 : size_ - 1;
  }

  IdSet& operator&=(const IdSet& other) {
    return combine(other, [](uint64_t a, uint64_t b) { return a & b; });
  }
  IdSet& operator-=(const IdSet& other) {
    return combine(other, [](uint64_t a, uint64_t b) { return a & ~b; });
  }
  IdSet& operator|=(const IdSet& other) {
    words_.resize(std::max(words_.size(), other.words_.size()));
    return combine(other, [](uint64_t a, uint64_t b) { return a | b; });
  }
  friend IdSet operator&(IdSet a, const IdSet& b) { return std::move(a &= b); }
  friend IdSet operator|(IdSet a, const IdSet& b) { return std::move(a |= b); }
  friend IdSet operator-(IdSet a, const IdSet& b) { return std::move(a -= b); }
  friend bool operator==(const IdSet& a, const IdSet& b) {
    // With equal sizes, the longer set has no members left for its extra words.
    const size_t shared = std::min(a.words_.size(), b.words_.size());
    return a.size_ == b.size_ && std::equal(a.words_.begin(), a.words_.begin() + shared, b.words_.begin());
  }

 private:
  static constexpr size_t kEnd = SIZE_MAX;
  static size_t getWordIndex(Id id) { return std::to_underlying(id) / 64; }
  static uint64_t getBitMask(Id id) { return uint64_t{1} << (std::to_underlying(id) % 64); }

  [[nodiscard]] size_t findNext(size_t from) const {
    for (size_t i = from / 64; i < words_.size(); ++i) {
      const uint64_t remainingBits = i == from / 64 ? words_[i] & (~uint64_t{0} << (from % 64)) : words_[i];
      if (remainingBits != 0) return i * 64 + static_cast<size_t>(std::countr_zero(remainingBits));
    }
    return kEnd;
  }

  IdSet& combine(const IdSet& other, auto operation) {
    size_ = 0;
    for (size_t i = 0; i < words_.size(); ++i) {
      words_[i] = operation(words_[i], i < other.words_.size() ? other.words_[i] : 0);
      if (words_[i] != 0) size_ += static_cast<size_t>(std::popcount(words_[i]));
    }
    return *this;
  }

  absl::InlinedVector<uint64_t, 2> words_;
  size_t size_ = 0;
};

using LabelSet = IdSet<LabelId>;
using ResourceSet = IdSet<ResourceId>;
using PartitionSet = IdSet<PartitionId>;
using NodeSet = IdSet<NodeId>;

// Named items with dense ids. References stay valid as the table grows. An item has the members `id` and `name`.
template <class Id, class Item>
class NamedTable {
 public:
  Item& intern(std::string_view name) {
    if (Item* existing = find(name)) return *existing;
    Id id = static_cast<Id>(items_.size());
    if (freeIds_.empty()) {
      items_.emplace_back();
    } else {
      id = freeIds_.back();
      freeIds_.pop_back();
    }
    ids_.emplace(name, id);
    Item& item = (*this)[id];
    item.id = id;
    item.name = name;
    return item;
  }

  // The id may be given to another item later.
  void release(Id id) {
    ids_.erase((*this)[id].name);
    (*this)[id] = Item{};
    freeIds_.push_back(id);
  }

  [[nodiscard]] auto* find(this auto& self, std::string_view name) {
    const auto found = self.ids_.find(name);
    return found == self.ids_.end() ? nullptr : &self[found->second];
  }
  auto& operator[](this auto& self, Id id) { return self.items_[std::to_underlying(id)]; }
  [[nodiscard]] auto begin(this auto& self) { return self.items_.begin(); }
  [[nodiscard]] auto end(this auto& self) { return self.items_.end(); }
  [[nodiscard]] size_t size() const { return items_.size(); }

 private:
  std::deque<Item> items_;
  absl::flat_hash_map<std::string, Id> ids_;
  std::deque<Id> freeIds_;
};

}  // namespace allot
