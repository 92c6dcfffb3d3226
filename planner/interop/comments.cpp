#include "planner/interop/comments.h"

#include <algorithm>
#include <sstream>

namespace meshwright::interop {

std::string commented(std::string_view text) {
  std::istringstream lines{std::string(text)};
  std::string comment;
  for (std::string line; std::getline(lines, line);) {
    std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' '; }, '?');
    comment += "# " + line + "\n";
  }
  return comment;
}

std::string commented_list(std::string_view title, std::span<const std::string> items) {
  constexpr size_t kWidth = 98;
  if (items.empty()) return "";
  std::string text(title);
  size_t column = text.size();
  for (const std::string& item : items) {
    if (column + 1 + item.size() > kWidth) {
      text += "\n ";
      column = 1;
    }
    text += " " + item;
    column += 1 + item.size();
  }
  return commented(text);
}

}  // namespace meshwright::interop
