// A setting that gives no key of the plan is one of three things: without effect, a change to the
// job that a plan cannot say, or unknown to the dialect.
#include <algorithm>
#include <functional>
#include <set>

#include <fmt/format.h>

#include "planner/base/spelling.h"
#include "planner/interop/codecs.h"
#include "planner/interop/lookup.h"
#include "planner/interop/reading.h"
#include "planner/interop/shell_syntax.h"

namespace meshwright::interop {
namespace {

/// A flag that stands alone is true.
Facts stated_value(const Setting& setting) {
  return setting.value.is_null() && setting.is_known ? Facts(true) : setting.value;
}

bool is_off(const Facts& value) {
  return says_no(value) || value == Facts::array() || value == "" || same_word(value, "none") ||
         same_word(value, "null");
}

bool changes_job(const NotModelled& part, const Setting& setting) {
  const Facts value = stated_value(setting);
  if (part.unless.is_null()) return !is_off(value);
  const bool is_single = value.is_array() && value.size() == 1;
  return !is_one_of(part.unless, value) && !(is_single && is_one_of(part.unless, value[0]));
}

Objection unsupported(const Setting& setting, const std::string& message,
                      std::span<const Condition> when = {}) {
  const std::string name = setting.section + setting.name;
  return {{.rule = "input.unsupported",
           .message = message,
           .help = fmt::format("to go on as if it were not there, write `--ignore-setting {}`",
                               shell::quoted(plain_name(name))),
           .line = setting.line},
          when,
          name};
}

Objection not_modelled(const NotModelled& part, const Setting& setting, bool is_default) {
  Objection objection = unsupported(
      setting,
      fmt::format("a plan cannot follow {}{}{}", is_default ? "the default of " : "",
                  quote(setting.section + setting.name),
                  part.instead.empty() ? ", which changes the job" : ": it " + part.instead),
      part.when);
  objection.of_layout = part.of_layout;
  return objection;
}

bool is_given(const Facts& wanted, const Setting* setting) {
  if (wanted.is_array()) {
    return std::ranges::any_of(wanted, [&](const Facts& each) { return is_given(each, setting); });
  }
  if (setting == nullptr) return wanted == false || wanted.is_null();
  if (wanted.is_null()) return false;
  if (!setting->is_known) return false;
  const Facts value = stated_value(*setting);
  if (wanted.is_boolean()) return wanted != is_off(value);
  if (wanted.is_object()) return !is_one_of(wanted["not"], value);
  return is_one_of(value, wanted);
}

void find_refusals(const Dialect& dialect, const Source& source, const Lookup& lookup,
                   Reading& reading) {
  for (const Refusal& refusal : dialect.refusals) {
    Objection objection{refusal.diagnostic, refusal.when};
    objection.diagnostic.line = source.line;
    bool is_met = facts_match(refusal.where, reading.facts);
    for (const auto& each : refusal.given.items()) {
      const Setting* setting = lookup.find(each.key());
      is_met = is_met && is_given(each.value(), setting);
      if (setting != nullptr) objection.diagnostic.line = setting->line;
    }
    if (is_met) reading.refusals.push_back(std::move(objection));
  }
}

/// argparse takes any unique start of a flag. A plan would lack a size that is given so.
const Entry* entry_abbreviated(const Setting& setting, const Dialect& dialect,
                               const Lookup& lookup) {
  constexpr size_t kShortest = 5;
  const std::string name = plain_name(setting.name);
  if (!setting.name.starts_with("--") || name.size() < kShortest) return nullptr;
  const auto found = std::ranges::find_if(dialect.entries, [&](const Entry& entry) {
    return !entry.keys.empty() && entry.names[0].starts_with("--") &&
           (entry.keys[0].starts_with("layout.") || entry.keys[0].starts_with("cluster.")) &&
           plain_name(entry.names[0]).starts_with(name) && lookup.find(entry.names) == nullptr;
  });
  return found == dialect.entries.end() ? nullptr : &*found;
}

}  // namespace

void sort_unused(const Dialect& dialect, const Source& source,
                 std::span<const Setting* const> illegible, Reading& reading) {
  const Lookup lookup(source);
  std::set<std::string> unused;
  for (const Setting& setting : reading.unused) unused.insert(plain_name(setting.name));

  std::set<std::string> listed;  // Under `not_modelled`, with whatever value.
  for (const NotModelled& part : dialect.not_modelled) {
    const bool applies =
        facts_match(part.where, reading.facts) && lookup.has_company(part.with, part.without);
    for (const std::string& pattern : part.names) {
      for (const Setting* setting : lookup.matching(pattern)) {
        const std::string name = plain_name(setting->name);
        if (pattern.find('*') != pattern.npos && !unused.contains(name)) continue;
        listed.insert(name);
        if (!applies || !changes_job(part, *setting)) continue;
        reading.unsupported.push_back(not_modelled(part, *setting, false));
      }
    }
    const Setting left_out{part.names[0], part.by_default, source.line};
    if (applies && !part.by_default.is_null() && lookup.find(part.names) == nullptr &&
        changes_job(part, left_out)) {
      reading.unsupported.push_back(not_modelled(part, left_out, true));
    }
  }

  const auto is_sorted = [&](const Setting& setting) {
    return listed.contains(plain_name(setting.name)) ||
           std::ranges::any_of(dialect.no_effect, std::bind_front(is_named, std::cref(setting)));
  };
  for (const Setting* setting : illegible) {
    if (!unused.contains(plain_name(setting->name)) || is_sorted(*setting)) continue;
    reading.unsupported.push_back(
        unsupported(*setting, fmt::format("a plan cannot follow {} with the value {}",
                                          quote(setting->name), quote(text_of(setting->value)))));
  }

  std::set<std::string> in_table;
  for (const Entry& entry : dialect.entries) {
    for (const std::string& name : entry.names) {
      if (const Setting* setting = lookup.find(name)) in_table.insert(plain_name(setting->name));
    }
  }
  for (const Setting& setting : reading.unused) {
    const bool is_local = setting.kind == Setting::leaf && setting.section.empty();
    if (in_table.contains(plain_name(setting.name)) || setting.kind == Setting::variable ||
        setting.name.starts_with('$') || is_local || is_sorted(setting)) {
      continue;
    }
    if (const Entry* entry = entry_abbreviated(setting, dialect, lookup)) {
      reading.unsupported.push_back(
          unsupported(setting, fmt::format("{} is not read, but may be short for `{}`",
                                           quote(setting.name), entry->names[0])));
    } else if (!setting.is_launchers) {
      reading.unknown.push_back(setting);
    }
  }
  for (const std::string& variable : source.hidden_flags) {
    reading.unsupported.push_back(unsupported(
        {variable, nullptr, source.line},
        fmt::format("{} may hold flags from a file that the script sources, which is not found",
                    quote(variable))));
  }
  find_refusals(dialect, source, lookup, reading);
}

}  // namespace meshwright::interop
