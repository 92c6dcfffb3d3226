#include "ui/cli/arguments.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/interop/export.h"
#include "planner/plan/schema.h"

namespace meshwright::cli {
namespace {

/// The formats after these are for CI, and only `check` has them.
constexpr size_t kCommonFormats = 2;

/// An option whose value is one of the first `count` of an enum's names.
template <class Enum>
void add_choice(CLI::App& app, const std::string& flag, Enum& target, const std::string& help,
                size_t count = kCount<Enum>) {
  const std::vector<std::string> known(kNames<Enum>.begin(), kNames<Enum>.begin() + count);
  const auto store = [&target, known](const std::string& word) {
    target = static_cast<Enum>(std::ranges::find(known, word) - known.begin());
  };
  app.add_option_function<std::string>(flag, store, help)
      ->transform(CLI::IsMember(known, CLI::ignore_case));
}

/// `IsMember` for names that are listed only once they are needed. To list the frameworks is to
/// read all their tables, which takes longer than most commands do.
struct OneOf : CLI::Validator {
  explicit OneOf(std::vector<std::string> (*list)()) {
    const auto member = [list] { return CLI::IsMember(list(), CLI::ignore_case); };
    desc_function_ = [member] { return member().get_description(); };
    func_ = [member](std::string& word) { return member()(word); };
  }
};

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

void add_reading_options(CLI::App& app, Arguments& arguments) {
  ImportOptions& options = arguments.reading;
  app.add_option("--set", options.set, "A key of the plan, over what the file says")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("-c,--command", arguments.source, "A launch command in quotes, in place of a file")
      ->excludes("file");
  app.add_option("--from", options.from, "The framework of a script, if it cannot be told")
      ->transform(OneOf(import_sources));
  app.add_option("--recipe", options.recipe, "The function, in a Python module of several")
      ->type_name("NAME");
  app.add_option("--ignore-setting", options.ignored,
                 "Go on without a setting that a plan cannot say; * is a wildcard")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

enum class FileIs : uint8_t { required, optional };

CLI::App& add_command(CLI::App& parent, Arguments& arguments, const std::string& name,
                      const std::string& summary, const Command& command,
                      FileIs file = FileIs::required) {
  CLI::App& app = *parent.add_subcommand(name, summary);
  app.add_option("file", arguments.files,
                 fmt::format("Plans, launch scripts or configs{}; - is standard input",
                             command.takes_folders ? ", or folders of them" : ""))
      ->type_name("FILE");
  add_choice(app, "--format", arguments.format, "text is for people; json is one object a file",
             command.is_check ? kCount<OutputFormat> : kCommonFormats);
  app.add_flag("--strict", arguments.strict, "Fail on warnings too");
  add_reading_options(app, arguments);
  if (command.outputs) {
    app.add_flag("--force", arguments.force, "Let an output replace a file of another kind");
  }
  app.callback([&arguments, name, command, file] {
    arguments.name = name;
    arguments.command = command;
    arguments.command.force = arguments.force ? Force::on : Force::off;
    arguments.reading.ignores_layout = arguments.plan.ignores_layout;
    if (arguments.source) arguments.files = {"--command"};
    if (arguments.files.empty() && file == FileIs::required) {
      throw CLI::RequiredError("A file or --command");
    }
    arguments.command.file_is_optional = arguments.files.empty();
    if (arguments.files.empty()) arguments.files.emplace_back();
    if (arguments.files.size() > 1 && command.worker_group != nullptr && find_launch()) {
      throw CLI::ValidationError("give one plan file at a time under a launcher");
    }
  });
  return app;
}

using Outputs = std::vector<OutputPath>;

void add_plan(CLI::App& parent, Arguments& arguments) {
  PlanOptions& options = arguments.plan;
  const Command command{[&](const Plan& plan, auto&) { return plan_command(plan, options); },
                        {{"candidates", nullptr}, {"costed", nullptr}, {"plans", Json::array()}},
                        [&] { return Outputs{{options.output, OutputKind::plan}}; }};
  CLI::App& app = add_command(parent, arguments, "plan", "Rank the layouts that fit", command);
  app.add_option("--top", options.search.top, "How many to list")
      ->check(CLI::Range(1, 10'000))
      ->capture_default_str();
  app.add_option("-o,--output", options.output, "Write the best as a complete plan file")
      ->type_name("FILE");
  app.add_flag("--exhaustive", options.search.exhaustive, "Cost every candidate, with no pruning");
  app.add_flag("--ignore-layout", options.ignores_layout,
               "Search the keys that `layout` fixes too");
}

void add_ranks(CLI::App& parent, Arguments& arguments) {
  const Command command{
      [&](const Plan& plan, auto&) { return ranks_command(plan, arguments.format); },
      {{"world_size", nullptr}, {"groups", Json::object()}, {"data_rank", Json::array()}}};
  add_command(parent, arguments, "ranks", "Show the groups, the placement and the data shards",
              command);
}

/// An option that means nothing without a script.
void needs_script(CLI::Option* option, const Script& script) {
  option->check([&script](const std::string&) {
    return script.words.empty() ? "it needs `-- SCRIPT` at the end" : "";
  });
}

void excludes_script(CLI::Option* option, const Script& script) {
  option->check([&script](const std::string&) {
    return script.words.empty() ? "" : "it does not go with `-- SCRIPT`";
  });
}

void add_interpreter(CLI::App& app, Script& script) {
  needs_script(app.add_option("--python", script.python, "The script's interpreter")
                   ->type_name("PATH")
                   ->capture_default_str(),
               script);
  CLI::Option* file = app.get_option("file");
  file->description(file->get_description() + ". After a plan, `-- SCRIPT ARG...` runs a script");
}

void add_script_options(CLI::App& app, Script& script) {
  add_interpreter(app, script);
  needs_script(app.add_flag("--network", script.uses_network, "Let the script reach other hosts"),
               script);
}

void add_explain(CLI::App& parent, Arguments& arguments) {
  ExplainOptions& options = arguments.explain;
  const Script& script = arguments.script;
  const auto explained = [&](const Plan& plan, auto&) {
    return script.words.empty() ? explain_command(plan, options)
                                : explain_script_command(plan, script, options);
  };
  Command command{explained,
                  {{"parameters", nullptr},
                   {"step_time_s", nullptr},
                   {"mfu", nullptr},
                   {"memory_bytes", nullptr},
                   {"reserved_bytes", nullptr},
                   {"fits", nullptr}},
                  [&] {
                    return Outputs{{options.html, OutputKind::page},
                                   {options.trace, OutputKind::trace}};
                  }};
  if (script.words.empty()) {
    command.answer_program = [&](const Program& program, const Plan& given) {
      return explain_program_command(program, given, options);
    };
  }
  CLI::App& app = add_command(parent, arguments, "explain",
                              "Show where a layout's time and memory go", command);
  app.add_option("--html", options.html, "Write a page with the mesh, the costs and the timeline")
      ->type_name("FILE");
  app.add_option("--trace", options.trace, "Write the predicted timeline, for Perfetto")
      ->type_name("FILE");
  app.add_flag("--program", options.program, "Print the ops of each rank, and not the report")
      ->excludes("--html", "--trace");
  add_script_options(app, arguments.script);
}

void add_check(CLI::App& parent, Arguments& arguments) {
  CheckOptions& options = arguments.check;
  Command command{.answer = [&](const Plan& plan,
                                auto&) { return check_command(plan, options, arguments.strict); },
                  .blank = {{"skipped", std::vector(kAreas.begin() + 1, kAreas.end())},
                            {"parity", parity_json(nullptr, 0)}},
                  .outputs = [&] { return Outputs{{options.save, OutputKind::checkpoint}}; },
                  .is_check = true,
                  .takes_folders = true,
                  .answer_program = [&](const Program& program,
                                        auto&) { return check_program_command(program, options); }};
  const Script& script = arguments.script;
  ScriptCheckOptions& of_script = arguments.script_check;
  if (!script.words.empty()) {
    command.answer = [&](const Plan& plan, auto&) {
      return check_script_command(plan, script, of_script, arguments.strict);
    };
    command.blank["collectives"] = 0;
    command.takes_folders = false;
    command.answer_program = nullptr;
  }
  CLI::App& app = add_command(parent, arguments, "check",
                              "Verify a layout, and simulate every rank against one", command);
  add_choice(app, "--numeric", options.numeric,
             "Whether to simulate; auto does if it takes little time");
  app.add_option("--save", options.save, "Write the simulated model and step for transformers")
      ->type_name("DIR");
  for (const char* flag : {"--numeric", "--save"}) excludes_script(app.get_option(flag), script);
  add_script_options(app, arguments.script);
  needs_script(app.add_option("--reference", of_script.reference,
                              "The script's arguments on one rank, or `none` to skip that run")
                   ->type_name("ARGS"),
               script);
  needs_script(app.add_option("--steps", of_script.steps, "Stop after this many optimizer steps")
                   ->check(CLI::Range(1, 1'000'000)),
               script);
}

void add_hang(CLI::App& parent, Arguments& arguments) {
  CLI::App& app = *parent.add_subcommand("hang", "Find the rank that a hung job waits for");
  app.add_option("dumps", arguments.dumps, "A folder of PyTorch's flight-recorder dumps")
      ->type_name("DUMPS")
      ->required();
  app.add_option("file", arguments.files, "The job's plan or launch script, to name the axes")
      ->type_name("FILE")
      ->expected(0, 1);
  add_choice(app, "--format", arguments.format, "text is for people", kCommonFormats);
  app.add_flag("--strict", arguments.strict, "Fail on warnings too");
  add_reading_options(app, arguments);
  app.callback([&] {
    arguments.name = "hang";
    if (arguments.source) arguments.files = {"--command"};
    const bool has_plan = !arguments.files.empty();
    arguments.command = {.answer =
                             [&, has_plan](const Plan& plan, auto&) {
                               return hang_command(arguments.dumps, has_plan ? &plan : nullptr);
                             },
                         .blank = Json::object(),
                         .file_is_optional = !has_plan};
    if (!has_plan) arguments.files.emplace_back();
  });
}

/// Moves what follows `--` into the script, for the commands that take one. CLI11 would read it
/// as more files.
void take_script(int& argc, char** argv, Script& script) {
  const std::vector<std::string> words(argv, argv + argc);
  const auto dashes = std::ranges::find(words, "--");
  if (dashes == words.end() ||
      std::ranges::count(names("check", "explain", "run", "ui"), words[1]) == 0)
    return;
  // Before plans or their folders alone, `--` only ends the options: `check -- -odd-name.yaml`.
  const auto is_plan = [](const std::string& word) {
    std::error_code absent;
    return word == "-" || word.ends_with(".yaml") || word.ends_with(".yml") ||
           word.ends_with(".json") || std::filesystem::is_directory(word, absent);
  };
  if (std::all_of(dashes + 1, words.end(), is_plan)) return;
  script.words.assign(dashes + 1, words.end());
  argc = static_cast<int>(dashes - words.begin());
}

void add_ui(CLI::App& parent, Arguments& arguments) {
  ExplorerOptions& options = arguments.ui;
  Command command{[&](const Plan& plan, const Input& input) {
                    return ui_command(plan, input, arguments.script, options);
                  },
                  Json::object(),
                  [&] {
                    return Outputs{{options.screenshot, OutputKind::image},
                                   {options.log, OutputKind::frames}};
                  }};
  command.opens_more = true;
  CLI::App& app = add_command(parent, arguments, "ui", "Explore layouts in a window", command,
                              FileIs::optional);
  app.get_option("file")->expected(0, 1)->description(
      "A plan, a launch script, a config, a model's folder or a saved report; else an example");
  add_script_options(app, arguments.script);
  app.add_option("--screenshot", options.screenshot, "Draw once the search has ended, and exit")
      ->type_name("PNG");
  add_choice(app, "--view", options.tab, "The view to start with");
  add_choice(app, "--theme", options.shade, "By default dark");
  app.add_option("--size", options.size, "Of the window in pixels, as in 1920x1080")
      ->delimiter('x')
      ->check(CLI::Range(400, 8192))
      ->type_name("WxH");
  app.add_option("--scale", options.scale, "Of text and widgets; by default the screen's")
      ->check(CLI::Range(0.5, 4.0));
  app.add_option("--log", options.log, "Describe each frame in a line of JSON, for tests")
      ->type_name("FILE");
}

void add_export(CLI::App& parent, Arguments& arguments) {
  ExportOptions& options = arguments.exporting;
  const Command command{
      [&](const Plan& plan, const Input& input) { return export_command(plan, input, options); },
      {{"text", nullptr}, {"not_exported", Json::array()}},
      [&] {
        const OutputKind kind = options.into.empty() ? OutputKind::exported : OutputKind::job;
        return Outputs{{options.output, kind, options.into}};
      }};
  CLI::App& app = add_command(parent, arguments, "export",
                              "Write a layout for a framework, or into your own script", command);
  auto* to =
      app.add_option("--to", options.target, "The framework, or a batch script for the plan's own")
          ->transform(OneOf(export_targets));
  auto* into = app.add_option("--into", options.into,
                              "Your script or config, in which only the layout changes")
                   ->type_name("FILE")
                   ->excludes(to);
  app.add_flag("--diff", options.diff, "Print the change, and not the result")->needs(into);
  app.add_option("-o,--output", options.output, "Write it to a file")->type_name("FILE");
  app.parse_complete_callback([&] {
    if (options.target.empty() && options.into.empty()) throw CLI::RequiredError("--to or --into");
  });
}

void add_import(CLI::App& parent, Arguments& arguments) {
  std::string& output = arguments.imported;
  const Command command{
      .blank = {{"plan", nullptr}, {"unused", Json::array()}, {"missing", Json::array()}},
      .outputs = [&] { return Outputs{{output, OutputKind::plan}}; },
      .convert = [&](const Input& input) { return import_command(input, output); }};
  CLI::App& app = add_command(parent, arguments, "import",
                              "Make a plan of a launch script or a config", command);
  app.get_option("file")->description(
      "A script or a config, which is never run; - is standard input");
  app.add_option("-o,--output", output, "Write the plan to a file")->type_name("FILE");
}

void add_completion(CLI::App& parent, Arguments& arguments) {
  CLI::App& app = *parent.add_subcommand("completion", "Print the script that completes commands");
  add_choice(app, "shell", arguments.shell, "The shell that will read it");
  app.get_option("shell")->required();
  app.callback([&] {
    arguments.lookup = [script = completion_script(parent, arguments.shell)] { return script; };
  });
}

void add_rules_and_schema(CLI::App& parent, Arguments& arguments) {
  CLI::App& rules = *parent.add_subcommand("rules", "List the rules, or explain one");
  rules.add_option("name", arguments.word, "A rule, or an area such as `data`");
  add_choice(rules, "--format", arguments.format, "text is for people", kCommonFormats);
  rules.callback(
      [&] { arguments.lookup = [&] { return rules_command(arguments.word, arguments.format); }; });

  CLI::App& schema = *parent.add_subcommand("schema", "Print the plan file's JSON Schema");
  schema.add_option("--format", "It has one")->check(CLI::IsMember({"json"}));
  schema.callback([&] { arguments.lookup = [] { return plan_schema().dump(2) + "\n"; }; });
}

void add_worker_group_options(CLI::App& app, WorkerGroupOptions& options) {
  app.add_option("--device", options.device,
                 "cpu, cuda or cuda:N; by default a GPU if there is one");
  add_quantity(app, "--timeout", options.timeout, Dimension::seconds, {1, 1e6},
               "Name a hung rank after this long without progress; by default 10min");
}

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

}  // namespace

std::optional<int> parse_arguments(int argc, char** argv, Arguments& arguments) {
  CLI::App app("Plan, check and run the parallel layout of a large model.", "meshwright");
  app.set_version_flag("--version", MESHWRIGHT_VERSION);
  app.require_subcommand(1);
  take_script(argc, argv, arguments.script);
  add_plan(app, arguments);
  add_ranks(app, arguments);
  add_explain(app, arguments);
  add_check(app, arguments);
  add_hang(app, arguments);
  add_ui(app, arguments);
  add_import(app, arguments);
  add_export(app, arguments);
  add_rules_and_schema(app, arguments);
  add_run(app, arguments);
  add_bench_and_calibrate(app, arguments);
  add_completion(app, arguments);
  add_examples(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return std::nullopt;
}

}  // namespace meshwright::cli
