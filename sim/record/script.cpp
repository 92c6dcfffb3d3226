#include "sim/record/script.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include <boost/tokenizer.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/spelling.h"
#include "planner/plan/resolve.h"
#include "planner/plan/write_plan.h"

namespace meshwright {
namespace {

using Substitutions = std::map<std::string, std::string, std::less<>>;

std::map<std::string, int64_t> degrees_by_name(const Layout& layout) {
  std::map<std::string, int64_t> degrees{
      {"dp", layout.dp()}, {"sp", layout.sp()}, {"cp", layout.ring()},
      {"ep", layout.ep},   {"etp", layout.etp}, {"virtual_stages", layout.virtual_stages}};
  for (const Axis axis : every<Axis>()) degrees.emplace(name_of(axis), layout.degrees[axis]);
  return degrees;
}

Substitutions substitutions_of(const Layout& layout) {
  Substitutions values;
  const auto keys = layout_keys(layout);
  for (const auto& entry : keys.items()) {
    const auto& value = entry.value();
    values[entry.key()] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  for (const auto& [name, degree] : degrees_by_name(layout)) values[name] = fmt::to_string(degree);
  return values;
}

/// Other braces are the script's own: JSON, or a pattern for file names.
std::string filled(std::string word, const Substitutions& values) {
  for (const auto& [key, value] : values) {
    const std::string braced = fmt::format("{{{}}}", key);
    for (size_t at = word.find(braced); at != word.npos;
         at = word.find(braced, at + value.size())) {
      word.replace(at, braced.size(), value);
    }
  }
  return word;
}

/// How many of the words name the program.
size_t program_words(const Script& script) {
  return script.words.front() == "-m" || script.words.front() == "--module" ? 2 : 1;
}

void require_program(const Script& script) {
  const std::string& first = script.words.front();
  if (program_words(script) > script.words.size() ||
      (program_words(script) == 1 && first.starts_with('-'))) {
    throw Failure(Diagnostic{
        .rule = "input.script",
        .message = fmt::format("{} is no script", quote(first)),
        .help = "after `--` give a Python file or `-m MODULE`; the plan says how many ranks run"});
  }
  if (program_words(script) == 2) return;
  const std::filesystem::path path = first;
  const bool is_launcher = path.extension() == ".sh" || path.filename() == "torchrun" ||
                           path.filename() == "python" || path.filename() == "python3";
  if (std::error_code absent; is_launcher || !std::filesystem::exists(path, absent)) {
    throw Failure(Diagnostic{
        .rule = "input.script",
        .message = fmt::format("{} {}", quote(first),
                               is_launcher ? "is a launcher, and no Python file" : "is not there"),
        .help = "after `--` give what `torchrun` would run, as in `-- train.py --tp {tp}`"});
  }
}

}  // namespace

Layout layout_for_script(const Plan& plan) {
  Diagnostics faults;
  check_world_size(plan, faults);
  const auto layout = resolve_layout(plan.layout, std::nullopt, {}, faults);
  throw_if_errors(faults);
  return layout.value();
}

Script with_layout(Script script, const Layout& layout) {
  require_program(script);
  return with_values(std::move(script), layout);
}

Script with_values(Script script, const Layout& layout) {
  const Substitutions values = substitutions_of(layout);
  for (std::string& word : script.words) word = filled(word, values);
  return script;
}

Script on_one_rank(Script script, const Layout& layout,
                   const std::optional<std::string>& arguments) {
  if (arguments) {
    script.words.resize(program_words(script));
    const boost::escaped_list_separator<char> like_a_shell("", " \t\n", "\"'");
    for (const std::string& word :
         boost::tokenizer<boost::escaped_list_separator<char>>(*arguments, like_a_shell)) {
      if (!word.empty()) script.words.push_back(word);
    }
  }
  Substitutions values = substitutions_of(layout);
  for (const auto& entry : degrees_by_name(layout)) values[entry.first] = "1";
  for (std::string& word : script.words) word = filled(word, values);
  return script;
}

}  // namespace meshwright
