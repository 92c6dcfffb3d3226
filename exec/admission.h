#pragma once

#include <optional>

#include "planner/cost/cached/cost_model.h"
#include "planner/plan/plan.h"

// What is asked of a run before any process starts.
namespace meshwright {

/// The plan's layout, if it passes the static checks; otherwise throws a `Failure`. A twin or a
/// solo rank is a stand-in for the job, and is not stopped by `memory` and `expect` errors. Those
/// then go to `warnings`.
Layout admit(const Plan& plan, bool is_stand_in, Diagnostics& warnings);

/// Throws a `Failure` if the layout has no such rank.
void check_solo_rank(Rank rank, int64_t world_size);

/// Throws a `Failure` if the oracle and all ranks' readings are too much for one process.
void check_verifiable(const Job& job, bool is_twin);

/// Throws a `Failure` if what this machine's ranks offload, or a solo rank, is more than its
/// memory.
void check_offload(const Job& job, std::optional<Rank> solo);

/// Reports ranks on the CPU that would not fit this machine: all of the job's, or a solo one. To
/// try would set the kernel's killer on other people's processes too.
void check_host_memory(const Job& job, const std::optional<Memory>& solo, Diagnostics& diagnostics);

}  // namespace meshwright
