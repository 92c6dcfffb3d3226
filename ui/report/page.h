#pragma once

#include <string>

#include "planner/plan/plan.h"
#include "ui/report/picture.h"

namespace meshwright::report {

/// One HTML file with the mesh, the breakdowns and the timeline. It has no script and loads
/// nothing. The plan must be one that `explain` takes.
std::string page_of(const Plan& plan);

std::string page_of(const Picture& picture, const ScriptReport& script);

}  // namespace meshwright::report
