#include "planner/interop/export_into.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "planner/base/encoding.h"
#include "planner/base/quantity.h"
#include "planner/interop/changes.h"
#include "planner/interop/diff.h"
#include "planner/interop/importing.h"
#include "planner/interop/requests.h"
#include "planner/interop/rewrite.h"
#include "planner/plan/resolve.h"

namespace meshwright::interop {
namespace {

/// A script takes flags, also for a framework whose latest release is configured in Python.
const Dialect& writer_for(const Match& match) {
  if (match.language != Language::shell || !match.configs.empty()) return *match.dialect;
  for (const Dialect& dialect : dialects()) {
    if (dialect.refines == match.dialect->name && dialect.syntax == Syntax::flags &&
        match.dialect->syntax == Syntax::python) {
      return dialect;
    }
  }
  return *match.dialect;
}

/// A plan may be a layout alone. The rest is then the file's.
Plan completed(Plan plan, const Plan& own) {
  if (!plan.model) plan.model = own.model;
  if (!plan.lines.contains("workload")) {
    plan.workload = own.workload;
    if (!plan.lines.contains("runtime")) plan.runtime = own.runtime;
    for (const auto& [key, line] : own.lines) {
      if (key.starts_with("workload")) plan.lines.emplace(key, 0);
    }
  }
  return plan;
}

Diagnostic another_job(const std::string& key, const Facts& planned, const Facts& stated,
                       const KeyLines& lines) {
  const auto said = [&](const Facts& value) {
    return value.is_null() ? fmt::format("no `{}`", key)
                           : fmt::format("`{}: {}`", key, text_of(value));
  };
  const auto line = lines.find(key);
  return {.rule = "mesh.export",
          .key = key,
          .message = fmt::format("the plan is for another job: it has {}, and this file {}",
                                 said(planned), said(stated)),
          .help =
              "only the layout is written into a file; make the two agree, or plan from the file "
              "itself",
          .line = line == lines.end() ? 0 : line->second};
}

void compare_jobs(const Dialect& dialect, const Retargeted& exported, const Imported& file,
                  Diagnostics& diagnostics) {
  const Facts& read = file.reading.facts;
  const Facts planned = facts_of(exported.plan, exported.layout);
  const auto compare = [&](const std::string& key, const Facts& stated) {
    const Facts ours = planned.value(key, Facts());
    if (ours != stated) diagnostics.push_back(another_job(key, ours, stated, file.reading.lines));
  };
  for (const auto& each : read.items()) {
    const std::string& key = each.key();
    // Clipping and the length of a run leave the choice of a layout as it is.
    if (key.starts_with("workload.") && planned.contains(key) &&
        exported.plan.lines.contains(key) && key != "workload.clip_norm" &&
        key != "workload.steps" && key != "workload.tokens" && key != "workload.lora.rank") {
      compare(key, each.value());
    }
  }
  if (read.contains("workload.lora.rank") || !is_left_to_user(dialect, "workload.lora")) {
    compare("workload.lora.rank", read.value("workload.lora.rank", Facts()));
  }
  if (!file.plan.model) return;
  const Facts model = facts_of(file.plan, exported.layout);
  for (const std::string_view name : names("family", "layers", "hidden", "heads", "kv_heads",
                                           "head_dim", "ffn", "experts", "top_k", "expert_ffn")) {
    const std::string key = fmt::format("model.{}", name);
    compare(key, model.value(key, Facts()));
  }
}

/// A fault that only steers the choice of changes. What is left of it is costed afterwards.
constexpr std::string_view kRuntimeChanges = "runtime";

void compare_runtimes(const Facts& before, const Facts& after, Diagnostics& diagnostics) {
  for (const auto& each : before.items()) {
    if (!each.key().starts_with("runtime.") || after.value(each.key(), Facts()) == each.value()) {
      continue;
    }
    diagnostics.push_back({.rule = std::string(kRuntimeChanges),
                           .message = each.key(),
                           .severity = Severity::warning});
  }
}

/// A cluster without a GPU is incomplete, and so no part of the plan.
Facts sizes_in(const Imported& file) {
  Facts sizes = file.reading.facts;
  sizes.insert(file.partial.begin(), file.partial.end());
  return sizes;
}

/// The nodes on which the file would start, if they are as many GPUs as the plan needs.
Nodes nodes_for(const Retargeted& exported, const Facts& read) {
  const int64_t world = exported.layout.world_size();
  const int64_t each = count_of(read, "cluster.gpus_per_node").value_or(0);
  if (!exported.plan.cluster && each > 0 && world % each == 0) return {world / each, each};
  return nodes_of(exported.plan, exported.layout);
}

/// The file's layout may be one that the model cannot take.
std::vector<Written> settings_before(const Dialect& writer, const Retargeted& exported,
                                     const Plan& own) {
  Diagnostics unimportant;
  const Plan& plan = exported.plan;
  auto layout = resolve_layout(own.layout, plan.model, plan.workload, unimportant);
  if (!layout) layout = resolve_layout(own.layout, std::nullopt, {}, unimportant);
  if (!layout || layout->world_size() != exported.layout.world_size()) {
    layout = Layout{.framework = writer.framework};
  }
  return write_settings(writer, plan, *layout);
}

}  // namespace
}  // namespace meshwright::interop

