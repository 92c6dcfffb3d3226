#include "ui/cli/arguments.h"

#include <algorithm>
#include <filesystem>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "planner/base/spelling.h"
#include "planner/interop/export.h"
#include "planner/plan/schema.h"
#include "ui/cli/measuring_arguments.h"
#include "ui/cli/options.h"

namespace meshwright::cli {
namespace {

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
                         .blank = {{"waits", nullptr}},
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

/// For the first flag that a command does not have, if it is near one that it has.
std::string nearest_flag_hint(const CLI::App& app) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  const std::vector<std::string_view> known(flags.begin(), flags.end());
  for (const std::string& word : app.remaining()) {
    if (!word.starts_with("--")) continue;
    if (const auto near = nearest_word(word.substr(0, word.find('=')), known)) {
      return fmt::format("Did you mean {}?\n", *near);
    }
  }
  const std::vector<CLI::App*> given = app.get_subcommands();
  return given.empty() ? "" : nearest_flag_hint(*given.front());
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
  app.failure_message([](const CLI::App* program, const CLI::Error& error) {
    return fmt::format("{}\n{}Run with --help for more information.\n", error.what(),
                       nearest_flag_hint(*program));
  });
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return std::nullopt;
}

}  // namespace meshwright::cli
