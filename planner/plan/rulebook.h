#pragma once

#include <span>
#include <string>
#include <string_view>

#include "planner/base/diagnostic.h"

namespace meshwright {

/// One entry of docs/rules.md, which is compiled in: the program and the manual have one text.
struct Rule {
  std::string name;
  Severity severity = Severity::error;
  std::string summary;  ///< The entry's first paragraph, on one line.
  std::string effect;   ///< What the fault does on a cluster, if it gets that far.
  std::string text;     ///< The whole entry, in Markdown.
};

/// In the manual's order.
std::span<const Rule> rulebook();

/// Null if there is none.
const Rule* find_rule(std::string_view name);

/// The rule of that name, or those of that area. Throws a `Failure` that suggests a name.
std::span<const Rule> rules_named(std::string_view name);

}  // namespace meshwright
