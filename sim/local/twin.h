#pragma once

#include "planner/plan/plan.h"

namespace meshwright {

/// A job small enough to simulate on every rank, in which all that can go wrong with the layout
/// still can. It keeps the mesh, the wiring, the kind of schedule, the head counts, each stage's
/// kinds of layer, tied weights, uneven stages, and a vocabulary or a sequence that the ranks do
/// not divide. It cuts the depth to one or two layers a stage, the micro-batches to the fewest that
/// reach the steady state, and the widths, the experts and the sequence to a few a rank. If it
/// would still be slow, fewer query heads share each KV head.
Job twin_of(const Job& job);

/// The same job in fp32, in which parity is checked.
Job in_fp32(Job job);

/// What the ranks of a job take together when they all run on this machine.
double local_bytes(const Job& job);

/// Roughly what checking an fp32 job's parity on this machine takes, oracle included.
double parity_bytes(const Job& job);

/// Roughly the CPU time of that.
double simulation_seconds(const Job& job);

/// The most that `check` lets a simulation take.
inline constexpr double kSimulationBytes = 0x1p33;

/// Whether `check` simulates the job as it is: a model under 5 million parameters with at most
/// 256 tokens, unless its batch or its mesh is so large that this takes minutes or gigabytes.
bool is_small(const Job& job);

}  // namespace meshwright
