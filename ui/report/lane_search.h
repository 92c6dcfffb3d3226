#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ui/report/lanes.h"

// Finding bars, and adding them up.
namespace meshwright::report {

/// The same lanes, with only the ops whose label or detail holds `words`, in any case.
std::vector<Lane> matching(std::span<const Lane> lanes, const std::string& words);

/// The time that bars of each colour of `legend` take between two moments, and how many they are.
struct LaneTotals {
  std::vector<Slice> slices;  ///< Largest first; none is empty.
  int64_t bars = 0;
  double seconds = 0;
  double longest = 0;
};
LaneTotals totals_between(std::span<const Lane> lanes, std::vector<Slice> legend, double from,
                          double to);

}  // namespace meshwright::report
