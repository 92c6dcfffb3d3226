#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "exec/measurement.h"
#include "exec/worker_group.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/plan/plan.h"
#include "sim/local/parity.h"

namespace meshwright {

struct RunOptions {
  int64_t steps = 5;
  bool twin = false;
  bool verify = false;
  bool trace = false;
  std::optional<int64_t> top;  ///< Search for this many layouts, and run each.
  std::optional<Rank> solo;
};

/// What the cost model says of the job that ran: of its busiest and fullest ranks, or the solo one.
struct Prediction {
  Memory memory;
  std::optional<double> step_time;  ///< This and `time` need a cluster.
  TimeShares time;
};

/// One layout's turn on the hardware.
struct LayoutRun {
  Layout layout;  ///< As planned,
  Job job;        ///< and what ran, which may be its twin.
  Prediction predicted;
  std::optional<double> planned_time;  ///< Of a step with the plan's own `runtime`.
  /// Under `solo`, only compute and memory are measured. The rest of its step comes from the cost
  /// model with kernels as fast as those measured, or is left out if there is no cluster.
  std::optional<Measurement> measured;
  RankResult setup;  ///< The first rank's device, and all ranks' warm-up.
  std::optional<Parity> parity;
  double verify_seconds = 0;
  std::string trace;
  Diagnostics diagnostics;
};

struct RunReport {
  /// Those that finished come first, fastest first.
  std::vector<LayoutRun> runs;
  Diagnostics diagnostics;
};

struct Pace {
  double tokens_per_second = 0;
  std::optional<double> mfu;  ///< Needs a cluster, for its GPU's peak.
};

Pace pace_of(const Job& job, const std::optional<Cluster>& cluster, double step_time);

/// What the cost model says of a job. `stage` is that of a solo rank.
Prediction predict(const Job& job, const std::optional<Cluster>& cluster,
                   std::optional<int64_t> stage = std::nullopt);

inline std::string_view backend_for(std::string_view device) {
  return device == "cpu" ? "gloo" : "nccl";
}

/// Runs the plan's layout, or its best layouts. `keep` sees the report after each. Throws a
/// `Failure` if nothing could be started.
RunReport run_plan(const Plan& plan, const RunOptions& options, WorkerGroup& worker_group,
                   const std::function<void(const RunReport&)>& keep);

}  // namespace meshwright
