#include "planner/nn/module_names.h"

#include <algorithm>
#include <set>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/nn/builder.h"
#include "planner/nn/inventory.h"
#include "planner/nn/model_blocks.h"

namespace meshwright {
namespace {

/// With `{}` for a layer's number.
std::vector<Parameter> parameters_of_blocks(const Model& model, const std::optional<Lora>& lora) {
  Recipe recipe = least_recipe(model);
  recipe.workload.lora = lora;
  std::vector<Parameter> all;
  const auto add = [&](const Block& block) {
    for (const Bucket& bucket : block.buckets) {
      all.insert(all.end(), bucket.parameters.begin(), bucket.parameters.end());
    }
  };
  for (const auto& part : model.parts) {
    const PartBlocks blocks = part_blocks(*part, recipe);
    add(blocks.embedding);
    for (const auto& [kind, block] : blocks.layers) add(block);
    add(blocks.head);
  }
  return all;
}

std::set<std::string> adapted_modules(const Model& model, const Lora& lora) {
  std::set<std::string> modules;
  for (const Parameter& each : parameters_of_blocks(model, lora)) {
    if (each.is_adapter) modules.insert(each.name.substr(0, each.name.rfind(".lora_")));
  }
  return modules;
}

std::string help_for(std::string_view target, const std::set<std::string>& modules) {
  std::vector<std::string_view> in_layer;
  std::vector<std::string_view> last_parts;
  for (const std::string_view module : modules) {
    in_layer.push_back(module.substr(module.find('}') + 2));
    last_parts.push_back(module.substr(module.rfind('.') + 1));
  }
  std::ranges::sort(last_parts);
  last_parts.erase(std::ranges::unique(last_parts).begin(), last_parts.end());
  const auto nearest = nearest_word(target, last_parts);
  return fmt::format("{}a layer has {}",
                     nearest ? fmt::format("did you mean `{}`? ", *nearest) : "",
                     fmt::join(in_layer, ", "));
}

/// The dotted parts of the parameters' names.
std::set<std::string> parts_of_names(const std::vector<Parameter>& parameters) {
  std::set<std::string> parts;
  for (const Parameter& parameter : parameters) {
    std::istringstream name(parameter.name);
    for (std::string part; std::getline(name, part, '.');) parts.insert(part);
  }
  parts.erase("{}");
  return parts;
}

/// Reports each of `names` that is no module, nor one of `parts`.
void check_named(const Model& model, const char* key, const std::vector<std::string>& names,
                 const std::vector<std::string_view>& parts, Diagnostics& diagnostics) {
  if (names.empty()) return;
  const std::vector<Parameter> parameters = parameters_of_blocks(model, std::nullopt);
  const std::set<std::string> modules = parts_of_names(parameters);
  for (const std::string& name : names) {
    const auto is_inside = [&](const Parameter& each) { return names_module(each.name, name); };
    if (std::ssize(diagnostics) >= limits::kFaults) return;
    if (std::ranges::count(parts, name) > 0 || std::ranges::any_of(parameters, is_inside)) continue;
    std::vector<std::string_view> known = parts;
    if (model.parts.size() > 1) known.insert(known.end(), {"encoder", "projector"});
    known.insert(known.end(), modules.begin(), modules.end());
    diagnostics.push_back(
        {"input.value", key,
         fmt::format("{} has no part or module {}", quote(model.name), quote(name)),
         suggest(name, known)});
  }
}

/// Whether the loss depends on any weight that is trained.
bool trains_anything(const Model& model, const Workload& workload) {
  Recipe least = least_recipe(model);
  Workload& own = least.workload;
  own.lora = workload.lora;
  own.frozen = workload.frozen;
  own.image = workload.image;
  own.images = workload.images;
  own.audio_seconds = workload.audio_seconds;
  const ModelBlocks blocks = model_blocks(least);
  return std::ranges::any_of(sequence_of(blocks), [](const BlockInstance& each) {
    return !each.block->bodies[Entry::forward].empty() &&
           !std::ranges::all_of(each.block->buckets, &Replication::frozen, &Bucket::replication);
  });
}

}  // namespace

void check_frozen(const Model& model, const Workload& workload, Diagnostics& diagnostics) {
  if (workload.frozen.empty() && !workload.lora) return;
  const size_t before = diagnostics.size();
  std::vector<std::string_view> parts;
  for (const PartParameters& part : parameters_by_part(model)) parts.push_back(part.name);
  check_named(model, "workload.frozen", workload.frozen, parts, diagnostics);
  if (workload.lora) {
    check_named(model, "workload.lora.also_train", workload.lora->also_train, parts, diagnostics);
  }
  if (diagnostics.size() > before || !workload.trains() || trains_anything(model, workload)) return;
  diagnostics.push_back(
      {"input.value", workload.frozen.empty() ? "workload.lora" : "workload.frozen",
       "nothing that the loss depends on is trained",
       workload.lora
           ? "what is `frozen` takes no adapters, and `lora` leaves the other weights as they are "
             "anyway"
           : "freeze less, or give the encoder that is trained an `image` or `audio_seconds`"});
}

void check_lora_targets(const Model& model, const Lora& lora, Diagnostics& diagnostics) {
  if (lora.targets.empty()) return;
  const std::set<std::string> adapted = adapted_modules(model, lora);
  for (const std::string& target : lora.targets) {
    const auto matches = [&](const std::string& module) {
      return names_module(module, target, /*at_end=*/true);
    };
    if (std::ranges::any_of(adapted, matches) || std::ssize(diagnostics) >= limits::kFaults)
      continue;
    diagnostics.push_back(
        {"input.value", "workload.lora.targets",
         fmt::format("{} has no layer {} that takes an adapter", quote(model.name), quote(target)),
         help_for(target, adapted_modules(model, {lora.rank}))});
  }
}

void check_hsdp_ignore(const Model& model, const std::optional<Lora>& lora,
                       std::span<const std::string> ignored, Diagnostics& diagnostics) {
  if (ignored.empty()) return;
  const std::vector<Parameter> parameters = parameters_of_blocks(model, lora);
  const std::set<std::string> parts = parts_of_names(parameters);
  for (const std::string& module : ignored) {
    const auto is_inside = [&](const Parameter& each) { return names_module(each.name, module); };
    if (std::ssize(diagnostics) >= limits::kFaults) return;
    if (std::ranges::any_of(parameters, is_inside)) continue;
    diagnostics.push_back(
        {"mesh.hsdp_ignore", "layout.hsdp_ignore",
         fmt::format("{} has no module {}, so that name keeps nothing whole", quote(model.name),
                     quote(module)),
         suggest(module, std::vector<std::string_view>(parts.begin(), parts.end())),
         Severity::warning});
  }
}

}  // namespace meshwright
