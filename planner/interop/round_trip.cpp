// No table says what a framework cannot express. `export` reads back what it has written, as
// `import` would, and whatever does not come back is named. So nothing can be dropped in silence.
#include <algorithm>
#include <iterator>
#include <optional>

#include <fmt/format.h>

#include "planner/interop/reading.h"
#include "planner/interop/requests.h"
#include "planner/interop/writers.h"
#include "planner/job/layout_table.h"
#include "planner/mesh/mesh.h"
#include "planner/models/family.h"
#include "planner/plan/resolve.h"
#include "planner/plan/write_plan.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

constexpr auto kDegrees = names("pp", "cfg", "ring", "ulysses", "tp");

/// The keys, beside the groups, that make a difference to this job.
std::vector<std::string_view> keys_that_matter(const Plan& plan, const Layout& layout) {
  std::vector<std::string_view> keys;
  for_each_layout_key([&](const auto& key) {
    const bool matters = key.traits.applies == Applies::costed_parts
                             ? !plan.model || plan.model->has_costed_parts()
                             : applies(key.traits, layout, true, has_experts(plan, layout));
    if (matters) keys.push_back(key.name);
  });
  const auto drop_unless = [&](bool matters, std::string_view key) {
    if (!matters) std::erase(keys, key);
  };
  drop_unless(layout.fsdp() > 1 || (layout.ep > 1 && layout.expert_fsdp() > 1), "zero");
  drop_unless(layout.fsdp() > 1, "reshard");
  drop_unless(layout.zero == 3 && layout.fsdp() > 1, "shard_encoders");
  drop_unless(layout.zero > 0 && plan.layout.hsdp_ignore, "hsdp_ignore");
  drop_unless(plan.layout.num_micro_batches.has_value(), "num_micro_batches");
  drop_unless(layout.pp() > 1 && !layout.stage_layers.empty(), "stage_layers");
  // Under `strict` everything divides, and then every mode does the same.
  drop_unless(layout.sp_mode != SpMode::strict, "sp_mode");
  return keys;
}

Diagnostic difference(std::string_view target, const std::string& key, const Json& ours,
                      const Json& theirs, bool is_error) {
  const std::string_view name = std::string_view(key).substr(key.find('.') + 1);
  const std::string instead =
      theirs.is_null() ? "" : fmt::format("; it would run with `{}`", text_of(theirs));
  if (!is_error) {
    return {"mesh.export_differs", key,
            fmt::format("{} runs with `{}: {}`, where this plan takes `{}` by default", target,
                        name, text_of(theirs), text_of(ours)),
            "write that into `layout`, so that the plan describes what runs", Severity::warning};
  }
  return {
      "mesh.export", key,
      fmt::format("{} cannot express `{}{}`{}", target, key,
                  ours.is_array() && ours.dump().size() > 80 ? "" : ": " + text_of(ours), instead),
      key.starts_with("model.") ? "export the layout alone, from a plan without `model`"
      : key.starts_with("workload.")
          ? "that would be another job: change or remove it, or choose another target"
          : "change or remove it; `--to torch` takes every layout"};
}

void compare_models(const Dialect& dialect, const Model& model, const Json& sections,
                    Diagnostics& diagnostics) {
  const Facts ours = flattened({{"model", model_keys(model)}});
  Facts theirs = Facts::object();
  try {
    const Plan read = parse_plan(text_of({{"model", sections.value("model", Json())}}));
    if (read.model) theirs = flattened({{"model", model_keys(*read.model)}});
  } catch (const Failure&) {
    theirs = flattened(sections);  // Too few sizes came back, for a reason that is found below.
  }
  for (const auto& each : ours.items()) {
    const Json other = theirs.value(each.key(), Json());
    const bool says_nothing = other.is_null() && each.value() == Json::array();
    // These frameworks train every weight, and so in `dtype`.
    const bool is_idle = each.key() == "model.name" || each.key().starts_with("model.quantization");
    if (is_idle || other == each.value() || says_nothing) continue;
    diagnostics.push_back(difference(dialect.name, each.key(), each.value(), other, true));
    // The keys that follow these would only repeat the fault.
    if (each.key() == "model.family" || each.key() == "model.experts") return;
  }
}

