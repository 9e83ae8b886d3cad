#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

namespace allot {

// Maps the addresses of objects to those of their copies, while a graph of objects is being copied.
class PointerMap {
 public:
  template <class T>
  void add(const T& source, T& copy) {
    copies_[&source] = &copy;
  }

  // `source` must be null or have been added.
  template <class T>
  [[nodiscard]] T* get(T* source) const {
    return source == nullptr ? nullptr : static_cast<T*>(copies_.at(source));
  }

  template <class Pointers>
  [[nodiscard]] Pointers getAll(const Pointers& sources) const {
    Pointers copies;
    for (auto* source : sources) copies.insert(copies.end(), get(source));
    return copies;
  }

  // For a pointer whose target may not be copied yet. `pointer` must stay at its address until finish().
  template <class T>
  void updateLater(T*& pointer) {
    if (pointer == nullptr) return;
    updates_.push_back({static_cast<void*>(&pointer), [](const PointerMap& map, void* address) {
                          T*& target = *static_cast<T**>(address);
                          target = map.get(target);
                        }});
  }

  void finish() {
    for (const Update& update : updates_) update.apply(*this, update.address);
    updates_.clear();
  }

 private:
  struct Update {
    void* address;
    void (*apply)(const PointerMap&, void*);
  };

  absl::flat_hash_map<const void*, void*> copies_;
  std::vector<Update> updates_;
};

}  // namespace allot
