#include "planner/formats/import.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/formats/comments.h"
#include "planner/formats/facts.h"
#include "planner/formats/reading.h"
#include "planner/spec/document.h"
#include "planner/spec/resolve.h"
#include "planner/spec/spelling.h"
#include "planner/spec/write_plan.h"

namespace meshwright::formats {
namespace {

using Json = nlohmann::ordered_json;

enum class Language : uint8_t { shell, document, toml, python };

std::vector<Language> languages_of(std::string_view file_name) {
  const std::string ending = lower_case(std::filesystem::path(file_name).extension().string());
  if (ending == ".json" || ending == ".yaml" || ending == ".yml") return {Language::document};
  if (ending == ".toml") return {Language::toml};
  if (ending == ".py") return {Language::python};
  return {Language::shell, Language::document, Language::toml, Language::python};
}

std::vector<Source> read_as(Language language, const std::string& text, const std::string& recipe) {
  if (language == Language::document) return {read_document(text)};
  if (language == Language::toml) return {read_assignments(text, Setting::full)};
  if (language == Language::python) return {read_python(text, recipe)};
  std::vector<std::string> environment;
  for (const Dialect& dialect : dialects()) {
    for (const Entry& entry : dialect.entries) {
      std::ranges::copy_if(entry.names, std::back_inserter(environment), names_variable);
    }
    for (const NotModelled& part : dialect.not_modelled) {
      std::ranges::copy_if(part.names, std::back_inserter(environment), names_variable);
    }
  }
  return read_shell_script(text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text, environment);
}

/// Signs are compared as they are spelled: xDiT and vLLM-Omni differ only in their dashes.
int64_t count_signs(const Dialect& dialect, const Source& source) {
  return std::ranges::count_if(dialect.signs, [&](const std::string& sign) {
    const auto is_program = [&](const std::string& word) {
      return word.substr(word.rfind('/') + 1) == sign;
    };
    const auto is_setting = [&](const Setting& setting) {
      if (setting.kind == Setting::leaf) {
        return dialect.syntax == Syntax::python && sign.ends_with("." + setting.name);
      }
      return setting.name == sign || (!sign.starts_with('-') && sign.find('.') != sign.npos &&
                                      plain_name(setting.name) == sign);
    };
    return std::ranges::any_of(source.words, is_program) ||
           std::ranges::any_of(source.settings, is_setting);
  });
}

struct Match {
  const Dialect* dialect;
  Source source;
  std::vector<int> other_lines;  ///< Of other commands for the same framework.
};

std::optional<Match> best_match(const std::vector<Source>& sources, const Dialect* named) {
  std::optional<Match> best;
  std::tuple<bool, int64_t, size_t> most{false, named != nullptr ? -1 : 0, SIZE_MAX};
  for (const Source& source : sources) {
    for (const Dialect& dialect : dialects()) {
      if (source.settings.empty() && source.words.size() < 2) continue;
      const int64_t signs = count_signs(dialect, source);
      const std::tuple score{signs > 0 && source.line > 0, signs, source.settings.size()};
      if ((named != nullptr && named != &dialect) || score <= most) continue;
      most = score;
      best = {&dialect, source};
    }
  }
  for (const Source& source : sources) {
    if (best && source.line > 0 && source.line != best->source.line &&
        count_signs(*best->dialect, source) > 0) {
      best->other_lines.push_back(source.line);
    }
  }
  return best;
}

Match recognize(const std::string& text, std::string_view file_name, const ImportOptions& options) {
  const std::string& from = options.from;
  const auto known = import_sources();
  if (!from.empty() && std::ranges::count(known, from) == 0) {
    throw Failure(Diagnostic{.rule = "input.value",
                             .message = fmt::format("{} cannot be imported", quote(from)),
                             .help = fmt::format("use one of {}", fmt::join(known, ", "))});
  }
  // With `--from`, a text that bears no sign of the framework is the last resort.
  std::optional<Match> unsigned_match;
  const std::vector<Language> languages = languages_of(file_name);
  std::optional<Failure> first_failure;
  for (const Language language : languages) {
    try {
      auto match = best_match(read_as(language, text, options.recipe), find_dialect(from));
      if (match && count_signs(*match->dialect, match->source) > 0) return std::move(*match);
      if (!unsigned_match) unsigned_match = std::move(match);
    } catch (const Failure& failure) {
      if (language == languages.front()) first_failure = failure;
    }
  }
  if (first_failure) throw Failure(first_failure->diagnostics());
  if (unsigned_match) return std::move(*unsigned_match);
  throw Failure(Diagnostic{
      .rule = "input.unrecognized",
      .message = "this holds no launch command or config that Meshwright knows",
      .help = fmt::format("name its framework with `--from`: {}", fmt::join(known, ", "))});
}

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
    if (count_signs(*match.dialect, {.settings = {setting}}) > 0) {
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

Facts read_given(const std::vector<std::string>& assignments) {
  Facts given = Facts::object();
  for (const std::string& assignment : assignments) {
    const size_t sign = assignment.find('=');
    std::string key = full_key(assignment.substr(0, sign));
    if (sign == std::string::npos || sign + 1 == assignment.size() || key.starts_with("job")) {
      throw Failure(
          Diagnostic{.rule = "input.value",
                     .message = fmt::format("{} sets no key of a plan", quote(assignment)),
                     .help = "write it as in `--set cluster.gpu=h100`"});
    }
    const std::string text = assignment.substr(sign + 1);
    if (key == "model") key = "model.from";
    std::error_code absent;
    given[key] = key == "model.from" && std::filesystem::exists(text, absent)
                     ? Json(std::filesystem::absolute(text).string())
                 : text.starts_with('[') ? value_of(parse_document("value: " + text)["value"])
                                         : typed(text);
  }
  return given;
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
    const bool is_video = key == "workload.seq_len" && (plan.lines.contains("workload.video") ||
                                                        partial.contains("workload.video.height"));
    if (!is_video && !sections.contains(key)) reading.open.emplace(key);
  }
  if (!plan.cluster) reading.open.insert("cluster.gpu");
}

}  // namespace
}  // namespace meshwright::formats