/// Those keys of `workload` that make it another job, and not only another prediction.
bool defines_job(std::string_view key) {
  return std::ranges::any_of(
      names("kind", "dtype", "lora", "guidance", "seq_len", "output_len", "global_batch", "video",
            "image.", "steps", "clip_norm", "hidden_dropout", "attention_dropout"),
      [&](std::string_view name) { return key.starts_with(fmt::format("workload.{}", name)); });
}

void compare_workloads(const Dialect& dialect, const Plan& plan, const Facts& ours,
                       const Facts& read, Diagnostics& diagnostics) {
  for (const auto& each : ours.items()) {
    const std::string& key = each.key();
    const Json back = read.value(key, Json());
    if (!defines_job(key) || back == each.value()) continue;
    // What a plan has by default is lost only if the framework puts something else in its place.
    const bool is_usual = each.value() == 0 || each.value() == false || each.value() == "train";
    const bool is_lost = plan.lines.contains(key) && !is_usual && !is_left_to_user(dialect, key);
    if (back.is_null() ? !is_lost : !plan.model && !plan.lines.contains(key)) continue;
    diagnostics.push_back(difference(dialect.name, key, each.value(), back, true));
  }
}

/// In training, ZeRO 3 that keeps its weights whole for the step is ZeRO 1.
bool shard_alike(std::string_view name, const Plan& plan, const Layout& ours,
                 const Layout& theirs) {
  const auto stage = [](const Layout& layout) {
    return layout.zero == 3 && !layout.reshard ? 1 : layout.zero;
  };
  return (name == "zero" || name == "reshard") && plan.workload.trains() &&
         stage(ours) == stage(theirs);
}

/// `selective` is the list that it stands for, and a share the layers that it covers.
bool recompute_alike(std::string_view name, const Layout& ours, const Layout& theirs) {
  if (name == "recompute") return recomputation_of(ours) == recomputation_of(theirs);
  if (name == "offload_activations" && !ours.stage_layers.empty()) {
    const auto covered = [largest = std::ranges::max(ours.stage_layers)](const Layout& layout) {
      return layers_covered(layout.offload_activations.layers, largest);
    };
    return covered(ours) == covered(theirs);
  }
  if (name != "recompute_layers" || ours.stage_layers.empty()) return false;
  const int64_t largest = std::ranges::max(ours.stage_layers);
  return recomputed_layers(ours, largest) == recomputed_layers(theirs, largest);
}

}  // namespace

void compare_layouts(const Dialect& dialect, const Plan& plan, const Layout& layout,
                     const Facts& facts, Diagnostics& diagnostics) {
  Facts stated = facts;
  const Facts planned = facts_of(plan, layout);
  for (const auto& each : planned.items()) {
    if (is_left_to_user(dialect, each.key())) stated.emplace(each.key(), Facts(each.value()));
  }
  const PartialLayout read =
      parse_plan(text_of({{"framework", name_of(dialect.framework)},
                          {"layout", nested(stated).value("layout", Json())}}))
          .layout;
  // The key that was lost may be what made the layout possible. It is then found without a model.
  Diagnostics refusals;
  Diagnostics ignored;
  auto other = resolve_layout(read, plan.model, plan.workload, refusals);
  const bool is_whole = other.has_value();
  if (!is_whole) other = resolve_layout(read, std::nullopt, {}, ignored);

  const size_t before = diagnostics.size();
  const Json ours = all_layout_keys(layout);
  const Json theirs = other ? all_layout_keys(*other) : ours;
  const auto compare = [&](std::string_view name, bool is_error) {
    const Json value = ours.value(name, Json());
    const Json back = theirs.value(name, Json());
    if (value == back || std::ranges::count(dialect.engine_decides, name) > 0) return;
    if (other && recompute_alike(name, layout, *other)) return;
    if (other && shard_alike(name, plan, layout, *other)) return;
    if (!is_whole && (!is_error || name == "stage_layers" || name == "num_micro_batches")) return;
    diagnostics.push_back(difference(dialect.name, full_key(name), value, back, is_error));
  };
  for (const std::string_view name : kDegrees) compare(name, true);
  if (diagnostics.size() > before) return;
  if (other) compare_groups(dialect.name, plan, layout, *other, Severity::error, diagnostics);
  for (const std::string_view name : keys_that_matter(plan, layout)) {
    compare(name, plan.lines.contains(full_key(name)));
  }
  if (!has_errors(diagnostics)) std::ranges::move(refusals, std::back_inserter(diagnostics));
}

