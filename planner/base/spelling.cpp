#include "planner/base/spelling.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <vector>

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace meshwright {
namespace {

constexpr size_t kLongestQuote = 120;

/// Edit distance in which swapping two neighbours counts once.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> d(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(d[0].begin(), d[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    d[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = d[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      d[i][j] = std::min({d[i - 1][j] + 1, d[i][j - 1] + 1, replace});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        d[i][j] = std::min(d[i][j], d[i - 2][j - 2] + 1);
      }
    }
  }
  return d[a.size()][b.size()];
}

}  // namespace

std::string lower_case(std::string_view text) { return boost::to_lower_copy(std::string(text)); }

std::string quote(std::string_view text) {
  const std::string shown = fmt::format("{:.{}}", text, kLongestQuote);
  // The debug format escapes what cannot be seen, such as a no-break space pasted from a web page.
  const std::string escaped = fmt::format("{:?}", shown);
  return fmt::format("`{}{}`", escaped.substr(1, escaped.size() - 2),
                     shown.size() < text.size() ? "..." : "");
}

std::optional<std::string_view> nearest_word(std::string_view word,
                                             std::span<const std::string_view> known) {
  const std::string lower = lower_case(word.substr(0, kLongestQuote));
  std::optional<std::string_view> nearest;
  size_t least = kLongestQuote;
  for (const std::string_view candidate : known) {
    const size_t distance = edit_distance(lower, candidate);
    const size_t shorter = std::min(lower.size(), candidate.size());
    const bool contains = shorter >= 3 && (lower.find(candidate) != std::string::npos ||
                                           candidate.find(lower) != std::string_view::npos);
    if (distance < least && (contains || distance <= std::max<size_t>(1, lower.size() / 3))) {
      nearest = candidate;
      least = distance;
    }
  }
  return nearest;
}

std::string suggest(std::string_view word, std::span<const std::string_view> known) {
  // `a100` is one letter from `h100`, but stands for one of the names that it begins.
  const std::string stem = lower_case(word) + '-';
  std::vector<std::string_view> completions;
  std::ranges::copy_if(known, std::back_inserter(completions),
                       [&](std::string_view name) { return name.starts_with(stem); });
  if (!completions.empty()) {
    return fmt::format("did you mean `{}`?", fmt::join(completions, "` or `"));
  }
  if (const auto nearest = nearest_word(word, known)) {
    return fmt::format("did you mean `{}`?", *nearest);
  }
  return fmt::format("use one of: {}", fmt::join(known, ", "));
}

}  // namespace meshwright
