#include "ui/gui/widgets.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>

#include <fmt/format.h>
#include <imgui_internal.h>

#include "ui/gui/state/word_wrap.h"
#include "ui/report/glossary.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

/// ImGui still breaks a word that is wider than a line.
void text_within(float width, std::string_view words) {
  const auto fits = [&](std::string_view line) { return width_of(line) <= width; };
  ImGui::PushTextWrapPos(ImGui::GetCursorPosX() + width);
  text(wrap_at_spaces(std::string(words), fits));
  ImGui::PopTextWrapPos();
}

}  // namespace

float width_of(std::string_view words) {
  return words.empty() ? 0 : ImGui::CalcTextSize(&words.front(), &words.back() + 1).x;
}

void text(std::string_view words) { ImGui::TextUnformatted(std::string(words).c_str()); }

void text(std::string_view words, report::Rgb color) {
  ImGui::PushStyleColor(ImGuiCol_Text, packed(color));
  text(words);
  ImGui::PopStyleColor();
}

void text_right(std::string_view words, report::Rgb color) {
  const float spare = ImGui::GetContentRegionAvail().x - width_of(words);
  ImGui::SetCursorPosX(ImGui::GetCursorPosX() + std::max(0.0F, spare));
  text(words, color);
}

void elided(const std::string& words, report::Rgb color) {
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  const ImVec2 size{std::min(width_of(words) + 1, ImGui::GetContentRegionAvail().x), em(1)};
  ImGui::PushStyleColor(ImGuiCol_Text, packed(color));
  ImGui::RenderTextEllipsis(ImGui::GetWindowDrawList(), corner, corner + size, corner.x + size.x,
                            words.data(), words.data() + words.size(), nullptr);
  ImGui::PopStyleColor();
  ImGui::Dummy(size);
}

void paragraph(std::string_view words, report::Rgb color) {
  ImGui::PushStyleColor(ImGuiCol_Text, packed(color));
  text_within(ImGui::GetContentRegionAvail().x, words);
  ImGui::PopStyleColor();
}

void heading(const Ui& ui, std::string_view words) {
  const ScopedFont font(ui.fonts.bold);
  ImGui::SeparatorText(std::string(words).c_str());
}

void placeholder(const Ui& ui, std::string_view words) {
  const ImVec2 room = ImGui::GetContentRegionAvail();
  const float width = std::min({width_of(words) + 1, room.x, em(34)});
  ImGui::SetCursorPos(ImGui::GetCursorPos() +
                      ImVec2((room.x - width) / 2, std::max(0.0F, room.y / 2 - em(2))));
  ImGui::PushStyleColor(ImGuiCol_Text, packed(ui.theme().faint));
  text_within(width, words);
  ImGui::PopStyleColor();
}

void flow(float width) {
  ImGui::SameLine();
  if (ImGui::GetContentRegionAvail().x < width) ImGui::NewLine();
}

void align_right(float width) {
  ImGui::SameLine();
  const float spare = ImGui::GetContentRegionAvail().x - width;
  ImGui::SetCursorPosX(ImGui::GetCursorPosX() + std::max(0.0F, spare));
}

float button_width(std::string_view label) {
  return width_of(label) + 2 * ImGui::GetStyle().FramePadding.x;
}

void tooltip(std::string_view words) {
  if (words.empty() || !ImGui::BeginItemTooltip()) return;
  {
    const ScopedFont font(ImGui::GetIO().FontDefault, kBodyText);
    text_within(em(24), words);
  }
  ImGui::EndTooltip();
}

void explain_term(std::string_view term) { tooltip(report::meaning_of(term)); }

void landmark(Ui& ui, const std::string& name) {
  ui.landmarks[name] = (ImGui::GetItemRectMin() + ImGui::GetItemRectMax()) / 2;
}

void swatch(report::Rgb color) {
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  ImGui::GetWindowDrawList()->AddRectFilled(corner + ImVec2(0, em(0.15F)),
                                            corner + ImVec2(em(0.75F), em(0.9F)), packed(color),
                                            em(0.15F));
  ImGui::Dummy({em(0.75F), em(1)});
  ImGui::SameLine(0, em(0.35F));
}

void legend(const Ui& ui, std::span<const report::Slice> slices) {
  for (const report::Slice& slice : slices) {
    if (&slice != slices.data()) flow(em(1.2F) + width_of(slice.name));
    swatch(slice.color);
    text(slice.name, ui.theme().faint);
    explain_term(slice.name);
  }
}

