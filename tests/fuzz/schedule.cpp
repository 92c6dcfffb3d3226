// A line is a rank's actions, apart by spaces. Lists that pass mean the same when spelt out again.

#include <sstream>

#include "planner/job/actions.h"
#include "planner/plan/resolve.h"
#include "tests/fuzz/fuzz.h"

namespace meshwright {

void fuzz(std::string_view text) {
  PartialLayout written{.schedule = Schedule::listed};
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    auto& actions = written.actions.emplace_back();
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      if (parse_action(word)) actions.push_back(word);
    }
  }
  if (written.actions.empty()) return;
  written.degrees[Axis::pp] = std::ssize(written.actions);

  Diagnostics diagnostics;
  const auto layout = resolve_layout(written, std::nullopt, {}, diagnostics);
  require(layout.has_value() == diagnostics.empty(), "lists are refused with a reason");
  if (!layout) return;
  written.actions = spell_actions(*layout);
  require(resolve_layout(written, std::nullopt, {}, diagnostics) == layout, "lists read back");
}

}  // namespace meshwright
