#pragma once

#include <memory>

namespace allot {

// A heap-allocated optional value, which is copied with its owner.
template <class T>
class Box : public std::unique_ptr<T> {
 public:
  Box() = default;
  Box(const Box& other) : std::unique_ptr<T>(other ? std::make_unique<T>(*other) : nullptr) {}
  Box(Box&&) noexcept = default;
  Box& operator=(Box other) noexcept {
    this->swap(other);
    return *this;
  }
  ~Box() = default;

  T& emplace() {
    std::unique_ptr<T>::operator=(std::make_unique<T>());
    return **this;
  }
};

}  // namespace allot
