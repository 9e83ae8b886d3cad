#pragma once

// Amounts in JSON, as numbers of cores, bytes or devices. Shared by the headroom API and the CLI.

#include <nlohmann/json.hpp>

#include "core/api/reports.h"

namespace allot::metrics {

inline nlohmann::json encodeAmount(Amount amount) {
  const bool isInteger = amount == amount.roundDown() && amount >= Amount() && amount < Amount::fromUnits(INT64_MAX);
  return isInteger ? nlohmann::json(amount.countFitting(Amount::fromUnits(1), INT64_MAX))
                   : nlohmann::json(amount.toDouble());
}

nlohmann::json encodeAmounts(const auto& amounts) {
  nlohmann::json encoded = nlohmann::json::object();
  for (const auto& [resource, amount] : amounts) encoded[resource] = encodeAmount(amount);
  return encoded;
}

inline nlohmann::json encodeHeadroom(const Headroom& headroom) {
  nlohmann::json encoded{{"partitions", nlohmann::json::object()}, {"total", encodeAmounts(headroom.total)}};
  for (const auto& [name, amounts] : headroom.partitions) encoded["partitions"][name] = encodeAmounts(amounts);
  if (headroom.fits) encoded["fits"] = *headroom.fits;
  if (headroom.fitsAfterPreemption) encoded["fitsAfterPreemption"] = *headroom.fitsAfterPreemption;
  return encoded;
}

}  // namespace allot::metrics
