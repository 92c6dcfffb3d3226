#include "ui/gui/state/word_wrap.h"

#include <algorithm>

namespace meshwright::gui {

std::string wrap_at_spaces(std::string words, const std::function<bool(std::string_view)>& fits) {
  if (fits(words)) return words;
  size_t line = 0;
  for (size_t word = 0; word < words.size();) {
    const size_t end = std::min(words.find_first_of(" \n", word), words.size());
    if (word > line && !fits(std::string_view(words).substr(line, end - line))) {
      words[word - 1] = '\n';
      line = word;
    }
    word = end + 1;
    if (end < words.size() && words[end] == '\n') line = word;
  }
  return words;
}

}  // namespace meshwright::gui
