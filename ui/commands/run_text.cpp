#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/lower/generation.h"
#include "ui/commands/run_report.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

using Figure = std::optional<double>;

Row row(std::string name, std::string (*show)(double), Figure measured, Figure predicted,
        std::string note = "") {
  const auto cell = [&](Figure figure) { return figure ? show(*figure) : "-"; };
  return {std::move(name), cell(measured), cell(predicted), std::move(note)};
}

Figure when(bool known, double value) { return known ? Figure(value) : std::nullopt; }

std::string comparison(const Plan& plan, const RunOptions& options, const LayoutRun& run) {
  const Measurement& measured = run.measured.value();
  const Prediction& predicted = run.predicted;
  const bool timed = plan.cluster.has_value();
  const bool whole_step = timed || !options.solo;
  const Pace pace = pace_of(run.job, plan.cluster, measured.step_time);
  const Pace expected = pace_of(run.job, plan.cluster, predicted.step_time.value_or(1));
  const TimeShares& time = measured.busiest.time;
  const auto [least, most] = std::ranges::minmax(measured.step_times);
  const std::string spread = fmt::format("median of {}, from {} to {}", measured.step_times.size(),
                                         seconds(least), seconds(most));
  const std::string modelled = options.solo ? "modelled" : "";
  const MeasuredRank& fullest = measured.fullest;

  std::vector<Row> rows{
      {"", "measured", "predicted"},
      row("step", seconds, when(whole_step, measured.step_time), predicted.step_time,
          options.solo ? "partly modelled" : "slowest rank; " + spread),
      row("  compute", seconds, time.compute, when(timed, predicted.time.compute),
          fmt::format("rank {}", measured.busiest.rank)),
      row("  collective", seconds, when(whole_step, time.collective),
          when(timed, predicted.time.collective), modelled),
      row("  waiting", seconds, when(whole_step, time.waiting), when(timed, predicted.time.waiting),
          modelled),
      row("tokens a second", magnitude, when(whole_step, pace.tokens_per_second),
          when(timed, expected.tokens_per_second))};
  if (timed) {
    rows.push_back(row("MFU", percent, pace.mfu, expected.mfu,
                       "of the peak of " + printable(plan.cluster->gpu.name)));
  }
  rows.push_back(row("peak memory", bytes, when(fullest.allocated > 0, fullest.allocated),
                     predicted.memory.allocated - run.job.workload.extra_memory,
                     fmt::format("rank {}", fullest.rank)));
  if (fullest.reserved > fullest.allocated) {
    rows.push_back(row("reserved", bytes, fullest.reserved, predicted.memory.reserved));
  }
  return table(rows, "lrrl");
}

std::string remarks(const Plan& plan, const RunOptions& options, const LayoutRun& run) {
  const Measurement& measured = run.measured.value();
  std::vector<Row> rows;
  if (options.twin) rows.push_back({"twin", describe_sizes(run.job)});
  if (const Workload& workload = run.job.workload; workload.generates()) {
    rows.push_back({"step", fmt::format("the prefill of all requests, then {} of each",
                                        format_count(decoded_steps(workload), "decoded token"))});
  }
  if (!run.setup.warmed_groups.empty()) {
    rows.push_back({"warmed up", fmt::format("{}", fmt::join(run.setup.warmed_groups, ", "))});
  }
  if (!measured.losses.empty()) {
    rows.push_back(
        {"loss", fmt::format("{:.4f} in the last step, on random data", measured.losses.back())});
  }
  if (const auto& laggard = measured.laggard) {
    rows.push_back(
        {"lagging", fmt::format("rank {} computes {} longer than the others of its stage",
                                laggard->rank, percent(laggard->excess))});
  }
  if (run.parity) rows.push_back({"parity", describe_parity(*run.parity)});
  if (const std::string names = costed_part_names(plan.model.value()); !names.empty()) {
    rows.push_back({"left out", names + ", of the run and of its prediction"});
  }
  if (!plan.cluster) rows.push_back({"note", "time is predicted only for a plan with a `cluster`"});
  return table(rows, "ll");
}

std::string layout_text(const Plan& plan, const RunOptions& options, const LayoutRun& run) {
  const std::string ranks = format_count(run.layout.world_size(), "rank");
  const std::string& name = run.setup.device_name;
  return fmt::format(
      "{} on {}{}: {}\n\n{}\n{}",
      options.solo ? fmt::format("Rank {} of {}, alone", *options.solo, ranks) : ranks,
      printable(name.empty() ? run.setup.device : name),
      options.solo ? "" : fmt::format(" with {}", backend_for(run.setup.device)),
      describe_layout(run.layout), comparison(plan, options, run), remarks(plan, options, run));
}

std::string ranking(const RunReport& report) {
  std::vector<Row> rows{{"#", "step", "predicted", "memory", "predicted", "layout"}};
  for (const LayoutRun& run : report.runs) {
    const bool finished = run.diagnostics.empty() && run.measured;
    rows.push_back(
        {finished ? fmt::to_string(rows.size()) : "-",
         finished ? seconds(run.measured.value().step_time) : "-",
         seconds(run.predicted.step_time.value()),
         finished ? bytes(run.measured.value().fullest.allocated) : "-",
         bytes(run.predicted.memory.allocated),
         describe_layout(run.layout) +
             (run.diagnostics.empty() ? "" : ", failed: " + run.diagnostics.front().rule)});
  }
  return fmt::format("Ranked by measured step time:\n{}\n", table(rows, "rrrrrw"));
}

}  // namespace

std::string run_text(const Plan& plan, const RunOptions& options, const RunReport& report) {
  const LayoutRun& best = report.runs.front();
  return (options.top ? ranking(report) : "") +
         (best.measured ? layout_text(plan, options, best) : "");
}

}  // namespace meshwright::cli
