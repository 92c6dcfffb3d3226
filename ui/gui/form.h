#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "planner/mesh/wiring_values.h"
#include "ui/gui/ui.h"

// Rows that each edit one dotted key of the plan. `usual` is what the key is when it is not
// written.
namespace meshwright::gui {

/// The label of a row, after which the next item takes the rest of the line.
void row_label(Ui& ui, const std::string& key);

/// Clearing the field removes the key. `offers` are in a list beside it.
void text_row(Ui& ui, const std::string& key, const std::string& usual,
              std::span<const std::string_view> offers = {});

void choice_row(Ui& ui, const std::string& key, std::string_view usual,
                std::span<const std::string_view> choices);

void switch_row(Ui& ui, const std::string& key, bool usual);

/// A field for each of the `parts` of a mapping, such as a video's frames, height and width.
void parts_rows(Ui& ui, const std::string& key, std::span<const std::string_view> parts);

/// One of `modes`, or any number of `items` as a list.
void list_row(Ui& ui, const std::string& key, std::span<const std::string_view> modes,
              std::span<const std::string_view> items);

bool is_written(Ui& ui, const std::string& key);

/// A field leaves undo to the session.
inline constexpr ImGuiInputTextFlags kFieldFlags = ImGuiInputTextFlags_NoUndoRedo;

/// Passes on to the session what is done in the field that was drawn last.
void follow_field(Ui& ui, const std::string& key, bool is_edited,
                  const Session::Typing& changes_for);

}  // namespace meshwright::gui
