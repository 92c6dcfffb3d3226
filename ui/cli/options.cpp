#include "ui/cli/options.h"

#include <fmt/format.h>

namespace meshwright::cli {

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

CLI::App& add_command(CLI::App& parent, Arguments& arguments, const std::string& name,
                      const std::string& summary, const Command& command, FileIs file) {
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

}  // namespace meshwright::cli
