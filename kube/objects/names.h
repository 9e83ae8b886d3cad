#pragma once

// The names that Allot uses in Kubernetes objects.

#include <array>
#include <string_view>

namespace allot::kube {

inline constexpr std::string_view kSchedulerName = "allot";
inline constexpr std::string_view kKeyPrefix = "allot.dev/";
inline constexpr std::string_view kSchedulingGate = "allot.dev/queue";
inline constexpr std::string_view kQueueLabel = "allot.dev/queue";
inline constexpr std::string_view kMirrorAnnotation = "kubernetes.io/config.mirror";

// Annotations that Allot writes.
inline constexpr std::string_view kChargedQueue = "allot.dev/charged-queue";
inline constexpr std::string_view kPartition = "allot.dev/partition";
inline constexpr std::string_view kBorrowed = "allot.dev/borrowed";
inline constexpr std::string_view kWaiting = "allot.dev/waiting";
inline constexpr std::string_view kWoken = "allot.dev/woken";
inline constexpr std::string_view kWasQueued = "allot.dev/was-queued";
inline constexpr std::string_view kLocalityClock = "allot.dev/locality-clock";
inline constexpr std::string_view kPreemptionNotice = "allot.dev/preemption-notice";
inline constexpr std::string_view kEvicting = "allot.dev/evicting";
inline constexpr std::string_view kJobFinalizerRemoved = "allot.dev/job-finalizer-removed";
// The annotations that record which queue and partition a pod is charged to.
inline constexpr std::array kAccountingAnnotations{kChargedQueue, kPartition, kBorrowed};
// The annotations that may change after the pod is bound.
inline constexpr std::array kMutableAnnotations{kWaiting,          kWoken,    kWasQueued,
                                                kPreemptionNotice, kEvicting, kJobFinalizerRemoved};
inline constexpr std::array kManagedAnnotations{kChargedQueue, kPartition,          kBorrowed,      kWaiting,
                                                kWoken,        kWasQueued,          kLocalityClock, kPreemptionNotice,
                                                kEvicting,     kJobFinalizerRemoved};

// Keeps a deleted Queue until its last pod ends.
inline constexpr std::string_view kDrainFinalizer = "allot.dev/drain";
inline constexpr std::string_view kJobFinalizer = "batch.kubernetes.io/job-tracking";

// On a leader's bindings and evictions. From Kubernetes 1.35 a pod inherits the labels of its binding.
inline constexpr std::string_view kTermLabel = "leader.allot.dev/term";

inline constexpr std::string_view kQueuesPath = "/apis/allot.dev/v1alpha1/queues";
inline constexpr std::string_view kReservationsPath = "/apis/allot.dev/v1alpha1/reservations";
inline constexpr std::string_view kNodeLabelsPath = "/apis/allot.dev/v1alpha1/nodelabels";

}  // namespace allot::kube
