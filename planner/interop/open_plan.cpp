#include "planner/interop/open_plan.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/document.h"
#include "planner/base/json_text.h"
#include "planner/base/spelling.h"
#include "planner/interop/facts.h"
#include "planner/interop/importing.h"

namespace meshwright::interop {
namespace {

constexpr auto kPlanSections = names("layout", "workload", "wiring", "expect", "measured",
                                     "cluster", "framework", "runtime", "model", "version");
/// The first of those, which no framework's config has.
constexpr size_t kOwnSections = 5;

bool has_document_name(const std::filesystem::path& file) {
  return std::ranges::count(names(".yaml", ".yml", ".json"),
                            lower_case(file.extension().string())) > 0;
}

/// Nothing if the text is no mapping in YAML.
std::optional<std::vector<std::string>> top_keys(const std::string& text) {
  try {
    std::vector<std::string> keys;
    for (const auto& entry : parse_document(text)) keys.push_back(entry.first.Scalar());
    return keys;
  } catch (const Failure&) {
    return std::nullopt;
  }
}

bool is_surely_a_plan(std::span<const std::string> keys) {
  const auto own = std::span(kPlanSections).first(kOwnSections);
  return std::ranges::find_first_of(keys, own) != keys.end();
}

/// A plan whose keys are misspelt must be reported, and not passed over.
bool resembles_a_plan(std::span<const std::string> keys) {
  const auto near = std::ranges::count_if(keys, [](const std::string& key) {
    return nearest_word(key, kPlanSections).has_value() ||
           std::ranges::count(kPlanSections, key) > 0;
  });
  return 2 * near >= std::ssize(keys);
}

/// What `mapping` has under `key`, itself or through `<<`.
YAML::Node merged_value(const YAML::Node& mapping, const std::string& key, int depth = 0) {
  if (!mapping.IsMap() || depth > 8) return {};
  if (mapping[key]) return mapping[key];
  const YAML::Node merged = mapping["<<"];
  if (!merged) return {};
  if (merged.IsMap()) return merged_value(merged, key, depth + 1);
  for (const YAML::Node& each : merged) {
    if (YAML::Node found = merged_value(each, key, depth + 1); !found.IsNull()) return found;
  }
  return {};
}

/// A copy, since an alias may share the mapping. A name, as in `model: llama3-8b`, becomes the
/// `from` of the mapping that takes its place.
YAML::Node with_key(const YAML::Node& old, std::string_view path, const Facts& value) {
  if (path.empty()) return YAML::Load(json_literal(value));
  const size_t dot = std::min(path.find('.'), path.size());
  const std::string key(path.substr(0, dot));
  const std::string_view rest = path.substr(std::min(dot + 1, path.size()));
  YAML::Node copy(YAML::NodeType::Map);
  if (old.IsScalar() && key != "from") copy["from"] = old;
  for (const auto& entry : old.IsMap() ? old : YAML::Node()) {
    if (entry.first.Scalar() != key) copy.force_insert(entry.first, entry.second);
  }
  if (!value.is_null() || !rest.empty()) copy[key] = with_key(merged_value(old, key), rest, value);
  return copy;
}

Plan read_with_changes(const std::string& text, const std::filesystem::path& folder, Facts given) {
  // Either size of the cluster replaces the other.
  if (given.contains("cluster.gpus")) given.emplace("cluster.nodes", nullptr);
  if (given.contains("cluster.nodes")) given.emplace("cluster.gpus", nullptr);
  YAML::Node document = parse_document(text);
  if (given.contains("model.from")) document.reset(with_key(document, "model", nullptr));
  for (const auto& each : given.items()) {
    const bool is_whole_model = each.key() == "model.from" && !document["model"];
    document.reset(with_key(document, is_whole_model ? "model" : each.key(), each.value()));
  }

  KeyLines lines;
  for (const auto& [key, offset] : read_document(text).key_offsets) {
    const auto before = std::string_view(text).substr(0, offset);
    if (!given.contains(key)) lines[key] = 1 + static_cast<int>(std::ranges::count(before, '\n'));
  }
  const auto relocate = [&](Diagnostics& diagnostics) {
    for (Diagnostic& each : diagnostics) each.line = 0;
    locate(diagnostics, lines);
    for (Diagnostic& each : diagnostics) {
      if (!given.contains(each.key) && !given.contains(each.key + ".from")) continue;
      each.line = 0;
      each.message += ", as given with `--set`";
    }
  };
  try {
    Plan plan = parse_plan(YAML::Dump(document) + "\n", folder);
    for (auto& [key, line] : plan.lines) line = lines.contains(key) ? lines[key] : 0;
    relocate(plan.warnings);
    return plan;
  } catch (const Failure& failure) {
    Diagnostics faults = failure.diagnostics();
    relocate(faults);
    throw Failure(faults);
  }
}

/// A command that needs one of these says so itself, and none needs the norm to clip to. For any
/// other key it would take a default.
bool is_missed_when_needed(const std::string& key, const Plan& plan) {
  return (key.starts_with("model") && !plan.model) ||
         (key.starts_with("cluster") && !plan.cluster) || key == "workload.seq_len" ||
         key == "workload.output_len" || key == "workload.global_batch" ||
         key == "workload.clip_norm";
}

void require_known_values(const Imported& imported, bool ignores_layout) {
  const Reading& reading = imported.reading;
  if (!ignores_layout) throw_if_errors(reading.contradictions);
  Diagnostics faults;
  for (const std::string& key : reading.open) {
    const bool is_sized = key.starts_with("cluster.") && reading.facts.contains("cluster.gpus");
    if (is_missed_when_needed(key, imported.plan) || is_sized ||
        (ignores_layout && key.starts_with("layout."))) {
      continue;
    }
    const bool takes_gpus = key == "layout.dp" || key == "layout.dp_shard";
    faults.push_back({"input.missing_key", key, fmt::format("this file does not tell `{}`", key),
                      takes_gpus ? "give the number of GPUs, as in `--set cluster.gpus=64`"
                                 : fmt::format("give it with `--set {}=VALUE`", key)});
  }
  throw_if_errors(faults);
}

Plan open_job(const Match& match, const std::filesystem::path& folder,
              const ImportOptions& options) {
  Facts given = read_given(options.set);
  Imported imported = import_match(match, folder, given, options);
  // The size of a node must not follow from a layout that is to be ignored.
  if (options.ignores_layout && given.contains("cluster.nodes") &&
      !given.contains("cluster.gpus") &&
      !imported.reading.lines.contains("cluster.gpus_per_node")) {
    given["cluster.gpus_per_node"] = Cluster{}.gpus_per_node;
    imported = import_match(match, folder, given, options);
  }
  throw_if_errors(imported.unsupported);
  require_known_values(imported, options.ignores_layout);

  Plan plan = std::move(imported.plan);
  const KeyLines& stated = imported.reading.lines;
  plan.text = imported.text;
  for (auto& [key, line] : plan.lines) {
    line = stated.contains(key)        ? stated.at(key)
           : key.find('.') == key.npos ? match.source.line
                                       : 0;
  }
  for (Diagnostic& each : plan.warnings) each.line = 0;
  locate(plan.warnings, plan.lines);
  for (const std::string& key : imported.reading.open) {
    if (!key.starts_with("model.")) continue;
    plan.warnings.push_back(
        import_warning(fmt::format("this file does not tell `{}`, so the plan has no model", key),
                       fmt::format("give it with `--set {}=VALUE`", key), 0));
  }
  std::ranges::move(imported.warnings, std::back_inserter(plan.warnings));
  if (!options.ignores_layout)
    std::ranges::move(imported.refusals, std::back_inserter(plan.warnings));
  std::erase_if(plan.warnings, [&](const Diagnostic& each) { return plan.expect.ignores(each); });
  return plan;
}

/// The plan in a report of `run`, with its fastest layout. Nothing for any other text.
std::optional<std::string> plan_of_saved_run(const std::string& text) {
  const auto report = parse_json<Facts>(text, /*allow_exceptions=*/false);
  if (report.is_discarded()) require_intact_report(text);
  if (!report.is_object() || report.value("format", Facts()) != "meshwright-run") return {};
  if (const Facts plan = report.value("plan", Facts()); plan.is_string()) {
    return plan.get<std::string>();
  }
  return Facts{{"layout", report.value("layout", Facts())}}.dump();
}

}  // namespace
}  // namespace meshwright::interop

