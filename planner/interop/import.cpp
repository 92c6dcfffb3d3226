#include "planner/interop/import.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/document.h"
#include "planner/base/encoding.h"
#include "planner/base/spelling.h"
#include "planner/interop/comments.h"
#include "planner/interop/facts.h"
#include "planner/interop/importing.h"
#include "planner/interop/lookup.h"
#include "planner/interop/shell_syntax.h"
#include "planner/plan/resolve.h"
#include "planner/plan/serving.h"
#include "planner/plan/write_plan.h"

namespace meshwright::interop {
namespace {

using Json = nlohmann::ordered_json;

/// In Python only the last part of a name is at hand, so its last value says nothing about the
/// others. That is an error for a degree, and a warning for any other setting that was used.
Diagnostics check_one_recipe(const Match& match, const Reading& reading) {
  std::set<std::string> unused;
  for (const Setting& setting : reading.unused) unused.insert(setting.name);
  std::map<std::string, const Setting*> seen;
  Diagnostics warnings;
  for (const Setting& setting : match.source.settings) {
    if (setting.kind != Setting::leaf || unused.contains(setting.name)) continue;
    const Setting& first = *seen.emplace(setting.name, &setting).first->second;
    if (first.value == setting.value) continue;
    const std::string message =
        fmt::format("`{}` has another value on line {}", setting.name, first.line);
    if (count_signs(*match.dialect, match.dialect->signs, {.settings = {setting}}) > 0) {
      throw Failure(Diagnostic{.rule = "input.duplicate_key",
                               .message = message,
                               .help = "copy the one recipe that you run into a file of its own",
                               .line = setting.line});
    }
    warnings.push_back(
        import_warning(message, "the last is taken; give another with `--set`", setting.line));
  }
  return warnings;
}

Json sections_of(const Dialect& dialect, const Facts& facts) {
  Json found = nested(facts);
  Json sections{{"version", 1}, {"framework", name_of(dialect.framework)}};
  for (const char* name : {"model", "cluster", "workload"}) {
    if (found.contains(name)) sections[name] = found[name];
  }
  const Json order = layout_keys({});
  for (const auto& key : order.items()) {
    if (facts.contains("layout." + key.key())) sections["layout"][key.key()] = nullptr;
  }
  sections.update(found, true);
  if (facts.contains("model.from") && sections["model"].size() == 1) {
    sections["model"] = facts["model.from"];
  }
  return sections;
}

std::string plan_text(const Json& sections) {
  std::string text;
  for (const auto& section : sections.items()) {
    YAML::Node node = YAML::Load(text_of({{section.key(), section.value()}}));
    node.SetStyle(YAML::EmitterStyle::Block);
    if (section.key() == "layout" || (section.key() == "model" && section.value().size() > 1)) {
      node[section.key()].SetStyle(YAML::EmitterStyle::Block);
    }
    text += YAML::Dump(node) + "\n";
  }
  return text;
}

/// Moves each mapping that lacks a required key into `partial`, and reads the rest.
Plan read_complete_parts(const Dialect& dialect, Reading& reading, Facts& partial) {
  for (;;) {
    try {
      return parse_plan(text_of(sections_of(dialect, reading.facts)));
    } catch (const Failure& failure) {
      const Facts before = reading.facts;
      Diagnostics faults = failure.diagnostics();
      for (Diagnostic& fault : faults) {
        fault.line = 0;
        if (fault.rule != "input.missing_key") continue;
        reading.open.insert(fault.key);
        const std::string parent = fault.key.substr(0, fault.key.rfind('.') + 1);
        for (const auto& fact : before.items()) {
          if (!fact.key().starts_with(parent)) continue;
          partial[fact.key()] = fact.value();
          reading.facts.erase(fact.key());
        }
      }
      if (reading.facts.size() < before.size()) continue;
      locate(faults, reading.lines);
      throw Failure(faults);
    }
  }
}

void list_missing(const Plan& plan, const Facts& partial, Reading& reading) {
  const Json sections = nested(partial);
  for (const std::string_view key : keys_missing_for_job(plan)) {
    if (is_served_without_requests(plan) && key != "model") continue;
    const bool is_video = key == "workload.seq_len" && (plan.lines.contains("workload.video") ||
                                                        plan.lines.contains("workload.image") ||
                                                        partial.contains("workload.video.height"));
    if (!is_video && !sections.contains(key)) reading.open.emplace(key);
  }
  if (!plan.cluster) reading.open.insert("cluster.gpu");
}

/// A few shared names make no file a framework's, when most of its settings are not.
void require_mostly_known(const Match& match, const Reading& reading) {
  constexpr size_t kFewest = 3;
  const auto own = std::ranges::count(match.source.settings, false, &Setting::is_launchers);
  if (reading.unknown.size() < kFewest || 2 * std::ssize(reading.unknown) <= own ||
      match.language == Language::python ||
      count_signs(*match.dialect, match.dialect->programs, match.source) > 0) {
    return;
  }
  const std::string& name = match.dialect->name;
  throw Failure(
      Diagnostic{.rule = "input.unrecognized",
                 .message = fmt::format("this has settings of {}, but most are not, such as {}",
                                        name, quote(reading.unknown.front().name)),
                 .help = fmt::format("if it is for {0}, write `--from {0}`", name),
                 .line = reading.unknown.front().line});
}

bool is_ignored(const std::string& setting, const ImportOptions& options) {
  return std::ranges::any_of(options.ignored, [&](const std::string& pattern) {
    return fits_pattern(plain_name(pattern), plain_name(setting));
  });
}

/// `undecided` is what a condition counts as where the plan does not say enough.
Diagnostics standing(std::span<const Objection> objections, const Plan& plan, bool undecided) {
  Diagnostics reported_elsewhere;
  auto layout = resolve_layout(plan.layout, plan.model, plan.workload, reported_elsewhere);
  if (!layout) layout = resolve_layout(plan.layout, std::nullopt, {}, reported_elsewhere);
  Diagnostics found;
  std::set<std::string> named;
  for (const Objection& objection : objections) {
    const bool holds = std::ranges::all_of(objection.when, [&](const Condition& condition) {
      return layout ? condition.holds(plan, *layout).value_or(undecided) : undecided;
    });
    if (holds && (objection.setting.empty() || named.insert(objection.setting).second)) {
      found.push_back(objection.diagnostic);
    }
  }
  std::ranges::stable_sort(found, {}, &Diagnostic::line);
  return found;
}

void warn_of_unknown(const Match& match, const ImportOptions& options, Imported& imported) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> unknown;
  int line = 0;
  for (const Setting& setting : imported.reading.unknown) {
    if (is_ignored(setting.section + setting.name, options)) continue;
    if (unknown.empty()) line = setting.line;
    unknown.push_back(quote(setting.section + setting.name));
  }
  if (unknown.empty()) return;
  if (unknown.size() > kMostNamed + 1) {
    unknown[kMostNamed] = fmt::format("and {} more", unknown.size() - kMostNamed);
    unknown.resize(kMostNamed + 1);
  }
  imported.warnings.push_back(import_warning(
      fmt::format("{} has no such setting, as far as Meshwright knows: {}", match.dialect->name,
                  fmt::join(unknown, ", ")),
      "give what one changes with `--set`; `--ignore-setting NAME` ends this warning", line));
}

Objection lost_config(const Setting& naming) {
  return {{.rule = "input.file",
           .message =
               fmt::format("{} names the config {}, which is not found, or which a command makes",
                           quote(naming.name), quote(text_of(naming.value))),
           .help = fmt::format("put it beside the script; to go on with the framework's defaults, "
                               "write `--ignore-setting {}`",
                               shell::quoted(plain_name(naming.name))),
           .line = naming.line},
          {},
          naming.name};
}

/// Mappings become dotted keys.
void add_given(const std::string& key, const YAML::Node& value, Facts& given) {
  constexpr auto kPaths = names("model.from", "cluster.topology", "cluster.profile", "measured");
  const std::string path = key == "model" && value.IsScalar() ? "model.from" : key;
  std::error_code absent;
  if (value.IsMap() && std::ranges::count(key, '.') < 3) {
    for (const auto& each : value) add_given(key + "." + each.first.Scalar(), each.second, given);
  } else if (value.IsScalar() && std::ranges::count(kPaths, path) > 0 &&
             std::filesystem::exists(value.Scalar(), absent)) {
    given[path] = std::filesystem::absolute(value.Scalar()).string();
  } else {
    given[path] = value_of(value);
  }
}

}  // namespace

