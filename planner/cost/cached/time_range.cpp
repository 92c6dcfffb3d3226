#include "planner/cost/cached/time_range.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "planner/cluster/profile.h"

namespace meshwright {
namespace {

/// How far two runs of one job lie apart.
constexpr double kRepeatError = 0.02;

struct NearestRun {
  double left = 1;    ///< The share of the model's error that it leaves.
  double spread = 0;  ///< Of its own steps; of runs that are equally near, the widest.
};

NearestRun nearest_run(const Layout& layout, const Cluster& cluster) {
  constexpr double kFar = 8;  // At this squared distance, a run takes away half of the variance.
  NearestRun nearest;
  if (!cluster.measured) return nearest;
  for (const TimedRun& run : *cluster.measured) {
    const double squared = squared_distance(layout, run.job.layout);
    const double left = std::sqrt(squared / (squared + kFar));
    if (!run.step_time || left > nearest.left) continue;
    nearest = {left, left < nearest.left ? run.spread : std::max(run.spread, nearest.spread)};
  }
  return nearest;
}

}  // namespace

TimeRange time_range(const StepTime& time, StepKind kind, const Layout& layout,
                     const Cluster& cluster) {
  const Gpu& gpu = cluster.gpu;
  const Constants& constants = gpu.constants;
  const double usual = kind == StepKind::train     ? constants.train_error
                       : kind == StepKind::denoise ? constants.denoise_error
                                                   : constants.serving_error;
  const NearestRun run = nearest_run(layout, cluster);
  TimeRange range;
  double squares = usual * usual;
  const auto widen = [&](double error, std::string reason) {
    squares += error * error;
    if (run.left * error > usual / 2) range.reasons.push_back(std::move(reason));
  };
  const auto widen_by = [&](double error, double seconds, std::string_view what) {
    const double share = seconds / time.step;
    widen(error * share, fmt::format("{:.0f}% of it {}", 100 * share, what));
  };

  if (!times_kernels(gpu.profile.get())) {
    widen(constants.gpu_error, "the model is fitted to few runs on this GPU, or none");
  }
  const double copying = time.exposed[Group::host];
  const double waiting =
      std::reduce(time.exposed.values.begin(), time.exposed.values.end()) - copying;
  widen_by(constants.traffic_error, waiting, "is spent waiting for other ranks");
  widen_by(constants.host_error, time.launching, "is spent waiting for the CPU to launch kernels");
  widen_by(constants.host_error, copying, "is spent on copies to and from the host");
  if (layout.offload_optimizer || (kind == StepKind::train && layout.offload != Offload::none)) {
    widen(constants.host_error / 2,
          "the model is fitted to no run that updates weights on the CPU");
  }
  if (run.spread > usual / 2) {
    range.reasons.push_back(
        fmt::format("the steps of the measured run varied by {:.0f}%", 100 * run.spread));
  }

  const double factor =
      1 + std::max(kRepeatError, std::hypot(run.left * std::sqrt(squares), run.spread));
  range.low = time.step / factor;
  range.high = time.step * factor;
  return range;
}

}  // namespace meshwright
