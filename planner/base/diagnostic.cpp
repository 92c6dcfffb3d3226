#include "planner/base/diagnostic.h"

#include <algorithm>
#include <utility>

namespace meshwright {

std::string_view area(const Diagnostic& diagnostic) {
  return std::string_view(diagnostic.rule).substr(0, diagnostic.rule.find('.'));
}

bool has_errors(std::span<const Diagnostic> diagnostics) {
  return std::ranges::any_of(diagnostics,
                             [](const Diagnostic& d) { return d.severity == Severity::error; });
}

void locate(Diagnostics& diagnostics, const KeyLines& lines) {
  for (Diagnostic& diagnostic : diagnostics) {
    std::string_view key = diagnostic.key;
    while (diagnostic.line == 0 && !key.empty()) {
      if (const auto found = lines.find(key); found != lines.end()) diagnostic.line = found->second;
      const size_t dot = key.rfind('.');
      key = key.substr(0, dot == std::string_view::npos ? 0 : dot);
    }
  }
}

Failure::Failure(Diagnostics diagnostics)
    : std::runtime_error(diagnostics.at(0).message), diagnostics_(std::move(diagnostics)) {}

Failure::Failure(Diagnostic diagnostic) : Failure(Diagnostics{std::move(diagnostic)}) {}

void throw_if_errors(const Diagnostics& diagnostics) {
  if (has_errors(diagnostics)) throw Failure(diagnostics);
}

std::string format_ranks(std::vector<Rank> ranks) {
  constexpr int kMostRuns = 8;
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  size_t first = 0;
  for (int run = 0; run < kMostRuns && first < ranks.size(); ++run) {
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last == first + 1) last = first;
    text += (run > 0 ? ", " : "") + std::to_string(ranks[first]);
    if (last > first) text += "-" + std::to_string(ranks[last]);
    first = last + 1;
  }
  if (first < ranks.size()) text += " and " + std::to_string(ranks.size() - first) + " more";
  return text;
}

}  // namespace meshwright
