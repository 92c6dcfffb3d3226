#include <cmath>

#include <fmt/format.h>

#include "ui/gui/actions.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

/// A large figure, and beside it its name and a remark.
void tile(Ui& ui, std::string_view term, const std::string& value, const std::string& remark,
          report::Rgb color) {
  ImGui::BeginGroup();
  {
    const ScopedFont font(ui.fonts.bold, kLargeText);
    ImGui::SetCursorPosY(ImGui::GetCursorPosY() + em(0.06F));
    text(value, color);
  }
  ImGui::EndGroup();
  explain_term(term);
  ImGui::SameLine();
  {
    const ScopedFont font(nullptr, kSmallText);
    text(fmt::format("{}\n{}", term, remark), ui.theme().faint);
  }
  explain_term(term);
  ImGui::SameLine(0, em(1.8F));
}

std::string step_remark(Ui& ui, double step) {
  const std::vector<Candidate>& rows = ui.session.candidates().rows;
  if (rows.empty() || !ui.session.shown().is_current()) return "predicted";
  if (ui.session.shown_candidate() == 0U) return "the best candidate";
  const double excess = step / rows.front().cost.ranked_seconds() - 1;
  if (std::abs(excess) < 5e-4) return "the same as #1";
  return fmt::format("{} {} than #1", cli::percent(std::abs(excess)),
                     excess > 0 ? "slower" : "faster");
}

float buttons_width(const Ui& ui) {
  return button_width("Pin") + (ui.session.job_file().empty()
                                    ? 0
                                    : button_width("Apply…") + ImGui::GetStyle().ItemSpacing.x);
}

void draw_figures(Ui& ui, const report::Picture& picture, report::Rgb color) {
  const Cost& cost = picture.explanation.value().cost;
  const Memory& memory = cost.memory;
  tile(ui, "step", cli::seconds(cost.time.step), step_remark(ui, cost.ranked_seconds()), color);
  tile(ui, "memory", cli::bytes(memory.reserved),
       fmt::format("{} {}",
                   memory.verdict() == Verdict::tight ? "tight in"
                   : memory.fits()                    ? "fits in"
                                                      : "overflows",
                   cli::bytes(memory.available)),
       memory.fits() ? color : ui.theme().error);
  const auto has_room = [&](float tile_width) {
    return ImGui::GetContentRegionAvail().x >= em(tile_width) + buttons_width(ui);
  };
  if (!has_room(cost.serving ? 11 : 9)) return;
  if (cost.serving) {
    tile(ui, "prefill", cli::seconds(cost.serving->prefill), "of one request", color);
  } else {
    tile(ui, "MFU", cli::percent(cost.mfu), "of the peak", color);
  }
  if (!has_room(12)) return;
  if (const int64_t steps = picture.plan.workload.steps; steps > 0) {
    tile(ui, "latency", cli::seconds(cost.latency(steps)), "of " + format_count(steps, "step"),
         color);
  } else if (cost.tokens_per_second > 0) {
    tile(ui, "tokens/s", cli::magnitude(cost.tokens_per_second), "in all", color);
  }
}

}  // namespace

void draw_headline(Ui& ui) {
  const Evaluation& shown = ui.session.shown();
  const Theme& theme = ui.theme();
  if (!shown.picture()) return text("Searching…", theme.faint);
  const report::Picture& picture = *shown.picture();
  const bool is_stale = !shown.is_sound() || ui.session.awaits_search();
  {
    const ScopedFont font(ui.fonts.bold);
    text(report::job_name(picture), is_stale ? theme.faint : theme.text);
  }
  ImGui::SameLine(0, em(0.8F));
  if (is_stale) {
    text(shown.is_sound() ? "Searching; this is the layout from before your edit."
                          : "The plan has a fault; this is its last state without one.",
         theme.warning);
  } else {
    const std::string layout = picture.explanation && picture.plan.model
                                   ? describe_layout(picture.layout)
                                   : describe_mesh(picture.layout);
    elided(layout, theme.faint);
    tooltip(layout);
  }

  ImGui::Spacing();
  if (picture.explanation) {
    draw_figures(ui, picture, is_stale ? theme.faint : theme.text);
  } else {
    const ScopedFont font(ui.fonts.bold, kLargeText);
    const bool has_faults = has_errors(shown.problems());
    text(!shown.is_recorded() ? "This layout cannot be costed"
         : has_faults         ? "The job has a fault"
                              : "No fault was found",
         shown.is_recorded() && !has_faults ? theme.good : theme.error);
  }
  align_right(buttons_width(ui));
  if (!ui.session.job_file().empty()) {
    if (button(ui, "Apply…")) ask_to_apply(ui);
    tooltip("Shows how your script would change for this layout, and saves it (Ctrl+E).");
    ImGui::SameLine();
  }
  ImGui::BeginDisabled(!can_pin(ui));
  if (button(ui, "Pin")) pin(ui);
  ImGui::EndDisabled();
  tooltip("Keeps this layout under Compare (Ctrl+P).");
}

}  // namespace meshwright::gui
