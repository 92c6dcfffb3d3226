// The commands, for meshwright/__init__.py. Each gives the report that `--format json` prints.
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "planner/base/document.h"
#include "planner/base/files.h"
#include "planner/interop/open_plan.h"
#include "ui/commands/answer.h"

namespace meshwright::cli {
namespace {

namespace nb = nanobind;

/// An `Input`: the file, its text unless that is to be read, and the options for reading it.
using Given = std::tuple<std::string, std::optional<std::string>, std::vector<std::string>,
                         std::string, std::string, std::vector<std::string>>;
/// As JSON, and its diagnostics as text. Bytes, since they quote whatever the file holds.
using Report = std::tuple<nb::bytes, nb::bytes>;

/// A signal's handler has raised. It is no `std::exception`, which `answer` would report.
struct Interrupted {};

nb::bytes as_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

Input input_of(const Given& given) {
  const auto& [file, source, set, from, recipe, ignored] = given;
  return {file, source, {.from = from, .set = set, .recipe = recipe, .ignored = ignored}};
}

Report report(const Command& command, const Input& input, bool strict = false) {
  Answer result;
  try {
    const nb::gil_scoped_release others_may_run;
    result = answer(command, input);
  } catch (const Interrupted&) {
    throw nb::python_error();
  }
  return {as_bytes(as_json(result.output, input.file, strict)),
          as_bytes(diagnostics_text(result, input.file))};
}

Report plan(const Given& given, int top, bool exhaustive, bool ignore_layout) {
  Input input = input_of(given);
  PlanOptions options;
  options.search.top = top;
  options.search.exhaustive = exhaustive;
  options.ignores_layout = input.options.ignores_layout = ignore_layout;
  return report({[&](const Plan& plan, auto&) { return plan_command(plan, options); }}, input);
}

Report ranks(const Given& given) {
  return report({[](const Plan& plan, auto&) { return ranks_command(plan, OutputFormat::json); }},
                input_of(given));
}

Report explain(const Given& given) {
  return report({[](const Plan& plan, auto&) { return explain_command(plan, {}); }},
                input_of(given));
}

Report check(const Given& given, std::optional<bool> numeric, bool strict) {
  const CheckOptions options{!numeric ? Numeric::automatic : *numeric ? Numeric::on : Numeric::off};
  const auto checked = [&](const Plan& plan, auto&) {
    return check_command(plan, options, strict);
  };
  return report({.answer = checked, .is_check = true}, input_of(given), strict);
}

/// The words after `--`, the interpreter, and whether it may use the network.
using GivenScript = std::tuple<std::vector<std::string>, std::string, bool>;

Script script_of(const GivenScript& given) {
  const auto raise_if_interrupted = [] {
    const nb::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) throw Interrupted{};
  };
  return {std::get<0>(given), std::get<1>(given), std::get<2>(given), raise_if_interrupted};
}

Report explain_script(const Given& given, const GivenScript& script) {
  const auto explained = [&](const Plan& plan, auto&) {
    return explain_script_command(plan, script_of(script), {});
  };
  return report({explained}, input_of(given));
}

Report check_script(const Given& given, const GivenScript& script,
                    const std::optional<std::string>& reference, int64_t steps, bool strict) {
  const auto checked = [&](const Plan& plan, auto&) {
    return check_script_command(plan, script_of(script), {reference, steps}, strict);
  };
  return report({.answer = checked, .is_check = true}, input_of(given), strict);
}

Report hang(const std::string& dumps, const std::optional<Given>& given, bool strict) {
  const auto found = [&](const Plan& plan, auto&) {
    return hang_command(dumps, given ? &plan : nullptr);
  };
  return report({.answer = found, .file_is_optional = !given}, given ? input_of(*given) : Input{},
                strict);
}

Report export_to(const Given& given, const std::string& target, const std::string& into) {
  const auto exported = [&](const Plan& plan, const Input& input) {
    return export_command(plan, input, {target, into});
  };
  return report({exported}, input_of(given));
}

/// A fault that Python found, worded as all others are.
Report fault(const std::string& rule, const std::string& message, const std::string& help,
             const std::vector<Rank>& ranks) {
  const auto found = [&](auto&) {
    return Output{
        .diagnostics = {{.rule = rule, .message = message, .help = help, .ranks = ranks}}};
  };
  return report({.convert = found}, {"your code", ""});
}

/// The plan with the keys of one section replaced by those of `changes`, which is JSON.
nb::bytes amended(const Given& given, const std::string& section, const std::string& changes) {
  const Input input = input_of(given);
  std::string text = input.bytes ? *input.bytes : read_text(input.file);
  if (kind_of_input(text, input.file) != FileKind::plan) text = open_plan(text, input.file).text;
  YAML::Node document = parse_document(text);
  YAML::Node keys = document[section].IsMap() ? YAML::Clone(document[section]) : YAML::Node();
  for (const auto& entry : parse_document(changes)) keys[entry.first.Scalar()] = entry.second;
  keys.SetStyle(YAML::EmitterStyle::Block);
  document.remove(section);
  document[section] = keys;
  document.SetStyle(YAML::EmitterStyle::Block);
  return as_bytes(YAML::Dump(document));
}

}  // namespace
}  // namespace meshwright::cli

NB_MODULE(_native, module) {
  using namespace meshwright::cli;
  using nanobind::arg;
  module.attr("version") = MESHWRIGHT_VERSION;
  module.def("plan", plan, arg("given"), arg("top"), arg("exhaustive"), arg("ignore_layout"));
  module.def("ranks", ranks, arg("given"));
  module.def("explain", explain, arg("given"));
  module.def("check", meshwright::cli::check, arg("given"), arg("numeric").none(), arg("strict"));
  module.def("explain_script", explain_script, arg("given"), arg("script"));
  module.def("check_script", meshwright::cli::check_script, arg("given"), arg("script"),
             arg("reference").none(), arg("steps"), arg("strict"));
  module.def("hang", hang, arg("dumps"), arg("given").none(), arg("strict"));
  module.def("export", export_to, arg("given"), arg("target"), arg("into"));
  module.def("fault", fault, arg("rule"), arg("message"), arg("help"), arg("ranks"));
  module.def("amended", amended, arg("given"), arg("section"), arg("changes"));
}
