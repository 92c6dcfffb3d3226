#include <fmt/format.h>

#include "planner/base/files.h"
#include "sim/record/program/script_cost.h"
#include "sim/rules/rules.h"
#include "ui/commands/commands.h"
#include "ui/commands/explanation_output.h"
#include "ui/report/page.h"
#include "ui/report/script_report.h"

namespace meshwright::cli {
namespace {

/// The cost of stages that would hang means nothing.
void require_matching(const Program& program) {
  Diagnostics faults = verify(program);
  for (Diagnostic& fault : faults) {
    fault.key.clear();
    fault.help += "; `meshwright check` of the script, with a small model, names the lines";
  }
  throw_if_errors(faults);
}

Json lines_json(const std::vector<LineMemory>& lines, bool are_the_users) {
  Json all = Json::array();
  for (const auto& [at, by_use, within] : lines) {
    Json line{{"file", at.file}, {"line", at.line}, {"bytes", whole(total(by_use))}};
    if (are_the_users) line["within"] = lines_json(within, false);
    all.push_back(line);
  }
  return all;
}

Json script_json(const Plan& plan, const Layout& layout, const report::ScriptReport& script) {
  Json json{{"parameters", script.parameters ? Json(*script.parameters) : Json()}};
  json.update(explanation_json(plan, layout, script.explanation));
  if (!script.tokens) json["tokens_per_s"] = nullptr;
  json["peak_lines"] = lines_json(script.lines, true);
  json["stand_ins"] = script.stand_ins;
  return json;
}

std::string script_text(const Plan& plan, const Layout& layout,
                        const report::ScriptReport& script) {
  const Explanation& explanation = script.explanation;
  std::string text =
      fmt::format("{}as {}\n\n{}\n{}\nThe lines that hold most at the peak{}:\n{}",
                  describe_script(script, plan.cluster.value()), describe_mesh(layout),
                  time_text(explanation), memory_text(explanation, {}, plan.workload.extra_memory),
                  layout.pp() > 1 ? fmt::format(" of stage {}", explanation.cost.memory.stage) : "",
                  table(line_rows(script), "lrrl"));
  if (!script.stand_ins.empty()) text += "\nStand-ins:\n";
  for (const std::string& each : script.stand_ins) text += fmt::format("  {}\n", printable(each));
  return text;
}

ScriptProgram record(const Plan& plan, const Script& script) {
  if (!plan.cluster) {
    throw Failure(Diagnostic{.rule = "input.missing_key",
                             .key = "cluster",
                             .message = "the plan does not say what the script runs on",
                             .help = "add a `cluster`, as in `cluster: {gpu: h100, nodes: 4}`"});
  }
  return script_program(plan, layout_for_script(plan), script);
}

report::ScriptReport report_of(const Plan& plan, const Script& script,
                               const ScriptProgram& recorded) {
  require_matching(recorded.program);
  const Explanation explanation = explain(recorded, plan.cluster.value(), layout_for_script(plan),
                                          plan.runtime, plan.workload.extra_memory);
  return {script.words[script.words.front().starts_with('-') ? 1 : 0],
          recorded.parameters,
          recorded.tokens,
          explanation,
          lines_at_peak(recorded, explanation.cost.memory.stage),
          recorded.stand_ins};
}

report::Picture drawn(const Plan& plan, const report::ScriptReport& shown,
                      const ScriptProgram& recorded) {
  return report::picture_of(plan, layout_for_script(plan), shown,
                            timeline_of(recorded, plan.cluster.value()));
}

}  // namespace

report::Picture script_picture(const Plan& plan, const Script& script) {
  const ScriptProgram recorded = record(plan, script);
  return drawn(plan, report_of(plan, script, recorded), recorded);
}

Output explain_script_command(const Plan& plan, const Script& script,
                              const ExplainOptions& options) {
  const ScriptProgram recorded = record(plan, script);
  if (options.program) return program_text_output(recorded.program);
  const report::ScriptReport shown = report_of(plan, script, recorded);
  if (!options.html.empty() || !options.trace.empty()) {
    const report::Picture picture = drawn(plan, shown, recorded);
    if (!options.trace.empty()) write_file(options.trace, chrome_trace(*picture.recorded));
    if (!options.html.empty()) write_file(options.html, page_of(picture, shown));
  }
  const Layout layout = layout_for_script(plan);
  return {script_json(plan, layout, shown), script_text(plan, layout, shown),
          shown.explanation.warnings};
}

}  // namespace meshwright::cli
