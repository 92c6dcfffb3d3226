#pragma once

#include <functional>

#include "exec/rank/stopwatch.h"
#include "exec/store.h"

namespace meshwright {

/// What a rank process works with.
struct Worker {
  Rank rank;
  const Mesh& mesh;
  Platform& platform;
  Communicator& communicator;
  Stopwatch& stopwatch;
  Store* store = nullptr;  ///< Null for a rank that has no peers.
};

/// How this rank runs a program: with its device's kernels, under its stopwatch.
InterpreterOptions options_for(Worker& worker, double max_norm, bool probing = false);

/// Returns when every rank has come, and this one's device is idle.
void barrier(Worker& worker);

/// Makes every communicator that this rank's part of the program uses, and sends each kind of op
/// that it will carry, so that no step pays for set-up. For sequence parallelism that is both
/// all-to-alls, and an all-gather besides. It synchronises after each communicator, and does
/// nothing if there is none. Returns the names of their groups.
///
/// All ranks take their communicators in one order, so none waits for a member that is waiting in
/// another.
std::vector<std::string> warm_up(Worker& worker, const Program& program);

/// Runs the checked steps in fp32, and holds what every rank computed against the oracle on rank 0.
/// The other ranks return nothing.
Verification verify_ranks(Worker& worker, const Job& job);

/// Warms up, runs a step that is not timed, and then those of the task.
RankResult run_steps(Worker& worker, const Program& program, const Job& job, const Task& task,
                     const std::function<void(const StepSample&)>& report);

/// Times each collective on each distinct group of the mesh, and sends between neighbouring stages.
/// Every rank returns the slowest rank's times.
std::vector<CollectiveCurve> time_collectives(Worker& worker, const Sweep& sweep, DType dtype);

/// Times the all-to-alls of one attention call on this rank, in seconds: strict, then `uaa`.
std::vector<double> time_ulysses(Worker& worker, const Layout& layout, const UlyssesShape& shape);

/// Fills in the profile's GEMM, attention and memory curves, for its dtype.
void time_kernels(Worker& worker, Profile& profile);

}  // namespace meshwright
