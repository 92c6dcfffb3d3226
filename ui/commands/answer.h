#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "planner/interop/outputs.h"
#include "planner/plan/plan.h"
#include "ui/commands/commands.h"

// From a file to a report. The program and the Python module both go through here.
namespace meshwright::cli {

struct Command {
  std::function<Output(const Plan& plan, const Input& input)> answer;
  Json blank;  ///< The keys that a script can count on, as they are for a file that fails.
  std::function<std::vector<OutputPath>()> outputs;  ///< Of a command that can write files.
  const WorkerGroupOptions* worker_group = nullptr;  ///< Of a command that starts ranks.
  /// In place of `answer`, for a command that makes no plan of its file.
  std::function<Output(const Input& input)> convert;
  /// It fails if a script's framework would not start. The others only warn of that.
  bool is_check = false;
  bool takes_folders = false;
  bool opens_more = false;  ///< It also takes a model's files or a report, and then gets no plan.
  bool file_is_optional = false;
  Force force = Force::off;
  /// In place of `answer`, if the file is a program's text. The plan has what `--set` says.
  std::function<Output(const Program& program, const Plan& given)> answer_program;
};

struct Answer {
  Output output;
  std::string source;  ///< The text into which the diagnostics point.
};

/// Reads the file, unless its bytes are given, and tries the outputs before the command's work.
/// Every fault becomes a diagnostic with its line.
Answer answer(const Command& command, Input input);

/// The diagnostics for people, each against its own file.
std::string diagnostics_text(const Answer& answer, const std::string& file);

}  // namespace meshwright::cli
