#pragma once

// Runs the `allot` program as a user does.

#include "fixtures.h"

namespace allot::sandbox {

inline CommandResult runAllot(Command args, std::string_view input = {}) {
  args.insert(args.begin(), getProgramPath("allot"));
  return run(args, input);
}

// Its output with -o json. It must succeed.
inline json runAllotJson(Command args, std::string_view input = {}) {
  args.insert(args.end(), {"-o", "json"});
  const CommandResult output = runAllot(std::move(args), input);
  if (output.exitCode != 0) throw Error("allot failed: " + output.err);
  return json::parse(output.out);
}

inline json findByName(const json& items, const std::string& name) {
  for (const json& item : items) {
    if (item.at("name") == name) return item;
  }
  throw Error(absl::StrCat("there is no ", name, " in ", items.dump()));
}

inline std::string toListJson(const std::vector<Manifest>& manifests) {
  json list{{"apiVersion", "v1"}, {"kind", "List"}};
  for (const Manifest& manifest : manifests) list["items"].push_back(manifest.value);
  return list.dump();
}

}  // namespace allot::sandbox
