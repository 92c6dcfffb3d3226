#include "ui/cli/answer.h"

#include <exception>
#include <filesystem>
#include <utility>

#include "planner/formats/files.h"

namespace meshwright::cli {
namespace {

/// Leaves in `source` and `plan` as much as could be read.
Output call(const Command& command, const std::string& file, std::optional<std::string>& source,
            Plan& plan) {
  try {
    if (!source && (!file.empty() || !command.file_is_optional)) source = read_text(file);
    if (command.convert) return command.convert(source.value(), file);
    if (source) plan = parse_plan(*source, std::filesystem::path(file).parent_path());
  } catch (const Failure& failure) {
    if (command.crew == nullptr) throw;
    return refuse_to_start(*command.crew, failure);
  }
  return command.answer(plan, file);
}

}  // namespace

Answer answer(const Command& command, const std::string& file, std::optional<std::string> source) {
  Plan plan;
  Output output;
  try {
    output = call(command, file, source, plan);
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
  return {std::move(output), std::move(source).value_or("")};
}

}  // namespace meshwright::cli
