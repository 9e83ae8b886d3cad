#pragma once

// The annotation that keeps a copy of a Reservation's admission result, since the API server drops the status of a new
// object.

#include "core/api/reservation.h"
#include "kube/objects/field.h"

namespace allot::kube {

// `specText` is the object's spec in a canonical form. The annotation is valid only for the same namespace, name and
// spec, so an object that is copied as a template goes through admission as a new one.

// Empty if the annotation is missing, malformed or for another object.
AdmissionBackup decodeAdmissionBackup(Field object, std::string_view specText);

// A merge patch for the object. Empty if the annotation is current, or if it would not fit.
std::string encodeAdmissionBackup(Field object, std::string_view specText, const AdmissionResult& admission);

}  // namespace allot::kube
