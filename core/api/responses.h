#pragma once

// Core's responses to kube-scheduler and to the admission webhook.

#include <optional>
#include <string>
#include <vector>

#include "core/api/reason.h"
#include "core/api/selector.h"
#include "core/base/time.h"

namespace allot {

struct FilterResponse {
  std::vector<size_t> accepted;  // indexes into the offered nodes
  std::string rejection;         // why there are none
};

// What to write with a binding.
struct BindingSpec {
  bool alreadyBound = false;
  std::string queue;  // empty for a pod that has no quota; it gets no annotations
  std::string partition;
  bool borrowed = false;
  bool clearWaiting = false;
  std::string localityLevel;  // empty unless it asked for locality or gang-within
  Duration localityWaited;
};

struct AdmissionResponse {
  bool passThrough = false;
  std::optional<Reason> rejection;
  std::optional<Reason> gate;
  std::optional<std::vector<Selector>> affinity;  // replaces the pod's required node affinity
  std::optional<Duration> activeDeadline;
};

}  // namespace allot
