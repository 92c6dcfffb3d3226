#include "sim/record/script_check.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "sim/record/host_memory.h"
#include "sim/record/reference_run.h"

namespace meshwright {
namespace {

constexpr int64_t kMostScriptRanks = 1024;
/// What a forked rank of a tiny model takes, rounded down.
constexpr int64_t kBytesOfAFork = int64_t{16} << 20;
/// The comparison covers this many steps, or as many as fit in that many bytes, and at least one.
constexpr int64_t kComparedSteps = 16;
constexpr int64_t kComparedBytes = int64_t{1} << 30;

struct ScriptRuns {
  const Script& given;
  const Script& script;  ///< With the layout's values.
  const ScriptCheckOptions& options;
  const Layout& layout;
  const Mesh& mesh;
  int64_t ranks_per_node;
  ForkServer& server;
};

nlohmann::json settings_of(int64_t ranks, int64_t steps, bool is_exact, bool is_repeated) {
  return {{"steps", steps},
          {"is_exact", is_exact},
          {"is_repeated", is_repeated},
          {"spare_bytes", spare_host_bytes() / ranks}};
}

/// An exact run is the second, for the comparison alone.
Recording run_all_ranks(const ScriptRuns& runs, int64_t steps, bool is_exact) {
  const int64_t world = runs.layout.world_size();
  nlohmann::json settings = settings_of(world, steps, is_exact, is_exact);
  settings["kept_steps"] = runs.options.reference == "none" ? 0 : kComparedSteps;
  settings["kept_bytes"] = kComparedBytes / world;
  return record(runs.server, runs.script,
                {.recorder = "check",
                 .settings = settings,
                 .world_size = world,
                 .ranks_per_node = runs.ranks_per_node,
                 .mesh = &runs.mesh});
}

/// That every rank with an optimizer has made, and with `kept` has also sent the values of.
int64_t steps_in(const Recording& run, bool kept) {
  std::optional<int64_t> fewest;
  for (const auto& observations : run.observations) {
    int64_t steps = 0;
    for (const auto& [head, payload] : observations) {
      if (head.at("what") == "update" && !(kept && payload.empty()))
        steps = head.at("step").get<int64_t>() + 1;
    }
    if (steps > 0) fewest = std::min(fewest.value_or(steps), steps);
  }
  return fewest.value_or(0);
}

/// Returns why there is no comparison, if there is none.
std::string compare_with_one_rank(const ScriptRuns& runs, Recording& written,
                                  ScriptReport& report) {
  if (runs.options.reference == "none") return "`--reference none`";
  if (report.steps == 0) return "no optimizer of torch.optim made a step";
  std::set<std::string> conditions;
  for (const auto& observations : written.observations) {
    for (const auto* told : observed(observations, "inexact"))
      conditions.insert(told->at("cause").get<std::string>());
  }
  report.conditions.assign(conditions.begin(), conditions.end());
  std::optional<Recording> exact;
  if (!conditions.empty()) {
    const int64_t steps = steps_in(written, true);
    for (auto& observations : written.observations) {
      for (Observation& each : observations) std::string().swap(each.payload);
    }
    exact = run_all_ranks(runs, steps, true);
    if (has_errors(exact->diagnostics)) {
      std::fputs(exact->tracebacks.c_str(), stderr);
      return fmt::format("the script does not run {}: {}", fmt::join(conditions, " and "),
                         exact->diagnostics[0].message);
    }
  }
  Recording& compared = exact ? *exact : written;
  ReferenceOutcome outcome = compare_with_reference(
      {runs.server, on_one_rank(runs.given, runs.layout, runs.options.reference),
       settings_of(1, steps_in(compared, true), exact.has_value(), true), runs.layout, runs.mesh},
      compared);
  if (outcome.failure) report.diagnostics.push_back(*outcome.failure);
  report.parity = std::move(outcome.comparison);
  std::string why = outcome.why_none;
  if (!report.parity) return why;
  GradientComparison& parity = *report.parity;
  if (parity.tensors == 0 && parity.missing.empty() && parity.doubts.empty())
    parity.doubts.emplace_back("no parameter had a gradient");
  if (!parity.doubts.empty() && (parity.tensors == 0 || !parity.diagnostics.empty())) {
    why = fmt::format("the gradients cannot be judged: {}", fmt::join(parity.doubts, "; "));
    if (!parity.diagnostics.empty()) {
      report.diagnostics.push_back(
          {.rule = "parity.inconclusive",
           .message =
               fmt::format("gradients differ from a single rank's, but that may be no fault: {}",
                           fmt::join(parity.doubts, "; ")),
           .help = "for this run, take samples from a `DataLoader`, and draw one random number for "
                   "each sample, with PyTorch",
           .severity = Severity::warning});
    }
    report.parity.reset();
  }
  return why;
}

void check_observations(const ScriptRuns& runs, Recording& run, ScriptReport& report) {
  report.steps = steps_in(run, false);
  const std::string why = compare_with_one_rank(runs, run, report);
  auto& not_checked = report.not_checked;
  if (!why.empty()) not_checked["parity"].push_back(why);

  const GradientComparison none;
  const GradientComparison& parity = report.parity ? *report.parity : none;
  const ParityOutcome outcome = !report.parity               ? ParityOutcome::unknown
                                : parity.diagnostics.empty() ? ParityOutcome::agrees
                                                             : ParityOutcome::differs;
  check_samples(run, runs.mesh, outcome, report.diagnostics);
  const auto undecided =
      check_copies(run, runs.layout, runs.mesh, parity.parts, report.diagnostics);
  report.diagnostics.insert(report.diagnostics.end(), parity.diagnostics.begin(),
                            parity.diagnostics.end());

  for (const auto* gaps : {&parity.not_checked, &parity.doubts}) {
    for (const std::string& gap : *gaps) not_checked["parity"].push_back(gap);
  }
  if (outcome == ParityOutcome::agrees && parity.steps < report.steps) {
    not_checked["parity"].push_back(fmt::format("the steps after step {}", parity.steps));
  }
  if (report.steps == 0)
    not_checked["gradient"].emplace_back("no optimizer of torch.optim made a step");
  if (!undecided.empty()) {
    not_checked["gradient"].push_back(fmt::format(
        "{} may be copies or shards, which only the single rank tells", format_names(undecided)));
  }
  if (observed(run.observations[0], "inputs").empty()) {
    for (const char* area : {"data", "seed"})
      not_checked[area].emplace_back("no module was trained");
  }
}

void require_runnable(const Layout& layout) {
  const int64_t ranks = layout.world_size();
  if (ranks == 1) {
    throw Failure(Diagnostic{
        "input.no_collectives", "layout", "the layout has one rank, so there is nothing to check",
        "give the degrees that the job runs with, as in `layout: {dp: 2, tp: 2}`"});
  }
  if (ranks > kMostScriptRanks || ranks * kBytesOfAFork > spare_host_bytes()) {
    throw Failure(Diagnostic{
        "input.limit", "layout",
        fmt::format("each rank of a script is a process, and this machine can run {}, not {}",
                    format_count(std::min(kMostScriptRanks, spare_host_bytes() / kBytesOfAFork)),
                    format_count(ranks)),
        "check the same layout with a smaller `dp`; `meshwright explain PLAN -- SCRIPT` takes "
        "any"});
  }
}

}  // namespace

ScriptReport check_script(const Plan& plan, const Script& script,
                          const ScriptCheckOptions& options) {
  ScriptReport report{layout_for_script(plan)};
  const Script filled = with_layout(script, report.layout);
  require_runnable(report.layout);
  const Mesh mesh(report.layout);
  ForkServer server(filled, "check", nlohmann::json::object());
  const ScriptRuns runs{script,        filled, options,
                        report.layout, mesh,   plan.cluster ? plan.cluster->gpus_per_node : 0,
                        server};

  const auto start = std::chrono::steady_clock::now();
  Recording run = run_all_ranks(runs, options.steps, false);
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  std::fputs(run.tracebacks.c_str(), stderr);
  report.collectives = run.collectives;
  report.diagnostics = run.diagnostics;
  if (!has_errors(run.diagnostics) && !run.silent.empty()) {
    report.diagnostics.push_back(
        {.rule = "input.no_collectives",
         .message = fmt::format(
             "{} never exchanged a tensor with another rank, so there was nothing to check",
             format_ranks(run.silent)),
         .help = "the script must join a process group when it finds `RANK` and `WORLD_SIZE`, as "
                 "under `torchrun`",
         .ranks = run.silent});
  }
  if (has_errors(report.diagnostics)) {
    for (const char* area : {"data", "seed", "gradient", "parity"}) {
      report.not_checked[area].emplace_back("the ranks did not run together to the end");
    }
  } else {
    check_observations(runs, run, report);
  }

  for (const auto& [area, whys] : report.not_checked) {
    if (std::ranges::count(plan.expect.checks, area) == 0) continue;
    report.diagnostics.push_back(
        {"expect.checks", "expect.checks",
         fmt::format("the `{}` checks are required, but were not made in full: {}", area,
                     fmt::join(whys, "; ")),
         fmt::format("supply what they need, or take `{}` out of `checks`", area)});
  }
  std::erase_if(report.diagnostics, [&](const Diagnostic& each) {
    return plan.expect.ignores(each) && (report.ignored.insert(each.rule), true);
  });
  return report;
}

}  // namespace meshwright
