#include <algorithm>
#include <tuple>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/console.h"
#include "planner/base/document.h"
#include "planner/base/json_text.h"
#include "planner/base/quantity.h"
#include "planner/cluster/device_name.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/cost/cached/traffic_factors.h"
#include "planner/nn/costed_part.h"
#include "planner/plan/impossible_run.h"
#include "planner/plan/readers.h"
#include "planner/plan/resolve.h"
#include "planner/plan/training_log.h"

namespace meshwright {
namespace {

constexpr const char* kLogHelp =
    "give the layout that ran, as in `{file: train.log, layout: {dp: 8, zero: 3}}`";

/// The job of a plan's text, on no cluster: it may have been timed on a part of the plan's.
Job job_of(const std::string& text, const std::filesystem::path& folder, const Field* layout) {
  YAML::Node document;
  for (const auto& entry : parse_document(text)) {
    const std::string& key = entry.first.Scalar();
    if (key == "cluster" || key == "measured" || key == "expect") continue;
    if (key != "layout" || layout == nullptr) document[key] = entry.second;
  }
  if (layout != nullptr) document["layout"] = YAML::Load(layout->as_yaml());
  return resolve_job(parse_plan(YAML::Dump(document), folder));
}

/// The plan's job, with the layout that is `written` for the log if any is, and what the log
/// states.
Job job_of_log(const TrainingLog& log, const Plan& plan, const Field& written) {
  YAML::Node document = parse_document(plan.text);
  YAML::Node layout = written ? YAML::Load(written.as_yaml()) : YAML::Clone(document["layout"]);
  const bool has_mesh = log.keys.contains("layout.pp");
  if (!written && layout.IsMap() && (has_mesh || log.keys.contains("layout.dp"))) {
    // These follow from what the log replaces.
    for (const char* key : {"dp", "dp_replicate", "dp_shard", "num_micro_batches"})
      layout.remove(key);
    if (plan.layout.degrees[Axis::dp_shard] && !plan.layout.zero) layout["zero"] = 3;
    if (has_mesh) {
      for (const char* key : {"sp", "cp", "ulysses", "order", "groups"}) layout.remove(key);
      const auto stages = parse_number(log.keys.at("layout.pp"));
      const auto chunks = log.keys.find("layout.virtual_stages");
      if (stages != plan.layout.degrees[Axis::pp].value_or(1) ||
          (chunks != log.keys.end() &&
           parse_number(chunks->second) != plan.layout.virtual_stages.value_or(1))) {
        for (const char* key : {"stage_layers", "schedule", "virtual_stages"}) layout.remove(key);
      }
    }
  }
  for (const auto& [path, value] : log.keys) {
    const std::string key = path.substr(path.find('.') + 1);
    if (path.starts_with("workload.")) document["workload"][key] = value;
    if (path.starts_with("layout.") && !written && value != "null") layout[key] = YAML::Load(value);
  }
  document["layout"] = layout;
  return job_of(YAML::Dump(document), plan.folder, nullptr);
}

void require_same_job(const TrainingLog& log, const Plan& plan) {
  const auto refuse = [](const std::string& how) {
    throw BadText(0, "it is a run of another job, " + how, "name a log of this plan's job");
  };
  if (!plan.workload.trains()) refuse("which trains");
  const Part& part = plan.model.value().backbone();
  const auto differs = [&](const std::string& key, int64_t ours) {
    return log.keys.contains(key) &&
           parse_number(log.keys.at(key)).value_or(0) != static_cast<double>(ours);
  };
  for (const auto& [key, ours] : {std::pair("model.hidden", part.hidden),
                                  {"model.layers", part.layers},
                                  {"model.experts", part.experts.count}}) {
    if (differs(key, ours)) refuse(fmt::format("whose `{}` is {:.40}", key, log.keys.at(key)));
  }
  if (differs("job.is_narrow", plan.runtime.matmul_dtype >= MatmulType::fp8 ? 1 : 0)) {
    refuse("with another `runtime.matmul_dtype`");
  }
}

void add_log(const std::string& text, const Field& layout, const Plan& plan,
             std::vector<TimedRun>& runs) {
  const TrainingLog log = read_training_log(text);
  const Cluster& cluster = plan.cluster.value();
  require_same_job(log, plan);
  std::optional<Job> job;
  try {
    job = job_of_log(log, plan, layout);
  } catch (const Failure& failure) {
    throw BadText(0, "its run cannot be costed: " + failure.diagnostics().front().message,
                  kLogHelp);
  }
  const auto ranks = static_cast<double>(job->layout.world_size());
  const bool says_ranks =
      layout || log.keys.contains("layout.dp") || log.keys.contains("layout.dp_shard");
  if (!says_ranks && job->layout.world_size() != cluster.gpus) {
    throw BadText(0, "it does not say which layout ran, and the plan's does not fill the cluster",
                  kLogHelp);
  }
  const double step_time = log.tokens_per_gpu ? static_cast<double>(job->workload.tokens()) /
                                                    (*log.tokens_per_gpu * ranks)
                                              : log.step_time.value();
  const TimedRun& added = runs.emplace_back(TimedRun{std::move(*job), step_time, log.memory});
  if (const auto found = why_impossible(added, cluster.gpu))
    throw BadText(0, found->cause, found->help);
}

/// `{file: train.log, layout: {...}}`: the file, and the layout.
std::pair<Field, Field> read_file_entry(const Field& field) {
  Section section(field);
  std::pair entry{section["file"], section["layout"]};
  std::ignore = entry.first.text();
  std::ignore = read_layout(entry.second);
  section.reject_unknown_keys();
  return entry;
}

bool names_file(const Field& entry) { return static_cast<bool>(Section(entry)["file"]); }

struct WrittenRun {
  Field layout;
  std::optional<double> step_time;
  std::optional<double> memory;
};

WrittenRun read_entry(const Field& field) {
  Section section(field);
  WrittenRun entry{section["layout"], section["step_time"].quantity(Dimension::seconds, 1e-6),
                   section["memory"].quantity(Dimension::bytes, 1)};
  std::ignore = read_layout(entry.layout);
  section.reject_unknown_keys();
  if (!section["step_time"] && !section["memory"]) {
    field.reject("input.missing_key", "this run has neither `step_time` nor `memory`",
                 "add what was measured, as in `step_time: 1.5s`");
  }
  return entry;
}

void add_written(const Field& entry, const Plan& plan, std::vector<TimedRun>& runs) {
  const auto [layout, step_time, memory] = read_entry(entry);
  try {
    runs.push_back({job_of(plan.text, plan.folder, layout ? &layout : nullptr), step_time, memory});
    if (const auto found = why_impossible(runs.back(), plan.cluster.value().gpu)) {
      entry.reject("input.measured", "this run cannot be: " + found->cause, found->help);
    }
  } catch (const Failure& failure) {
    const Diagnostic& first = failure.diagnostics().front();
    entry.reject("input.measured", "this run cannot be costed: " + first.message, first.help);
  }
}

std::optional<double> figure(const nlohmann::json& run, const char* key) {
  const nlohmann::json& value = run.at(key);
  return value > 0 ? std::optional(value.get<double>()) : std::nullopt;
}

auto sizes_of(const Model& model, const Workload& workload) {
  const Part& part = model.backbone();
  return std::tuple(part.family, part.hidden, part.heads, part.ffn, workload.kind);
}

Job job_of_run(const nlohmann::json& run, const std::string& written, const Plan& plan) {
  Findings findings;
  const Field layout(YAML::Load(run.at("layout").dump()), "layout", 0, findings);
  Job job = job_of(written, plan.folder, &layout);
  if (!run.contains("script")) job.model = without_costed_parts(job.model);
  if (run.contains("runtime")) {
    const Field used(YAML::Load(run.at("runtime").dump()), "runtime", 0, findings);
    job.runtime = read_runtime(used, {});
  }
  if (sizes_of(job.model, job.workload) != sizes_of(plan.model.value(), plan.workload)) {
    throw BadText(0, "it is a run of another model", "name a run of this plan's job");
  }
  return job;
}

bool ran_out_of_memory(const nlohmann::json& run) {
  const nlohmann::json faults = run.value("diagnostics", nlohmann::json::array());
  return std::ranges::any_of(
      faults, [](const nlohmann::json& each) { return each.at("rule") == "memory.out_of_memory"; });
}

/// A job that ran out of memory wanted all of the GPU's. That is news only if less was predicted.
std::optional<TimedRun> least_memory_run(const Job& job, Cluster cluster) {
  cluster.gpus = job.layout.world_size();
  const double predicted = CostModel(job, cluster).cost(job.layout).memory.allocated;
  if (predicted >= cluster.gpu.memory) return std::nullopt;
  return TimedRun{job, std::nullopt, cluster.gpu.memory};
}

double spread_of(const nlohmann::json& run, double median) {
  std::vector<double> shares;
  for (const double step : run.value("step_times_s", std::vector<double>{})) {
    if (step > 0) shares.push_back(std::max(step / median, median / step) - 1);
  }
  std::ranges::sort(shares);
  return shares.empty() ? 0 : shares[(4 * shares.size() - 1) / 5];
}

void add_saved(const std::string& text, const Plan& plan, std::vector<TimedRun>& runs) {
  const auto report = parse_json<nlohmann::json>(text);
  if (report.value("format", "") != "meshwright-run" || report.at("version") != 1) {
    throw BadText(0, "it is no report of `run` in version 1", "name what `run -o` wrote");
  }
  if (plan.workload.generates()) {
    throw BadText(0, "`run` times a prefill and a few tokens together, which is no steady load",
                  "write a server's time per output token, as in `{step_time: 25ms}`");
  }
  if (report.at("twin") == true) {
    throw BadText(0, "it timed the model's small twin", "run without `--twin`, or with `--solo`");
  }
  if (report.at("plan").is_null()) {
    throw BadText(0, "its plan had no `model` and `workload`",
                  "write its figures, as in `{layout: {dp: 8}, step_time: 1.5s}`");
  }
  const Gpu& gpu = plan.cluster.value().gpu;
  const std::string device =
      report.at("device") == "cpu" ? "cpu" : report.at("device_name").get<std::string>();
  if ((device == "cpu") != (gpu.name == "cpu") || is_another_device(device, gpu.name)) {
    throw BadText(0, fmt::format("it ran on `{:.40}`, and `cluster.gpu` is `{}`", device, gpu.name),
                  "name a run on the cluster's kind of device, or give that its own `name`");
  }
  const std::string written = report.at("plan");
  const bool is_of_script = report.contains("script");
  const size_t before = runs.size();
  for (const nlohmann::json& run :
       report.contains("runs") ? report.at("runs") : nlohmann::json::array({report})) {
    const bool is_timed = !run.at("step_time_s").is_null();
    const bool is_too_large = is_of_script && device != "cpu" && ran_out_of_memory(run);
    if (!is_timed && !is_too_large) continue;
    const Job job = job_of_run(run, written, plan);
    if (is_too_large) {
      if (const auto bound = least_memory_run(job, plan.cluster.value())) runs.push_back(*bound);
      continue;
    }
    // On the CPU a script's memory is that of its whole process.
    const TimedRun whole{
        job, figure(run, "step_time_s"),
        is_of_script && device == "cpu" ? std::nullopt : figure(run, "memory_bytes")};
    if (const auto found = why_impossible(whole, gpu)) throw BadText(0, found->cause, found->help);
    if (whole.step_time)
      runs.push_back({job, whole.step_time, std::nullopt, spread_of(run, *whole.step_time)});
    if (!whole.memory) continue;
    Job& stored = runs.emplace_back(TimedRun{job, std::nullopt, whole.memory}).job;
    if (!is_of_script) stored.runtime = executor_storage(job.runtime);
  }
  if (runs.size() == before) throw BadText(0, "no step of it finished", "name a run that did");
}

}  // namespace

void check_measured(const Field& field) {
  for (const Field& entry : measurements_in(field)) {
    if (entry.is_mapping() && names_file(entry)) {
      read_file_entry(entry);
    } else if (entry.is_mapping()) {
      read_entry(entry);
    } else {
      std::ignore = entry.text();
    }
  }
}

void read_measured(const Field& field, Plan& plan) {
  const std::vector<Field> entries = measurements_in(field);
  if (entries.empty()) return;
  if (!plan.cluster || !plan.model) {
    return field.reject("input.missing_key", "`measured` corrects predictions, and there are none",
                        "add `model`, `workload` and `cluster`");
  }
  std::vector<TimedRun> runs;
  for (const Field& entry : entries) {
    if (entry.is_mapping() && !names_file(entry)) {
      add_written(entry, plan, runs);
      continue;
    }
    Findings unused;
    const std::pair<Field, Field> named =
        entry.is_mapping() ? read_file_entry(entry) : std::pair(entry, Field({}, "", 0, unused));
    const Field& file = named.first;
    const Field& layout = named.second;
    read_named_file(file, plan.folder, "input.measured", [&](const std::string& text) {
      // The Trainer's log may begin with a Python dict, whose keys are in single quotes.
      const size_t key = text.find_first_not_of("{ \t\r\n");
      const bool is_report = text.find('{') < key && (key == text.npos || text[key] == '"') &&
                             text.find("train_steps_per_second") == text.npos;
      if (!is_report) return add_log(text, layout, plan, runs);
      if (layout) throw BadText(0, "a report of `run` has its own layouts", "remove `layout`");
      add_saved(text, plan, runs);
    });
  }
  plan.cluster->traffic_factors = traffic_factors(runs, *plan.cluster);
  plan.cluster->measured = std::make_shared<const std::vector<TimedRun>>(std::move(runs));
}

}  // namespace meshwright
