#include "ui/report/page.h"

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "ui/report/markup.h"
#include "ui/report/text.h"

namespace meshwright::report {
namespace {

std::string section(std::string_view title, const std::string& body) {
  return fmt::format("<section><h2>{}</h2>{}</section>\n", title, body);
}

std::string note_markup(const std::string& words) { return "<p>" + escaped(words) + "</p>"; }

/// The cells are markup, and the first row is the heading.
std::string table(const std::vector<cli::Row>& rows) {
  std::string markup;
  for (const cli::Row& row : rows) {
    markup += "<tr>";
    for (const std::string& cell : row) {
      markup += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", cell);
    }
    markup += "</tr>";
  }
  return "<table>" + markup + "</table>";
}

/// A `limit` is marked by a line.
std::string bar(const std::vector<Slice>& slices, double whole, Dimension dimension,
                double limit = 0) {
  std::string markup;
  for (const auto& [name, value, color] : slices) {
    markup +=
        fmt::format(R"(<span style="width:{:.3f}%;background:#{:06x}" title="{}: {}"></span>)",
                    100 * value / whole, color, escaped(name), format_quantity(value, dimension));
  }
  if (limit > 0) {
    markup +=
        fmt::format(R"(<span class="limit" style="left:{:.3f}%"></span>)", 100 * limit / whole);
  }
  return fmt::format(R"(<div class="bar">{}</div>)", markup);
}

/// The largest child of each node is open.
std::string children_markup(const CostNode& node, double whole, Dimension dimension) {
  std::string markup;
  for (const CostNode& child : node.children) {
    const std::string row = fmt::format(
        R"(<span class="name">{}</span>{}<span class="figure">{}</span><span class="figure faint">{}</span>)",
        term_markup(child.name), bar({child}, whole, dimension),
        format_quantity(child.value, dimension), cli::percent(child.value / whole));
    markup += child.children.empty() ? fmt::format(R"(<div class="leaf">{}</div>)", row)
                                     : fmt::format("<details{}><summary>{}</summary>{}</details>",
                                                   &child == node.children.data() ? " open" : "",
                                                   row, children_markup(child, whole, dimension));
  }
  return markup;
}

std::string tree_markup(const CostNode& root, Dimension dimension) {
  return fmt::format(R"(<div class="tree">{}</div>)", children_markup(root, root.value, dimension));
}

std::string scaling_markup(const Scaling& scaling) {
  std::string curves;
  for (const Curve& curve : scaling.curves) {
    if (!curve.x.empty()) curves += curve_markup(curve, scaling.own);
  }
  return section(
      "Scaling",
      fmt::format(
          R"(<p class="faint">{} {}</p><div class="halves">{}</div><div class="wraps">{}</div>)",
          scaling.caption, scaling.note, curves, table(scaling.rows)));
}

std::string figures_markup(const Cost& cost, int64_t sampling_steps) {
  const auto figure = [](const std::string& value, const std::string& words, bool alarms = false) {
    return fmt::format(R"(<div class="{}"><b>{}</b>{}</div>)", alarms ? "alarm" : "", value, words);
  };
  const Memory& memory = cost.memory;
  std::string markup =
      figure(cli::seconds(cost.time.step), cost.serving ? "a step, for each token" : "a step");
  if (const auto& serving = cost.serving) {
    markup += figure(cli::seconds(serving->prefill), "to the first token");
    markup += figure(format_count(serving->max_requests), "requests fit at once");
  }
  if (sampling_steps > 0) {
    markup += figure(cli::seconds(cost.latency(sampling_steps)),
                     "for " + format_count(sampling_steps, "step") +
                         (cost.other_parts > 0 ? " and the other parts" : ""));
  }
  markup += figure(cli::bytes(memory.reserved),
                   fmt::format("of {} free: it {}", cli::bytes(memory.available),
                               memory.verdict() == Verdict::tight ? "is tight"
                               : memory.fits()                    ? "fits"
                                                                  : "does not fit"),
                   !memory.fits());
  markup += figure(cli::percent(cost.mfu), term_markup("MFU"));
  if (cost.tokens_per_second > 0) {
    markup += figure(cli::magnitude(cost.tokens_per_second), "tokens a second");
  }
  return R"(<section class="figures">)" + markup + "</section>\n";
}

std::string traffic_table(const Explanation& explanation) {
  std::vector<cli::Row> rows = traffic_rows(explanation);
  for (cli::Row& row : rows) {
    for (std::string& cell : row) {
      cell = is_slow_link(cell) ? fmt::format(R"(<span class="alarm">{}</span>)", term_markup(cell))
                                : term_markup(cell);
    }
  }
  return table(rows);
}

std::string time_markup(const Explanation& explanation, const CostNode& tree) {
  const StepTime& time = explanation.cost.time;
  const std::vector<Slice> slices = time_slices(explanation);
  return fmt::format(
      R"({}<p class="faint">For a rank{}. Communication that is busy but not exposed is hidden )"
      R"(behind compute.</p><div class="halves">{}{}</div>)",
      bar(slices, time.step, Dimension::seconds),
      explanation.stages.size() > 1 ? fmt::format(" of stage {}, the busiest", time.stage) : "",
      tree_markup(tree, Dimension::seconds),
      explanation.traffic.empty() ? "" : traffic_table(explanation));
}

std::string memory_markup(const Explanation& explanation, const CostNode& tree) {
  const Memory& worst = explanation.cost.memory;
  const double whole = std::max(worst.reserved, worst.available);
  const auto bar_of = [&](const Memory& memory) {
    return bar(slices_of(memory), whole, Dimension::bytes, memory.available);
  };
  const bool has_stages = explanation.stages.size() > 1;
  std::string stages;
  for (const Memory& memory : explanation.stages) {
    stages += fmt::format(
        R"(<tr><td>stage {}</td><td class="wide">{}</td><td class="{}">{}</td></tr>)", memory.stage,
        bar_of(memory), memory.fits() ? "" : "alarm", cli::bytes(memory.reserved));
  }
  return fmt::format(
      R"({}<p class="faint">At the peak{}. The line marks the {} that a GPU has free.</p>)"
      R"(<div class="halves">{}<table>{}</table></div>)",
      bar_of(worst), has_stages ? fmt::format(" of stage {}, the fullest", worst.stage) : "",
      cli::bytes(worst.available), tree_markup(tree, Dimension::bytes), has_stages ? stages : "");
}

std::string parts_markup(const Explanation& explanation, const Workload& workload) {
  const std::vector<cli::Row> rows = part_rows(explanation);
  if (rows.empty()) return "";
  std::string markup = table(rows);
  for (const std::string& note : part_notes(explanation, workload)) {
    markup += fmt::format(R"(<p class="faint">{}</p>)", escaped(note));
  }
  return section("Parts", markup);
}

std::string warnings_markup(const Picture& picture) {
  std::string markup;
  for (const Diagnostics* list : {&picture.plan.warnings, &picture.reasons}) {
    for (const Diagnostic& warning : *list) {
      markup += fmt::format(R"(<p><b class="alarm">{}</b> {}; {}</p>)", escaped(warning.rule),
                            escaped(warning.message), escaped(warning.help));
    }
  }
  return markup.empty() ? "" : section("Warnings", markup);
}

std::string lines_markup(const ScriptReport& script) {
  std::vector<cli::Row> rows = line_rows(script);
  for (cli::Row& row : rows) {
    for (std::string& cell : row) {
      cell = (cell.starts_with(' ') ? "&emsp;" : "") + escaped(cell);
    }
  }
  return table(rows);
}

/// What a page has from a plan's model, or else from a script. The first three are plain text.
struct PageSubject {
  std::string name;
  std::string summary;
  std::string layout;
  std::string after_memory;
};

std::string document_of(const Picture& picture, const PageSubject& subject) {
  const Explanation& explanation = picture.explanation.value();
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="generator" content="Meshwright">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}: {1}</title><style>{2}</style></head>
<body><h1>{1}</h1><p>{3}</p><p class="faint">Predicted by Meshwright for {4}.</p>
{5}</body></html>
)",
      escaped(subject.name), describe_mesh(picture.layout), style_sheet(), escaped(subject.summary),
      subject.layout,
      figures_markup(explanation.cost, picture.plan.workload.steps) + warnings_markup(picture) +
          section("Mesh", mesh_markup(picture)) +
          section("Time", note_markup(time_range_note(picture)) +
                              time_markup(explanation, picture.trees.time)) +
          section("Memory", note_markup(memory_note(explanation.cost.memory) + " " +
                                        host_note(explanation.cost.host)) +
                                memory_markup(explanation, picture.trees.memory)) +
          subject.after_memory + section("Timeline", timeline_markup(picture)) +
          section("Plan", "<pre>" + escaped(picture.plan.text) + "</pre>"));
}

}  // namespace

std::string page_of(const Plan& plan) {
  const Picture picture = picture_of(plan);
  const Model& model = plan.model.value();
  return document_of(picture,
                     {.name = model.name,
                      .summary = cli::describe_job(model, plan.workload, plan.cluster),
                      .layout = describe_layout(picture.layout),
                      .after_memory = parts_markup(picture.explanation.value(), plan.workload) +
                                      scaling_markup(scaling_of(picture))});
}

std::string page_of(const Picture& picture, const ScriptReport& script) {
  std::string sections = section("Lines that hold most memory at the peak", lines_markup(script));
  std::string stand_ins;
  for (const std::string& each : script.stand_ins) stand_ins += note_markup(each);
  if (!stand_ins.empty()) sections += section("Stand-ins", stand_ins);
  return document_of(picture, {script.name, describe_script(script, picture.cluster),
                               describe_mesh(picture.layout), sections});
}

}  // namespace meshwright::report
