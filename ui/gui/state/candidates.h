#pragma once

#include <atomic>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "planner/plan/plan.h"
#include "planner/search/search.h"

namespace meshwright::gui {

struct Candidate {
  Layout layout;
  Cost cost;
  std::string mesh;
  std::string options;
  bool on_front = false;  ///< No other candidate is both faster and smaller.
};

struct Candidates {
  std::vector<Candidate> rows;  ///< The fastest first.
  int64_t considered = 0;
};

/// `done` follows the share of the work that is done.
Candidates candidates_of(const Plan& plan, const std::stop_token& stop, std::atomic<double>& done);

std::optional<size_t> place_of(const Layout& layout, const std::vector<Candidate>& rows);

enum class Column : uint8_t { place, step, mfu, memory, layout };

/// The places in `rows` of those that pass the filter, in the order of a column. The filter is a
/// list such as `tp 8, -recompute`: a row must have each term, and none that starts with a minus.
std::vector<size_t> arrange(const std::vector<Candidate>& rows, std::string_view filter,
                            Column column, bool descending);

}  // namespace meshwright::gui
