#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ui/cli/help.h"
#include "ui/commands/answer.h"

namespace meshwright::cli {

inline constexpr int kUsageError = 2;

struct Arguments {
  /// A command that needs no file, and was given none, has one with an empty name.
  std::vector<std::string> files;
  std::optional<std::string> source;  ///< Text that stands in for the one file.
  ImportOptions reading;
  bool force = false;
  std::string name;  ///< Of the command.
  OutputFormat format = OutputFormat::text;
  bool strict = false;
  std::function<std::string()> lookup;  ///< Of a command that reads no plan: all that it prints.
  std::string word;                     ///< What that command is asked about.
  Shell shell = Shell::bash;
  Command command;  ///< It refers to the options below.
  PlanOptions plan;
  ExplainOptions explain;
  CheckOptions check;
  Script script;  ///< Its words are those after `--`.
  ScriptCheckOptions script_check;
  std::string dumps;
  ExplorerOptions ui;
  ExportOptions exporting;
  std::string imported;  ///< Where `import` writes.
  RunCommandOptions run;
  SweepCommandOptions sweep;
  UlyssesCommandOptions ulysses;
};

/// Returns an exit status if there is nothing more to do: after help, or a usage error.
std::optional<int> parse_arguments(int argc, char** argv, Arguments& arguments);

}  // namespace meshwright::cli
