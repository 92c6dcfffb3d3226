#include "exec/calibrate.h"

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/cost/collective_call.h"
#include "planner/plan/resolve.h"

namespace meshwright {
namespace {

Layout layout_to_time(const Plan& plan, const WorkerGroup& worker_group) {
  Diagnostics diagnostics;
  PartialLayout written = plan.layout;
  if (plan.lines.contains("layout")) {
    check_world_size(plan, diagnostics);
  } else {
    written.dp = worker_group.launched_size().value_or(1);
  }
  const auto layout = resolve_layout(written, std::nullopt, {}, diagnostics);
  throw_if_errors(diagnostics);
  return layout.value();
}

Sweep sweep_of(const SweepOptions& options, bool on_cpu) {
  const double most =
      options.max_bytes.value_or(std::max(options.min_bytes, on_cpu ? 0x1p24 : 0x1p28));
  if (most < options.min_bytes) {
    throw Failure(
        Diagnostic{.rule = "input.sizes",
                   .message = fmt::format("the largest size, {}, is below the smallest, {}",
                                          format_quantity(most, Dimension::bytes),
                                          format_quantity(options.min_bytes, Dimension::bytes)),
                   .help = "raise `--max-bytes` or lower `--min-bytes`"});
  }
  return {static_cast<int64_t>(options.min_bytes), static_cast<int64_t>(most),
          options.iterations.value_or(on_cpu ? 5 : 20)};
}

Profile time_on(WorkerGroup& worker_group, Task::Kind kind, const Plan& plan,
                const SweepOptions& options) {
  const std::vector<Task> tasks = worker_group.muster([&] {
    const Layout layout = layout_to_time(plan, worker_group);
    if (kind == Task::collectives && layout.world_size() == 1) {
      throw Failure(Diagnostic{.rule = "input.no_groups",
                               .key = "layout",
                               .message = "one rank has no collectives to time",
                               .help = "give a plan with a `layout`, or start it with a launcher"});
    }
    worker_group.enlist(whole_world(layout.world_size()));
    return std::vector{Task{.kind = kind,
                            .plan = plan_for_ranks(plan, layout),
                            .sweep = sweep_of(options, worker_group.on_cpu())}};
  });
  const Outcome outcome = worker_group.perform(tasks.front());
  throw_if_errors(outcome.faults);
  return outcome.ranks.empty() ? Profile{} : outcome.ranks.front().result.profile;
}

}  // namespace

Profile bench_collectives(const Plan& plan, const SweepOptions& options,
                          WorkerGroup& worker_group) {
  return time_on(worker_group, Task::collectives, plan, options);
}

Profile calibrate(const Plan& plan, const SweepOptions& options, WorkerGroup& worker_group) {
  return time_on(worker_group, Task::calibration, plan, options);
}

Peaks peaks_of(const Profile& profile) {
  Peaks peaks;
  for (const auto& [m, n, k, seconds] : profile.gemm) {
    peaks.gemm = std::max(peaks.gemm, static_cast<double>(2 * m * n * k) / seconds);
  }
  for (const auto& [tokens, heads, head_dim, forward, backward] : profile.attention) {
    const auto flops = static_cast<double>(2 * tokens * tokens * heads * head_dim);
    peaks.attention = std::max(peaks.attention, flops / forward);
  }
  if (!profile.memory.empty()) peaks.memory = algorithm_bandwidth(profile.memory.back());
  return peaks;
}

double algorithm_bandwidth(const SizeTiming& timing) {
  return static_cast<double>(timing.bytes) / timing.seconds;
}

double bus_bandwidth(const CollectiveCurve& curve, const SizeTiming& timing) {
  const CollectiveCall collective{.kind = op_for(curve.op),
                                  .bytes = static_cast<double>(timing.bytes)};
  return bytes_sent(collective, curve.grouping.size()) / timing.seconds;
}

}  // namespace meshwright
