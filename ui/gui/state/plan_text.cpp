#include "ui/gui/state/plan_text.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "planner/base/diagnostic.h"
#include "planner/base/document.h"
#include "planner/base/presets.h"
#include "planner/models/model_folder.h"
#include "planner/plan/write_plan.h"
#include "ui/gui/state/yaml_tree.h"

namespace meshwright::gui {
namespace {

namespace fs = std::filesystem;

std::string typed_form(const Tree& tree) {
  if (tree.is_null()) return {};
  return tree.is_string() ? tree.get<std::string>() : YAML::Dump(node_of(tree));
}

/// Only a list or a mapping is read as YAML. Anything else is one value, whatever signs it has.
Tree value_of(const std::string& typed) {
  try {
    if (typed.starts_with('[') || typed.starts_with('{')) {
      return tree_of(parse_document("value: " + typed)).at("value");
    }
  } catch (const Failure&) {
    return typed;  // Half typed. The plan's reader says what it expects.
  }
  return tree_of(YAML::Node(typed));
}

void change(Tree& mapping, const std::string& key, const std::string& typed) {
  if (!typed.empty()) {
    mapping[key] = value_of(typed);
  } else if (mapping.is_object()) {
    mapping.erase(key);
  }
}

void move_paths(Tree& plan, const fs::path& from, const fs::path& to) {
  std::error_code ignored;
  for (const char* place :
       {"/model", "/model/from", "/cluster/topology", "/cluster/profile", "/measured"}) {
    const Tree::json_pointer pointer(place);
    if (!plan.contains(pointer)) continue;
    Tree& paths = plan[pointer];
    const auto is_named = [&](const Preset& preset) { return paths == preset.name; };
    if (std::ranges::any_of(model_presets(), is_named)) continue;
    const bool is_on_hub = paths.is_string() &&
                           !fs::exists(from / paths.get<std::string>(), ignored) &&
                           find_in_hub_cache(paths.get<std::string>());
    if (is_on_hub) continue;
    paths = tree_of(with_paths_moved(node_of(paths), from, to));
  }
}

}  // namespace

Keys keys_of(const std::string& text) {
  Keys keys;
  const Tree plan = tree_of(parse_document(text));
  for (const auto& section : plan.items()) {
    keys[section.key()] = typed_form(section.value());
    if (!section.value().is_object()) continue;
    for (const auto& item : section.value().items()) {
      keys[section.key() + "." + item.key()] = typed_form(item.value());
    }
  }
  std::erase_if(keys, [](const auto& entry) { return entry.second.empty(); });
  return keys;
}

std::string with_changes(const std::string& text, const Changes& changes) {
  Tree plan = tree_of(parse_document(text));
  for (const auto& [key, typed] : changes) {
    const size_t dot = key.find('.');
    if (dot == std::string::npos) {
      change(plan, key, typed);
      continue;
    }
    const std::string name = key.substr(0, dot);
    if (!plan[name].is_object()) plan[name] = Tree::object();
    change(plan[name], key.substr(dot + 1), typed);
    if (plan[name].empty()) plan.erase(name);
  }
  return rewritten(text, plan);
}

std::string text_for_file(const std::string& text, const fs::path& folder, const fs::path& file) {
  const fs::path to = fs::absolute(file).parent_path();
  std::error_code absent;
  const bool moves = !fs::equivalent(folder / ".", to, absent);
  const bool is_json = file.extension() == ".json";
  if (!moves && !is_json) return text;
  Tree plan = tree_of(parse_document(text));
  if (moves) move_paths(plan, folder, to);
  return is_json ? json_text(plan, 2) + "\n" : rewritten(text, plan);
}

}  // namespace meshwright::gui
