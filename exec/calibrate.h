#pragma once

#include <optional>

#include "exec/worker_group.h"
#include "planner/cluster/profile.h"
#include "planner/plan/plan.h"

namespace meshwright {

struct SweepOptions {
  double min_bytes = 0x1p10;
  std::optional<double> max_bytes;    ///< By default 256 MiB on a GPU, and 16 MiB on the CPU.
  std::optional<int64_t> iterations;  ///< By default 20 on a GPU, and 5 on the CPU.
};

/// Times each collective on the groups of the plan's layout; the slowest rank counts. A plan with
/// no layout has one group of all launched ranks. Throws a `Failure`. Only the process that speaks
/// for the worker group gets the times.
Profile bench_collectives(const Plan& plan, const SweepOptions& options, WorkerGroup& worker_group);

/// The same, and rank 0's GEMM, attention and memory curves, taken while every rank is as busy.
Profile calibrate(const Plan& plan, const SweepOptions& options, WorkerGroup& worker_group);

/// The best rates of a profile, in FLOPs and bytes a second. Attention is the forward pass. Memory
/// is at the largest size, since smaller ones measure the caches.
struct Peaks {
  double gemm = 0;
  double attention = 0;
  double memory = 0;
};

Peaks peaks_of(const Profile& profile);

/// In bytes a second, as nccl-tests defines them (doc/PERFORMANCE.md). The bus bandwidth is what
/// each rank's link carries, so it can be held against the hardware whatever the group's size.
double algorithm_bandwidth(const SizeTiming& timing);
double bus_bandwidth(const CollectiveCurve& curve, const SizeTiming& timing);

}  // namespace meshwright
