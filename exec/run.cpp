#include "exec/run.h"

#include <algorithm>
#include <limits>
#include <set>

#include <fmt/format.h>

#include "exec/admission.h"
#include "exec/as_run.h"
#include "exec/trace.h"
#include "planner/cost/cached/serving_cost.h"
#include "planner/job/describe_layout.h"
#include "planner/lower/generation.h"
#include "planner/plan/resolve.h"
#include "planner/search/search.h"
#include "sim/check.h"
#include "sim/local/twin.h"

namespace meshwright {
namespace {

/// Only its memory and, with a cluster, its time.
Cost cost_as_run(const Job& job, const std::optional<Cluster>& cluster,
                 std::optional<int64_t> stage) {
  if (job.workload.generates()) {
    return explain_generation(job, cluster.value_or(Cluster{}), stage).cost;
  }
  CostModel model(job, cluster.value_or(Cluster{}));
  const StageSummaries stages = model.summarize(job.layout);
  return {
      cluster ? model.time(stages, job.layout, stage) : StepTime{},
      stage ? model.memory(stages, job.layout, *stage) : model.worst_memory(stages, job.layout)};
}

Prediction predict_own(Job job, const std::optional<Cluster>& cluster,
                       std::optional<int64_t> stage) {
  Prediction prediction = predict(job, cluster, stage);
  job.runtime = executor_storage(job.runtime);
  prediction.memory = cost_as_run(job, cluster, stage).memory;
  return prediction;
}

/// A solo rank's stand-ins for collectives take time that means nothing, so only its compute stays.
void model_the_rest(LayoutRun& run, std::optional<Cluster> cluster, Measurement& measured) {
  MeasuredRank& rank = measured.ranks.front();
  rank.time = {.compute = rank.time.compute};
  if (cluster) {
    cluster->gpu.slowdown *= rank.time.compute / run.predicted.time.compute;
    const TimeShares modelled = predict(run.job, cluster, run.predicted.memory.stage).time;
    rank.time.collective = modelled.collective;
    rank.time.waiting = modelled.waiting;
  }
  measured.busiest = rank;
  measured.step_time = rank.time.compute + rank.time.collective + rank.time.waiting;
  measured.losses.clear();
}

Parity parity_of(const Verification& verification, const Runtime& runtime) {
  Parity parity{verification.ranks, verification.tensors, verification.max_abs_diff,
                verification.mismatched, verification.missing};
  if (runtime.compile_regions) parity.replay_exact = verification.replay_exact;
  parity.tolerance_used = verification.tolerance_used;
  for (double* figure : {&parity.max_abs_diff, &*parity.tolerance_used}) {
    if (*figure < 0) *figure = std::numeric_limits<double>::infinity();
  }
  if (!verification.diagnostics.empty()) parity.diagnostic = verification.diagnostics.front();
  return parity;
}

void take_results(LayoutRun& run, const std::vector<RankStatus>& ranks, const RunOptions& options) {
  const RankResult& first = ranks.front().result;
  run.setup = {first.device, first.device_name, first.threads};
  if (run.measured && !run.job.workload.trains()) run.measured->losses.clear();
  std::set<std::string> groups;
  for (const RankStatus& status : ranks) {
    groups.insert(status.result.warmed_groups.begin(), status.result.warmed_groups.end());
  }
  run.setup.warmed_groups.assign(groups.begin(), groups.end());
  if (options.trace) run.trace = chrome_trace(ranks);
  if (!options.verify) return;
  run.parity = parity_of(first.verification, run.job.runtime);
  run.verify_seconds = first.verification.seconds;
  run.diagnostics = first.verification.diagnostics;
}

LayoutRun run_layout(const Plan& plan, const Layout& layout, const Task& task,
                     const RunOptions& options, WorkerGroup& worker_group) {
  Job planned{recipe_of(plan), layout};
  planned.model = without_costed_parts(planned.model);
  if (options.twin) planned = twin_of(planned);
  LayoutRun run{layout, planned};
  run.setup.device = worker_group.on_cpu() ? "cpu" : "cuda";
  const Mesh mesh(layout);
  const auto solo_stage =
      options.solo ? std::optional(mesh[Group::pp].index_of(*options.solo)) : std::nullopt;
  const auto predict_on = [&](int capability) {
    run.job.runtime = as_run(planned, capability);
    run.predicted = predict_own(run.job, plan.cluster, solo_stage);
  };
  predict_on(worker_group.on_cpu() ? 0 : kNewestCapability);
  if (options.top) run.planned_time = predict(planned, plan.cluster, solo_stage).step_time;
  if (worker_group.on_cpu() && !worker_group.launched_size()) {
    check_host_memory(run.job, options.solo ? std::optional(run.predicted.memory) : std::nullopt,
                      run.diagnostics);
    if (!run.diagnostics.empty()) return run;
  }

  const Outcome outcome = worker_group.perform(task);
  run.diagnostics = outcome.faults;
  run.measured = measure(outcome.ranks, mesh);
  if (outcome.faults.empty() && !outcome.ranks.empty()) {
    predict_on(outcome.ranks.front().result.capability);
  }
  if (run.measured && options.solo) model_the_rest(run, plan.cluster, *run.measured);
  if (outcome.faults.empty() && !outcome.ranks.empty()) take_results(run, outcome.ranks, options);
  return run;
}

bool ran_out_of_memory(const LayoutRun& run) {
  return !run.diagnostics.empty() && run.diagnostics.front().rule == kOutOfMemoryRule;
}

double ranking_time(const LayoutRun& run) {
  return run.diagnostics.empty() && run.measured ? run.measured->step_time
                                                 : std::numeric_limits<double>::infinity();
}

/// Among several layouts, one that does not fit is a finding. It is a failure only if none fits.
Diagnostics faults_of(const std::vector<LayoutRun>& runs) {
  const bool some_fit = !std::ranges::all_of(runs, ran_out_of_memory);
  Diagnostics faults;
  for (const LayoutRun& run : runs) {
    for (Diagnostic fault : run.diagnostics) {
      if (some_fit && ran_out_of_memory(run)) fault.severity = Severity::warning;
      faults.push_back(std::move(fault));
    }
  }
  return faults;
}

/// The times are those of Meshwright's kernels, and need not rank layouts as the plan's would.
void warn_of_other_order(const std::vector<LayoutRun>& runs, Diagnostics& diagnostics) {
  constexpr double kTie = 1.01;
  for (const LayoutRun& faster : runs) {
    for (const LayoutRun& slower : runs) {
      if (!faster.planned_time || !slower.planned_time ||
          faster.planned_time.value() * kTie >= slower.planned_time.value() ||
          faster.predicted.step_time <= slower.predicted.step_time) {
        continue;
      }
      diagnostics.push_back(
          {.rule = "device.other_kernels",
           .key = "runtime",
           .message = fmt::format("with the plan's `runtime`, {} should beat {}; with the kernels "
                                  "that ran, it should not",
                                  describe_layout(faster.layout), describe_layout(slower.layout)),
           .help = "time your own job, with `meshwright run PLAN --top K -- SCRIPT`",
           .severity = Severity::warning});
      return;
    }
  }
}

}  // namespace

Prediction predict(const Job& job, const std::optional<Cluster>& cluster,
                   std::optional<int64_t> stage) {
  const Cost cost = cost_as_run(job, cluster, stage);
  Prediction prediction{cost.memory};
  if (!cluster) return prediction;

  const StepTime& time = cost.time;
  prediction.step_time = time.step;
  prediction.time.compute = time.compute;
  for (const Group group : every<Group>()) {
    if (group != Group::pp) prediction.time.collective += time.exposed[group];
  }
  prediction.time.waiting = std::max(0.0, time.step - time.compute - prediction.time.collective);
  return prediction;
}

Pace pace_of(const Job& job, const std::optional<Cluster>& cluster, double step_time) {
  const Workload workload = as_whole_pass(job).workload;
  Pace pace{static_cast<double>(workload.tokens()) / step_time};
  if (cluster) {
    const double peak = cluster->gpu.flops * static_cast<double>(job.layout.world_size());
    pace.mfu = model_flops(job.model, workload) / (peak * step_time);
  }
  return pace;
}

RunReport run_plan(const Plan& plan, const RunOptions& options, WorkerGroup& worker_group,
                   const std::function<void(const RunReport&)>& keep) {
  std::vector<Layout> layouts;
  Diagnostics warnings;
  const std::vector<Task> tasks = worker_group.muster([&] {
    if (options.top) {
      worker_group.announce("searching for the best layouts");
      for (const RankedLayout& ranked : search_as_wired(plan, {.top = *options.top}).layouts) {
        layouts.push_back(ranked.layout);
      }
    } else {
      layouts.push_back(admit(plan, options.twin || options.solo, warnings));
    }
    const int64_t world_size = layouts.front().world_size();
    if (options.solo) check_solo_rank(*options.solo, world_size);
    worker_group.enlist(options.solo ? std::vector{*options.solo} : whole_world(world_size));

    std::vector<Task> all;
    for (const Layout& layout : layouts) {
      const Job job{recipe_of(plan), layout};
      if (options.verify) check_verifiable(options.twin ? twin_of(job) : job, options.twin);
      const bool computes_while_sending =
          layout.virtual_stages > 1 ||
          (layout.pp() > 1 &&
           (layout.schedule >= Schedule::zero_bubble || job.workload.generates()));
      all.push_back({Task::steps, plan_for_ranks(plan, layout), options.steps, options.twin,
                     options.verify, options.trace, options.solo.has_value(),
                     computes_while_sending && !options.solo});
    }
    return all;
  });

  RunReport report;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (tasks.size() > 1)
      worker_group.announce(fmt::format("layout {} of {}", i + 1, tasks.size()));
    const LayoutRun& run =
        report.runs.emplace_back(run_layout(plan, layouts[i], tasks[i], options, worker_group));
    // A wrong result is known to rank 0 alone, so it cannot be what ends the loop.
    const bool goes_on = run.diagnostics.empty() || ran_out_of_memory(run) || run.parity;
    std::ranges::stable_sort(report.runs, {}, ranking_time);
    report.diagnostics = faults_of(report.runs);
    report.diagnostics.insert(report.diagnostics.begin(), warnings.begin(), warnings.end());
    warn_of_other_order(report.runs, report.diagnostics);
    keep(report);
    if (!goes_on) break;
  }
  return report;
}

}  // namespace meshwright
