#include <cstdio>

#include <fmt/format.h>

#include "planner/base/files.h"
#include "planner/base/quantity.h"
#include "ui/commands/commands.h"
#include "ui/commands/run_report.h"
#include "ui/report/text.h"

// The commands that start ranks.
namespace meshwright::cli {
namespace {

/// Under a launcher every process runs the command, and one speaks for all.
Output with_worker_group(WorkerGroupOptions options,
                         const std::function<Output(WorkerGroup&)>& command) {
  // Not `fmt::print`, which throws: a terminal that has gone is no reason to lose a run.
  options.show_progress = [](const std::string& line) {
    std::fprintf(stderr, "%s\n", line.c_str());
  };
  WorkerGroup worker_group(options);
  Output output;
  try {
    output = command(worker_group);
  } catch (const Failure& failure) {
    output.diagnostics = failure.diagnostics();
  }
  output.is_silent = !worker_group.speaks();
  return output;
}

/// A measurement is dear, so a file that cannot be written does not take the report with it.
void save(const std::string& path, const std::string& contents, Output& output) {
  if (path.empty()) return;
  try {
    write_file(path, contents);
    output.text += fmt::format("Wrote {}.\n", printable(path));
  } catch (const Failure& failure) {
    output.diagnostics.push_back(failure.diagnostics().front());
  }
}

std::string bandwidth(double value) { return format_quantity(value, Dimension::bandwidth); }

void show_collectives(const Profile& profile, Output& output) {
  output.json.update(Json{{"device", profile.device},
                          {"world_size", profile.world_size},
                          {"dtype", name_of(profile.dtype)},
                          {"collectives", Json::array()}});
  for (const CollectiveCurve& curve : profile.collectives) {
    std::vector<Row> rows{{"size", "time", "algbw", "busbw"}};
    for (const SizeTiming& timing : curve.timings) {
      rows.push_back({bytes(static_cast<double>(timing.bytes)), seconds(timing.seconds),
                      bandwidth(algorithm_bandwidth(timing)),
                      bandwidth(bus_bandwidth(curve, timing))});
      output.json["collectives"].push_back({{"op", name_of(curve.op)},
                                            {"group", curve.group},
                                            {"ranks", curve.grouping.size()},
                                            {"bytes", timing.bytes},
                                            {"time_s", timing.seconds},
                                            {"algbw_bytes_per_s", algorithm_bandwidth(timing)},
                                            {"busbw_bytes_per_s", bus_bandwidth(curve, timing)}});
    }
    output.text += fmt::format("{} over {} ({} ranks)\n{}\n", name_of(curve.op), curve.group,
                               curve.grouping.size(), table(rows, "rrrr"));
  }
}

void show_peaks(const Profile& profile, Output& output) {
  const Peaks peaks = peaks_of(profile);
  output.json["peaks"] = {{"gemm_flops", peaks.gemm},
                          {"attention_flops", peaks.attention},
                          {"memory_bytes_per_s", peaks.memory}};
  const auto flops = [](double rate) { return format_quantity(rate, Dimension::flops); };
  output.text += fmt::format(
      "{} in {}, at best:\n{}", printable(profile.device), name_of(profile.dtype),
      table({{"GEMM", flops(peaks.gemm), format_count(std::ssize(profile.gemm), "shape")},
             {"attention", flops(peaks.attention),
              format_count(std::ssize(profile.attention), "shape")},
             {"memory", bandwidth(peaks.memory), "at the largest size"}},
            "lrl"));
}

/// With the keys of vLLM-Omni's test of the same thing, whose `gbps` are gigabytes a second.
Output show_ulysses(const UlyssesTimes& times) {
  const Layout& layout = times.layout;
  const UlyssesShape& shape = times.shape;
  const Json json{{"name", "ulysses_uaa_comm_perf"},
                  {"world_size", layout.world_size()},
                  {"ulysses_degree", layout.ulysses()},
                  {"ring_degree", layout.ring()},
                  {"ulysses_world_size", layout.ulysses()},
                  {"ring_world_size", layout.ring()},
                  {"shape",
                   {{"bsz", shape.batch},
                    {"s_local", shape.local_tokens},
                    {"head_cnt", shape.heads},
                    {"head_dim", shape.head_dim}}},
                  {"dtype", name_of(shape.dtype)},
                  {"iters", shape.iterations},
                  {"strict_ms_per_iter_max", times.strict * 1e3},
                  {"uaa_ms_per_iter_max", times.uaa * 1e3},
                  {"uaa_over_strict_ratio", times.uaa / times.strict},
                  {"comm_bytes_per_iter_per_rank", whole(times.bytes())},
                  {"strict_effective_gbps_per_rank", times.bytes() / times.strict / 1e9},
                  {"uaa_effective_gbps_per_rank", times.bytes() / times.uaa / 1e9}};
  const auto row = [&](const char* mode, double time) {
    return Row{mode, seconds(time), bandwidth(times.bytes() / time),
               fmt::format("{:.2f}", time / times.strict)};
  };
  return {
      json,
      fmt::format("{}: batch {}, {} local tokens, {} heads of {}, {}; {} a rank and iteration\n{}",
                  describe_mesh(layout), shape.batch, format_count(shape.local_tokens), shape.heads,
                  shape.head_dim, name_of(shape.dtype), bytes(times.bytes()),
                  table({{"mode", "time", "bandwidth", "ratio"},
                         row("strict", times.strict),
                         row("uaa", times.uaa)},
                        "lrrr")),
      times.diagnostics};
}

}  // namespace

Output refuse_to_start(const WorkerGroupOptions& options, const Failure& failure) {
  return with_worker_group(
      options, [&](WorkerGroup& worker_group) -> Output { worker_group.refuse(failure); });
}

Output run_command(const Plan& plan, const std::string& file, const RunCommandOptions& options) {
  RunOptions run = options.run;
  run.trace = !options.trace.empty();
  return with_worker_group(options.worker_group, [&](WorkerGroup& worker_group) {
    Output output;
    run_plan(plan, run, worker_group, [&](const RunReport& report) {
      output = {run_json(plan, run, report), run_text(plan, run, report), report.diagnostics};
      // A run that measured nothing leaves older files as they are.
      const LayoutRun& best = report.runs.front();
      if (!best.measured) return;
      save(options.output, as_json(output, file) + "\n", output);
      if (!best.trace.empty()) save(options.trace, best.trace, output);
    });
    return output;
  });
}

Output run_script_command(const Plan& plan, const Input& input, const Script& script,
                          const RunCommandOptions& options) {
  const TrialOptions trials{options.run.steps, options.run.top, options.into, options.scratch,
                            input.options};
  return with_worker_group(options.worker_group, [&](WorkerGroup& worker_group) {
    Output output;
    run_script(plan, script, trials, worker_group, [&](const ScriptRunReport& report) {
      output = script_run_output(plan, trials, report);
      if (!report.trials.front().measured) return;
      save(options.output, as_json(output, input.file) + "\n", output);
    });
    return output;
  });
}

Output bench_collectives_command(const Plan& plan, const SweepCommandOptions& options) {
  return with_worker_group(options.worker_group, [&](WorkerGroup& worker_group) {
    Output output;
    show_collectives(bench_collectives(plan, options.sweep, worker_group), output);
    return output;
  });
}

Output bench_ulysses_command(const Plan& plan, const UlyssesCommandOptions& options) {
  return with_worker_group(options.worker_group, [&](WorkerGroup& worker_group) {
    const UlyssesTimes times = bench_ulysses(plan, options.bench, worker_group);
    return worker_group.speaks() ? show_ulysses(times) : Output{};
  });
}

Output calibrate_command(const Plan& plan, const SweepCommandOptions& options) {
  return with_worker_group(options.worker_group, [&](WorkerGroup& worker_group) {
    const Profile profile = calibrate(plan, options.sweep, worker_group);
    Output output;
    if (!worker_group.speaks()) return output;
    show_collectives(profile, output);
    show_peaks(profile, output);
    output.json["profile"] = options.output;
    save(options.output, nlohmann::json(profile).dump(1) + "\n", output);
    return output;
  });
}

}  // namespace meshwright::cli
