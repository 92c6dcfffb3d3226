#include "planner/base/console.h"

#include <algorithm>
#include <charconv>
#include <vector>

namespace meshwright {
namespace {

/// All that matters is ASCII. What is beyond it, such as a web page's no-break space, only
/// separates words.
std::string without_decoration(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  bool in_escape = false;
  for (const char c : text) {
    const bool hidden = in_escape || c == '\x1b';
    in_escape = hidden && c != '\n' && (c < '@' || c == '[');
    const bool printable = !hidden && c > ' ' && c <= '~' && c != '|';
    plain += printable || c == '\n' ? c : ' ';
  }
  return plain;
}

/// `mpirun --tag-output` puts `[1,0]<stdout>:` before each write, also in the middle of a line.
void add_untagged(std::string_view word, std::vector<std::string_view>& words) {
  constexpr std::string_view kTagEnd = "]<stdout>:";
  while (!word.empty()) {
    const size_t tag = word.find(kTagEnd);
    const bool tagged = tag != std::string_view::npos;
    const std::string_view before = tagged ? word.substr(0, std::min(tag, word.find('['))) : word;
    if (!before.empty()) words.push_back(before);
    word.remove_prefix(tagged ? tag + kTagEnd.size() : word.size());
  }
}

}  // namespace

void for_each_line(std::string_view text, const std::function<void(int64_t, Words)>& visit) {
  const std::string plain = without_decoration(text) + '\n';
  std::vector<std::string_view> words;
  int64_t line = 0;
  for (size_t begin = 0, end = 0; end < plain.size(); ++end) {
    if (plain[end] > ' ') continue;
    add_untagged(std::string_view(plain).substr(begin, end - begin), words);
    begin = end + 1;
    if (plain[end] != '\n') continue;
    visit(++line, words);
    words.clear();
  }
}

std::optional<int64_t> count_after(std::string_view prefix, std::string_view word) {
  if (!word.starts_with(prefix)) return std::nullopt;
  int64_t count = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data() + prefix.size(), end, count);
  return error == std::errc() && stop == end && count >= 0 ? std::optional(count) : std::nullopt;
}

}  // namespace meshwright
