// torchtitan and Megatron-Bridge keep recipes as functions, many to a module. One may start from
// another, by calling it and changing the result. Nothing is run: a name that stands for a plain
// value or for an argument is replaced by its text, and the statements are then read for their
// assignments.
#include <algorithm>
#include <cctype>
#include <iterator>
#include <map>
#include <ranges>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/enum_table.h"
#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/interop/bridge_recipe.h"
#include "planner/interop/python_syntax.h"
#include "planner/interop/settings.h"
#include "planner/interop/writers.h"

namespace meshwright::interop {
namespace {

using python::Function;
using python::Statement;
using Settings = std::vector<Setting>;
/// The text that each name stands for.
using Bindings = std::map<std::string, std::string, std::less<>>;

/// Recipes take it from their model or their training config, which must agree.
constexpr std::string_view kContextLength = ".max_context_length";
/// A new one of these replaces all that was set in its section.
constexpr auto kSectionClasses = names("ParallelismConfig", "TrainingConfig");

/// `Trainer` for `-> Trainer.Config`, and so for other trainers. Empty if the function is no
/// recipe.
std::string trainer_of(const Function& function) {
  for (const python::Use& use : python::uses_in(function.returns)) {
    if (use.path == kBridgeConfig) return std::string(use.path);
    if (use.path.ends_with("Trainer.Config") || use.path.ends_with("Controller.Config")) {
      return std::string(use.path.substr(0, use.path.rfind('.')));
    }
  }
  return "";
}

/// To name one of these classes is a setting in itself.
bool changes_model(std::string_view name) {
  const auto ends = [&](std::string_view end) { return name.ends_with(end); };
  const bool is_class = std::isupper(static_cast<unsigned char>(name.front())) != 0;
  return is_class &&
         (std::ranges::any_of(names("Transform", "Converter", "Dispatcher", "Muon", "BudgetAC"),
                              ends) ||
          name.starts_with("Ulysses") || name.starts_with("AllGatherKV"));
}

std::string_view innermost(std::string_view section) {
  section.remove_suffix(section.ends_with('.') ? 1 : 0);
  return section.substr(section.rfind('.') + 1);
}

/// Only what no later statement replaces.
Settings final_values(const Settings& all) {
  Settings kept;
  std::set<std::string, std::less<>> replaced;
  for (const Setting& each : all | std::views::reverse) {
    const std::string_view section = innermost(each.section);
    if (std::ranges::count(kSectionClasses, each.name) > 0) {
      replaced.insert(lower_case(each.name.substr(0, each.name.find("Config"))));
    } else if (!replaced.contains(section) &&
               replaced.insert(fmt::format("{}.{}", section, each.name)).second) {
      kept.push_back(each);
    }
  }
  return {kept.rbegin(), kept.rend()};
}

class RecipeReader {
 public:
  RecipeReader(const python::Module& module, bool is_bridge)
      : module_(module), is_bridge_(is_bridge) {}

  /// Every statement once, in order, with no call followed.
  Settings read_all() && {
    for (const Statement& statement : module_.statements) {
      read(statement, statement.indent == 0, globals_);
    }
    std::erase_if(settings_, [](const Setting& each) {
      return std::ranges::count(kSectionClasses, each.name) > 0;
    });
    return std::move(settings_);
  }

  /// What a module with several recipes sets outside them counts only where one of them uses it.
  Settings read_recipe(const std::string& name, bool is_only_one) && {
    for (const Statement& statement : module_.statements) {
      if (statement.indent > 0 || statement.text.starts_with("def ")) continue;
      if (is_only_one) {
        read(statement, true, globals_);
      } else if (const auto assignment = python::assignment_in(statement.text)) {
        globals_[assignment->name] = expanded(assignment->value, globals_, statement.line);
      }
    }
    const Function& function = module_.functions.find(name)->second;
    if (const std::string trainer = trainer_of(function); !trainer.empty()) {
      settings_.push_back({"trainer_class", trainer, function.line, true, Setting::leaf});
    }
    call(name, {}, function.line);
    return final_values(settings_);
  }

 private:
  std::string expanded(std::string_view text, const Bindings& bindings, int line) {
    std::string result;
    size_t copied = 0;
    for (const python::Use& use : python::uses_in(text)) {
      const auto found = bindings.find(use.path);
      const std::string_view value = use.path.ends_with(kContextLength) ? context_length_
                                     : found != bindings.end()          ? found->second
                                                                        : std::string_view();
      if (value.empty()) continue;
      result.append(text.substr(copied, use.at - copied)).append(value);
      copied = use.at + use.path.size();
      charge(value.size(), line);
    }
    charge(text.size(), line);
    return result.append(text.substr(copied));
  }

  /// Calls and names can each double the text.
  void charge(size_t bytes, int line) {
    expanded_bytes_ += static_cast<int64_t>(bytes);
    if (expanded_bytes_ <= limits::kExpandedBytes) return;
    throw Failure(Diagnostic{.rule = "input.limit",
                             .message = "this recipe is too long once its calls are written out",
                             .help = "copy the settings that you run into a file of their own",
                             .line = line});
  }