namespace meshwright {

Rewrite export_into(const Plan& plan, const std::string& bytes, const std::filesystem::path& file,
                    const ImportOptions& options) {
  using namespace interop;
  const std::string original = decode_text(bytes);
  Draft draft{original, file, options, recognize(original, file, options)};
  const Dialect& dialect = *draft.match.dialect;
  if (dialect.is_only_read) {
    throw Failure(Diagnostic{
        .rule = "input.unsupported",
        .message = fmt::format("the files of {} are read, but not written", dialect.name),
        .help =
            fmt::format("`--to {}` writes the same layout as flags", name_of(dialect.framework))});
  }
  if (draft.match.language == Language::python) {
    throw Failure(Diagnostic{
        .rule = "input.unsupported",
        .message = "`--into` changes scripts, TOML, YAML and JSON, but not Python",
        .help = fmt::format("`--to {}` writes the settings to put into it", dialect.name)});
  }
  Facts given = plan.model ? model_traits(*plan.model) : Facts::object();
  if (plan.lines.contains("workload")) {
    given.update(open_to_server(dialect.framework, plan.workload));
  }
  const auto read = [&](const Source& source) {
    Match match = draft.match;
    match.source = source;
    return import_match(match, file.parent_path(), given, options);
  };

  Rewrite result{.framework = std::string(name_of(dialect.framework))};
  const Imported unsized = read(draft.match.source);
  const Plan written = completed(plan, unsized.plan);
  const Retargeted exported = retarget(dialect, written, result.warnings, &unsized.plan.runtime);
  const Nodes nodes = nodes_for(exported, sizes_in(unsized));
  const Dialect& writer = writer_for(draft.match);
  resize(nodes, draft);

  const Facts sizes = sizes_in(read(draft.match.source));
  const auto stated_world =
      product_of(sizes, std::vector<std::string>{"cluster.nodes", "cluster.gpus_per_node"});
  if (stated_world != exported.layout.world_size() &&
      count_of(sizes, "cluster.gpus") != exported.layout.world_size()) {
    result.notes.push_back(fmt::format("Start it on {} with {} each: the file does not set that.",
                                       format_count(nodes.count, "node"),
                                       format_count(nodes.gpus_each, "GPU")));
  }
  given.update({{"cluster.nodes", nodes.count}, {"cluster.gpus_per_node", nodes.gpus_each}});

  const Judge judge = [&](const Source& source) -> Diagnostics {
    try {
      const Imported imported = read(source);
      Diagnostics found = imported.unsupported;
      compare_layouts(dialect, exported.plan, exported.layout, imported.reading.facts, found);
      compare_jobs(dialect, exported, imported, found);
      compare_runtimes(unsized.reading.facts, imported.reading.facts, found);
      std::ranges::copy(imported.reading.contradictions, std::back_inserter(found));
      std::ranges::copy(imported.refusals, std::back_inserter(found));
      drop_waived_refusals(plan, found);
      for (const std::string& key : imported.reading.open) {
        if (!key.starts_with("layout.")) continue;
        found.push_back({"mesh.export", "", fmt::format("this file does not tell `{}`", key),
                         "write its value out, and run this again"});
      }
      return found;
    } catch (const Failure& failure) {
      return failure.diagnostics();
    }
  };
  const std::vector<Written> before =
      settings_before(writer, exported, read(draft.match.source).plan);
  const std::vector<Change> changes = choose_changes(draft.match, writer, exported, before, judge);
  const Source intended = with_changes(draft.match.source, changes);
  throw_if_errors(judge(intended));

  make_changes(changes, writer, draft);
  Diagnostics verdict = judge(draft.match.source);
  std::erase_if(verdict, [](const Diagnostic& each) { return each.rule == kRuntimeChanges; });
  check_side_effects(intended, has_errors(verdict), draft, result.warnings);
  std::ranges::copy(verdict, std::back_inserter(result.warnings));
  throw_if_errors(result.warnings);
  compare_costs(dialect, written, exported, read(draft.match.source).reading.facts,
                result.warnings);
  throw_if_errors(result.warnings);
  std::erase_if(result.warnings, [&](const Diagnostic& each) { return plan.expect.ignores(each); });

  const std::vector<Written> after = write_settings(writer, exported.plan, exported.layout);
  if (draft.match.language != Language::shell) {
    for (const std::string& line : environment_of(after)) {
      result.notes.push_back("Before you start it: " + line);
    }
  }
  // The other notes are about using a fresh export.
  for (const Written& each : after) {
    if (!each.entry->note.empty() && !each.entry->when.empty())
      result.notes.push_back(each.entry->note);
  }
  result.diff = unified_diff(original, draft.text, file.string());
  result.text = encode_like(draft.text, bytes);
  return result;
}

}  // namespace meshwright
