#pragma once

#include <string>

#include "exec/run.h"
#include "exec/script/run_script.h"
#include "planner/plan/plan.h"
#include "ui/commands/output.h"

// A run's report, in its two forms.
namespace meshwright::cli {

/// This is also what `-o` saves, so a key that is once there stays.
Json run_json(const Plan& plan, const RunOptions& options, const RunReport& report);

std::string run_text(const Plan& plan, const RunOptions& options, const RunReport& report);

/// Both forms, for the user's own script. Its JSON has the same keys, as far as they are measured.
Output script_run_output(const Plan& plan, const TrialOptions& options,
                         const ScriptRunReport& report);

/// The keys that the two kinds of run share. `job` may be null, if the plan does not say it.
Json steps_json(const Measurement& measured, const Job* job, const std::optional<Cluster>& cluster);
Json predicted_json(const Prediction& predicted, const Job& job,
                    const std::optional<Cluster>& cluster);

}  // namespace meshwright::cli
