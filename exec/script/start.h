#pragma once

#include "exec/script/trials.h"
#include "exec/worker_group.h"

// The two ways in which the user's job starts. Neither throws for a fault; the outcome has it.
namespace meshwright {

/// Starts the worker group's ranks as `torchrun` would.
Outcome start_ranks(const Trial& trial, const TrialOptions& options, WorkerGroup& worker_group);

/// Runs the launch script once. Its ranks connect to this process as they make their first group.
Outcome start_launcher(const Trial& trial, const TrialOptions& options, WorkerGroup& worker_group);

}  // namespace meshwright
