#include "planner/interop/bridge_recipe.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "planner/base/enum_table.h"

namespace meshwright::interop {
namespace {

/// Recipes call the config `cfg`, and a section that they hold apart `peft_cfg` or the like.
std::string section_in_config(std::string section) {
  const size_t dot = section.find('.');
  const std::string head = section.substr(0, dot);
  if (head == "cfg" || head == "config") return section.substr(dot + 1);
  if (head == "opt_cfg") return "optimizer" + section.substr(dot);
  if (head == "precision_config") return "mixed_precision" + section.substr(dot);
  if (head.ends_with("_cfg") || head.ends_with("_config")) {
    section.erase(head.rfind('_'), dot - head.rfind('_'));
  }
  return section;
}

}  // namespace

bool is_for_bridge(const python::Module& module) {
  return std::ranges::any_of(module.statements, [](const python::Statement& each) {
    return each.text.starts_with("from megatron.bridge") ||
           each.text.starts_with("import megatron.bridge");
  });
}

void read_bridge_calls(const std::string& statement, const python::Module& module,
                       std::vector<Setting>& settings) {
  // These values are names of the library's, and so no literals.
  for (Setting& each : settings) {
    const std::string value = text_of(each.value);
    if (value.starts_with("torch.") || value.starts_with("AttnBackend.") ||
        value.ends_with("_mixed")) {
      each.is_known = true;
    }
  }
  for (const python::Use& use : python::uses_in(statement)) {
    const size_t open = use.at + use.path.size();
    if (statement[open] != '(' || module.functions.contains(std::string(use.path))) continue;
    const std::string name(use.path.substr(use.path.rfind('.') + 1));
    const auto arguments = python::arguments_in(
        std::string_view(statement).substr(open, python::closing_bracket(statement, open) - open));
    const std::string first = arguments.empty() ? "" : arguments.front().value;
    const bool changes_config =
        use.at == 0 && std::ranges::count(names("cfg", "config", "cfg.model"), first) > 0;
    if (name == "from_hf_pretrained" || name == "get_mixed_precision_config") {
      const std::string key = name.starts_with("from") ? "model.hf_model_id" : "mixed_precision";
      for (Setting& each : read_assignments(fmt::format("cfg.{} = {}", key, first)).settings) {
        settings.push_back(std::move(each));
      }
    } else if (changes_config || module.imported_recipes.contains(std::string(use.path)) ||
               name == "LoRA" || name == "DoRA" || name.starts_with("distributed_muon")) {
      settings.push_back({name, true, 1, true, Setting::leaf, "recipe."});
    }
  }
}

std::vector<Setting> as_bridge_keys(std::span<const Setting> leaves) {
  std::vector<Setting> keys;
  for (const Setting& leaf : leaves) {
    if (leaf.section.empty()) continue;
    const std::string name = section_in_config(leaf.section) + leaf.name;
    if (name == "mixed_precision" && leaf.value == "precision_config") continue;
    // A section that is assigned from a name keeps what was set under that name.
    const bool replaces_section = leaf.is_known;
    std::erase_if(keys, [&](const Setting& each) {
      return each.name == name || (replaces_section && each.name.starts_with(name + "."));
    });
    // The recipes size their adapters under a test of the scheme, which is LoRA by default.
    const bool is_known = leaf.is_known || (name == "peft.dim" && leaf.value.is_number());
    if (leaf.value != "None" || !is_known) keys.push_back({name, leaf.value, leaf.line, is_known});
  }
  return keys;
}

}  // namespace meshwright::interop
