#include "ui/cli/ci_formats.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <sstream>

#include <boost/property_tree/ptree.hpp>
#include <boost/property_tree/xml_parser.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ui/commands/diagnostic_text.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

using Tree = boost::property_tree::ptree;

/// Adds the case of one area to `suite`, and returns the name of the element with its outcome.
std::string add_case(Tree& suite, const FileReport& report, std::string_view name, bool strict) {
  Tree& test = suite.add("testcase", "");
  test.put("<xmlattr>.classname", printable(report.file));
  test.put("<xmlattr>.name", name);
  test.put("<xmlattr>.file", printable(report.file));

  Diagnostics found;
  std::ranges::copy_if(report.diagnostics, std::back_inserter(found),
                       [&](const Diagnostic& diagnostic) { return area(diagnostic) == name; });
  const std::string text = as_text(found, report.file, "");
  const auto fault = std::ranges::find_if(
      found, [&](const Diagnostic& diagnostic) { return fails(diagnostic, strict); });
  if (fault != found.end()) {
    if (!fault->sites.empty()) {
      test.put("<xmlattr>.file", printable(fault->sites.front().file));
      test.put("<xmlattr>.line", fault->sites.front().line);
    }
    Tree& failure = test.put("failure", text);
    failure.put("<xmlattr>.type", fault->rule);
    failure.put("<xmlattr>.message", printable(fault->message));
    return "failure";
  }
  const auto skipped = std::ranges::find(report.skipped, name, &Skipped::area);
  if (skipped != report.skipped.end())
    test.put("skipped.<xmlattr>.message", printable(skipped->why));
  if (!found.empty()) test.put("system-out", text);
  return skipped != report.skipped.end() ? "skipped" : "";
}

/// As the runner reads it back. In a property, `:` and `,` would end the value.
std::string escaped(std::string_view text, std::string_view also = "") {
  std::string result;
  for (const char c : text) {
    const bool is_special = c == '%' || c == '\r' || c == '\n' || also.find(c) != also.npos;
    result += is_special ? fmt::format("%{:02X}", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

}  // namespace

std::string as_junit(const std::vector<FileReport>& reports, bool strict) {
  Tree document;
  Tree& suites = document.put("testsuites", "");
  suites.put("<xmlattr>.name", "meshwright check");
  std::map<std::string, int64_t> totals;
  const auto put_counts = [](Tree& element, size_t tests, std::map<std::string, int64_t>& counts) {
    element.put("<xmlattr>.tests", tests);
    element.put("<xmlattr>.failures", counts["failure"]);
    element.put("<xmlattr>.errors", 0);
    element.put("<xmlattr>.skipped", counts["skipped"]);
  };
  for (const FileReport& report : reports) {
    Tree& suite = suites.add("testsuite", "");
    suite.put("<xmlattr>.name", printable(report.file));
    std::map<std::string, int64_t> counts;
    for (const std::string_view name : kAreas) {
      const std::string outcome = add_case(suite, report, name, strict);
      ++counts[outcome];
      ++totals[outcome];
    }
    put_counts(suite, kAreas.size(), counts);
  }
  put_counts(suites, kAreas.size() * reports.size(), totals);

  std::ostringstream xml;
  write_xml(xml, document, boost::property_tree::xml_writer_make_settings<std::string>(' ', 2));
  return xml.str();
}

std::string as_github(const FileReport& report, bool strict) {
  std::string commands;
  const auto annotate = [&](std::string_view level, std::string_view file, int line,
                            std::string_view title, std::string_view message) {
    commands += fmt::format("::{} file={},{}title={}::{}\n", level, escaped(printable(file), ":,"),
                            line > 0 ? fmt::format("line={},", line) : "", title, escaped(message));
  };
  for (const Diagnostic& diagnostic : report.diagnostics) {
    const char* level = fails(diagnostic, strict) ? "error" : "warning";
    const std::string message =
        fmt::format("{}\n{}", printable(diagnostic.message), fmt::join(notes_of(diagnostic), "\n"));
    for (const auto& [file, line, ranks] : diagnostic.sites) {
      annotate(level, file, line, diagnostic.rule,
               fmt::format("{}\nat this line: {}", message, format_ranks(ranks)));
    }
    if (diagnostic.sites.empty())
      annotate(level, report.file, diagnostic.line, diagnostic.rule, message);
  }
  std::vector<std::string> skipped;
  skipped.reserve(report.skipped.size());
  for (const auto& [area, why] : report.skipped) {
    skipped.push_back(fmt::format("{}: {}", area, printable(why)));
  }
  if (!skipped.empty())
    annotate("notice", report.file, 0, "skipped", fmt::to_string(fmt::join(skipped, "\n")));
  return commands;
}

}  // namespace meshwright::cli