void compare_groups(std::string_view target, const Plan& plan, const Layout& ours,
                    const Layout& theirs, Severity severity, Diagnostics& diagnostics) {
  const Mesh one(ours);
  const Mesh other(theirs);
  for (const Group group :
       {Group::pp, Group::dp, Group::cfg, Group::ring, Group::ulysses, Group::tp, Group::fsdp}) {
    const bool is_fsdp = group == Group::fsdp;
    if (is_fsdp && (ours.zero == 0 || theirs.zero == 0)) continue;
    if (one[group] == other[group] || one.groups(group) == other.groups(group)) continue;
    const std::string_view cause = is_fsdp && ours.hsdp ? "hsdp"
                                   : is_fsdp            ? "dp_replicate"
                                   : ours.device_order  ? "groups"
                                                        : "order";
    const std::string key = full_key(cause);
    const bool is_written = plan.lines.contains(key);
    diagnostics.push_back(
        {severity == Severity::error ? "mesh.export" : "mesh.export_differs",
         is_written ? key : "framework",
         fmt::format("{} cannot express this plan's `{}`: it builds other `{}` groups", target,
                     cause, name_of(group)),
         is_written ? fmt::format("remove `{}`; `--to torch` takes every layout", cause)
                    : fmt::format("write `framework: {}`, so that the plan describes what runs",
                                  name_of(theirs.framework)),
         severity});
    return;
  }
}

Facts check_round_trip(const Dialect& dialect, std::span<const Written> settings, const Plan& plan,
                       const Layout& layout, Diagnostics& diagnostics) {
  Source source;
  for (const auto& [entry, value] : settings) {
    if (!entry->names.empty()) source.settings.push_back({entry->names[0], value});
  }
  // Code says more than the names of its entries do.
  if (dialect.syntax == Syntax::python) {
    source = read_python(render(dialect, settings, plan, layout), "");
  }
  Facts given{{"job.world_size", layout.world_size()}};
  // FSDP's hybrid sharding takes its groups from the nodes.
  if (plan.cluster && layout.degrees[Axis::dp_replicate] > 1) {
    given["cluster.gpus_per_node"] = std::min(plan.cluster->gpus_per_node, layout.world_size());
  }
  if (plan.model) given.update(model_traits(*plan.model));
  given.update(open_to_server(dialect.framework, plan.workload));
  const Reading reading = read_settings(dialect, source, given);

  if (plan.model && dialect.describes_model) {
    compare_models(dialect, *plan.model, nested(reading.facts), diagnostics);
  }
  compare_layouts(dialect, plan, layout, reading.facts, diagnostics);
  // A wrong mesh or model changes the batch too, which would only repeat the fault.
  if (!has_errors(diagnostics)) {
    compare_workloads(dialect, plan, facts_of(plan, layout), reading.facts, diagnostics);
  }
  for (const Objection& refusal : reading.refusals) {
    const auto holds = [&](const Condition& each) { return each.holds(plan, layout) == true; };
    if (std::ranges::all_of(refusal.when, holds)) diagnostics.push_back(refusal.diagnostic);
  }
  return reading.facts;
}

}  // namespace meshwright::interop
