#include "ui/report/lane_search.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "planner/base/spelling.h"

namespace meshwright::report {

std::vector<Lane> matching(std::span<const Lane> lanes, const std::string& words) {
  const std::string wanted = lower_case(words);
  std::vector<Lane> found;
  for (const Lane& lane : lanes) {
    std::ranges::copy_if(lane.bars, std::back_inserter(found.emplace_back(Lane{lane.name}).bars),
                         [&](const Bar& bar) {
                           return !bar.is_repeat &&
                                  lower_case(bar.label + '\n' + bar.detail).find(wanted) !=
                                      std::string::npos;
                         });
  }
  return found;
}

LaneTotals totals_between(std::span<const Lane> lanes, std::vector<Slice> legend, double from,
                          double to) {
  LaneTotals totals{std::move(legend)};
  for (const Lane& lane : lanes) {
    for (auto bar = std::ranges::upper_bound(lane.bars, from, {}, &Bar::end);
         bar != lane.bars.end() && bar->begin < to; ++bar) {
      const auto slice = std::ranges::find(totals.slices, bar->color, &Slice::color);
      if (slice == totals.slices.end()) continue;
      const double seconds = std::min(bar->end, to) - std::max(bar->begin, from);
      slice->value += seconds;
      totals.seconds += seconds;
      totals.longest = std::max(totals.longest, seconds);
      ++totals.bars;
    }
  }
  std::erase_if(totals.slices, [](const Slice& slice) { return slice.value == 0; });
  std::ranges::stable_sort(totals.slices, std::greater(), &Slice::value);
  return totals;
}

}  // namespace meshwright::report
