#pragma once

#include <string>

#include "exec/run.h"
#include "planner/plan/plan.h"
#include "ui/commands/output.h"

// A run's report, in its two forms.
namespace meshwright::cli {

/// This is also what `-o` saves, so a key that is once there stays.
Json run_json(const Plan& plan, const RunOptions& options, const RunReport& report);

std::string run_text(const Plan& plan, const RunOptions& options, const RunReport& report);

}  // namespace meshwright::cli
