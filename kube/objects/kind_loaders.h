#pragma once

// Loads objects of one kind into an engine that is populated once, from a list call or from files.

#include <span>

#include "core/engine/engine.h"
#include "kube/objects/field.h"

namespace allot::kube {

struct KindLoader {
  std::string_view kind;
  std::string_view path;  // of its collection
  void (*load)(Engine& engine, Field object);
};

// Returns a loader for each kind, with pods last.
std::span<const KindLoader> getKindLoaders();

}  // namespace allot::kube
