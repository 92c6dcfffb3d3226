#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "planner/cost/cached/cost_model.h"
#include "planner/plan/plan.h"
#include "ui/commands/output.h"

// What `explain` says alike of a plan's model and of a script.
namespace meshwright::cli {

std::string time_text(const Explanation& explanation);

/// `stage_layers` is empty if they are not known. `extra` is `workload.extra_memory`.
std::string memory_text(const Explanation& explanation, std::span<const int64_t> stage_layers,
                        double extra);

Json explanation_json(const Plan& plan, const Layout& layout, const Explanation& explanation);

}  // namespace meshwright::cli
