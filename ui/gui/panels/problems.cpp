#include <fmt/format.h>

#include "ui/gui/actions.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

void draw_numeric_check(Ui& ui, NumericCheck& numeric) {
  if (numeric.busy()) {
    const float share = (static_cast<float>(numeric.phase()) + 0.5F) / 3;
    ImGui::ProgressBar(share, {-1, 0}, numeric.progress().c_str());
  } else if (!numeric.verdict().empty()) {
    paragraph(numeric.verdict(), numeric.passed() ? ui.theme().good : ui.theme().error);
  }
}

void draw_problem(Ui& ui, ProblemsPanel& panel, const Diagnostic& problem) {
  const bool is_held = panel.held == problem.message;
  ImGui::BeginGroup();
  draw_diagnostic(ui, problem);
  for (const CallSite& site : problem.sites) {
    paragraph(fmt::format("{}: {}", format_ranks(site.ranks),
                          report::short_place({site.file, site.line})),
              ui.theme().text);
  }
  if (!problem.ranks.empty()) {
    text(is_held
             ? "Lit in the mesh; click to let go"
             : fmt::format("Show {} in the mesh", format_count(std::ssize(problem.ranks), "rank")),
         ui.theme().accent);
  }
  ImGui::EndGroup();
  landmark(ui, problem.rule);
  if (problem.ranks.empty()) return;
  const bool is_hovered = ImGui::IsItemHovered();
  if (is_hovered || (is_held && ui.lit_ranks.empty())) ui.lit_ranks = problem.ranks;
  if (is_hovered) ImGui::SetMouseCursor(ImGuiMouseCursor_Hand);
  if (ImGui::IsItemClicked()) {
    panel.held = is_held ? "" : problem.message;
    ui.wanted_tab = Tab::mesh;
  }
}

}  // namespace

void draw_problems(Ui& ui, ProblemsPanel& panel) {
  Evaluation& shown = ui.session.shown();
  const Diagnostics& problems = shown.problems();
  NumericCheck& numeric = shown.numeric();
  ui.lit_ranks.clear();
  // What a recording found is why it was opened.
  if (shown.is_recorded() && !problems.empty() && panel.document != ui.session.document()) {
    panel.document = ui.session.document();
    panel.held = problems.front().message;
  }
  {
    const ScopedFont font(ui.fonts.bold);
    ImGui::AlignTextToFramePadding();
    text(problems.empty() ? "Problems" : fmt::format("Problems ({})", problems.size()));
  }
  const char* label = numeric.busy() ? "Cancel the check" : "Numeric check";
  align_right(button_width(label));
  ImGui::BeginDisabled(!shown.is_current() || shown.is_recorded());
  if (button(ui, label)) numeric.busy() ? numeric.cancel() : check_numerically(ui);
  ImGui::EndDisabled();
  explain_term("numeric check");

  ImGui::BeginChild("list");
  draw_numeric_check(ui, numeric);
  if (shown.is_recorded() && shown.picture() && shown.picture()->recorded) {
    paragraph("It is only costed. `meshwright check PLAN -- SCRIPT` looks for faults.",
              ui.theme().faint);
  } else if (problems.empty() && shown.is_checked()) {
    paragraph(shown.is_recorded() ? "✓ The report lists no fault."
                                  : "✓ The layout breaks no static rule.",
              ui.theme().good);
  }
  for (const Diagnostic& problem : problems) {
    if (&problem != problems.data()) ImGui::Separator();
    draw_problem(ui, panel, problem);
  }
  ImGui::EndChild();
}

}  // namespace meshwright::gui