void stacked_bar(const Ui& ui, std::span<const report::Slice> slices, double whole,
                 Dimension dimension, double limit) {
  ImDrawList& list = *ImGui::GetWindowDrawList();
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  const ImVec2 size{std::max(1.0F, ImGui::GetContentRegionAvail().x), em(1)};
  ImGui::Dummy(size);
  const bool hovered = ImGui::IsItemHovered();
  const auto at = [&](double value) {
    return std::round(corner.x + size.x * static_cast<float>(value / whole));
  };
  list.AddRectFilled(corner, corner + size, packed(ui.theme().control));
  double sum = 0;
  for (const auto& [name, value, color] : slices) {
    const ImVec2 low{at(sum), corner.y};
    const ImVec2 high{at(sum += value), corner.y + size.y};
    list.AddRectFilled(low, high - ImVec2(high.x - low.x > 2 ? 1 : 0, 0), packed(color));
    if (hovered && ImGui::IsMouseHoveringRect(low, high)) {
      ImGui::SetTooltip("%s: %s", name.c_str(), format_quantity(value, dimension).c_str());
    }
  }
  if (limit <= 0) return;
  list.AddRectFilled({at(limit) - 3, corner.y}, {at(limit) + 1, corner.y + size.y},
                     packed(ui.theme().panel));
  list.AddRectFilled({at(limit) - 2, corner.y - 2}, {at(limit), corner.y + size.y + 2},
                     packed(ui.theme().error));
}

void figure_table(const Ui& ui, const std::vector<std::vector<std::string>>& rows) {
  const int columns = static_cast<int>(rows.front().size());
  std::vector<float> widths(columns, 1);
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  // In a narrow panel the text shrinks, so that no figure is cut off.
  const float room = ImGui::GetContentRegionAvail().x -
                     static_cast<float>(columns) * (2 * ImGui::GetStyle().CellPadding.x + 2);
  const float share = std::clamp(room / std::reduce(widths.begin(), widths.end()), 0.6F, 1.0F);
  const ScopedFont font(nullptr, std::floor(share * ImGui::GetStyle().FontSizeBase));
  if (!ImGui::BeginTable("figures", columns, ImGuiTableFlags_BordersInnerH)) return;
  for (const float width : widths) {
    ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthStretch, width);
  }
  for (const auto& row : rows) {
    for (const std::string& cell : row) {
      const report::Rgb color = &row == rows.data()          ? ui.theme().faint
                                : report::is_slow_link(cell) ? ui.theme().error
                                                             : ui.theme().text;
      ImGui::TableNextColumn();
      if (&cell == row.data()) {
        text(cell, color);
      } else {
        text_right(cell, color);
      }
      explain_term(cell);
    }
  }
  ImGui::EndTable();
}

void draw_diagnostic(const Ui& ui, const Diagnostic& diagnostic) {
  const Theme& theme = ui.theme();
  const bool is_error = diagnostic.severity == Severity::error;
  ImGui::BeginGroup();
  ImGui::PushStyleVarY(ImGuiStyleVar_ItemSpacing, em(0.1F));
  {
    const ScopedFont font(ui.fonts.bold);
    text((is_error ? "✖ " : "▲ ") + diagnostic.rule, is_error ? theme.error : theme.warning);
  }
  if (diagnostic.line > 0) {
    flow(em(4));
    text(fmt::format("line {}", diagnostic.line), theme.faint);
  }
  paragraph(cli::printable(diagnostic.message), theme.text);
  paragraph(cli::printable(diagnostic.help), theme.faint);
  ImGui::PopStyleVar();
  ImGui::EndGroup();
}

bool button(Ui& ui, const char* label) {
  const bool is_pressed = ImGui::Button(label);
  landmark(ui, label);
  return is_pressed;
}

bool dismissed(Ui& ui, const char* label) {
  return button(ui, label) || ImGui::IsKeyPressed(ImGuiKey_Escape, false);
}

void begin_panel(const Ui& ui, const char* id, ImVec2 size) {
  ImGui::PushStyleColor(ImGuiCol_ChildBg, packed(ui.theme().panel));
  ImGui::BeginChild(id, size, ImGuiChildFlags_AlwaysUseWindowPadding);
  ImGui::PopStyleColor();
}

int format_seconds(double value, char* buffer, int size, void* /*unused*/) {
  // Three digits would make the ticks of a close view all alike.
  const bool is_long = std::abs(value) >= 1 || value == 0;
  return std::snprintf(buffer, size, is_long ? "%.7g s" : "%.7g ms", is_long ? value : 1e3 * value);
}

}  // namespace meshwright::gui
