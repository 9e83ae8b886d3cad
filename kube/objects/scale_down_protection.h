#pragma once

// The annotations that keep autoscalers from removing a reserved node.

#include <map>
#include <optional>
#include <string>

#include "kube/objects/field.h"

namespace allot::kube {

struct ScaleDownProtection {
  // By key: the value before Allot's change, or nullopt if the annotation was absent.
  using OriginalValues = std::map<std::string, std::optional<std::string>>;

  bool hasMarker = false;  // it has Allot's marker annotation
  OriginalValues added;    // the annotations that Allot set to "true", and so may revert
  OriginalValues missing;  // those that are not "true", which autoscalers ignore

  bool operator==(const ScaleDownProtection&) const = default;
};
ScaleDownProtection decodeScaleDownProtection(Field node);

// A merge patch that enables or disables the protection. Empty if `stored` is already in that state.
std::string encodeScaleDownProtection(const ScaleDownProtection& stored, bool enabled);

}  // namespace allot::kube
