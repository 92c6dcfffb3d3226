#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <imgui.h>
#include <imgui_stdlib.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

/// The keys that the search keeps, out of those that are kept or on screen.
void draw_kept(Ui& ui) {
  const Keys kept = ui.session.history().now().kept;
  const std::string label =
      kept.empty() ? "Keep…" : fmt::format("Keeps {}…", format_count(std::ssize(kept), "key"));
  if (ImGui::Button((label + "###keeps").c_str())) ImGui::OpenPopup("kept");
  explain_term("keeps");
  if (!kept.empty()) {
    ImGui::SameLine();
    if (button(ui, "Search all")) ui.session.keep({});
    tooltip("Lets every key of the layout vary, also those that the file has.");
  }
  if (!ImGui::BeginPopup("kept")) return;
  text("The search keeps:", ui.theme().faint);
  Keys offered = kept;
  offered.insert(ui.session.shown().keys().begin(), ui.session.shown().keys().end());
  for (const auto& [key, value] : offered) {
    if (!key.starts_with("layout.")) continue;
    bool is_kept = kept.contains(key);
    if (ImGui::Checkbox(("##" + key).c_str(), &is_kept)) {
      Keys next = kept;
      if (next.erase(key) == 0) next.emplace(key, value);
      ui.session.keep(next);
    }
    ImGui::SameLine();
    text(fmt::format("{}: {:.60}", key.substr(key.find('.') + 1), value));
  }
  ImGui::EndPopup();
}

void draw_toolbar(Ui& ui, CandidatesPanel& panel, size_t listed) {
  Session& session = ui.session;
  {
    const ScopedFont font(ui.fonts.bold);
    ImGui::AlignTextToFramePadding();
    text("Candidates");
  }
  ImGui::SameLine();
  ImGui::SetNextItemWidth(em(11));
  ImGui::InputTextWithHint("##filter", "filter: tp 8, -zero 3", &panel.filter);
  landmark(ui, "filter");
  explain_term("filter");
  ImGui::SameLine();
  draw_kept(ui);
  ImGui::SameLine();
  if (session.is_searching()) {
    if (button(ui, "Cancel the search")) session.cancel_search();
    ImGui::SameLine();
    ImGui::ProgressBar(static_cast<float>(session.search_progress()), {em(8), 0});
  } else if (session.candidates().rows.empty()) {
    if (button(ui, "Search again")) session.restart_search();
  } else {
    text(fmt::format("{} of {}", listed, format_count(session.candidates().considered, "layout")),
         ui.theme().faint);
  }
}

void draw_heading(Ui& ui, CandidatesPanel& panel) {
  const std::array<std::pair<const char*, float>, 5> headings{{{"#", em(2.1F)},
                                                               {"step", em(3.4F)},
                                                               {"MFU", em(2.8F)},
                                                               {"memory", em(4.4F)},
                                                               {"layout", 0}}};
  for (const auto& [name, width] : headings) {
    ImGui::TableSetupColumn(
        name, width > 0 ? ImGuiTableColumnFlags_WidthFixed : ImGuiTableColumnFlags_WidthStretch,
        width);
  }
  ImGui::TableSetupScrollFreeze(0, 1);
  ImGui::TableNextRow(ImGuiTableRowFlags_Headers);
  for (const auto& [name, width] : headings) {
    ImGui::TableNextColumn();
    ImGui::PushStyleColor(ImGuiCol_Text, packed(ui.theme().faint));
    ImGui::TableHeader(name);
    ImGui::PopStyleColor();
    explain_term(name);
  }
  if (const ImGuiTableSortSpecs* sort = ImGui::TableGetSortSpecs(); sort && sort->SpecsCount > 0) {
    panel.column = static_cast<Column>(sort->Specs->ColumnIndex);
    panel.descending = sort->Specs->SortDirection == ImGuiSortDirection_Descending;
  }
}

/// Returns the place of the candidate that was clicked.
std::optional<size_t> draw_table(Ui& ui, CandidatesPanel& panel,
                                 const std::vector<size_t>& places) {
  const auto flags = ImGuiTableFlags_Sortable | ImGuiTableFlags_ScrollY | ImGuiTableFlags_RowBg;
  std::optional<size_t> clicked;
  if (!ImGui::BeginTable("candidates", 5, flags)) return clicked;
  draw_heading(ui, panel);
  const Theme& theme = ui.theme();
  for (const size_t place : places) {
    const Candidate& row = ui.session.candidates().rows[place];
    // The layout wraps, so it comes first and sets the height of the row.
    ImGui::TableNextRow();
    ImGui::TableSetColumnIndex(static_cast<int>(Column::layout));
    const bool is_tight = row.cost.verdict() == Verdict::tight;
    paragraph(fmt::format("{}, {}{}", row.mesh, row.options, is_tight ? "; memory is tight" : ""),
              theme.text);
    const float height = ImGui::GetItemRectSize().y;
    ImGui::TableSetColumnIndex(0);
    const std::string label = fmt::format("{}{}", place + 1, row.on_front ? " ◆" : "");
    if (ImGui::Selectable(label.c_str(), place == ui.session.shown_candidate(),
                          ImGuiSelectableFlags_SpanAllColumns, {0, height})) {
      clicked = place;
    }
    if (ImGui::IsItemVisible()) landmark(ui, fmt::format("candidate.{}", place + 1));
    for (const std::string& figure :
         {cli::seconds(row.cost.time.step), cli::percent(row.cost.mfu)}) {
      ImGui::TableNextColumn();
      text(figure);
    }
    ImGui::TableNextColumn();
    text(cli::bytes(row.cost.memory.reserved), is_tight ? theme.warning : theme.text);
  }
  ImGui::EndTable();
  return clicked;
}

/// Why there may be so few candidates.
void remind_of_kept(Ui& ui) {
  const Keys& kept = ui.session.history().now().kept;
  if (kept.empty()) return;
  paragraph(fmt::format("The search keeps {} of the layout. “Search all” lets every key vary.",
                        format_count(std::ssize(kept), "key")),
            ui.theme().accent);
}

}  // namespace

void draw_candidates(Ui& ui, CandidatesPanel& panel) {
  Session& session = ui.session;
  const std::vector<Candidate>& rows = session.candidates().rows;
  const std::vector<size_t> places = arrange(rows, panel.filter, panel.column, panel.descending);
  if (rows.empty()) {
    draw_toolbar(ui, panel, 0);
    for (const Diagnostic& why : session.why_no_candidates()) draw_diagnostic(ui, why);
    if (!session.why_no_candidates().empty()) return remind_of_kept(ui);
    return placeholder(ui, session.is_searching() ? "Searching…" : "The search was cancelled.");
  }

  const float width = ImGui::GetContentRegionAvail().x;
  const bool has_plot = width > em(50);
  ImGui::BeginChild("list", {has_plot ? 0.78F * width : 0, 0});
  draw_toolbar(ui, panel, places.size());
  if (rows.size() == 1) remind_of_kept(ui);
  std::optional<size_t> clicked = draw_table(ui, panel, places);
  ImGui::EndChild();
  ImGui::SameLine();
  if (const auto point = has_plot ? draw_front(ui, places) : std::nullopt) clicked = point;
  if (clicked) ui.attempt([&] { session.select(rows[*clicked].layout); });
}

}  // namespace meshwright::gui
