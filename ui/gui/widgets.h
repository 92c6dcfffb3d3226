#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <imgui.h>

#include "ui/gui/ui.h"
#include "ui/report/breakdown.h"

// Text goes through these functions, and never into a label or a format, so that a user's `%s` or
// `##` stays as it is.
namespace meshwright::gui {

/// So many times the height of the text, which is how all sizes follow the scale.
inline float em(float count) { return count * ImGui::GetFontSize(); }

class ScopedFont {
 public:
  /// Null keeps the face, and 0 the size.
  explicit ScopedFont(ImFont* face, float size = 0) { ImGui::PushFont(face, size); }
  ScopedFont(const ScopedFont&) = delete;
  ScopedFont& operator=(const ScopedFont&) = delete;
  ~ScopedFont() { ImGui::PopFont(); }
};

float width_of(std::string_view words);
void text(std::string_view words);
void text(std::string_view words, report::Rgb color);
void text_right(std::string_view words, report::Rgb color);
/// Ends in an ellipsis if the line is too short for it.
void elided(const std::string& words, report::Rgb color);
void paragraph(std::string_view words, report::Rgb color);
void heading(const Ui& ui, std::string_view words);
/// In the middle of a panel that has nothing else to show.
void placeholder(const Ui& ui, std::string_view words);

/// Stays on the line if `width` more fits on it.
void flow(float width);
/// Stays on the line, and goes to where `width` is left of it.
void align_right(float width);
float button_width(std::string_view label);

// These three are about the last item.
void tooltip(std::string_view words);
void explain_term(std::string_view term);
void landmark(Ui& ui, const std::string& name);

void swatch(report::Rgb color);
void legend(const Ui& ui, std::span<const report::Slice> slices);
/// Over the width that is left, which stands for `whole`. A `limit` is marked by a line.
void stacked_bar(const Ui& ui, std::span<const report::Slice> slices, double whole,
                 Dimension dimension, double limit = 0);
/// The first row is the heading. All columns but the first are aligned right.
void figure_table(const Ui& ui, const std::vector<std::vector<std::string>>& rows);
void draw_diagnostic(const Ui& ui, const Diagnostic& diagnostic);

/// One that is a landmark under its label.
bool button(Ui& ui, const char* label);
/// The button that closes a dialog, as Escape does.
bool dismissed(Ui& ui, const char* label);

/// A child window with a panel's background. It must be ended with `ImGui::EndChild`.
void begin_panel(const Ui& ui, const char* id, ImVec2 size);

/// Labels the ticks of a plot's axis, in seconds or in GiB.
int format_seconds(double value, char* buffer, int size, void* /*unused*/);
inline constexpr double kGiB = 0x1p30;

}  // namespace meshwright::gui
