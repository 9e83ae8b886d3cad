#pragma once

#include "core/feasibility/quota.h"
#include "core/reservations/calendar.h"

namespace allot {

// What is certain to be available throughout a span: pods with a deadline end, the others run on, and every Reservation
// is used in full.
class ProjectedCapacity {
 public:
  struct Available {
    Resources resources;
    int64_t podCount = 0;
  };

  // `at` is a time or a duration from now, and `length` a duration. Either may be empty.
  static Result<ProjectedCapacity> parse(const TentativeState& state, Calendar& calendar, std::string_view at,
                                         std::string_view length);

  // On those of the partition's nodes that are among `nodes`.
  [[nodiscard]] Available getAvailable(PartitionId partition, const NodeSet& nodes, const PodClass& podClass) const;
  // The options under which a quota check sees that span. They refer to this object.
  [[nodiscard]] QuotaOptions getQuotaOptions(Tenant tenant) const;

 private:
  ProjectedCapacity(const TentativeState& state, Calendar& calendar, Time start, Span span)
      : state_(state), calendar_(calendar), start_(start), span_(span) {}

  // Also for a pod in a Reservation that is still open, since that counts in its stead.
  [[nodiscard]] bool hasEnded(const NodePod& pod, PartitionId partition) const;

  const TentativeState& state_;
  Calendar& calendar_;
  Time start_;
  Span span_;
};

}  // namespace allot