Facts read_given(std::span<const std::string> assignments) {
  Facts given = Facts::object();
  for (const std::string& assignment : assignments) {
    const size_t sign = assignment.find('=');
    const std::string key = full_key(assignment.substr(0, sign));
    Diagnostic fault{.rule = "input.value",
                     .message = fmt::format("{} sets no key of a plan", quote(assignment)),
                     .help = "write it as in `--set cluster.gpu=h100`"};
    if (sign == std::string::npos || sign + 1 == assignment.size() || key.starts_with("job")) {
      throw Failure(fault);
    }
    try {
      add_given(key, parse_document("value: " + assignment.substr(sign + 1))["value"], given);
    } catch (const Failure&) {
      fault.message = fmt::format("the value in {} is not valid YAML", quote(assignment));
      fault.help = "close its brackets, or put it in quotes";
      throw Failure(fault);
    }
    if (key == "cluster.gpus" &&
        std::isalpha(static_cast<unsigned char>(assignment[sign + 1])) != 0 &&
        !given[key].is_null()) {
      fault.message = fmt::format("{} gives no number of GPUs", quote(assignment));
      fault.help = "the kind of GPU is `cluster.gpu`";
      throw Failure(fault);
    }
  }
  return given;
}

Imported import_match(const Match& match, const std::filesystem::path& folder, Facts given,
                      const ImportOptions& options) {
  given["job.folder"] = folder.string();
  Imported imported{read_settings(*match.dialect, match.source, given)};
  Reading& reading = imported.reading;
  if (options.from.empty()) require_mostly_known(match, reading);
  imported.warnings = reading.warnings;
  if (options.recipe.empty()) {
    std::ranges::move(check_one_recipe(match, reading), std::back_inserter(imported.warnings));
  }
  imported.plan = read_complete_parts(*match.dialect, reading, imported.partial);
  imported.text = plan_text(sections_of(*match.dialect, reading.facts));
  list_missing(imported.plan, imported.partial, reading);

  std::ranges::transform(match.lost_configs, std::back_inserter(reading.unsupported), lost_config);
  std::erase_if(reading.unsupported, [&](const Objection& each) {
    return is_ignored(each.setting, options) || (each.of_layout && options.ignores_layout);
  });
  imported.unsupported = standing(reading.unsupported, imported.plan, true);
  imported.refusals = standing(reading.refusals, imported.plan, false);
  warn_of_unknown(match, options, imported);
  std::ranges::copy(match.source.warnings, std::back_inserter(imported.warnings));
  if (!match.others.empty()) {
    imported.warnings.push_back(
        import_warning(fmt::format("only the command that ends here is read, not that on line {}",
                                   match.others.front().line),
                       "to read another, give it alone with `--command`", match.source.line));
  }
  return imported;
}

}  // namespace meshwright::interop

