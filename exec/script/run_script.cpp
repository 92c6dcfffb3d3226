#include "exec/script/run_script.h"

#include <algorithm>
#include <limits>
#include <set>

#include <fmt/format.h>
#include <sys/wait.h>

#include "exec/interrupt.h"
#include "exec/script/start.h"
#include "planner/base/quantity.h"
#include "planner/base/spelling.h"
#include "planner/job/describe_layout.h"
#include "planner/plan/resolve.h"

namespace meshwright {
namespace {

void require_startable(const Trial& trial, const WorkerGroup& worker_group) {
  const std::string& device = worker_group.options().device;
  if (!device.empty() && device != "cpu" && device != "cuda") {
    throw Failure(
        Diagnostic{.rule = "input.device",
                   .message = fmt::format("a script picks its own GPUs, not {}", quote(device)),
                   .help = "set CUDA_VISIBLE_DEVICES, or hide all with `--device cpu`"});
  }
  if (trial.is_launcher && worker_group.launch()) {
    throw Failure(Diagnostic{
        .rule = "input.launch",
        .message = "a launch script starts its own ranks, and this process is already one",
        .help = "call `meshwright run` once, without `srun` or `torchrun`, and with RANK unset"});
  }
  if (trial.is_launcher) return;
  int code = -1;
  const pid_t child = spawn({{trial.script.python, "-S", "-c", ""}}, -1);
  if (child > 0 && waitpid(child, &code, 0) == child && code == 0) return;
  throw Failure(Diagnostic{
      .rule = "input.python",
      .message = fmt::format("the interpreter {} cannot start", quote(trial.script.python)),
      .help = "name the Python that runs your job with `--python`"});
}

/// Of a script that had no fault.
void note_missing_steps(std::span<const RankStatus> ranks, int64_t wanted, TrialResult& result) {
  const int64_t timed = result.measured ? std::ssize(result.measured->step_times) : 0;
  if (timed >= wanted) return;
  const auto saver = std::ranges::find(ranks, RankStatus::saving, &RankStatus::state);
  const bool saves = saver != ranks.end();
  Diagnostic found{
      .rule = "device.too_few_steps",
      .message = fmt::format("the script {} when {} of {} had been timed",
                             saves ? "was stopped before a save" : "ended", timed,
                             format_count(wanted, "step")),
      .help = fmt::format("let it take {} steps of a `torch.optim.Optimizer` before it {}",
                          wanted + 1, saves ? "saves" : "ends"),
      .severity = timed == 0 ? Severity::error : Severity::warning};
  if (saves && !saver->position.site.file.empty()) {
    found.sites = {{saver->position.site.file, saver->position.site.line, {saver->rank}}};
  }
  result.diagnostics.push_back(std::move(found));
}

TrialResult run_trial(const Plan& plan, const Trial& trial, const TrialOptions& options,
                      WorkerGroup& worker_group) {
  TrialResult result{trial.layout, trial.script.words};
  if (keys_missing_for_job(plan).empty()) {
    result.job = Job{recipe_of(plan), trial.layout};
    result.predicted = predict(*result.job, plan.cluster);
  }
  const Outcome outcome =
      (trial.is_launcher ? start_launcher : start_ranks)(trial, options, worker_group);
  result.diagnostics = outcome.faults;
  if (outcome.ranks.empty()) return result;

  result.measured = measure(outcome.ranks, Mesh(trial.layout));
  result.setup = outcome.ranks.front().result;
  std::set<std::string> written;
  for (const RankStatus& status : outcome.ranks) {
    written.insert(status.result.written.begin(), status.result.written.end());
  }
  result.written.assign(written.begin(), written.end());
  if (outcome.faults.empty()) note_missing_steps(outcome.ranks, options.steps, result);
  return result;
}

/// A layout's fault is a finding, but the next layout needs every supervisor of the job.
bool ends_the_job(const Diagnostic& fault) {
  return fault.rule == "device.interrupted" ||
         fault.message.find(kStoppedAnswering) != std::string::npos;
}

double time_to_rank_by(const TrialResult& trial) {
  return trial.ok() ? trial.measured.value().step_time : std::numeric_limits<double>::infinity();
}

}  // namespace

void run_script(const Plan& plan, const Script& script, const TrialOptions& options,
                WorkerGroup& worker_group,
                const std::function<void(const ScriptRunReport&)>& keep) {
  std::vector<Trial> trials;
  Diagnostics warnings;
  worker_group.muster([&] {
    if (options.top) worker_group.announce("searching for the best layouts");
    trials = trials_of(plan, script, options, warnings);
    require_startable(trials.front(), worker_group);
    worker_group.take_share(whole_world(trials.front().layout.world_size()));
    std::vector<Task> tasks;
    tasks.reserve(trials.size());
    for (const Trial& trial : trials) {
      tasks.push_back({.plan = plan_for_ranks(plan, trial.layout),
                       .timed_steps = options.steps,
                       .script = trial.script.words});
    }
    return tasks;
  });

  // While it is still worth stopping the job for them.
  for (const Diagnostic& each : warnings) worker_group.announce("note: " + each.message);
  ScriptRunReport report;
  for (const Trial& trial : trials) {
    if (trials.size() > 1) {
      worker_group.announce(fmt::format("layout {} of {}: {}", report.trials.size() + 1,
                                        trials.size(), describe_layout(trial.layout)));
    }
    const TrialResult& last =
        report.trials.emplace_back(run_trial(plan, trial, options, worker_group));
    const bool goes_on = worker_group.is_whole() && pending_interrupt() == 0 &&
                         std::ranges::none_of(last.diagnostics, ends_the_job);
    std::ranges::stable_sort(report.trials, {}, time_to_rank_by);
    // Only rank 0 has the times, and another process's status must not have its launcher end all.
    const bool has_winner = report.trials.front().ok() || !worker_group.speaks();
    report.diagnostics = warnings;
    for (const TrialResult& each : report.trials) {
      for (Diagnostic found : each.diagnostics) {
        if (trials.size() > 1) found.message += ", under " + describe_layout(each.layout);
        if (has_winner && goes_on) found.severity = Severity::warning;
        report.diagnostics.push_back(std::move(found));
      }
    }
    keep(report);
    if (!goes_on) break;
  }
}

}  // namespace meshwright
