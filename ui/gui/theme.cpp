#include "ui/gui/theme.h"

#include <initializer_list>

#include <implot.h>

namespace meshwright::gui {
namespace {

void set_sizes(ImGuiStyle& style, float scale) {
  style.WindowPadding = {10, 8};
  style.FramePadding = {7, 3};
  style.ItemSpacing = {7, 5};
  style.ItemInnerSpacing = {5, 4};
  style.CellPadding = {6, 2};
  style.ScrollbarSize = 11;
  style.WindowBorderSize = style.ChildBorderSize = 0;
  style.WindowRounding = style.ChildRounding = style.PopupRounding = 6;
  style.FrameRounding = style.TabRounding = style.GrabRounding = 4;
  style.TabBarOverlineSize = 0;
  style.SeparatorTextBorderSize = 1;
  style.SeparatorTextPadding = {0, 2};
  style.ScaleAllSizes(scale);
  style.FontSizeBase = kBodyText;
  style.FontScaleDpi = scale;
  style.HoverFlagsForTooltipMouse =
      ImGuiHoveredFlags_DelayNormal | ImGuiHoveredFlags_AllowWhenDisabled;
}

void set_colors(ImGuiStyle& style, const Theme& theme) {
  const auto set = [&](report::Rgb color, std::initializer_list<ImGuiCol> uses, float alpha = 1) {
    for (const ImGuiCol use : uses) style.Colors[use] = unpacked(color, alpha);
  };
  const report::Rgb hovered = report::mix(theme.control, theme.accent, 0.2);
  const report::Rgb chosen = report::mix(theme.panel, theme.accent, 0.32);
  set(theme.text, {ImGuiCol_Text, ImGuiCol_InputTextCursor});
  set(theme.faint, {ImGuiCol_TextDisabled, ImGuiCol_ScrollbarGrabHovered});
  set(theme.ground, {ImGuiCol_WindowBg, ImGuiCol_MenuBarBg});
  set(theme.panel, {ImGuiCol_PopupBg, ImGuiCol_Tab, ImGuiCol_TableHeaderBg});
  set(theme.panel, {ImGuiCol_ChildBg, ImGuiCol_ScrollbarBg}, 0);
  set(theme.control, {ImGuiCol_FrameBg, ImGuiCol_Button, ImGuiCol_TableBorderLight,
                      ImGuiCol_TitleBg, ImGuiCol_TitleBgActive});
  set(theme.control, {ImGuiCol_TableRowBgAlt}, 0.35F);
  set(theme.line,
      {ImGuiCol_Border, ImGuiCol_Separator, ImGuiCol_TableBorderStrong, ImGuiCol_ScrollbarGrab});
  set(hovered, {ImGuiCol_FrameBgHovered, ImGuiCol_FrameBgActive, ImGuiCol_ButtonHovered,
                ImGuiCol_HeaderHovered, ImGuiCol_TabHovered});
  set(chosen, {ImGuiCol_ButtonActive, ImGuiCol_Header, ImGuiCol_HeaderActive, ImGuiCol_TabSelected,
               ImGuiCol_PlotHistogram});
  set(theme.accent, {ImGuiCol_CheckMark, ImGuiCol_DragDropTarget, ImGuiCol_NavCursor,
                     ImGuiCol_SeparatorHovered, ImGuiCol_SeparatorActive});
  set(theme.accent, {ImGuiCol_TextSelectedBg}, 0.35F);
  set(0, {ImGuiCol_ModalWindowDimBg}, 0.45F);
}

}  // namespace

const Theme& theme_of(Shade shade) {
  static constexpr Theme kDark{0x111418, 0x1B1F26, 0x2A303A, 0x3A424E, 0xE4E7EC,
                               0x98A1AF, 0x5AA9F0, 0x52C7A6, 0xE8C35A, 0xFF8A4C};
  static constexpr Theme kLight{0xE3E6EB, 0xFFFFFF, 0xE9ECF1, 0xC5CBD5, 0x1B1F27,
                                0x5B6472, 0x0B6CC0, 0x007A5C, 0x8A6500, 0xBE4400};
  return shade == Shade::dark ? kDark : kLight;
}

void apply_theme(const Theme& theme, float scale) {
  ImGuiStyle& style = ImGui::GetStyle() = ImGuiStyle();
  set_sizes(style, scale);
  set_colors(style, theme);

  ImPlotStyle& plot = ImPlot::GetStyle();
  plot.PlotPadding = {2 * scale, 2 * scale};
  plot.PlotMinSize = {40, 40};
  plot.MajorTickLen = plot.MinorTickLen = {0, 0};
  plot.MinorAlpha = 0;
  plot.Colors[ImPlotCol_FrameBg] = unpacked(theme.panel, 0);
  plot.Colors[ImPlotCol_PlotBg] = unpacked(theme.ground, 0.5F);
  plot.Colors[ImPlotCol_PlotBorder] = plot.Colors[ImPlotCol_AxisGrid] = unpacked(theme.line, 0.6F);
  plot.Colors[ImPlotCol_AxisText] = unpacked(theme.faint);
  plot.Colors[ImPlotCol_Selection] = unpacked(theme.accent);
}

}  // namespace meshwright::gui