namespace meshwright {

std::vector<std::string> import_sources() {
  std::vector<std::string> sources;
  for (const auto& dialect : interop::dialects()) {
    if (!dialect.signs.empty() || !dialect.programs.empty()) sources.push_back(dialect.name);
  }
  return sources;
}

Import import_plan(const std::string& text, std::string_view file_name,
                   const ImportOptions& options) {
  using namespace interop;
  const std::filesystem::path file(file_name);
  const Match match = recognize(decode_text(text), file, options);
  const Imported imported =
      import_match(match, file.parent_path(), read_given(options.set), options);
  throw_if_errors(imported.unsupported);
  const Reading& reading = imported.reading;

  Import result{.framework = std::string(name_of(match.dialect->framework)),
                .plan = imported.text,
                .missing = {reading.open.begin(), reading.open.end()},
                .warnings = imported.warnings};
  for (const Setting& setting : reading.unused) result.unused.push_back(setting.name);
  // The plan is still of use: `plan` may find it a layout that works.
  for (const Diagnostics& faults : {reading.contradictions, imported.refusals}) {
    for (const Diagnostic& fault : faults) {
      result.warnings.push_back(import_warning(fault.message, fault.help, fault.line));
    }
  }
  result.plan += commented(plan_text(nested(imported.partial))) +
                 commented_list("Still missing:", result.missing) +
                 commented_list("Not used:", result.unused);
  return result;
}

}  // namespace meshwright
