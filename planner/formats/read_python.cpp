// torchtitan keeps its recipes as functions without parameters, many to a module. One may start
// from another, by calling it and changing the result.
#include <algorithm>
#include <iterator>
#include <map>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/formats/settings.h"
#include "planner/formats/shell_syntax.h"
#include "planner/spec/spelling.h"

namespace meshwright::formats {
namespace {

/// The lines of a function, from its `def` to the next statement of the module.
struct FunctionLines {
  int first;
  int last;
};
using Recipes = std::map<std::string, FunctionLines, std::less<>>;

Recipes recipes_in(const std::string& text) {
  constexpr std::string_view kDef = "def ";
  Recipes recipes;
  FunctionLines* open = nullptr;
  std::istringstream stream(text);
  int number = 1;
  for (std::string line; std::getline(stream, line); ++number) {
    if (shell::name_length(line) > 0) open = nullptr;
    if (line.starts_with(kDef) && line.find("() ->") != line.npos &&
        line.find("Config") != line.npos) {
      const std::string name = line.substr(kDef.size(), line.find('(') - kDef.size());
      open = &(recipes[name] = {number, number});
    }
    if (open != nullptr) open->last = number;
  }
  return recipes;
}

/// The settings of the recipe, after those of the recipes that it starts from.
std::vector<Setting> settings_of_recipe(const std::vector<Setting>& all, Recipes recipes,
                                        const std::string& name) {
  std::vector<Setting> settings;
  for (auto recipe = recipes.extract(name); !recipe.empty();) {
    const FunctionLines lines = recipe.mapped();
    const auto first = std::ranges::lower_bound(all, lines.first, {}, &Setting::line);
    const auto end = std::ranges::upper_bound(all, lines.last, {}, &Setting::line);
    settings.insert(settings.begin(), first, end);
    const auto base = std::find_if(first, end, [&](const Setting& setting) {
      return !setting.is_known && recipes.contains(text_of(setting.value));
    });
    recipe = base == end ? Recipes::node_type() : recipes.extract(text_of(base->value));
  }
  return settings;
}

}  // namespace

Source read_python(const std::string& text, const std::string& recipe) {
  Source source = read_assignments(text);
  const Recipes recipes = recipes_in(text);
  if (recipe.empty() && recipes.size() < 2) return source;
  if (recipes.contains(recipe)) {
    return {.settings = settings_of_recipe(source.settings, recipes, recipe)};
  }

  std::vector<std::string_view> known;
  for (const auto& [name, lines] : recipes) known.push_back(name);
  throw Failure(Diagnostic{
      .rule = "input.value",
      .message = recipe.empty() ? fmt::format("this module has {} recipes", recipes.size())
                                : fmt::format("this module has no recipe {}", quote(recipe)),
      .help = known.empty() ? "leave out `--recipe`"
                            : fmt::format("name one with `--recipe`: {}", fmt::join(known, ", "))});
}

}  // namespace meshwright::formats
