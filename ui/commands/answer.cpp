#include "ui/commands/answer.h"

#include <exception>
#include <filesystem>
#include <utility>

#include "planner/base/encoding.h"
#include "planner/base/files.h"
#include "planner/interop/open_plan.h"
#include "planner/ir/text.h"
#include "ui/commands/diagnostic_text.h"
#include "ui/report/saved_findings.h"

namespace meshwright::cli {
namespace {

void try_outputs(const Command& command, const FilesRead& read) {
  if (!command.outputs) return;
  // Under a launcher only rank 0 writes, and the other nodes may not have its folders.
  const auto launch = command.worker_group != nullptr ? find_launch() : std::nullopt;
  if (!launch || launch->rank == 0) check_outputs(command.outputs(), read.paths(), command.force);
}

bool reads_program(const Command& command, const std::string& source) {
  return command.answer_program && is_program_text(source);
}

/// Leaves in `source` and `plan` as much as could be read.
void prepare(const Command& command, Input& input, std::string& source, Plan& plan) {
  // A folder with anything to check has been replaced by its files.
  if (std::error_code absent;
      command.takes_folders && std::filesystem::is_directory(input.file, absent)) {
    throw Failure(
        Diagnostic{.rule = "input.file",
                   .message = "no plan, launch script or config was read from this folder",
                   .help = "check the path and its permissions, or name a file"});
  }
  if (std::error_code absent;
      command.opens_more && std::filesystem::is_directory(input.file, absent))
    return;
  if (!input.bytes && !command.file_is_optional) input.bytes = read_input(input.file);
  source = decode_text(input.bytes.value_or(""));
  if (command.convert) return;
  if (command.opens_more && (report::read_findings(source) || is_model_config(source))) return;
  const bool is_program = reads_program(command, source);
  if (input.bytes && !is_program) {
    plan = open_plan(source, input.file, input.options);
  } else if ((is_program || command.worker_group != nullptr) && !input.options.set.empty()) {
    plan = open_plan("version: 1", "", input.options);
    for (auto& entry : plan.lines) entry.second = 0;
  }
  if (command.is_check) return;
  for (Diagnostic& each : plan.warnings) each.severity = Severity::warning;
}

Output call(const Command& command, Input& input, std::string& source, Plan& plan) {
  const FilesRead read;
  try {
    prepare(command, input, source, plan);
    try_outputs(command, read);
  } catch (const Failure& failure) {
    if (command.worker_group == nullptr) throw;
    return refuse_to_start(*command.worker_group, failure);
  }
  if (reads_program(command, source)) return command.answer_program(parse_program(source), plan);
  Output output = command.convert ? command.convert(input) : command.answer(plan, input);
  if (!output.files.empty()) {
    try_outputs(command, read);
    write_files(output.files);
  }
  return output;
}

}  // namespace

Answer answer(const Command& command, Input input) {
  Plan plan;
  Answer result;
  Output& output = result.output;
  try {
    output = call(command, input, result.source, plan);
  } catch (const Failure& failure) {
    output.diagnostics = failure.diagnostics();
  } catch (const std::exception& error) {
    output.diagnostics = {
        {.rule = "parity.internal_error",
         .message = error.what(),
         .help = "this is a fault in Meshwright; please report it with this file"}};
  }
  if (!output.is_silent) {
    output.diagnostics.insert(output.diagnostics.begin(), plan.warnings.begin(),
                              plan.warnings.end());
    locate(output.diagnostics, plan.lines);
  }
  return result;
}

std::string diagnostics_text(const Answer& answer, const std::string& file) {
  const SecondFile& second = answer.output.second;
  return as_text(answer.output.diagnostics, file, answer.source) +
         as_text(second.diagnostics, second.name, second.text);
}

}  // namespace meshwright::cli
