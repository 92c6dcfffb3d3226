#include "ui/gui/state/candidates.h"

#include <algorithm>
#include <cctype>
#include <limits>
#include <sstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/spelling.h"
#include "planner/job/describe_layout.h"
#include "planner/plan/write_plan.h"
#include "sim/check.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

constexpr int64_t kListed = 40;

/// With a space before each word, and one after each number: `pp 1` is not a part of `pp 16`.
std::string words_of(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == ',' || c == '=' || c == ':'; }, ' ');
  const auto is_joined = [](unsigned char one, unsigned char next) {
    return std::isalpha(one) != 0 && std::isdigit(next) != 0;
  };
  for (size_t i = 1; i < text.size(); ++i) {
    if (is_joined(text[i - 1], text[i])) text.insert(i, " ");  // As in `tp8`.
  }
  std::istringstream stream(lower_case(text));
  std::string words;
  for (std::string word; stream >> word;) words += " " + word;
  return !words.empty() && std::isdigit(static_cast<unsigned char>(words.back())) != 0 ? words + " "
                                                                                       : words;
}

bool passes(const Candidate& row, std::string_view filter) {
  const Layout& layout = row.layout;
  const std::string words = words_of(
      fmt::format("{} {} pp {} dp {} dp_shard {} sp {} tp {}", row.mesh, row.options, layout.pp(),
                  layout.dp(), layout.degrees[Axis::dp_shard], layout.sp(), layout.tp()));
  std::istringstream terms{std::string(filter)};
  for (std::string term; std::getline(terms >> std::ws, term, ',');) {
    const bool excludes = term.starts_with('-');
    const std::string wanted = words_of(term.substr(excludes ? 1 : 0));
    if (!wanted.empty() && (words.find(wanted) != std::string::npos) == excludes) return false;
  }
  return true;
}

bool precedes(const Candidate& one, const Candidate& other, Column column) {
  switch (column) {
    case Column::layout: return one.layout.degrees.values < other.layout.degrees.values;
    case Column::mfu: return one.cost.mfu < other.cost.mfu;
    case Column::memory: return one.cost.memory.reserved < other.cost.memory.reserved;
    default: return one.cost.time.step < other.cost.time.step;
  }
}

}  // namespace

Candidates candidates_of(const Plan& plan, const std::stop_token& stop, std::atomic<double>& done) {
  Ranking ranking = search_as_wired(
      plan, {.top = kListed, .stop = stop, .progress = [&](double share) { done = share; }});
  ranking.layouts.insert(ranking.layouts.end(), ranking.front.begin(), ranking.front.end());
  Candidates found{.considered = ranking.candidates};
  for (const auto& [layout, cost] : ranking.layouts) {
    if (place_of(layout, found.rows)) continue;
    std::string options = describe_layout(layout).substr(describe_mesh(layout).size() + 2);
    found.rows.push_back({layout, cost, describe_mesh(layout), options});
  }
  std::ranges::stable_sort(found.rows, {},
                           [](const Candidate& row) { return row.cost.ranked_seconds(); });
  double least = std::numeric_limits<double>::infinity();
  for (Candidate& row : found.rows) {
    row.on_front = row.cost.memory.reserved < least;
    least = std::min(least, row.cost.memory.reserved);
  }
  return found;
}

std::optional<size_t> place_of(const Layout& layout, const std::vector<Candidate>& rows) {
  // By their keys, since the order and the options of an axis of degree 1 mean nothing.
  const auto keys_in_effect = [](const Layout& each) {
    auto keys = layout_keys(each);
    if (each.tp() == 1) keys.erase("tp_sequence_parallel");
    if (each.sp() == 1) keys.erase("sp_mode");
    return keys;
  };
  const auto keys = keys_in_effect(layout);
  const auto found = std::ranges::find_if(rows, [&](const Candidate& row) {
    return row.layout.degrees == layout.degrees && keys_in_effect(row.layout) == keys;
  });
  if (found == rows.end()) return std::nullopt;
  return found - rows.begin();
}

std::vector<size_t> arrange(const std::vector<Candidate>& rows, std::string_view filter,
                            Column column, bool descending) {
  std::vector<size_t> places;
  for (size_t place = 0; place < rows.size(); ++place) {
    if (passes(rows[place], filter)) places.push_back(place);
  }
  std::ranges::stable_sort(places, [&](size_t one, size_t other) {
    return precedes(rows[descending ? other : one], rows[descending ? one : other], column);
  });
  return places;
}

}  // namespace meshwright::gui
