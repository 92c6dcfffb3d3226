#include "planner/job/framework.h"

#include <algorithm>
#include <iterator>
#include <mutex>

#include "planner/base/document.h"
#include "planner/base/field.h"
#include "planner/base/presets.h"

namespace meshwright {
namespace {

std::vector<Field> listed_in(const Field& field) {
  return field.list().value_or(std::vector<Field>{});
}

std::vector<Axis> read_axes(const Field& field) {
  std::vector<Axis> axes;
  for (const Field& item : listed_in(field)) {
    std::ranges::copy(axes_named(kAxisNames.at(item.choice(kAxisNames).value())),
                      std::back_inserter(axes));
  }
  return axes;
}

AxisOrder read_full_order(const Field& field) {
  const std::vector<Axis> axes = read_axes(field);
  AxisOrder order = every<Axis>();
  if (std::ranges::is_permutation(axes, order)) {
    std::ranges::copy(axes, order.begin());
  } else {
    field.reject("input.value", "a framework's order must name every axis", "name each once");
  }
  return order;
}

Conventions read_conventions(Framework framework) {
  Findings findings;
  Section keys(framework_file(framework, findings));

  Conventions conventions;
  for (const Field& order : listed_in(keys["orders"]))
    conventions.orders.push_back(read_full_order(order));
  assign(conventions.takes_any_order, keys["takes_any_order"].boolean());
  for (const Axis axis : read_axes(keys["zero_axes"])) conventions.zero_axes[axis] = true;
  assign(conventions.shards_experts_over_replicas, keys["shards_experts_over_replicas"].boolean());
  assign(conventions.etp_is_tp, keys["etp_is_tp"].boolean());
  assign(conventions.zero_in_pipeline, keys["zero_in_pipeline"].integer(1, 3));
  for (const Field& family : listed_in(keys["tiles_vae_of"])) {
    conventions.tiles_vae_of.push_back(family.text().value());
  }
  assign(conventions.sp_mode, keys["sp_mode"].choice(kNames<SpMode>));
  assign(conventions.selective, read_recomputation(keys["selective"]));
  conventions.recompute_modules =
      read_recomputation(keys["recompute_modules"]).value_or(Recomputation{}).modules;
  assign(conventions.fused_norms, keys["fused_norms"].boolean());
  assign(conventions.recomputes_by_count, keys["recomputes_by_count"].boolean());
  assign(conventions.overlaps_only_zero, keys["overlaps_only_zero"].boolean());
  assign(conventions.upcasts_vae, keys["upcasts_vae"].boolean());
  conventions.runtime = read_runtime(keys["runtime"], {});
  // Known here, and read with the plan's conditions.
  keys["rules"];
  keys["offers"];
  keys["guides_in_turn"];  // Read in lower/kept_copies.cpp.
  keys.reject_unknown_keys();
  throw_if_errors(findings.diagnostics);
  return conventions;
}

}  // namespace

Field framework_file(Framework framework, Findings& findings) {
  const auto presets = framework_presets();
  const Preset& preset = *std::ranges::find(presets, name_of(framework), &Preset::name);
  return {parse_document(std::string(preset.text)), "", 1, findings};
}

const Conventions& conventions_of(Framework framework) {
  static EnumTable<Framework, std::once_flag> read;
  static EnumTable<Framework, Conventions> all;
  std::call_once(read[framework], [&] { all[framework] = read_conventions(framework); });
  return all[framework];
}

}  // namespace meshwright
