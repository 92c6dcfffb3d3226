#pragma once

#include <imgui.h>

#include "ui/report/explorer.h"
#include "ui/report/palette.h"

namespace meshwright::gui {

/// Font sizes, before the screen's scale.
inline constexpr float kSmallText = 13;
inline constexpr float kBodyText = 15;
inline constexpr float kLargeText = 24;

struct Theme {
  report::Rgb ground;  ///< Between the panels.
  report::Rgb panel;
  report::Rgb control;
  report::Rgb line;
  report::Rgb text;
  report::Rgb faint;
  report::Rgb accent;
  report::Rgb good;
  report::Rgb warning;
  report::Rgb error;
};

const Theme& theme_of(Shade shade);

/// Sets the styles of ImGui and ImPlot.
void apply_theme(const Theme& theme, float scale);

struct Fonts {
  ImFont* regular = nullptr;
  ImFont* bold = nullptr;
  ImFont* mono = nullptr;
};

/// They are compiled in, so the explorer looks the same on a machine that has no fonts.
Fonts load_fonts();

constexpr ImU32 packed(report::Rgb color, float alpha = 1) {
  return IM_COL32(color >> 16, color >> 8 & 0xFF, color & 0xFF, alpha * 255);
}

inline ImVec4 unpacked(report::Rgb color, float alpha = 1) {
  return ImGui::ColorConvertU32ToFloat4(packed(color, alpha));
}

}  // namespace meshwright::gui
