#include "planner/interop/diff.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

namespace meshwright::interop {
namespace {

using Lines = std::vector<std::string_view>;

struct DiffLine {
  char sign;
  std::string_view text;
  size_t before;  ///< The lines of each text that precede it.
  size_t after;
};

Lines lines_with_ends(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

/// At a difference, skips the fewest lines after which the texts agree again.
std::vector<DiffLine> aligned(const Lines& before, const Lines& after) {
  const auto agree = [&](size_t i, size_t j) {
    return i < before.size() && j < after.size() ? before[i] == after[j]
                                                 : i == before.size() && j == after.size();
  };
  std::vector<DiffLine> lines;
  for (size_t i = 0, j = 0; i < before.size() || j < after.size();) {
    size_t skipped = 0;
    size_t removed = 0;
    while (!agree(i + removed, j + skipped - removed)) {
      removed = removed < skipped ? removed + 1 : 0;
      if (removed == 0) ++skipped;
    }
    if (skipped == 0) {
      lines.push_back({' ', before[i], i, j});
      ++i;
      ++j;
    }
    for (size_t n = 0; n < removed; ++n, ++i) lines.push_back({'-', before[i], i, j});
    for (size_t n = removed; n < skipped; ++n, ++j) lines.push_back({'+', after[j], i, j});
  }
  return lines;
}

}  // namespace

std::string unified_diff(std::string_view before, std::string_view after, std::string_view name) {
  constexpr size_t kContext = 3;
  const std::vector<DiffLine> lines = aligned(lines_with_ends(before), lines_with_ends(after));
  std::string hunks;
  for (size_t at = 0; at < lines.size(); ++at) {
    if (lines[at].sign == ' ') continue;
    const size_t first = at - std::min(at, kContext);
    for (size_t next = at; next < lines.size() && next <= at + 2 * kContext + 1; ++next) {
      if (lines[next].sign != ' ') at = next;
    }
    std::string body;
    size_t old_count = 0;
    size_t new_count = 0;
    for (size_t i = first; i < std::min(at + kContext + 1, lines.size()); ++i) {
      old_count += lines[i].sign != '+' ? 1 : 0;
      new_count += lines[i].sign != '-' ? 1 : 0;
      body += fmt::format("{}{}", lines[i].sign, lines[i].text);
      if (!body.ends_with('\n')) body += "\n\\ No newline at end of file\n";
    }
    hunks += fmt::format("@@ -{},{} +{},{} @@\n{}", lines[first].before + 1, old_count,
                         lines[first].after + 1, new_count, body);
  }
  return hunks.empty() ? "" : fmt::format("--- {0}\n+++ {0}\n{1}", name, hunks);
}

}  // namespace meshwright::interop