namespace meshwright {

FileKind kind_of_input(const std::string& text, const std::filesystem::path& file) {
  using namespace interop;
  const auto keys = top_keys(text);
  if (keys ? is_surely_a_plan(*keys) : has_document_name(file)) return FileKind::plan;
  try {
    const Match match = recognize(text, file, {});
    // Flags that only wait in variables are a part of another script, and no job.
    if (match.language == Language::shell && match.source.line == 0) return FileKind::other;
    return FileKind::job;
  } catch (const Failure& failure) {
    const std::string& rule = failure.diagnostics().front().rule;
    if (rule == "input.unsupported") return FileKind::foreign;
    if (rule != "input.unrecognized") return FileKind::job;
  }
  return keys && resembles_a_plan(*keys) ? FileKind::plan : FileKind::other;
}

bool is_model_config(const std::string& text) {
  const auto config = parse_json<interop::Facts>(text, /*allow_exceptions=*/false);
  return config.is_object() && (config.contains("model_type") || config.contains("architectures") ||
                                config.contains("_class_name"));
}

Plan open_plan(const std::string& text, const std::filesystem::path& file,
               const ImportOptions& options) {
  using namespace interop;
  if (const auto saved = plan_of_saved_run(text)) {
    // Its paths are from the working directory, and its lines are none of the report's.
    Plan plan = read_with_changes(*saved, {}, read_given(options.set));
    for (auto& entry : plan.lines) entry.second = 0;
    for (Diagnostic& each : plan.warnings) each.line = 0;
    return plan;
  }
  const auto keys = top_keys(text);
  const bool is_document = keys || has_document_name(file);
  std::optional<Match> match;
  if (keys ? !is_surely_a_plan(*keys) : !is_document) {
    try {
      match = recognize(text, file, options);
    } catch (const Failure& failure) {
      // Standard input has no name to tell a plan with a fault from a script with one.
      const std::string& rule = failure.diagnostics().front().rule;
      const bool may_be_plan = rule == "input.unrecognized"
                                   ? is_document || !file.has_extension()
                                   : rule == "input.syntax" && text.find("layout:") != text.npos;
      if (!may_be_plan) throw;
    }
  }
  if (match) return open_job(*match, file.parent_path(), options);
  return options.set.empty() ? parse_plan(text, file.parent_path())
                             : read_with_changes(text, file.parent_path(), read_given(options.set));
}

}  // namespace meshwright
