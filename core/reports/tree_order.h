#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace allot {

template <class Item>
struct TreeRow {
  const Item* item = nullptr;
  size_t depth = 0;
  std::string branch;  // such as "│ └─", to stand before the name
};

// Items with a `name` and a `parent`, each followed by its descendants. Siblings keep their order.
// Those with a missing parent or in a cycle come last, at the top level.
template <class Item>
std::vector<TreeRow<Item>> sortInTreeOrder(const std::vector<Item>& items) {
  std::map<std::string_view, std::vector<const Item*>> children;
  std::set<std::string_view> names;
  for (const Item& item : items) {
    children[item.parent].push_back(&item);
    names.insert(item.name);
  }
  std::vector<TreeRow<Item>> lines;
  std::set<const Item*> seen;
  const auto add = [&](this const auto& self, const TreeRow<Item>& line, const std::string& indent) -> void {
    if (!seen.insert(line.item).second) return;
    lines.push_back(line);
    const std::vector<const Item*>& childItems = children[line.item->name];
    for (const Item* child : childItems) {
      const bool last = child == childItems.back();
      self({child, line.depth + 1, indent + (last ? "└─" : "├─")}, indent + (last ? "  " : "│ "));
    }
  };
  for (const Item* item : children[""]) add({item}, "");
  for (const Item& item : items) {
    if (!names.contains(item.parent)) add({&item}, "");
  }
  for (const Item& item : items) add({&item}, "");
  return lines;
}

}  // namespace allot
