#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/encoding.h"
#include "planner/base/files.h"
#include "planner/interop/export.h"
#include "planner/interop/export_into.h"
#include "planner/interop/outputs.h"
#include "ui/commands/commands.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

std::string line_of(std::string_view title, const std::vector<std::string>& items) {
  return items.empty() ? "" : printable(fmt::format("{}: {}", title, fmt::join(items, " "))) + "\n";
}

/// A finding with a key and no line is about the plan; any other is about the user's file.
void sort_by_file(const Diagnostics& found, Output& output) {
  for (const Diagnostic& each : found) {
    const bool is_of_plan = each.line == 0 && !each.key.empty();
    (is_of_plan ? output.diagnostics : output.second.diagnostics).push_back(each);
  }
}

Output export_into_command(const Plan& plan, const Input& input, const ExportOptions& options) {
  Output output{.second = {.name = options.into}};
  Rewrite result;
  try {
    // Standard input can be read only once.
    const std::string bytes =
        options.into == input.file ? input.bytes.value() : read_input(options.into);
    output.second.text = decode_text(bytes);
    result = export_into(plan, bytes, options.into, input.options);
  } catch (const Failure& failure) {
    sort_by_file(failure.diagnostics(), output);
    return output;
  }
  sort_by_file(result.warnings, output);
  output.json = {{"target", result.framework},       {"into", options.into},
                 {"text", decode_text(result.text)}, {"diff", result.diff},
                 {"not_exported", Json::array()},    {"notes", result.notes}};
  output.text = options.diff ? result.diff : result.text;
  if (result.diff.empty()) {
    output.remarks = fmt::format("{} already has this layout.\n", printable(options.into));
  }
  for (const std::string& note : result.notes) output.remarks += printable(note) + "\n";
  if (!options.output.empty()) {
    output.files = {{options.output, result.text, options.into}};
    const std::string wrote = fmt::format("Wrote {}.\n", printable(options.output));
    options.diff ? output.remarks += wrote : output.text = wrote;
  }
  return output;
}

}  // namespace

Output export_command(const Plan& plan, const Input& input, const ExportOptions& options) {
  if (!options.into.empty()) return export_into_command(plan, input, options);
  const Export result = export_plan(plan, options.target);
  Output output{.json = {{"target", options.target},
                         {"text", result.text},
                         {"not_exported", result.not_exported},
                         {"notes", result.notes}},
                .text = result.text,
                .diagnostics = result.warnings};
  const bool has_comments = result.extension != "json";
  if (!options.output.empty()) {
    output.files = {{options.output, has_comments ? with_export_mark(result.text) : result.text}};
    output.text = fmt::format("Wrote {}.\n", printable(options.output));
  }
  // These are comments in the text, where it has comments and the user sees it.
  if (!options.output.empty() || !has_comments) {
    for (const std::string& note : result.notes) output.remarks += note + "\n";
    output.remarks += line_of("Not set there", result.not_exported);
  }
  return output;
}

Output import_command(const Input& input, const std::string& output_file) {
  const Import result = import_plan(decode_text(input.bytes.value()), input.file, input.options);
  Output output{.json = {{"framework", result.framework},
                         {"plan", result.plan},
                         {"unused", result.unused},
                         {"missing", result.missing}},
                .text = result.plan,
                .diagnostics = result.warnings};
  if (!output_file.empty()) {
    output.files = {{output_file, result.plan}};
    output.text =
        fmt::format("Wrote a plan for {} to {}.\n{}{}", result.framework, printable(output_file),
                    line_of("Still missing", result.missing), line_of("Not used", result.unused));
  }
  return output;
}

}  // namespace meshwright::cli