  // NOLINTBEGIN(misc-no-recursion): `callers_` bounds the depth.
  void call(const std::string& name, const std::vector<python::Argument>& arguments, int line) {
    constexpr size_t kDeepest = 32;
    if (callers_.size() == kDeepest) charge(limits::kExpandedBytes, line);
    if (!callers_.insert(name).second) return;
    const Function& function = module_.functions.find(name)->second;
    Bindings locals = globals_;
    charge(locals.size(), line);
    for (const auto& [parameter, value] : function.parameters) {
      locals.erase(parameter);
      if (!value.empty()) locals[parameter] = expanded(value, globals_, line);
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto& [keyword, value] = arguments[i];
      if (!keyword.empty()) {
        locals[keyword] = value;
      } else if (i < function.parameters.size()) {
        locals[function.parameters[i].name] = value;
      }
    }
    for (const Statement& statement : function.body) {
      // A deeper statement is under a condition or in a loop.
      const bool is_certain = statement.indent == function.body.front().indent;
      const size_t first = settings_.size();
      read(statement, is_certain, locals);
      for (size_t i = first; i < settings_.size(); ++i) settings_[i].is_known &= is_certain;
    }
    callers_.erase(name);
  }

  /// Reads the module's own functions that `text` calls, and blanks out their arguments.
  void follow_calls(std::string& text, int line) {
    const std::string whole = text;
    size_t followed = 0;
    for (const python::Use& use : python::uses_in(whole)) {
      const size_t open = use.at + use.path.size();
      if (use.at < followed || whole[open] != '(') continue;
      const std::string name(use.path);
      if (module_.functions.contains(name)) {
        followed = python::closing_bracket(whole, open);
        call(name, python::arguments_in(std::string_view(whole).substr(open, followed - open)),
             line);
        std::replace_if(
            text.data() + open + 1, text.data() + followed,
            [](char letter) { return letter != '\n'; }, ' ');
      } else if (module_.imported_recipes.contains(name)) {
        settings_.push_back({name, true, line, true, Setting::leaf, "recipe."});
      }
    }
  }

  void read(const Statement& statement, bool is_certain, Bindings& bindings) {
    if (statement.text.starts_with("import ") || statement.text.starts_with("from ")) return;
    std::string text =
        expanded(python::as_plain_assignment(statement.text), bindings, statement.line);
    if (!callers_.empty()) follow_calls(text, statement.line);
    for (const python::Use& use : python::uses_in(text)) {
      std::string_view path = use.path;
      if (path.ends_with(".Config")) path.remove_suffix(std::string_view(".Config").size());
      const std::string_view name = innermost(path);
      if (!name.empty() && (changes_model(name) || std::ranges::count(kSectionClasses, name) > 0)) {
        settings_.push_back({std::string(name), true, statement.line, true, Setting::leaf});
      }
    }
    const auto assignment = python::assignment_in(text);
    if (assignment) bindings.erase(assignment->name);
    Settings stated = read_assignments(text).settings;
    if (is_bridge_) read_bridge_calls(text, module_, stated);
    for (Setting& setting : stated) {
      setting.line += statement.line - 1;
      if (setting.is_known && is_certain) remember(setting, assignment.has_value(), bindings);
      // Every section has an `enable`, so it goes by its full name.
      if (setting.name == "enable" && innermost(setting.section).starts_with("compile")) {
        setting = {"compile.enable", setting.value, setting.line, setting.is_known};
      }
      settings_.push_back(std::move(setting));
    }
  }
  // NOLINTEND(misc-no-recursion)

  void remember(const Setting& setting, bool is_assigned, Bindings& bindings) {
    const std::string text = setting.value == "None" ? "None" : python_literal(setting.value);
    if (is_assigned && setting.section.empty()) bindings[setting.name] = text;
    if (setting.value.is_number_integer() && !setting.section.empty() &&
        (setting.name == "seq_len" || setting.name == kContextLength.substr(1))) {
      context_length_ = text;
    }
  }

  const python::Module& module_;
  bool is_bridge_;
  Bindings globals_;
  std::string context_length_;
  Settings settings_;
  std::set<std::string> callers_;
  int64_t expanded_bytes_ = 0;
};

}  // namespace

Source read_python(const std::string& text, const std::string& recipe) {
  const python::Module module = python::outline_of(text);
  std::vector<std::string> known;
  for (const auto& [name, function] : module.functions) {
    if (!name.starts_with('_') && !trainer_of(function).empty()) known.push_back(name);
  }
  const bool is_bridge = is_for_bridge(module);
  const auto source_of = [&](Settings settings) {
    return Source{.settings = is_bridge ? as_bridge_keys(settings) : std::move(settings)};
  };
  if (recipe.empty() && known.empty()) return source_of(RecipeReader(module, is_bridge).read_all());
  const std::string& chosen = recipe.empty() && known.size() == 1 ? known.front() : recipe;
  if (module.functions.contains(chosen)) {
    return source_of(RecipeReader(module, is_bridge).read_recipe(chosen, known.size() < 2));
  }
  throw Failure(Diagnostic{
      .rule = "input.value",
      .message = recipe.empty() ? fmt::format("this module has {} recipes", known.size())
                                : fmt::format("this module has no recipe {}", quote(recipe)),
      .help = known.empty() ? "leave out `--recipe`"
                            : fmt::format("name one with `--recipe`: {}", fmt::join(known, ", "))});
}

}  // namespace meshwright::interop
