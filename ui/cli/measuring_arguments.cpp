#include "ui/cli/measuring_arguments.h"

#include <map>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "ui/cli/options.h"

namespace meshwright::cli {
namespace {

/// An option whose value has a unit. Without one, it is in bytes or seconds.
template <class Target>
void add_quantity(CLI::App& app, const std::string& flag, Target& target, Dimension dimension,
                  std::pair<double, double> range, const std::string& help) {
  const auto store = [&target, flag, dimension, range](const std::string& word) {
    const double value = parse_quantity(word, dimension).value_or(parse_number(word).value_or(-1));
    if (value < range.first || value > range.second) {
      throw CLI::ValidationError(flag, fmt::format("{:?} is not from {} to {}", word,
                                                   format_quantity(range.first, dimension),
                                                   format_quantity(range.second, dimension)));
    }
    target = value;
  };
  app.add_option_function<std::string>(flag, store, help)
      ->type_name(dimension == Dimension::bytes ? "SIZE" : "TIME");
}

void add_worker_group_options(CLI::App& app, WorkerGroupOptions& options) {
  app.add_option("--device", options.device,
                 "cpu, cuda or cuda:N; by default a GPU if there is one");
  add_quantity(app, "--timeout", options.timeout, Dimension::seconds, {1, 1e6},
               "Name a hung rank after this long without progress; by default 10min");
}

void add_sweep_options(CLI::App& app, SweepCommandOptions& options) {
  constexpr std::pair kSizes{4.0, 0x1p36};
  add_quantity(app, "--min-bytes", options.sweep.min_bytes, Dimension::bytes, kSizes,
               "The smallest collective; by default 1KiB");
  add_quantity(app, "--max-bytes", options.sweep.max_bytes, Dimension::bytes, kSizes,
               "The largest; by default 256MiB, or 16MiB on the CPU");
  app.add_option("--iters", options.sweep.iterations,
                 "Timed at each size; by default 20, or 5 on the CPU")
      ->check(CLI::Range(1, 1'000'000));
  add_worker_group_options(app, options.worker_group);
}

void add_bench_ulysses(CLI::App& bench, Arguments& arguments) {
  UlyssesCommandOptions& options = arguments.ulysses;
  const Command command{
      [&](const Plan& plan, auto&) { return bench_ulysses_command(plan, options); },
      {{"strict_ms_per_iter_max", nullptr},
       {"uaa_ms_per_iter_max", nullptr},
       {"uaa_over_strict_ratio", nullptr}},
      nullptr,
      &options.worker_group};
  CLI::App& app = add_command(bench, arguments, "ulysses",
                              "Time the all-to-alls of one attention call, strict and uaa", command,
                              FileIs::optional);
  UlyssesOptions& own = options.bench;
  const auto add_count = [&](const char* flag, auto& target, const char* help, int least = 1) {
    app.add_option(flag, target, help)->check(CLI::Range(least, 1'000'000));
  };
  add_count("--ulysses", own.ulysses, "The degree; by default the plan's, or all launched ranks");
  add_count("--ring", own.ring, "The degree; by default the plan's, or 1");
  add_count("--batch", own.batch, "By default the plan's micro-batch, or 1");
  add_count("--local-tokens", own.local_tokens, "Of one rank; by default the plan's, or 256");
  add_count("--heads", own.heads, "By default the plan's, or 32");
  add_count("--head-dim", own.head_dim, "By default the plan's, or 128");
  const std::map<std::string, DType> floats{
      {"bf16", DType::bf16}, {"fp16", DType::fp16}, {"fp32", DType::fp32}};
  app.add_option_function<std::string>(
         "--dtype", [&own, floats](const std::string& word) { own.dtype = floats.at(word); },
         "By default the plan's, or fp16")
      ->transform(CLI::IsMember(floats, CLI::ignore_case));
  add_count("--warmup", own.warm_up, "Iterations that are not timed; by default 10", 0);
  add_count("--iters", own.iterations, "Those that are; by default 200");
  app.add_option("--max-ratio", own.max_ratio, "Fail if uaa takes more than this times as long")
      ->check(CLI::PositiveNumber);
  app.add_option("--max-ms", own.max_ms, "Fail if an iteration of uaa takes longer")
      ->check(CLI::PositiveNumber);
  add_worker_group_options(app, options.worker_group);
}

}  // namespace

void add_run(CLI::App& parent, Arguments& arguments) {
  RunCommandOptions& options = arguments.run;
  const Script& script = arguments.script;
  const auto run = [&](const Plan& written, const Input& input) {
    const Plan plan = arguments.plan.ignores_layout ? without_layout(written) : written;
    return script.words.empty() ? run_command(plan, input.file, options)
                                : run_script_command(plan, input, script, options);
  };
  const Command command{run,
                        {{"backend", nullptr},
                         {"device", nullptr},
                         {"world_size", nullptr},
                         {"step_time_s", nullptr},
                         {"warmup", {{"groups", Json::array()}, {"device", nullptr}}},
                         {"compiles", Json::array()},
                         {"parity", parity_json(nullptr, 0)}},
                        [&] {
                          return Outputs{{options.output, OutputKind::run},
                                         {options.trace, OutputKind::trace}};
                        },
                        &options.worker_group};
  CLI::App& app = add_command(parent, arguments, "run",
                              "Run a layout on real processes, and measure it", command);
  app.add_option("--steps", options.run.steps, "How many to time, after one that is not")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
  app.add_flag("--twin", options.run.twin, "Run the layout on a small twin of the model");
  auto* verify =
      app.add_flag("--verify", options.run.verify, "Hold every rank against a single one");
  auto* top = app.add_option("--top", options.run.top, "Search, and run the K best layouts")
                  ->check(CLI::Range(1, 1000))
                  ->type_name("K");
  app.add_flag("--ignore-layout", arguments.plan.ignores_layout,
               "Search the keys that `layout` fixes too")
      ->needs(top);
  app.add_option("--solo", options.run.solo, "Run this rank alone, at full size")
      ->check(CLI::Range(int64_t{0}, limits::kRanks))
      ->type_name("RANK")
      ->excludes(verify);
  add_worker_group_options(app, options.worker_group);
  app.add_option("-o,--output", options.output, "Save the report as JSON")->type_name("FILE");
  app.add_option("--trace", options.trace, "Trace one more step, for Perfetto")->type_name("FILE");
  for (const char* flag : {"--twin", "--verify", "--solo", "--trace"}) {
    excludes_script(app.get_option(flag), script);
  }
  add_interpreter(app, arguments.script);
  needs_script(app.add_option("--into", options.into,
                              "The script or config in whose copy each layout is written")
                   ->type_name("FILE"),
               script);
  needs_script(app.add_option("--scratch", options.scratch,
                              "Where the script's changes to files go; all ranks must see it")
                   ->type_name("DIR"),
               script);
}

void add_bench_and_calibrate(CLI::App& parent, Arguments& arguments) {
  SweepCommandOptions& options = arguments.sweep;
  CLI::App& bench = *parent.add_subcommand("bench", "Time communication")->require_subcommand(1);
  Command command{[&](const Plan& plan, auto&) { return bench_collectives_command(plan, options); },
                  {{"collectives", Json::array()}},
                  nullptr,
                  &options.worker_group};
  add_sweep_options(
      add_command(bench, arguments, "collectives", "Time each collective on a layout's groups",
                  command, FileIs::optional),
      options);

  add_bench_ulysses(bench, arguments);

  command.answer = [&](const Plan& plan, auto&) { return calibrate_command(plan, options); };
  command.outputs = [&] { return Outputs{{options.output, OutputKind::profile}}; };
  CLI::App& app = add_command(parent, arguments, "calibrate",
                              "Measure a profile for `cluster.profile`", command, FileIs::optional);
  add_sweep_options(app, options);
  app.add_option("-o,--output", options.output, "Where to write it")
      ->type_name("FILE")
      ->capture_default_str();
}

}  // namespace meshwright::cli