namespace meshwright {

std::vector<std::string> import_sources() {
  std::vector<std::string> sources;
  for (const auto& dialect : formats::dialects()) {
    if (!dialect.signs.empty()) sources.push_back(dialect.name);
  }
  return sources;
}

Import import_plan(const std::string& text, std::string_view file_name,
                   const ImportOptions& options) {
  using namespace formats;
  const Match match = recognize(text, file_name, options);
  Reading reading = read_settings(*match.dialect, match.source, read_given(options.set));
  if (options.recipe.empty()) {
    std::ranges::move(check_one_recipe(match, reading), std::back_inserter(reading.warnings));
  }
  Facts partial = Facts::object();
  list_missing(read_complete_parts(*match.dialect, reading, partial), partial, reading);

  Import result{.framework = std::string(name_of(match.dialect->framework)),
                .plan = plan_text(sections_of(*match.dialect, reading.facts)),
                .missing = {reading.open.begin(), reading.open.end()},
                .warnings = reading.warnings};
  for (const Setting& setting : reading.unused) result.unused.push_back(setting.name);
  std::ranges::copy(match.source.warnings, std::back_inserter(result.warnings));
  if (!match.other_lines.empty()) {
    result.warnings.push_back(
        import_warning(fmt::format("only the command that ends here is read, not that on line {}",
                                   match.other_lines.front()),
                       "to read another, give it alone with `--command`", match.source.line));
  }
  result.plan += commented(plan_text(nested(partial))) +
                 commented_list("Still missing:", result.missing) +
                 commented_list("Not used:", result.unused);
  return result;
}

}  // namespace meshwright
