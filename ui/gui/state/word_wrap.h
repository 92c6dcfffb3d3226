#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace meshwright::gui {

/// Turns spaces into line breaks, so that each line `fits` unless it is a single word. ImGui's own
/// wrapping also breaks after a point or a comma, which makes two numbers of 0.31 or 16,384.
std::string wrap_at_spaces(std::string words, const std::function<bool(std::string_view)>& fits);

}  // namespace meshwright::gui
