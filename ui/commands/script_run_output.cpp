#include <algorithm>
#include <filesystem>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/plan/write_plan.h"
#include "ui/commands/run_report.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

constexpr size_t kMostFilesShown = 5;
constexpr size_t kMostFilesSaved = 1000;

Json trial_json(const Plan& plan, const TrialResult& trial) {
  const std::string& device = trial.setup.device;
  const auto shown =
      std::span(trial.written).first(std::min(trial.written.size(), kMostFilesSaved));
  Json json{{"layout", layout_keys(trial.layout, plan.layout)},
            {"world_size", trial.layout.world_size()},
            {"script", trial.words},
            {"twin", false},
            {"solo", nullptr},
            {"backend", device.empty() ? Json() : Json(backend_for(device))},
            {"device", device.empty() ? Json() : Json(device)},
            {"device_name", trial.setup.device_name},
            {"threads", trial.setup.threads},
            {"step_time_s", nullptr}};
  if (const auto& measured = trial.measured) {
    json.update(steps_json(*measured, trial.job ? &*trial.job : nullptr, plan.cluster));
    for (const MeasuredRank& rank : measured->ranks) {
      json["ranks"].push_back({{"rank", rank.rank},
                               {"memory_bytes", whole(rank.allocated)},
                               {"reserved_bytes", whole(rank.reserved)}});
    }
  }
  json["predicted"] = trial.predicted && trial.job
                          ? predicted_json(*trial.predicted, *trial.job, plan.cluster)
                          : Json::object();
  json["wrote"] = std::vector(shown.begin(), shown.end());
  return json;
}

std::string predicted_step(const TrialResult& trial) {
  if (!trial.predicted || !trial.predicted->step_time) return "-";
  return seconds(*trial.predicted->step_time);
}

/// What a process holds on the CPU is not what is predicted.
std::string predicted_peak(const TrialResult& trial) {
  if (!trial.predicted || trial.setup.device == "cpu") return "-";
  return bytes(trial.predicted->memory.allocated);
}

std::string trials_table(const std::vector<TrialResult>& trials) {
  std::vector<Row> rows{{"#", "step", "predicted", "memory", "predicted", "layout"}};
  for (const TrialResult& trial : trials) {
    const bool ok = trial.ok();
    rows.push_back(
        {ok ? fmt::to_string(rows.size()) : "-",
         ok ? seconds(trial.measured.value().step_time) : "-", predicted_step(trial),
         ok ? bytes(trial.measured.value().fullest.allocated) : "-", predicted_peak(trial),
         describe_layout(trial.layout) +
             (has_errors(trial.diagnostics) ? ", failed: " + trial.diagnostics.front().rule : "")});
  }
  return fmt::format("Ranked by measured step time:\n{}\n", table(rows, "rrrrrw"));
}

std::string written_text(const std::vector<std::string>& files) {
  if (files.empty()) return "The script wrote no file.\n";
  std::string text = fmt::format("The script wrote to {}; those changes were discarded:\n",
                                 format_count(std::ssize(files), "file"));
  for (const std::string& file : std::span(files).first(std::min(files.size(), kMostFilesShown))) {
    const auto near =
        std::filesystem::path(file).lexically_relative(std::filesystem::current_path());
    text +=
        fmt::format("  {}\n", printable(near.string().starts_with("..") ? file : near.string()));
  }
  return text + (files.size() > kMostFilesShown ? "  …\n" : "");
}

std::string trial_text(const Plan& plan, const TrialResult& trial, const Measurement& measured) {
  const auto [least, most] = std::ranges::minmax(measured.step_times);
  std::vector<Row> rows{{"", "measured", "predicted"},
                        {"step", seconds(measured.step_time), predicted_step(trial),
                         fmt::format("slowest rank; median of {}, from {} to {}",
                                     measured.step_times.size(), seconds(least), seconds(most))}};
  if (trial.job) {
    const Pace pace = pace_of(*trial.job, plan.cluster, measured.step_time);
    rows.push_back(
        {"tokens a second", magnitude(pace.tokens_per_second), "", "of the plan's batch"});
    if (pace.mfu) rows.push_back({"MFU", percent(*pace.mfu)});
  }
  const MeasuredRank& fullest = measured.fullest;
  const bool on_cpu = trial.setup.device == "cpu";
  rows.push_back({"peak memory", bytes(fullest.allocated), predicted_peak(trial),
                  fmt::format("rank {}{}", fullest.rank, on_cpu ? ", its whole process" : "")});
  if (!on_cpu) {
    rows.push_back({"reserved", bytes(fullest.reserved),
                    trial.predicted ? bytes(trial.predicted->memory.reserved) : "-"});
  }
  return fmt::format(
      "{}\n{} on {}: {}\n\n{}\n{}", printable(fmt::format("{}", fmt::join(trial.words, " "))),
      format_count(trial.layout.world_size(), "rank"), printable(trial.setup.device_name),
      trial.job ? describe_layout(trial.layout) : describe_mesh(trial.layout), table(rows, "lrrl"),
      written_text(trial.written));
}

}  // namespace

Output script_run_output(const Plan& plan, const TrialOptions& options,
                         const ScriptRunReport& report) {
  const TrialResult& best = report.trials.front();
  Output output{{{"format", "meshwright-run"}, {"version", 1}}, "", report.diagnostics};
  output.json.update(trial_json(plan, best));
  output.json["plan"] = best.job ? Json(complete_plan_text(plan, best.layout)) : Json();
  if (options.top) {
    output.text = trials_table(report.trials);
    for (const TrialResult& trial : report.trials) {
      Json each{{"ok", trial.ok()}};
      each.update(trial_json(plan, trial));
      each["diagnostics"] = diagnostics_json(trial.diagnostics);
      output.json["runs"].push_back(each);
    }
  }
  if (best.measured) output.text += trial_text(plan, best, *best.measured);
  return output;
}

}  // namespace meshwright::cli
