#include "core/reports/formatting.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <cmath>
#include <set>

namespace allot {

namespace {

// Names the partition and resource that are furthest over their guarantee, devices first.
std::string describePreemptible(const QueueReport& queue, std::string_view partition, std::string_view resource) {
  const auto getRank = [](const QueueAmounts& row) {
    return std::tuple{isDevice(row.resource),
                      row.guaranteed.isPositive() ? row.used.toDouble() / row.guaranteed.toDouble() : 0,
                      row.resource == "cpu"};
  };
  const QueueAmounts* worst = nullptr;
  std::string_view worstPartition;
  std::set<std::string_view> partitions;
  for (const auto& [name, rows] : queue.partitions) {
    for (const QueueAmounts& row : rows) {
      if (!row.preemptible.isPositive() || (!partition.empty() && name != partition) ||
          (!resource.empty() && row.resource != resource))
        continue;
      partitions.insert(name);
      if (worst != nullptr && getRank(row) <= getRank(*worst)) continue;
      worst = &row;
      worstPartition = name;
    }
  }
  if (worst == nullptr) return "";
  std::string text = absl::StrCat(formatRoundedAmount(worst->resource, worst->preemptible), " ", worst->resource,
                                  " in ", worstPartition);
  if (worst->guaranteed.isPositive())
    absl::StrAppendFormat(&text, " (%.0f%%)", std::round(std::get<double>(getRank(*worst)) * 100));
  if (partitions.size() > 1) absl::StrAppend(&text, ", and in ", partitions.size() - 1, " more");
  return text;
}

}  // namespace

std::string formatRoundedAmount(std::string_view resource, Amount amount) {
  double value = amount.toDouble();
  std::string_view unit;
  if (formatAmount(resource, Amount::fromUnits(1024)) == "1Ki") {
    for (const std::string_view next : {"Ki", "Mi", "Gi", "Ti", "Pi"}) {
      if (value < 1024) break;
      value /= 1024;
      unit = next;
    }
  }
  const double steps = value < 1 ? 1000 : value < 100 ? 10 : 1;
  return absl::StrFormat("%.12g%s", std::floor((value * steps) + 1e-6) / steps, unit);
}

std::string formatRoundedDuration(Duration duration) {
  constexpr std::array<std::pair<int64_t, std::string_view>, 4> kUnits{
      {{86400, "d"}, {3600, "h"}, {60, "m"}, {1, "s"}}};
  const int64_t seconds = absl::ToInt64Seconds(duration + absl::Milliseconds(500));
  for (size_t i = 0; i + 1 < kUnits.size(); ++i) {
    const auto& [size, unit] = kUnits[i];
    if (seconds < size) continue;
    const int64_t remainder = seconds % size / kUnits[i + 1].first;
    return absl::StrCat(seconds / size, unit, remainder > 0 ? absl::StrCat(remainder, kUnits[i + 1].second) : "");
  }
  return absl::StrCat(seconds, "s");
}

std::vector<std::string> selectPrimaryResources(std::vector<std::string> resources) {
  std::erase_if(resources, [](const std::string& it) { return !isDevice(it) && it != "cpu" && it != "memory"; });
  std::ranges::sort(resources, {}, [](std::string_view it) { return std::pair{!isDevice(it), it}; });
  resources.erase(std::ranges::unique(resources).begin(), resources.end());
  return resources;
}

GuaranteeUsage getGuaranteeUsage(const QueueReport& queue, std::string_view partition, std::string_view resource) {
  NamedResources guaranteed;
  NamedResources used;
  NamedResources impliedUsage;
  std::vector<std::string> names{"cpu"};
  for (const auto& [name, rows] : queue.partitions) {
    if (!partition.empty() && name != partition) continue;
    const bool hasGuarantee = std::ranges::any_of(rows, &Amount::isPositive, &QueueAmounts::guaranteed);
    for (const QueueAmounts& row : rows) {
      guaranteed.add(row.resource, row.guaranteed);
      // Memory used with guaranteed GPUs must not count against a memory guarantee in another partition.
      (hasGuarantee && !row.guaranteed.isPositive() ? impliedUsage : used).add(row.resource, row.used);
      names.push_back(row.resource);
    }
  }
  const auto getRank = [&](const std::string& name) {
    const bool hasGuarantee = guaranteed[name].isPositive();
    return std::tuple{used[name].isPositive(), hasGuarantee,
                      hasGuarantee ? used[name].toDouble() / guaranteed[name].toDouble() : 0};
  };
  std::string chosen(resource);
  if (chosen.empty()) {
    names = selectPrimaryResources(std::move(names));
    chosen = *std::ranges::max_element(names, {}, getRank);
    if (getRank(chosen) == getRank("cpu") && !guaranteed[chosen].isPositive() && !used[chosen].isPositive())
      chosen = "cpu";
  }
  GuaranteeUsage usage{chosen, guaranteed[chosen],
                       used[chosen] + (guaranteed[chosen].isPositive() ? Amount() : impliedUsage[chosen])};
  usage.preemptible = describePreemptible(queue, partition, resource);
  return usage;
}

}  // namespace allot
