#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "exec/interrupt.h"
#include "ui/cli/arguments.h"
#include "ui/cli/ci_formats.h"
#include "ui/cli/plan_files.h"
#include "ui/commands/diagnostic_text.h"
#include "ui/commands/progress.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

/// A standard stream that the caller closed would give its number to the next socket, and the
/// report would go there. One that is open only for reading keeps the number, and still refuses
/// writes.
void reserve_standard_streams() {
  int spare = 0;
  while (spare >= 0 && spare <= STDERR_FILENO) spare = open("/dev/null", O_RDONLY);
  close(spare);
}

void print_report(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the report");
  }
}

bool shares_an_output(const Arguments& arguments) {
  const auto is_asked_for = [](const OutputPath& output) { return !output.path.empty(); };
  return arguments.files.size() > 1 && arguments.command.outputs &&
         std::ranges::any_of(arguments.command.outputs(), is_asked_for);
}

Answer answer_file(size_t index, const Arguments& arguments) {
  const std::string& file = arguments.files[index];
  const size_t count = arguments.files.size();
  if (shares_an_output(arguments)) {
    return {{.diagnostics = {{.rule = "input.overwrite",
                              .message = fmt::format("{} files would write to one path", count),
                              .help = "give one file at a time when a result is written"}}}};
  }
  const Progress progress(
      count > 1 ? fmt::format("{} {} of {}, {}", arguments.name, index + 1, count, file)
                : fmt::format("{} {}", arguments.name, file));
  // Ranks say for themselves how far they are, and so does a window.
  const bool has_window = arguments.name == "ui" && arguments.ui.screenshot.empty();
  std::optional<ProgressDisplay> display;
  const bool has_ranks =
      arguments.command.worker_group != nullptr || !arguments.script.words.empty();
  if (!has_ranks && !has_window) display.emplace();
  return answer(arguments.command, {file, arguments.source, arguments.reading});
}

void expand_folders(Arguments& arguments) {
  PlanFiles found;
  {
    const ProgressDisplay display;
    found = plan_files(arguments.files);
  }
  std::fputs(found.skipped.c_str(), stderr);
  arguments.files = std::move(found.files);
}

/// Prints what it can at once; JUnit is one document for all files.
FileReport print(Answer& result, const std::string& file, const Arguments& arguments) {
  Output& output = result.output;
  if (output.is_silent) return {file, output.diagnostics};

  FileReport report{file, output.diagnostics, output.skipped};
  if (output.json.empty() && output.text.empty()) {
    for (const auto& area : arguments.command.blank.value("skipped", Json::array())) {
      report.skipped.push_back({area, "the file could not be checked"});
    }
  }
  if (arguments.format == OutputFormat::json) {
    for (const auto& entry : arguments.command.blank.items()) {
      if (!output.json.contains(entry.key())) output.json[entry.key()] = entry.value();
    }
    if (arguments.files.size() > 1) output.is_anonymous = false;
    print_report(as_json(output, file, arguments.strict) + "\n");
  } else if (arguments.format == OutputFormat::github) {
    print_report(as_github(report, arguments.strict));
  } else if (arguments.format == OutputFormat::text) {
    std::fputs((diagnostics_text(result, file) + output.remarks).c_str(), stderr);
    const bool several = arguments.files.size() > 1 && !output.text.empty();
    print_report((several ? printable(file) + ": " : "") + output.text);
  }
  return report;
}

int look_up(const Arguments& arguments) {
  try {
    print_report(arguments.lookup());
    return 0;
  } catch (const Failure& failure) {
    std::fputs(as_text(failure.diagnostics(), "", "").c_str(), stderr);
    return kUsageError;
  }
}

int main(int argc, char** argv) {
  reserve_standard_streams();
  Arguments arguments;
  if (const auto status = parse_arguments(argc, argv, arguments)) return *status;
  if (arguments.lookup) return look_up(arguments);
  if (arguments.command.takes_folders) expand_folders(arguments);

  std::vector<FileReport> reports;
  int worst = 0;
  int64_t failed = 0;
  for (size_t index = 0; index < arguments.files.size(); ++index) {
    Answer result = answer_file(index, arguments);
    reports.push_back(print(result, arguments.files[index], arguments));
    const int status = exit_status(result.output, arguments.strict);
    if (arguments.format == OutputFormat::text && shares_an_output(arguments)) return status;
    worst = std::max(worst, status);
    failed += status != 0 ? 1 : 0;
    honor_interrupt();
  }
  if (arguments.format == OutputFormat::junit) print_report(as_junit(reports, arguments.strict));
  if (reports.size() > 1 && arguments.format != OutputFormat::json) {
    std::fputs(fmt::format("{} of {} files failed\n", failed, reports.size()).c_str(), stderr);
  }
  return worst;
}

}  // namespace
}  // namespace meshwright::cli

int main(int argc, char** argv) {
  try {
    return meshwright::cli::main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "meshwright: %s\n", error.what());
    return meshwright::cli::kUsageError;
  }
}
