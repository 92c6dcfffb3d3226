#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "planner/base/diagnostic.h"
#include "planner/plan/rulebook.h"

// Each target defines `fuzz`. An exception that leaves it is a finding, as is a sanitizer's report.
namespace meshwright {

void fuzz(std::string_view text);

inline void require(bool holds, const std::string& property) {
  if (!holds) throw std::logic_error("it is not so that " + property);
}

inline void require_explained(const Diagnostics& diagnostics) {
  for (const Diagnostic& each : diagnostics) {
    require(find_rule(each.rule) != nullptr && !each.message.empty() && !each.help.empty(),
            "a diagnostic has a known rule, a message and help");
  }
}

}  // namespace meshwright
