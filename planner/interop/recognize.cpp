#include "planner/interop/recognize.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <sstream>
#include <tuple>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/spelling.h"
#include "planner/interop/lookup.h"

namespace meshwright::interop {
namespace {

std::vector<Language> languages_of(const std::filesystem::path& file) {
  const std::string ending = lower_case(file.extension().string());
  if (ending == ".json" || ending == ".yaml" || ending == ".yml") return {Language::document};
  if (ending == ".toml") return {Language::toml};
  if (ending == ".py") return {Language::python};
  return {Language::shell, Language::document, Language::toml, Language::python};
}

std::vector<std::string> variables_of_dialects() {
  std::vector<std::string> all;
  const auto add = [&](std::span<const std::string> spellings) {
    std::ranges::copy_if(spellings, std::back_inserter(all), names_variable);
  };
  for (const Dialect& dialect : dialects()) {
    add(dialect.config_files);
    for (const Entry& entry : dialect.entries) add(entry.names);
    for (const NotModelled& part : dialect.not_modelled) add(part.names);
    for (const Refusal& refusal : dialect.refusals) {
      for (const auto& each : refusal.given.items()) add({&each.key(), 1});
    }
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

std::vector<Source> read_as(Language language, const std::string& text, const std::string& recipe,
                            shell::Files& files) {
  if (language == Language::document) return {read_document(text)};
  if (language == Language::toml) return {read_toml(text)};
  if (language == Language::python) return {read_python(text, recipe)};
  static const std::vector<std::string> environment = variables_of_dialects();
  return read_shell_script(text, environment, files);
}

bool starts(const Source& source, const std::string& program) {
  return std::ranges::any_of(source.words, [&](const std::string& word) {
    return fits_pattern(program, word.substr(word.rfind('/') + 1));
  });
}

/// A sign of several words needs them all, and none of the settings that it has after `!`.
const OtherFramework* other_framework_of(const Source& source) {
  const Lookup lookup(source);
  const auto is_there = [&](const std::string& sign) {
    std::istringstream words(sign);
    return std::all_of(std::istream_iterator<std::string>(words), {}, [&](const std::string& word) {
      if (word.starts_with('!')) return lookup.matching(word.substr(1)).empty();
      return starts(source, word) || !lookup.matching(word).empty();
    });
  };
  for (const OtherFramework& other : other_frameworks()) {
    if (std::ranges::any_of(other.signs, is_there)) return &other;
  }
  return nullptr;
}

int64_t count_all_signs(const Dialect& dialect, const Source& source) {
  return count_signs(dialect, dialect.signs, source) +
         count_signs(dialect, dialect.programs, source);
}

std::optional<Match> best_match(const std::vector<Source>& sources, Language language,
                                const Dialect* named) {
  std::optional<Match> best;
  std::tuple<bool, int64_t, int64_t, size_t> most{false, 0, named != nullptr ? -1 : 0, SIZE_MAX};
  for (const Source& source : sources) {
    if (source.settings.empty() && source.words.size() < 2) continue;
    for (const Dialect& dialect : dialects()) {
      if (named != nullptr ? named != &dialect : !dialect.refines.empty()) continue;
      const int64_t signs = count_all_signs(dialect, source);
      const std::tuple score{signs > 0 && source.line > 0,
                             count_signs(dialect, dialect.programs, source), signs,
                             source.settings.size()};
      if (score <= most) continue;
      most = score;
      best = {&dialect, language, source};
    }
  }
  if (!best) return best;
  // The variables of a script are signs in every command that follows them.
  for (Source source : sources) {
    Source own = source;
    std::erase_if(own.settings, [](const Setting& each) { return each.kind == Setting::variable; });
    if (source.line > 0 && source.line != best->source.line &&
        count_all_signs(*best->dialect, own) > 0) {
      best->others.push_back(std::move(source));
    }
  }
  const std::string base = best->dialect->name;
  for (const Dialect& dialect : dialects()) {
    const bool suits = language == Language::toml
                           ? dialect.syntax == Syntax::toml
                           : count_signs(dialect, dialect.signs, best->source) > 0;
    if (dialect.refines != base || !suits) continue;
    best->dialect = &dialect;
    break;
  }
  return best;
}

/// Only the command that would be read matters, or any if there is none.
void refuse_other_frameworks(const std::vector<Source>& sources,
                             const std::optional<Match>& match) {
  const bool is_command = match && (match->source.line > 0 || sources.size() == 1);
  for (const Source& source : is_command ? std::span(&match->source, 1) : std::span(sources)) {
    const OtherFramework* other = other_framework_of(source);
    if (other == nullptr) continue;
    throw Failure(Diagnostic{
        .rule = "input.unsupported",
        .message =
            fmt::format("this is for {}, whose settings Meshwright does not read", other->name),
        .help = "describe the job in a plan file",
        .line = source.line});
  }
}

/// The setting that names a config, taken out of `source`. A pattern, as `*.yaml`, is for a word
/// that stands alone, which may seem to be one more value of the flag before it.
std::optional<Setting> take_config(const Dialect& dialect, Source& source) {
  const Lookup lookup(source);
  for (const std::string& name : dialect.config_files) {
    const Setting* found = lookup.find(name);
    if (found == nullptr || found->value.is_null()) continue;
    Setting naming = *found;
    std::erase_if(source.settings, [&](const Setting& each) {
      return std::ranges::count(dialect.config_files, plain_name(each.name), plain_name) > 0;
    });
    return naming;
  }
  const auto is_config = [&](const std::string& word) {
    return std::ranges::any_of(dialect.config_files, [&](const std::string& pattern) {
      return pattern.starts_with('*') && fits_pattern(pattern, word);
    });
  };
  const auto word = std::ranges::find_if(source.words, is_config);
  if (word != source.words.end()) return Setting{"config", *word, source.line};
  for (Setting& setting : source.settings) {
    auto& values = setting.value;
    if (source.line == 0 || !values.is_array() || !is_config(text_of(values.back()))) continue;
    Setting naming{"config", values.back(), setting.line};
    values.erase(values.size() - 1);
    if (values.size() == 1) values = Facts(values[0]);
    return naming;
  }
  return std::nullopt;
}

/// A config's settings come first, since flags override them.
void follow_configs(const shell::Files& files, Match& match) {
  const auto found = take_config(*match.dialect, match.source);
  if (!found) return;
  const Setting& naming = *found;
  std::vector<Setting>& settings = match.source.settings;
  const std::string path = text_of(naming.value.is_array() ? naming.value[0] : naming.value);
  const auto file = shell::read_named(path, files);
  if (!file) return match.lost_configs.push_back(naming);
  if (file->first_line == 0) match.configs.push_back(path);

  const auto line_of = [&](int own) {
    return file->first_line > 0 ? file->first_line + own - 1 : naming.line;
  };
  try {
    Source config = path.ends_with(".toml") ? read_toml(file->text) : read_document(file->text);
    for (Setting& setting : config.settings) setting.line = line_of(setting.line);
    settings.insert(settings.begin(), config.settings.begin(), config.settings.end());
  } catch (const Failure& failure) {
    Diagnostic fault = failure.diagnostics().front();
    fault.message = fmt::format("in {}, line {}: {}", quote(path), fault.line, fault.message);
    fault.line = line_of(std::max(fault.line, 1));
    throw Failure(fault);
  }
}

}  // namespace

/// Signs are compared as they are spelled: xDiT and vLLM-Omni differ only in their dashes.
int64_t count_signs(const Dialect& dialect, std::span<const std::string> signs,
                    const Source& source) {
  return std::ranges::count_if(signs, [&](const std::string& sign) {
    const auto is_setting = [&](const Setting& setting) {
      if (setting.kind == Setting::leaf) {
        return dialect.syntax == Syntax::python && sign.ends_with("." + setting.name);
      }
      return setting.name == sign || (!sign.starts_with('-') && sign.find('.') != sign.npos &&
                                      plain_name(setting.name) == sign);
    };
    return starts(source, sign) || std::ranges::any_of(source.settings, is_setting);
  });
}

Match recognize(const std::string& text, const std::filesystem::path& file,
                const ImportOptions& options) {
  const std::string& from = options.from;
  const auto known = import_sources();
  if (!from.empty() && std::ranges::count(known, from) == 0) {
    throw Failure(Diagnostic{.rule = "input.value",
                             .message = fmt::format("{} cannot be imported", quote(from)),
                             .help = fmt::format("use one of {}", fmt::join(known, ", "))});
  }
  // With `--from`, a text that bears no sign of the framework is the last resort.
  std::optional<Match> match;
  std::optional<Failure> first_failure;
  shell::Files files{file.parent_path()};
  const std::vector<Language> languages = languages_of(file);
  for (const Language language : languages) {
    std::vector<Source> sources;
    try {
      sources = read_as(language, text, options.recipe, files);
    } catch (const Failure& failure) {
      if (language == languages.front()) first_failure = failure;
    }
    auto own = best_match(sources, language, find_dialect(from));
    if (from.empty() && language != Language::python) refuse_other_frameworks(sources, own);
    const bool is_signed = own && count_all_signs(*own->dialect, own->source) > 0;
    if (is_signed || !match) match = std::move(own);
    if (!is_signed) continue;
    first_failure.reset();
    break;
  }
  if (first_failure) throw Failure(first_failure->diagnostics());
  if (!match) {
    throw Failure(Diagnostic{
        .rule = "input.unrecognized",
        .message = "this holds no launch command or config that Meshwright knows",
        .help = fmt::format("name its framework with `--from`: {}", fmt::join(known, ", "))});
  }
  follow_configs(files, *match);
  return std::move(*match);
}

}  // namespace meshwright::interop
