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

void add_variables_of(const Dialect& dialect, std::vector<std::string>& all) {
  const auto add = [&](std::span<const std::string> spellings) {
    std::ranges::copy_if(spellings, std::back_inserter(all), names_variable);
  };
  add(dialect.config_files);
  for (const Entry& entry : dialect.entries) add(entry.names);
  for (const NotModelled& part : dialect.not_modelled) add(part.names);
  for (const Refusal& refusal : dialect.refusals) {
    for (const auto& each : refusal.given.items()) add({&each.key(), 1});
  }
}

std::vector<std::string> variables_of_dialects() {
  std::vector<std::string> all;
  for (const Dialect& dialect : dialects()) add_variables_of(dialect, all);
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

/// `NNODES` is a setting of ms-swift, but in Megatron's scripts a variable like any other.
void drop_foreign_variables(Match& match) {
  std::vector<std::string> own;
  add_variables_of(*match.dialect, own);
  std::erase_if(match.source.settings, [&](const Setting& each) {
    return each.kind == Setting::variable && std::ranges::count(own, each.name) == 0;
  });
}

std::vector<Source> read_as(Language language, const std::string& text, const std::string& recipe,
                            shell::Files& files) {
  if (language == Language::document) return {read_document(text)};
  if (language == Language::toml) return {read_toml(text)};
  if (language == Language::python) return {read_python(text, recipe)};
  static const std::vector<std::string> environment = variables_of_dialects();
  return read_shell_script(text, environment, files);
}

/// A sign of several words needs them all, and none of the settings that it has after `!`.
bool has_all_words(const std::string& sign, const Source& source, const Lookup& lookup) {
  std::istringstream words(sign);
  return std::all_of(std::istream_iterator<std::string>(words), {}, [&](const std::string& word) {
    if (word.starts_with('!')) return lookup.matching(word.substr(1)).empty();
    return starts(source, word) || !lookup.matching(word).empty();
  });
}

const OtherFramework* other_framework_of(const Source& source) {
  const Lookup lookup(source);
  const auto is_there = [&](const std::string& sign) {
    return has_all_words(sign, source, lookup);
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

}  // namespace

bool starts(const Source& source, const std::string& program) {
  return std::ranges::any_of(source.words, [&](const std::string& word) {
    return fits_pattern(program, word.substr(word.rfind('/') + 1));
  });
}

/// Signs are compared as they are spelled: xDiT and vLLM-Omni differ only in their dashes.
int64_t count_signs(const Dialect& dialect, std::span<const std::string> signs,
                    const Source& source) {
  return std::ranges::count_if(signs, [&](const std::string& sign) {
    if (const size_t blank = sign.find(' '); blank != sign.npos) {
      const auto is_first = [first = sign.substr(0, blank)](const Setting& setting) {
        return setting.name == first;
      };
      return (starts(source, sign.substr(0, blank)) ||
              std::ranges::any_of(source.settings, is_first)) &&
             has_all_words(sign, source, Lookup(source));
    }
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
    throw Failure(
        Diagnostic{.rule = "input.unrecognized",
                   .message = "this holds no launch command or config that Meshwright knows",
                   .help = fmt::format("name its framework with `--from`: {}. To run a training "
                                       "script, put it after a plan and `--`",
                                       fmt::join(known, ", "))});
  }
  follow_configs(files, !from.empty(), *match);
  drop_foreign_variables(*match);
  return std::move(*match);
}

}  // namespace meshwright::interop
