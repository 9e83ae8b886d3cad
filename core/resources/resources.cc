#include "core/resources/resources.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

namespace allot {

bool isDevice(std::string_view resource) { return resource.contains('/') && !resource.contains("kubernetes.io/"); }

Amount getUsablePart(std::string_view resource, Amount amount) {
  return resource == "cpu" ? amount : amount.roundDown();
}

std::string formatAmount(std::string_view resource, Amount amount) {
  return amount.format(resource == "memory" || resource == "ephemeral-storage" || resource.starts_with("hugepages-"));
}

Result<NamedResources> parseResources(std::string_view text) {
  NamedResources resources;
  std::set<std::string> seen;
  for (const std::string_view part : splitList(text, ",;\n")) {
    const auto assignment = splitAssignment(part);
    if (!assignment) return std::unexpected(assignment.error());
    std::string name(assignment->first);
    // Case matters only in device names and page sizes.
    if (!name.contains('/') && !name.starts_with("hugepages-")) absl::AsciiStrToLower(&name);
    if (!seen.insert(name).second) return std::unexpected(absl::StrCat(quote(name), " is given twice"));
    const Result<Amount> amount = Amount::parse(assignment->second);
    if (!amount) return std::unexpected(absl::StrCat(quote(name), ": ", amount.error()));
    resources.add(name, *amount);
  }
  return resources;
}

std::string formatResources(const NamedResources& resources) {
  return absl::StrJoin(resources, ",", [](std::string* out, const NamedResources::Entry& entry) {
    absl::StrAppend(out, entry.first, "=", formatAmount(entry.first, entry.second));
  });
}

ResourceNames::ResourceNames() {
  for (const std::string_view name : {"cpu", "memory", "pods"}) intern(name);
}

ResourceId ResourceNames::intern(std::string_view name) {
  const ResourceId id = table_.intern(name).id;
  devices_.set(id, allot::isDevice(name));
  return id;
}

Resources ResourceNames::intern(const NamedResources& named) {
  Resources resources;
  for (const auto& [name, amount] : named) resources.add(intern(name), amount);
  return resources;
}

void ResourceNames::releaseUnused(const ResourceSet& used) {
  for (const Resource& resource : table_) {
    if (resource.id > kPodSlots && !used.contains(resource.id)) table_.release(resource.id);
  }
}

NamedResources ResourceNames::toNamedResources(const Resources& resources) const {
  NamedResources named;
  for (const auto& [id, amount] : resources) named.add(getName(id), amount);
  return named;
}

Amount ResourceNames::sumDevices(const Resources& resources) const {
  Amount total;
  for (const auto& [id, amount] : resources) {
    if (isDevice(id) && amount.isPositive()) total += amount;
  }
  return total;
}

}  // namespace allot
